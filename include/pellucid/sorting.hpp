// Sorting, searching and sets. NaN counts as the largest value. Where the result's shape depends on the
// values (`nonzero`, `unique`, `bincount`), the call computes them and waits.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "pellucid/array.hpp"

namespace pellucid {

/// Both are stable.
Array sort(const Operand& x, int axis = -1, bool descending = false);
Array argsort(const Operand& x, int axis = -1, bool descending = false);

struct TopK {
  Array values;
  Array indices;
};
/// The first `count` elements of the sort that descends, or unless `largest` ascends, without sorting the
/// rest.
TopK top_k(const Operand& x, std::int64_t count, int axis = -1, bool largest = true);

enum class Side : std::uint8_t { Left, Right };
/// Where each of `values` would go in the ascending vector `sorted`.
Array searchsorted(const Operand& sorted, const Operand& values, Side side = Side::Left);

/// One array of indices for each axis.
std::vector<Array> nonzero(const Operand& x);

Array isin(const Operand& x, const Operand& candidates);

struct Unique {
  Array values;           ///< Ascending. Each NaN is distinct.
  Array indices;          ///< Of each value's first occurrence, in the flattened array.
  Array inverse_indices;  ///< For each element, its place in `values`.
  Array counts;
};
Unique unique_all(const Operand& x);

struct UniqueCounts {
  Array values;
  Array counts;
};
/// Those two of `unique_all`, which take less time to find.
UniqueCounts unique_counts(const Operand& x);

/// How often each integer from 0 up is in the vector `x`, or the float64 sum of its `weights` there.
Array bincount(const Operand& x, const std::optional<Operand>& weights = {}, std::int64_t least_size = 0);

}  // namespace pellucid
