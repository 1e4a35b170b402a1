// Plans without running, on a real device or on a stand-in for one.
#include "compiler/schedule/explain.hpp"

#include <map>

#include "compiler/codegen/codegen.hpp"
#include "compiler/passes/passes.hpp"
#include "device/inspectable.hpp"
#include "device/registry.hpp"
#include "pellucid/scope.hpp"
#include "runtime/engine.hpp"
#include "runtime/lazy/capture.hpp"
#include "runtime/lazy/window.hpp"
#include "runtime/planning.hpp"
#include "support/text.hpp"

namespace pellucid {
namespace {

/// Takes data and forgets it, so that a model's weights can be given to it.
class PlanningBackend : public device::Backend, public device::Inspectable {
 public:
  explicit PlanningBackend(std::string name)
      : name_(std::move(name)), capabilities_(device::typical_capabilities(name_)) {}

  std::string name() const override { return name_ + " (planned)"; }
  const Capabilities& capabilities() const override { return capabilities_; }
  device::Address allocate(std::size_t /*bytes*/) override { return 1; }
  void release(device::Address /*address*/, std::size_t /*bytes*/) noexcept override {}
  void upload(device::Address /*destination*/, const void* /*source*/, std::size_t /*bytes*/) override {}
  void wait() override {}
  device::Artifact source_of(const ir::Kernel& kernel) const override {
    return name_.starts_with("cuda") ? device::Artifact{"cu", codegen::to_cuda(kernel).text}
                                     : device::Artifact{};
  }
  device::Artifact binary_of(const ir::Kernel& /*kernel*/) const override { return {}; }
  device::Routine routine_for(const CallSignature& call) override {
    if (!call.attention || !capabilities_.attends) return Backend::routine_for(call);
    return {[this](std::span<const device::Address> /*operands*/, device::Address /*result*/) { refuse(); }};
  }

  void download(void* /*destination*/, device::Address /*source*/, std::size_t /*bytes*/) override {
    refuse();
  }
  void copy(device::Address /*destination*/, device::Address /*source*/, std::size_t /*bytes*/) override {
    refuse();
  }
  void fill(device::Address /*destination*/, std::uint8_t /*byte*/, std::size_t /*bytes*/) override {
    refuse();
  }
  std::vector<std::shared_ptr<device::Program>> compile(
      std::span<const ir::Kernel* const> /*kernels*/) override {
    refuse();
  }
  void launch(const device::Program& /*program*/, const device::Launch& /*launch*/) override { refuse(); }
  void multiply(const device::Product& /*product*/) override { refuse(); }

 private:
  [[noreturn]] void refuse() const {
    fail(ErrorKind::Device,
         text("this array is on a stand-in for {}, so it can be explained but has no values", name_));
  }

  std::string name_;
  Capabilities capabilities_;
};

void add_code(Explanation& explanation, const schedule::Plan& plan, const device::Backend& backend) {
  const auto* inspectable = dynamic_cast<const device::Inspectable*>(&backend);
  std::map<std::string, std::string> written;  // By fingerprint.
  auto kernel = explanation.kernels.begin();
  for (const schedule::Step& step : plan.steps) {
    if (!step.launches()) continue;
    std::string& code = (kernel++)->code;
    if (!step.kernel) continue;
    std::string& known = written[step.kernel->fingerprint.hex()];
    if (known.empty()) {
      ir::Kernel prepared = *step.kernel->code;
      passes::prepare(prepared, step.kernel->traced(),
                      runtime::checks_under(*runtime::Session::current().options()), backend.capabilities());
      if (inspectable != nullptr) known = inspectable->source_of(prepared).bytes;
      if (known.empty()) known = ir::to_string(prepared);
    }
    code = known;
  }
}

}  // namespace

Device planning_device(std::string_view name) {
  static std::mutex mutex;
  static auto* const known = new std::map<std::string, Device>;
  const std::string full = device::full_name(name);
  const std::lock_guard lock(mutex);
  if (!known->contains(full)) {
    const auto engine = std::make_shared<runtime::Engine>(std::make_unique<PlanningBackend>(full));
    engine->stop_running();
    known->emplace(full, Device(engine));
  }
  return known->at(full);
}

Array placeholder(const Shape& shape, DType dtype, std::string_view device, Location where) {
  const Operation operation("placeholder", where);
  lazy::check_shape(shape);
  const Device stand_in = planning_device(device);
  const lazy::NodeRef node = lazy::new_node(graph::Kind::Input, dtype, shape);
  node->storage.buffer = stand_in.engine().pool().allocate(0);
  return operation.finish(lazy::wrap(node, stand_in));
}

Explanation explain(const std::vector<Array>& arrays) {
  if (arrays.empty()) fail(ErrorKind::Value, "explain needs at least one array");
  for (const Array& array : arrays) lazy::check_same_device(arrays.front(), array);
  runtime::Engine& engine = arrays.front().device().engine();
  const auto held = engine.lock();
  std::vector<lazy::NodeRef> wanted = engine.pending_launches(runtime::Session::current());
  for (const Array& array : arrays) {
    const lazy::NodeRef node = lazy::cell_of(array).value.load();
    if (!node->is_input()) wanted.push_back(node);
  }
  const graph::Graph graph = lazy::Capture(wanted).graph;
  const auto plan = runtime::make_plan(graph, engine.backend(), *runtime::Session::current().options());
  Explanation explanation = schedule::explain_plan(*plan, graph, engine.name());
  add_code(explanation, *plan, engine.backend());
  return explanation;
}

}  // namespace pellucid
