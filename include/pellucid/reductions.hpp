// Combining elements along axes. Half-precision values accumulate in float32 and round once.
#pragma once

#include <optional>

#include "pellucid/array.hpp"
#include "pellucid/axes.hpp"

namespace pellucid {

/// Without `dtype`, bool and small integers widen to 64 bits.
Array sum(const Operand& x, const Axes& axes = {}, bool keepdims = false, std::optional<DType> dtype = {});
Array prod(const Operand& x, const Axes& axes = {}, bool keepdims = false, std::optional<DType> dtype = {});
Array max(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Array min(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Array all(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Array any(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Array count_nonzero(const Operand& x, const Axes& axes = {}, bool keepdims = false);

Array mean(const Operand& x, const Axes& axes = {}, bool keepdims = false);
/// Divides by the count less `correction`.
Array var(const Operand& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
/// NumPy's `std`, under a name that does not hide C++'s namespace.
Array stddev(const Operand& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Array logsumexp(const Operand& x, const Axes& axes = {}, bool keepdims = false);
/// The square root of the sum of squares.
Array norm(const Operand& x, const Axes& axes = {}, bool keepdims = false);

/// The first position of the extreme, or of a NaN, as int64. Without `axis`, in the flattened array.
Array argmax(const Operand& x, std::optional<int> axis = {}, bool keepdims = false);
Array argmin(const Operand& x, std::optional<int> axis = {}, bool keepdims = false);

/// Without `axis`, over the flattened array. `include_initial` puts the identity first.
Array cumsum(const Operand& x, std::optional<int> axis = {}, std::optional<DType> dtype = {},
             bool include_initial = false);
Array cumprod(const Operand& x, std::optional<int> axis = {}, std::optional<DType> dtype = {},
              bool include_initial = false);
/// The greatest or the least so far, which is NaN from the first NaN on.
Array cummax(const Operand& x, std::optional<int> axis = {});
Array cummin(const Operand& x, std::optional<int> axis = {});
/// Differences of neighbours, taken `order` times.
Array diff(const Operand& x, int order = 1, int axis = -1);

}  // namespace pellucid
