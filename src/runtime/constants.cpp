// Weights, and the work that depends on nothing else.
#include "pellucid/constants.hpp"

#include <algorithm>
#include <utility>

#include "diagnose/host_data.hpp"
#include "graph/window.hpp"
#include "pellucid/scope.hpp"
#include "runtime/transfer.hpp"

namespace pellucid {
namespace {

/// A folded temporary lives as long as its recording, and there is one recording for each signature.
constexpr std::size_t largest_folded_temporary = std::size_t{4} << 20;
constexpr std::size_t upload_piece = std::size_t{4} << 20;

bool is_worth_storing(const graph::Node& node, bool is_result) {
  if (node.inputs.empty() || node.recipe.kind == graph::Kind::View) return false;
  const auto count = static_cast<std::size_t>(element_count(node.shape));
  const bool is_scalar_arithmetic = count == 1 && node.recipe.kind == graph::Kind::Apply;
  return is_result || (!is_scalar_arithmetic && count * size_of(node.dtype) <= largest_folded_temporary);
}

/// The last nodes on the way to `results` that depend on no placeholder.
std::vector<graph::NodeRef> constant_parts(const std::vector<graph::NodeRef>& results) {
  const schedule::Capture capture(results);
  const std::size_t count = capture.entries.size();
  std::vector<bool> varies(count);
  for (std::size_t index = 0; index < count; ++index) {
    const schedule::Capture::Entry& entry = capture.entries[index];
    // A user's kernel has effects, so it belongs to every run.
    const graph::Kind kind = entry.node->recipe.kind;
    varies[index] = kind == graph::Kind::Placeholder || kind == graph::Kind::Claim ||
                    kind == graph::Kind::Launch ||
                    std::ranges::any_of(capture.inputs_of(entry), [&](int input) { return varies[input]; });
  }
  std::vector<graph::NodeRef> needed(count);
  std::vector<bool> overwritten(count);
  std::vector<graph::NodeRef> parts;
  for (std::size_t index = count; index-- > 0;) {
    const schedule::Capture::Entry& entry = capture.entries[index];
    if (entry.wanted) needed[index] = *std::ranges::find(results, entry.node, &graph::NodeRef::get);
    if (!needed[index]) continue;
    const graph::Node& node = *entry.node;
    // Each run would have to copy a stored value before it writes into it.
    if (!varies[index] && !overwritten[index] && is_worth_storing(node, entry.wanted)) {
      parts.push_back(needed[index]);
      continue;
    }
    const std::span<const int> inputs = capture.inputs_of(entry);
    for (std::size_t position = 0; position < inputs.size(); ++position)
      needed[inputs[position]] = node.inputs[position];
    if (node.recipe.kind == graph::Kind::Update || node.recipe.kind == graph::Kind::Scatter)
      overwritten[inputs[0]] = !capture.entries[inputs[0]].wanted;
  }
  return parts;
}

/// Keeps what the checks find meanwhile out of the device's own ledger.
class Rehearsal : Guard {
 public:
  explicit Rehearsal(runtime::Engine& engine) : engine_(engine), ledger_(engine.name()) {
    engine_.wait();
    std::swap(ledger_, engine_.ledger());
  }
  ~Rehearsal() { std::swap(ledger_, engine_.ledger()); }

  bool went_quietly() const {
    engine_.wait();
    return !engine_.ledger().has_faults() && engine_.ledger().notes().empty();
  }

 private:
  runtime::Engine& engine_;
  diagnose::Ledger ledger_;
};

}  // namespace

Array from_tensor(const HostTensor& tensor, const Device& device, const std::string& name,
                  const TensorUse& use) {
  const Operation operation("asarray", Location::unknown());
  runtime::Engine& engine = runtime::engine_of(device);
  const std::string_view bytes(static_cast<const char*>(tensor.data), tensor.nbytes());
  if (!engine.capabilities().host_memory || bytes.empty()) {
    Array copied = from_host(tensor.data, tensor.dtype, tensor.shape, device, name);
    if (use.spent) use.spent(bytes);
    return copied;
  }
  graph::Storage storage;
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
  storage.history =
      diagnose::history_of_data({elements, tensor.dtype, tensor.size()}, tensor.shape, name, site);
  return runtime::array_over(std::move(storage), tensor.dtype, tensor.shape, device);
}

bool is_compiling() { return graph::current_recording() != 0; }

bool fold_constants(const std::vector<Array>& results) {
  if (results.empty()) return true;
  runtime::Engine& engine = runtime::engine_of(results.front().device());
  const auto held = engine.lock();
  std::vector<graph::NodeRef> nodes;
  for (const Array& result : results) {
    graph::check_same_device(results.front(), result);
    nodes.push_back(result.window().cell->value);
  }
  const std::vector<graph::NodeRef> parts = constant_parts(nodes);
  if (parts.empty()) return true;

  // The work may have to be done again, so the plan must not reuse the memory of its inputs.
  std::vector<graph::Storage> inputs;
  for (const schedule::Capture::Entry& entry : schedule::Capture(parts).entries)
    inputs.push_back(entry.node->storage);
  const schedule::Capture capture(parts);
  const auto executable = engine.plans().find_or_build(capture, *current_options());
  const Rehearsal rehearsal(engine);
  std::vector<graph::Storage> stored = engine.run(executable, runtime::Bindings(capture, *executable));
  if (!rehearsal.went_quietly()) return false;

  std::vector<std::vector<graph::NodeRef>> spent;  // Freed only after the last use of the capture.
  for (std::size_t index = 0; index < stored.size(); ++index) {
    graph::Node& node = *capture.entries[index].node;
    if (!capture.entries[index].wanted) continue;
    node.storage = std::move(stored[index]);
    node.storage.buffer->attribute_to(node.site);
    node.recipe = {};
    spent.push_back(std::exchange(node.inputs, {}));
  }
  return true;
}

}  // namespace pellucid
