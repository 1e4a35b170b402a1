// When work runs. launch.cpp has how.
#include "runtime/engine.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "base/text.hpp"
#include "graph/window.hpp"

namespace pellucid::runtime {
namespace {

using graph::Kind;
using graph::NodeRef;

constexpr std::size_t most_pending_uploads = std::size_t{256} << 20;

/// Whether `node` is recorded only for another that is about to be.
bool is_preamble(const graph::Node& node) {
  return node.recipe.kind == Kind::View || (node.recipe.kind == Kind::Claim && node.inputs.size() == 1);
}

/// Whether another library could change what `node` reads.
bool reads_shared_memory(const graph::Node& node) {
  return std::any_of(node.inputs.begin(), node.inputs.end(), [](const NodeRef& input) {
    if (is_preamble(*input)) return reads_shared_memory(*input);
    return input->shared && input->storage.is_on_loan();
  });
}

}  // namespace

int& whole_graph_depth() {
  thread_local int depth = 0;
  return depth;
}

Engine::Engine(std::unique_ptr<device::Backend> backend)
    : backend_(std::move(backend)),
      name_(backend_->name()),
      pool_(std::make_shared<device::Pool>(backend_)),
      plans_(*backend_),
      ledger_(name_),
      fault_log_(*backend_, ledger_),
      timeline_(*backend_, *pool_) {}

std::unique_lock<std::recursive_mutex> Engine::lock() {
  if (is_parents_) {
    fail(ErrorKind::Device,
         text("{} was opened before fork, and only the parent can use it; compute on the cpu, "
              "or start the process by spawn or exec",
              name_));
  }
  return std::unique_lock(mutex_);
}

void Engine::leave_to_parent() {
  is_parents_ = true;
  pool_->keep_all();
}

void Engine::record(const NodeRef& node) {
  const auto held = lock();
  for (std::size_t at = 0; retired_ && at < node->inputs.size(); ++at) {
    // The operation's own constants are not what the user has kept.
    if (node->inputs[at]->site.operation != node->site.operation) refuse_if_retired(*node->inputs[at]);
  }
  node->sequence = ++sequence_;
  const bool launches = node->recipe.kind == Kind::Launch;
  if ((node->inputs.empty() && !launches) || graph::current_recording() != 0 || !runs_by_itself_) return;
  pending_.add(node);
  if (launches) launches_.push_back(node);
  if (is_preamble(*node)) return;
  if (reads_shared_memory(*node)) {
    evaluate({node});
    backend_->wait();
  }
  if (!pending_.is_full() || whole_graph_depth() > 0) return;
  std::vector<NodeRef> older = pending_.take_older();
  if (!older.empty() && logs(LogLevel::Debug))
    log(LogLevel::Debug, text("{}: the pending graph has reached its bound, so its older part runs", name_));
  evaluate(std::move(older));
}

void Engine::finish(bool raises) {
  const auto held = lock();
  run_pending();
  wait();
  if (raises) raise_faults();
}

void Engine::note_upload(std::size_t bytes) {
  uploaded_bytes_ += bytes;
  if (uploaded_bytes_ <= most_pending_uploads || whole_graph_depth() > 0) return;
  log(LogLevel::Debug,
      text("{}: {} bytes have been uploaded, so what is pending runs", name_, uploaded_bytes_));
  run_pending();
}

void Engine::run_pending() {
  uploaded_bytes_ = 0;
  evaluate(pending_.take_all());
}

void Engine::evaluate(std::vector<NodeRef> wanted) {
  for (NodeRef& launch : std::exchange(launches_, {})) wanted.push_back(std::move(launch));
  if (!wanted.empty()) refuse_if_retired(*wanted.front());
  std::erase_if(wanted, [](const NodeRef& node) { return node->recipe.kind == Kind::Data; });
  if (wanted.empty()) return;
  const schedule::Capture capture(wanted);
  for (const schedule::Capture::Entry& entry : capture.entries) {
    if (entry.node->recipe.kind == Kind::Placeholder) {
      fail(ErrorKind::Unsupported,
           "compile cannot record this: it needs the value of an array that depends on the arguments, "
           "which is not known while recording. Return the array and read it outside");
    }
  }
  const std::shared_ptr<const Executable> executable = plans_.find_or_build(capture, *current_options());
  std::vector<graph::Storage> results = run(executable, Bindings(capture, *executable));

  std::vector<std::vector<NodeRef>> spent;  // Freed only after the last use of the capture.
  for (std::size_t position = 0; position < results.size(); ++position) {
    graph::Node& node = *capture.entries[position].node;
    node.ran_before = !results[position].buffer && !node.inputs.empty();
    if (!results[position].buffer || node.recipe.kind == Kind::Data) continue;
    node.storage = std::move(results[position]);
    node.storage.buffer->attribute_to(node.site);
    node.recipe = {};
    spent.push_back(std::exchange(node.inputs, {}));
  }
}

void Engine::wait() {
  timeline_.wait();
  prints_.drain();
  fault_log_.settle();
}

void Engine::retire() {
  retired_ = true;
  pending_ = {};
  launches_.clear();
}

void Engine::refuse_if_retired(const graph::Node& node) const {
  if (!retired_) return;
  const std::string place = short_location(node.site.where);
  fail(ErrorKind::Device,
       text("the array made{} belongs to {} as it was before reset_device; make it again, on "
            "the device that reset_device gave",
            place.empty() ? "" : " at " + place, name_));
}

DeviceState Engine::state() {
  DeviceState state{name_, std::nullopt, pool_->snapshot(), backend_->state()};
  if (const auto held = try_lock()) {
    state.runtime = {static_cast<std::int64_t>(pending_.size()),
                     static_cast<std::int64_t>(plans_.plan_count()),
                     static_cast<std::int64_t>(plans_.kernel_count())};
  }
  return state;
}

void Engine::raise_faults() {
  if (ledger_.has_faults()) throw Fault(ledger_.take_report());
}

}  // namespace pellucid::runtime
