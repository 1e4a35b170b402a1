#include "graph/launch.hpp"

#include <algorithm>

#include "graph/window.hpp"

namespace pellucid::graph {
namespace {

/// Puts a claim on the cell's value in its place.
NodeRef claim(Cell& cell, const NodeRef& launch) {
  NodeRef node = new_node(Kind::Claim, cell.value->dtype, cell.value->shape);
  node->inputs = {cell.value};
  if (launch) node->inputs.push_back(launch);
  cell.value = node;
  return record(std::move(node), cell.device);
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

Array record_launch(Launch launch, const std::vector<Array>& arrays, const std::vector<Array>& constants,
                    const Device& device) {
  std::vector<Cell*> cells;
  std::vector<Cell*> written;
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    Launch::Buffer& buffer = launch.buffers[at];
    Cell* cell = arrays[at].window().cell.get();
    buffer.layout = layout_of(arrays[at]);
    buffer.input = static_cast<int>(std::ranges::find(cells, cell) - cells.begin());
    if (buffer.input == std::ssize(cells)) cells.push_back(cell);
    if (buffer.written) check_writable(arrays[at]);
    if (buffer.written && std::ranges::count(written, cell) == 0) written.push_back(cell);
  }
  launch.memory_inputs = static_cast<int>(cells.size());
  for (Launch::Scalar& scalar : launch.scalars) scalar.input += scalar.input < 0 ? 0 : launch.memory_inputs;
  launch.key = key_of(launch);

  for (Cell* cell : written) claim(*cell, nullptr);
  const NodeRef node = new_node(Kind::Launch, uint8, {});
  for (const Cell* cell : cells) node->inputs.push_back(cell->value);
  for (const Array& constant : constants) node->inputs.push_back(constant.window().cell->value);
  node->recipe.detail =
      std::make_shared<Detail>(Detail{.launch = std::make_shared<Launch>(std::move(launch))});
  record(node, device);
  for (Cell* cell : written) claim(*cell, node);
  return wrap(node, device);
}

}  // namespace pellucid::graph
