// Gives each new array the order of axes that NumPy's would have, on which it depends whether a later
// `reshape` or `ravel` shares its memory. Operands in row-major order, which give such a result, pay for one
// test.
#pragma once

#include <algorithm>
#include <span>

#include "binding.hpp"

namespace pellucid::python {

/// Whether an argument holds no array whose axes are out of row-major order.
template <class T>
bool is_in_order(const T& argument) {
  if constexpr (std::is_same_v<T, Array>) {
    return has_row_major_order(argument);
  } else if constexpr (std::is_same_v<T, Operand>) {
    return argument.is_scalar() || has_row_major_order(argument.array());
  } else if constexpr (is_one_of<T, std::optional<Operand>, std::optional<Array>>) {
    return !argument || is_in_order(*argument);
  } else if constexpr (std::is_same_v<T, std::vector<Array>>) {
    return std::ranges::all_of(argument, has_row_major_order);
  } else {
    return true;
  }
}

/// As `reshape`, but a view exactly where NumPy gives one.
Array reshape_in_order(const Operand& x, const Shape& shape, std::optional<bool> copy, Location where);

/// `result` in the order of a ufunc's. Its last `core_axes` stay innermost, as a matrix product's do.
Array ordered_as_ufunc(Array&& result, const std::vector<Array>& operands, int core_axes = 0);

/// Whether NumPy could write an operator's result over this operand: a large array that nothing else holds.
bool is_large_temporary(nb::handle operand);

/// `result`, which `indices` chose from `x`. `key` is the subscript as the program wrote it.
nb::object ordered_as_chosen(Array&& result, const Array& x, const std::vector<Index>& indices,
                             std::span<PyObject* const> key);

/// The result of the function `name`, in the order that `pellucid._array.orders` finds for it.
Array ordered_by_rule(Array&& result, const char* name, nb::handle arguments);

}  // namespace pellucid::python
