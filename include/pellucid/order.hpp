// The order in which an array's axes lie in memory. NumPy gives a result that of its operands, and it decides
// whether a later reshape is a view or a copy. The operations here always make row-major arrays; a binding
// that follows NumPy then gives each its order, which costs no work until the memory itself is asked for.
#pragma once

#include <optional>
#include <vector>

#include "pellucid/array.hpp"

namespace pellucid {

/// A copy of `x` whose axes lie in this order, the outermost first. `strides_of`, `as_strided`, `view_as` and
/// `export_memory` follow it, for views of the copy too. `reshape` does not: see `view_in_shape`.
Array with_order(const Array& x, const std::vector<int>& axes, Location where = {});

/// Whether `x` is, or is a view of, a result of `with_order` that was stored in another order than it was
/// given.
bool is_reordered(const Array& x);

/// Whether no axis of `x` lies further apart than an earlier one.
bool has_row_major_order(const Array& x);

/// Whether another array has the storage of `x` now, as the one that a view was just taken from has.
bool shares_storage(const Array& x);

/// A view of `x` in another shape of the same size, if its strides allow one.
std::optional<Array> view_in_shape(const Array& x, const Shape& shape, Location where = {});

/// From now on the storage behind `x` has the elements of `source`, and passes each write on to that.
void mirror(const Array& x, const Array& source, Location where = {});

}  // namespace pellucid
