#include "runtime/lazy/launch.hpp"

#include <algorithm>

#include "runtime/engine.hpp"
#include "runtime/lazy/alias.hpp"
#include "runtime/observers.hpp"

namespace pellucid::lazy {
namespace {

using graph::Launch;

/// A view in another dtype is a copy for as long as the kernel runs, so it could not see the kernel's own
/// writes.
void check_one_dtype(const Array& written, const std::vector<Array>& arrays) {
  for (const Array& other : arrays) {
    if (other.window().cell != written.window().cell && &root_of(other) == &root_of(written) &&
        may_share_memory(other, written))
      fail(ErrorKind::Unsupported,
           "the kernel writes to an array that it is also given as another dtype or in another order");
  }
}

/// Puts a claim on the cell's value in its place.
NodeRef claim(Cell& cell, const NodeRef& launch) {
  NodeRef node = new_node(Kind::Claim, cell.value.dtype(), cell.value->shape);
  node->inputs = {cell.value.load()};
  if (launch) node->inputs.push_back(launch);
  cell.value.store(node);
  return record_part(std::move(node), cell.device);
}

Hash key_of(const Launch& launch) {
  Hasher hasher;
  hasher.add(launch.kernel->identity.low, launch.kernel->identity.high);
  hasher.add_list(launch.threads);
  for (const Launch::Buffer& buffer : launch.buffers) {
    hasher.add(buffer.input, buffer.layout.offset,
               buffer.allocated_at.empty() ? 0 : hash_bytes(buffer.allocated_at).low);
    hasher.add_list(buffer.layout.shape);
    hasher.add_list(buffer.layout.strides);
  }
  return hasher.finish();
}

}  // namespace

void record_launch(Launch launch, const std::vector<Array>& arrays, const std::vector<Array>& constants,
                   const Device& device) {
  // With the lock held, no claim runs without its launch.
  const auto held = device.engine().lock();
  std::vector<Cell*> cells;
  std::vector<Cell*> written;
  std::vector<const Array*> targets;
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    Launch::Buffer& buffer = launch.buffers[at];
    Cell* cell = &cell_of(arrays[at]);
    buffer.layout = layout_of(arrays[at]);
    buffer.input = static_cast<int>(std::ranges::find(cells, cell) - cells.begin());
    if (buffer.input == std::ssize(cells)) cells.push_back(cell);
    if (!buffer.written) continue;
    targets.push_back(&arrays[at]);
    check_writable(arrays[at]);
    check_one_dtype(arrays[at], arrays);
    if (std::ranges::count(written, cell) == 0) written.push_back(cell);
  }
  launch.memory_inputs = static_cast<int>(cells.size());
  for (Launch::Scalar& scalar : launch.scalars) scalar.input += scalar.input < 0 ? 0 : launch.memory_inputs;
  launch.key = key_of(launch);

  for (Cell* cell : written) claim(*cell, nullptr);
  std::vector<NodeRef> made = {new_node(Kind::Launch, uint8, {})};
  const NodeRef& node = made.front();
  for (const Cell* cell : cells) node->inputs.push_back(cell->value.load());
  for (const Array& constant : constants) node->inputs.push_back(cell_of(constant).value.load());
  node->recipe.detail =
      std::make_shared<Detail>(Detail{.launch = std::make_shared<Launch>(std::move(launch))});
  record_part(node, device);
  // A traced function keeps only what its results need.
  if (runtime::is_tracing()) runtime::observe(wrap(node, device), nullptr);
  for (Cell* cell : written) made.push_back(claim(*cell, made.front()));
  device.engine().run_if_due(made, runtime::Session::current());
  for (Cell* cell : written) write_back(*cell);
  for (const Array* array : targets) examine_if_shared(*array);
}

}  // namespace pellucid::lazy
