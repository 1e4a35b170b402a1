// Changes to the items that let more of them share a kernel. Each gives the same values in another way.
#pragma once

#include "compiler/schedule/item.hpp"

namespace pellucid::schedule {

/// An array that is put together by a few writes, as a concatenation or a padded array is, need not be made
/// if it is only read element by element: each reader can choose among the pieces. In joins.cpp.
void read_joins_in_place(Items& items, const graph::Graph& graph);

/// By value: the reductions that feed another along other rows. In reductions.cpp, like the next.
std::vector<bool> nested_reductions(const graph::Graph& graph);

/// Appends the steps of a reduction, and leaves in `item` the last of them. One over a few elements that
/// `is_nested` becomes elementwise work. One that keeps a short last axis becomes a reduction for each index
/// of that axis. A long one is split into parts.
void reshape_reduction(Items& items, Item& item, bool is_nested, bool fuses,
                       const Capabilities& capabilities);

/// A product of some of a row's floats readily overflows, though no running product does.
inline bool scans_in_order(const Item& scan) {
  return scan.primitive == Primitive::Multiply && is_floating(scan.dtype);
}

/// No sum of a part's or a team's floats overflows if they are first multiplied by this.
inline constexpr double overflow_scale = 0x1p-16;

inline int steps_for_each_part(const Item& scan) {
  return scan.primitive == Primitive::Add && is_floating(scan.dtype) ? 2 : 1;
}

/// Cuts a scan of a few long rows into parts that run side by side, and appends the steps that find the
/// running total at the end of each part but the last. Those are the last of each `steps_for_each_part` in
/// its second input, which is [(parts - 1) * steps, rows].
void split_scan(Items& items, Item& item, const Capabilities& capabilities);

}  // namespace pellucid::schedule
