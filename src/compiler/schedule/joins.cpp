// Turns chains of writes into overlays, where the array that they make would only be read again.
#include <algorithm>

#include "compiler/schedule/rewrites.hpp"
#include "graph/uses.hpp"

namespace pellucid::schedule {
namespace {

/// A reader loads from every piece, for each element.
constexpr std::size_t most_pieces = 4;
/// A shorter run between two seams would leave the reader's lanes idle, which only a small array can afford.
constexpr std::int64_t shortest_line = 16;
constexpr std::int64_t largest_with_short_lines = 1024;

/// The written part as a box in the array, if it is one.
std::optional<Extension> box_of(const Item& write) {
  const Layout& layout = write.detail->layout;
  if (layout.shape.size() != write.shape.size()) return std::nullopt;
  Extension box{write.shape, layout.shape, unravel(layout.offset, write.shape)};
  const Strides strides = Layout::row_major(write.shape).strides;
  std::int64_t line = write.size();
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if ((box.source[axis] > 1 && layout.strides[axis] != strides[axis]) ||
        box.before[axis] + box.source[axis] > box.shape[axis])
      return std::nullopt;
    if (box.moves(axis)) line = box.shape[axis] * strides[axis];
  }
  if (line < shortest_line && write.size() > largest_with_short_lines) return std::nullopt;
  return box;
}

class Joiner {
 public:
  Joiner(Items& items, const graph::Graph& graph)
      : items_(items), graph_(graph), uses_(graph), is_stored_(items.size(), false) {
    std::vector<bool> is_output(graph.size(), false);
    for (const int output : graph.outputs()) is_output[output] = true;
    for (std::size_t index = 0; index < items.size(); ++index) {
      const Item& item = items[index];
      is_stored_[index] = is_output[item.value] || graph[item.value].ran_before;
      for (std::size_t position = 0; position < item.inputs.size(); ++position) {
        const int input = item.inputs[position];
        // Windows that overlap would choose again for each of them.
        const bool overlaps =
            item.kind == Kind::View && item.size() > items[input].size() && !item.detail->layout.repeats();
        if (overlaps || item.needs_in_memory(position)) is_stored_[input] = true;
      }
    }
  }

  void run() {
    for (int index = 0; index < std::ssize(items_); ++index) {
      if (items_[index].kind == Kind::Update && !is_stored_[index] && uses_.count(items_[index].value) > 0)
        try_chain(index);
    }
  }

 private:
  int beneath_views(int index) const {
    while (items_[index].kind == Kind::View) index = items_[index].inputs[0];
    return index;
  }

  /// A piece that is computed for this alone is best written straight into its place.
  bool is_at_hand(int piece, int steps_allowed) const {
    const Item& item = items_[piece];
    if (!item.is_elementwise() || item.is_generated() || is_stored_[piece] || uses_.count(item.value) > 1)
      return true;
    if (item.kind != Kind::View && steps_allowed-- == 0) return false;
    return std::ranges::all_of(item.inputs, [&](int input) { return is_at_hand(input, steps_allowed); });
  }

  void try_chain(int last) {
    std::vector<std::pair<int, Extension>> writes;
    std::int64_t written = 0;
    int base = last;
    for (; items_[base].kind == Kind::Update; base = items_[base].inputs[0]) {
      const Item& write = items_[base];
      std::optional<Extension> box = box_of(write);
      if (!box || writes.size() == most_pieces || (base != last && !is_private(base))) return;
      const std::int64_t count = element_count(box->source);
      if (4 * count >= write.size() && !is_at_hand(write.inputs[1], 1)) return;
      written += count;
      writes.emplace_back(base, std::move(*box));
    }
    const bool is_filled =
        items_[base].kind == Kind::Uninitialized && is_private(base) && written == items_[base].size();
    if (!is_filled && items_[beneath_views(base)].kind != Kind::Constant) return;

    for (auto& [index, box] : writes) items_[index].become(Kind::Overlay, std::move(box));
    if (!is_filled) return;
    // The first piece stands for all that the others do not cover, and nothing is left to read the base.
    Item& first = items_[writes.back().first];
    first.kind = Kind::Extend;
    first.inputs.erase(first.inputs.begin());
    items_[base].kind = Kind::Constant;
  }

  /// Only the next write of its chain can see it.
  bool is_private(int index) const {
    const int value = items_[index].value;
    return uses_.only_user(value) >= 0 && !graph_[value].ran_before;
  }

  Items& items_;
  const graph::Graph& graph_;
  graph::Uses uses_;
  std::vector<bool> is_stored_;
};

}  // namespace

void read_joins_in_place(Items& items, const graph::Graph& graph) { Joiner(items, graph).run(); }

}  // namespace pellucid::schedule
