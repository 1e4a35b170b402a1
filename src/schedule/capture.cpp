#include "schedule/capture.hpp"

#include <algorithm>

#include "graph/launch.hpp"

namespace pellucid::schedule {
namespace {

void add_layout(Hasher& hasher, const Layout& layout) {
  hasher.add_list(layout.shape);
  hasher.add_list(layout.strides);
  hasher.add(layout.offset);
}

void add_detail(Hasher& hasher, const graph::Detail& detail) {
  add_layout(hasher, detail.layout);
  add_layout(hasher, detail.second_layout);
  hasher.add(detail.reduced_axes, detail.combines, reinterpret_cast<std::uintptr_t>(detail.function));
  for (const graph::Detail::Axis& axis : detail.axes) hasher.add(axis.extent, axis.stride);
  for (const Shape& shape : detail.input_shapes) hasher.add_list(shape);
  if (detail.launch) hasher.add(detail.launch->key.low, detail.launch->key.high);
}

}  // namespace

Capture::Capture(std::span<const graph::NodeRef> wanted) {
  // While the graph is walked, `scratch` counts the references to a node that have not been seen from inside.
  const auto visit = [&](const graph::NodeRef& node) {
    if (node->scratch < 0) {
      node->scratch = static_cast<int>(node.use_count());
      entries.push_back({node.get()});
    }
    node->scratch = std::max(node->scratch - 1, 0);
  };
  for (const graph::NodeRef& node : wanted) visit(node);
  for (std::size_t next = 0; next < entries.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
    for (const graph::NodeRef& input : entries[next].node->inputs) visit(input);
  }
  const auto pending = std::stable_partition(
      entries.begin(), entries.end(), [](const Entry& entry) { return is_leaf(entry.node->recipe.kind); });
  std::sort(pending, entries.end(),
            [](const Entry& a, const Entry& b) { return a.node->sequence < b.node->sequence; });

  for (std::size_t position = 0; position < entries.size(); ++position) {
    Entry& entry = entries[position];
    entry.held = entry.node->scratch > 0 || entry.node->storage.is_on_loan();
    entry.node->scratch = static_cast<int>(position);
  }
  for (const graph::NodeRef& node : wanted) entries[node->scratch].wanted = true;

  Hasher hasher;
  for (Entry& entry : entries) {
    const graph::Node& node = *entry.node;
    const graph::Recipe& recipe = node.recipe;
    hasher.add(recipe.kind, recipe.primitive, recipe.role, node.dtype, entry.wanted, entry.held,
               node.ran_before, node.inputs.size());
    hasher.add_list(node.shape);
    if (recipe.detail) add_detail(hasher, *recipe.detail);
    entry.first_input = static_cast<int>(inputs.size());
    for (const graph::NodeRef& input : node.inputs) {
      inputs.push_back(input->scratch);
      hasher.add(input->scratch);
    }
  }
  key = hasher.finish();
  for (const Entry& entry : entries) entry.node->scratch = -1;
}

}  // namespace pellucid::schedule
