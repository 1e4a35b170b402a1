// Weights, and the work that depends on nothing else.
#include "pellucid/constants.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "blame/data_rules.hpp"
#include "graph/passes.hpp"
#include "pellucid/scope.hpp"
#include "runtime/lazy/build.hpp"
#include "runtime/lazy/capture.hpp"
#include "runtime/lazy/window.hpp"
#include "runtime/transfer.hpp"

namespace pellucid {

struct runtime::Derivatives {
  struct Made {
    Hash options;  ///< Under which the checks had nothing to say about it.
    Storage storage;
  };

  std::uint64_t number = next_operation();  ///< Of the weight, which no other has.
  std::unordered_map<Hash, Made, Hash::Bucket> made;
  std::optional<bool> is_finite;  ///< Once that has been asked.
};

namespace {

constexpr std::size_t upload_piece = std::size_t{4} << 20;
constexpr int most_steps_from_weights = 64;

bool is_from_weights(const lazy::Node& node, int& steps_left) {
  if (node.is_input()) return node.storage.derivatives != nullptr && !node.storage.is_shared();
  if (--steps_left < 0 || node.recipe.kind == graph::Kind::Claim) return false;
  return std::ranges::all_of(node.inputs,
                             [&](const lazy::NodeRef& input) { return is_from_weights(*input, steps_left); });
}

/// Runs and stores `parts`, unless a check has anything to say. The device's lock is held.
bool fold(runtime::Engine& engine, const std::vector<lazy::NodeRef>& parts) {
  // What the checks find stays in a ledger of its own, and the work may then have to be done again.
  const runtime::Session trial(*runtime::Session::current().options());
  const lazy::Capture capture(parts, true);
  const std::vector<runtime::Storage> inputs = capture.inputs();
  const auto is_flawed = [](const runtime::Storage& input) { return input.flaw != nullptr; };
  if (trial.options()->nan_check != NanCheck::Off && std::ranges::any_of(inputs, is_flawed)) return false;
  const runtime::Results stored = engine.run(capture.graph, inputs, trial);
  engine.complete(stored.all());
  engine.wait();
  if (trial.ledger(engine)->has_faults() || !trial.ledger(engine)->notes().empty()) return false;
  for (std::size_t k = 0; k < parts.size(); ++k) {
    const int value = capture.graph.outputs()[k];
    runtime::Storage storage = stored[value];
    storage.folded_from = constant_beneath(capture.graph, value);
    storage.derivatives = std::make_shared<runtime::Derivatives>();
    parts[k]->store(std::move(storage));
  }
  return true;
}

}  // namespace

Array from_tensor(const HostTensor& tensor, const Device& device, const std::string& name,
                  const TensorUse& use) {
  const Operation operation("asarray", Location::unknown());
  runtime::Engine& engine = device.engine();
  const std::string_view bytes(static_cast<const char*>(tensor.data), tensor.nbytes());
  if (!engine.capabilities().host_memory || bytes.empty()) {
    Array copied = runtime::array_of_data(tensor.data, tensor.dtype, tensor.shape, device, name,
                                          blame::DataRole::Weight);
    if (use.spent) use.spent(bytes);
    const auto held = engine.lock();
    lazy::cell_of(copied).value->storage.derivatives = std::make_shared<runtime::Derivatives>();
    return operation.finish(copied);
  }
  runtime::Storage storage;
  const auto address = reinterpret_cast<device::Address>(tensor.data);
  if (use.in_place && tensor.owner && address % size_of(tensor.dtype) == 0) {
    storage.buffer = std::make_shared<device::Buffer>(std::const_pointer_cast<void>(tensor.owner), address);
  } else {
    const auto held = engine.lock();
    storage.buffer = engine.pool().allocate(bytes.size());
    for (std::size_t start = 0; start < bytes.size(); start += upload_piece) {
      const std::string_view piece = bytes.substr(start, upload_piece);
      engine.backend().upload(storage.buffer->address() + start, piece.data(), piece.size());
      if (use.spent) use.spent(piece);
    }
  }
  Site site = attribution().site;
  site.allows_nonfinite = attribution().allow_depth > 0;
  site.where = Location::unknown();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* elements = reinterpret_cast<const void*>(storage.buffer->address());
  blame::VettedData vetted = blame::vet_data({elements, tensor.dtype, tensor.size()}, tensor.shape, name,
                                             blame::DataRole::Weight, site);
  storage.history = std::move(vetted.history);
  storage.flaw = std::move(vetted.flaw);
  storage.derivatives = std::make_shared<runtime::Derivatives>();
  return operation.finish(runtime::array_over(std::move(storage), tensor.dtype, tensor.shape, device));
}

bool fold_constants(const std::vector<Array>& results) {
  if (results.empty()) return true;
  runtime::Engine& engine = results.front().device().engine();
  const auto held = engine.lock();
  std::vector<lazy::NodeRef> wanted;
  for (const Array& result : results) {
    lazy::check_same_device(results.front(), result);
    wanted.push_back(lazy::cell_of(result).value.load());
  }
  const lazy::Capture whole(wanted);
  graph::Marks placeholders(whole.graph.size());
  for (int input = 0; input < whole.graph.input_count(); ++input)
    placeholders[input] = !(*whole.nodes[input])->storage.buffer;
  std::vector<lazy::NodeRef> parts;
  for (const int value : graph::constant_parts(whole.graph, std::move(placeholders)))
    parts.push_back(*whole.nodes[value]);
  if (parts.empty()) return true;

  return fold(engine, parts);
}

Array lazy::computed_once(const Array& x) {
  runtime::Engine& engine = x.device().engine();
  const auto held = engine.lock();
  if (int steps_left = most_steps_from_weights; !is_from_weights(*cell_of(x).value.load(), steps_left))
    return x;
  const std::vector parts = {elements_of(x)};
  if (parts.front()->is_input()) return x;
  if (engine.only_plans()) {
    parts.front()->store(
        {.buffer = engine.pool().allocate(0), .derivatives = std::make_shared<runtime::Derivatives>()});
    return wrap(parts.front(), x.device(), x.shape());
  }

  const Capture capture(parts, true);
  const std::vector<runtime::Storage> inputs = capture.inputs();
  if (inputs.empty()) return x;
  Hasher hasher;
  hasher.add(capture.graph.key().low, capture.graph.key().high);
  hasher.add_list(capture.graph.constants());
  for (int value = 0; value < capture.graph.size(); ++value)
    hasher.add(capture.graph.site(value).allows_nonfinite);
  for (const runtime::Storage& input : inputs) hasher.add(input.derivatives->number);

  auto& [options, storage] = inputs.front().derivatives->made[hasher.finish()];
  const Hash current = runtime::Session::current().options()->compile_key;
  if (storage.buffer && options == current) {
    parts.front()->store(storage);
  } else if (fold(engine, parts)) {
    options = current;
    storage = parts.front()->storage;
  }
  return wrap(parts.front(), x.device(), x.shape());
}

bool lazy::is_finite_weight(const Array& x) {
  runtime::Engine& engine = x.device().engine();
  const auto held = engine.lock();
  const std::vector parts = {cell_of(x).value.load()};
  const Node& node = *parts.front();
  if (int steps_left = most_steps_from_weights; !is_from_weights(node, steps_left)) return false;
  if (engine.only_plans()) return true;
  const auto is_finite = [&](const runtime::Storage& storage) {
    const std::int64_t size = element_count(node.shape);
    std::vector<std::byte> elements(size * size_of(node.dtype));
    engine.backend().download(elements.data(), storage.buffer->address(), elements.size());
    return !blame::has_nonfinite({elements.data(), node.dtype, size});
  };
  if (node.is_input()) {
    std::optional<bool>& known = node.storage.derivatives->is_finite;
    if (!known) known = is_finite(node.storage);
    return *known;
  }
  const Capture capture(parts, true);
  const runtime::Results stored = engine.run(capture.graph, capture.inputs(), runtime::Session(Options()));
  engine.complete(stored.all());
  return is_finite(stored[capture.graph.outputs().front()]);
}

}  // namespace pellucid
