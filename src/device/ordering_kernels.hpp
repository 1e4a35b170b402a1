// The kernels with which a GPU sorts, searches and compacts. Each comment lists the buffers, and then the
// scalars, which are int32.
#pragma once

#include "compiler/ir/ir.hpp"

namespace pellucid::device {

/// A merge sort of rows. An entry is an element's key with its position, so no two are equal and the sort is
/// stable. It is one uint64, or two for a dtype of 64 bits, and `entries` stands for a buffer for each.
struct SortShape {
  static constexpr int per_thread = 8;

  DType dtype = float32;
  int threads = 256;
  /// The entries that one sort within a group covers: a power of two, at most a tile.
  int span = 0;

  int words() const { return size_of(dtype) == 8 ? 2 : 1; }
  int tile() const { return threads * per_thread; }
};

/// (elements, order or entries; rows, length, spans in a row, whether it descends): sorts each span.
ir::Kernel span_sorter(const SortShape& shape, bool is_last);
/// (entries, splits; tiles, length, tiles in a row, tiles in a run): for each tile of the merge of two sorted
/// runs, how many entries of the first run come before it.
ir::Kernel merge_splitter(const SortShape& shape);
/// (entries, splits, order or entries; length, tiles in a row, tiles in a run): makes those tiles.
ir::Kernel tile_merger(const SortShape& shape, bool is_last);

inline constexpr std::int64_t most_sampled = 2000;
/// (table, keys, places; count, keys for each group, length, step, whether a key goes after its equals). A
/// group keeps the last entry of each step in shared memory, so the table has at most `most_sampled` of
/// those.
ir::Kernel binary_searcher(DType dtype, int threads);
/// (flags, ends, positions; count): a group for each block of `OperationId::Compact`.
ir::Kernel compactor(int threads);

}  // namespace pellucid::device
