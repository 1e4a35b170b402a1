#include "compiler/schedule/item.hpp"

#include <algorithm>

#include "compiler/schedule/rewrites.hpp"
#include "graph/channels_last.hpp"
#include "graph/launch.hpp"

namespace pellucid::schedule {
namespace {

/// An array that the program still holds need not be stored if it is elementwise: a named temporary would
/// cost a pass over memory. It stays lazy, and what it is made from is kept instead.
void choose_kept(Items& items, const graph::Inlined& inlined, const std::vector<int>& item_of) {
  const graph::Graph& graph = inlined.graph;
  std::vector<bool> overwritten(items.size(), false);
  for (const Item& item : items) {
    if (item.succeeds_base()) overwritten[item.inputs[0]] = true;
  }
  std::vector<bool> is_output(graph.size(), false);
  for (const int output : graph.outputs()) is_output[output] = true;
  std::vector<bool> repeats_work(items.size(), false);
  std::vector<std::int64_t> blocks_write_of(items.size(), 0);  // The size of the largest such array.
  std::vector<bool> lazy(items.size(), false);
  for (std::size_t index = 0; index < items.size(); ++index) {
    Item& item = items[index];
    const graph::Value& value = graph[item.value];
    const bool is_whole = item_of[item.value] == static_cast<int>(index);
    repeats_work[index] = is_whole && value.ran_before && item.kind != Kind::View && !item.is_generated();
    for (const int input : item.inputs) {
      if (overwritten[input]) blocks_write_of[index] = std::max(blocks_write_of[index], items[input].size());
      if (!items[input].is_elementwise() || items[input].kept) continue;
      repeats_work[index] = repeats_work[index] || repeats_work[input];
      blocks_write_of[index] = std::max(blocks_write_of[index], blocks_write_of[input]);
    }
    if (!is_whole) continue;
    const bool worth_storing = !item.is_elementwise() || value.kind == Kind::Reduce || repeats_work[index] ||
                               2 * item.size() <= blocks_write_of[index];
    item.kept = is_output[item.value] || (value.held && worth_storing);
    lazy[index] = value.held && !item.kept;
  }
  for (std::size_t index = items.size(); index-- > 0;) {
    if (!lazy[index] || items[index].kept) continue;
    for (const int input : items[index].inputs) {
      lazy[input] = true;
      // The program has no name for a step of a decomposition, so that could not be found again.
      const int value = items[input].value;
      const bool is_work = !items[input].is_elementwise() || graph[value].kind == Kind::Reduce;
      if (is_work && inlined.result[inlined.origin[value]] == value && item_of[value] == input)
        items[input].kept = true;
    }
  }
}

void collect_reads(const Items& items, int index, const std::optional<Layout>& map,
                   std::vector<Read>& reads) {
  const Item& item = items[index];
  for (std::size_t position = item.is_write() ? 1 : 0; position < item.inputs.size(); ++position) {
    const int input = item.inputs[position];
    if (position > 0 && input == item.inputs[position - 1] && item.kind == Kind::Apply) continue;
    if (item.needs_in_memory(position)) {
      reads.push_back({input, std::nullopt});
      continue;
    }
    if (items[input].is_generated()) continue;
    std::optional<Layout> inner = map && item.kind == Kind::View ? compose(item.detail->layout, *map) : map;
    if (item.extends() && position + 1 == item.inputs.size()) inner.reset();
    if (items[input].root) {
      reads.push_back({input, std::move(inner)});
    } else {
      collect_reads(items, input, inner, reads);
    }
  }
}

}  // namespace

bool Item::needs_in_memory(std::size_t input) const {
  if (kind == Kind::Launch) return static_cast<int>(input) < detail->launch->memory_inputs;
  if (kind == Kind::Scan) return input == 1;
  return !needs_kernel() || (input == 0 && (is_write() || kind == Kind::Gather));
}

void Item::become(Kind extending, Extension extension) {
  kind = extending;
  primitive = Primitive::Select;
  detail = std::make_shared<graph::Detail>(
      graph::Detail{.extension = std::make_shared<Extension>(std::move(extension))});
}

Items make_items(const graph::Graph& whole, const Capabilities& capabilities, bool fuses) {
  const graph::Inlined inlined = with_channels_last(inline_calls(whole), whole, capabilities.is_gpu());
  const graph::Graph& graph = inlined.graph;
  const std::vector<bool> is_nested = nested_reductions(graph);
  Items items;
  std::vector<int> item_of;
  for (int value = 0; value < graph.size(); ++value) {
    Item item;
    static_cast<graph::Recipe&>(item) = graph[value];
    item.dtype = graph[value].dtype;
    item.shape = graph[value].shape;
    item.value = value;
    for (const int input : graph.operands_of(value)) item.inputs.push_back(item_of[input]);
    if (item.kind == Kind::Reduce) reshape_reduction(items, item, is_nested[value], fuses, capabilities);
    if (item.kind == Kind::Scan) split_scan(items, item, capabilities);
    if (item.call() != nullptr && item.call()->scratch_bytes > 0) {
      Item& scratch = items.emplace_back();
      scratch.kind = Kind::Uninitialized;
      scratch.dtype = uint8;
      scratch.shape = {static_cast<std::int64_t>(item.call()->scratch_bytes)};
      scratch.value = value;
      item.inputs.push_back(static_cast<int>(items.size()) - 1);
    }
    item_of.push_back(static_cast<int>(items.size()));
    items.push_back(std::move(item));
  }
  if (fuses) read_joins_in_place(items, graph);
  choose_kept(items, inlined, item_of);
  for (Item& item : items) {
    if (whole[inlined.origin[item.value]].kind == Kind::Call && !item.fixed_constant)
      item.fixed_constant = graph.constants()[item.value];
    item.value = inlined.origin[item.value];
  }
  return items;
}

std::vector<Read> reads_of(const Items& items, int root) {
  std::vector<Read> reads;
  collect_reads(items, root, Layout::row_major(items[root].domain()), reads);
  return reads;
}

bool can_overlap(const Read& read, const Item& write) {
  if (write.kind != Kind::Update || !read.map) return false;
  const Layout& written = write.detail->layout;
  return read.map->coalesced() == written.coalesced() || disjoint(*read.map, written);
}

}  // namespace pellucid::schedule
