// Arrays whose axes lie in a given order. Such an array is stored as its operation made it, and its cell only
// notes where each element is said to lie, so kernels and reports are those of any other array. When a view
// or a loan needs the elements really there, they move to a new cell, of which the old one becomes an alias.
#pragma once

#include "runtime/lazy/window.hpp"

namespace pellucid::lazy {

/// Where the elements of `x` are said to lie.
Layout stated_layout(const Array& x);

/// The view of the storage of `x` whose elements are said to lie at `layout`.
Array stated_view(const Array& x, Layout layout);

/// All the storage of `x`, in the order that it is said to have.
Array stated_storage(const Array& x);

/// The same view, on a cell in which the elements lie where they are said to.
Array moved_into_order(const Array& x);

inline bool has_moved(const Cell& cell) { return cell.order && cell.alias; }

}  // namespace pellucid::lazy
