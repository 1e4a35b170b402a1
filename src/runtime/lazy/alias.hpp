// Views in another dtype. Such a view has a cell of its own, which holds the bits of a run of its source's
// elements. It is made again after each write to the source, and each write to it is passed on to the source.
// An alias in the source's own dtype holds its elements in another order; see order.hpp.
#pragma once

#include "runtime/lazy/window.hpp"

namespace pellucid::lazy {

/// Brings the value of an alias's cell up to date.
void refresh_alias(Cell& cell);

/// Passes a write to `cell` on to its source, if it is an alias's.
void write_back(Cell& cell);

/// The cell that holds the bytes of `x` in the end.
const Cell& root_of(const Array& x);

}  // namespace pellucid::lazy
