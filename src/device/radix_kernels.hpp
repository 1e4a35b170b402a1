// The two kernels of one pass of a GPU's radix sort, which orders long rows by one byte of their keys.
//
// A row is cut into chunks of whole tiles, with a group of `radix_digits` threads for each. The first pass
// reads the elements, and the last writes positions. In between, an entry is a uint64 with its key above its
// position. `counts` has how often each digit is in each chunk, and `batches`, which begins as zeros, has
// the sums of those over each `radix_batch` chunks.
//
// Both take these int32 scalars: length, chunks in a row, elements in a chunk, the digit's lowest bit, and
// whether the order descends.
#pragma once

#include "compiler/ir/ir.hpp"

namespace pellucid::device {

inline constexpr int radix_digits = 256;
inline constexpr std::int64_t radix_tile = 2048;
inline constexpr std::int64_t radix_batch = 32;
inline constexpr int radix_shared_bytes = 32 << 10;

/// (elements or entries, counts, batches)
ir::Kernel digit_counter(DType dtype, bool is_first);
/// (elements or entries, counts, batches, order or entries)
ir::Kernel digit_mover(DType dtype, bool is_first, bool is_last);

}  // namespace pellucid::device
