// Changing shapes and joining arrays. What is a view in NumPy is a view here, and writes through.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "pellucid/array.hpp"
#include "pellucid/axes.hpp"

namespace pellucid {

/// One extent may be -1. A view where strides allow, unless `copy` says which it must be.
Array reshape(const Operand& x, const Shape& shape, std::optional<bool> copy = {});
Array ravel(const Operand& x);

// Views.
Array permute_dims(const Operand& x, const std::vector<int>& axes);
/// Reverses the axes.
Array transpose(const Operand& x);
/// Swaps the last two axes.
Array matrix_transpose(const Operand& x);
Array swapaxes(const Operand& x, int first, int second);
Array moveaxis(const Operand& x, const Axes& source, const Axes& destination);
/// `axes` are positions in the result.
Array expand_dims(const Operand& x, const Axes& axes = 0);
Array squeeze(const Operand& x, const Axes& axes = {});
Array flip(const Operand& x, const Axes& axes = {});
/// The diagonal becomes the last axis.
Array diagonal(const Operand& x, std::int64_t offset = 0, int first = 0, int second = 1);
Array broadcast_to(const Operand& x, const Shape& shape);
std::vector<Array> broadcast_arrays(const std::vector<Array>& arrays, Location where = {});
Shape broadcast_shapes(const std::vector<Shape>& shapes, Location where = {});
std::vector<Array> unstack(const Operand& x, int axis = 0);
/// Cuts before each of `positions`.
std::vector<Array> split(const Operand& x, const std::vector<std::int64_t>& positions, int axis = 0);

// New arrays.
Array concat(const std::vector<Array>& arrays, int axis = 0, Location where = {});
Array stack(const std::vector<Array>& arrays, int axis = 0, Location where = {});
Array tile(const Operand& x, const Shape& repetitions);
/// `repeats` is a number, or an array of counts, which has to be computed and waited for.
Array repeat(const Operand& x, const Operand& repeats, std::optional<int> axis = {});
/// One shift for all of `axes`, or one for each. Without `axes`, rolls the flattened array.
Array roll(const Operand& x, const std::vector<std::int64_t>& shifts, const Axes& axes = {});
inline Array roll(const Operand& x, std::int64_t shift, const Axes& axes = {}) {
  return roll(x, std::vector<std::int64_t>{shift}, axes);
}

enum class PadMode : std::uint8_t { Constant, Edge, Reflect, Symmetric, Wrap };
/// How many elements go before and after: one pair for all axes, or one for each.
using PadWidths = std::vector<std::pair<std::int64_t, std::int64_t>>;
Array pad(const Operand& x, const PadWidths& widths, PadMode mode = PadMode::Constant,
          const Operand& value = 0);

}  // namespace pellucid
