// Reading and writing through arrays of indices and masks. Negative indices count from the end.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "pellucid/array.hpp"

namespace pellucid {

/// Indices that the host knows, so that a bad one raises at the call. Those in an `Array` are checked by the
/// kernel, and a bad one is a `Fault` at the next wait.
struct IndexList {
  std::vector<std::int64_t> values;
  std::optional<Shape> shape = std::nullopt;  ///< One axis unless given.
};

/// One entry of a NumPy subscript. An `Array` holds integers, or is a bool mask.
using Index = std::variant<std::int64_t, Slice, NewAxis, Ellipsis, Array, IndexList>;

/// What a write does with the element that is there.
enum class Combine : std::uint8_t { Replace, Add, Multiply, Minimum, Maximum };

/// NumPy's `x[indices]`: a view if every entry is basic, else a copy. A mask is computed and waited for.
Array get(const Operand& x, const std::vector<Index>& indices);
/// NumPy's `x[indices] = value`, where the last write to an element wins; or, with `combine`, `ufunc.at`.
void set(const Array& x, const std::vector<Index>& indices, const Operand& value,
         Combine combine = Combine::Replace);

/// Without `axis`, from the flattened array.
Array take(const Operand& x, const Operand& indices, std::optional<int> axis = {});
/// `indices` has the rank of `x`, and the two broadcast along the other axes.
Array take_along_axis(const Operand& x, const Operand& indices, int axis = -1);
void put_along_axis(const Array& x, const Operand& indices, const Operand& values, int axis = -1,
                    Combine combine = Combine::Replace);

}  // namespace pellucid
