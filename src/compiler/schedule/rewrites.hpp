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

/// Cuts a scan of a few long rows into parts that run side by side, and appends the steps that find the
/// running total at the end of each part but the last. Those become its second input, as [parts - 1, rows].
void split_scan(Items& items, Item& item, const Capabilities& capabilities);

}  // namespace pellucid::schedule
