// Records primitive operations. Everything in ops/ is made of these.
//
// Each takes its site from the `Operation` open on this thread, so a public function opens one first. None
// promotes dtypes or checks shapes for the user; arrays on different devices are refused here.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

#include "core/capabilities.hpp"
#include "core/extension.hpp"
#include "core/layout.hpp"
#include "core/operation.hpp"
#include "core/primitive.hpp"
#include "graph/recipe.hpp"
#include "pellucid/array.hpp"

namespace pellucid::lazy {

const Capabilities& capabilities_of(const Device& device);

/// Throws unless `shape` has no negative extent and is within `max_rank` and `max_elements`.
void check_shape(const Shape& shape);

/// Every element is `value`, converted as by a cast. The value is a launch argument, and takes no memory.
Array constant(Scalar value, DType dtype, const Shape& shape, const Device& device);
/// The numbers 0 to `count` - 1, as int64 or int32.
Array iota(std::int64_t count, const Device& device, DType dtype = int64);
/// Memory that nothing has written.
Array uninitialized(DType dtype, const Shape& shape, const Device& device);

/// Any primitive but the two casts, on operands whose dtypes it takes. Shapes are broadcast, or refused.
Array apply(Primitive primitive, std::initializer_list<Array> operands);
/// A new array, even if the dtype is the same; so this is also the copy, and it is free until one is written.
Array cast(const Array& x, DType dtype);
Array bitcast(const Array& x, DType dtype);

/// Combines along `axes` (ascending, distinct) by Add, Multiply, Minimum, Maximum, And or Or. The reduced
/// axes stay, with extent 1, and so does the dtype, which is not a half type. No elements give the identity.
/// Without `reports_axes`, a report numbers its elements as if they had gone.
Array reduce(Primitive combine, const Array& x, const std::vector<int>& axes, bool reports_axes = true);
/// The running Add, Multiply, Minimum or Maximum along `axis`, which a GPU takes in its own order. The dtype
/// is not bool or a half type.
Array scan(Primitive combine, const Array& x, int axis);

/// How `x` maps onto the storage that it shares with its views.
const Layout& layout_of(const Array& x);
/// Another window on the storage of `x`. Writing through one that repeats elements is refused.
Array view(const Array& x, Layout layout);

/// A new array of `extension.shape`. `x` is its source, and is not empty.
Array extend(const Array& x, const Extension& extension);

/// The same bytes as another dtype, with the rules of NumPy's `view`.
Array view_as(const Array& x, DType dtype);

/// Writes `value`, of the same dtype and broadcastable, to every element of `target`.
void write(const Array& target, const Array& value);

/// One axis of a gather or a scatter that an array of integers chooses along.
struct IndexedAxis {
  Array indices;            ///< Broadcastable to the layout's shape. Negative ones count from the end.
  std::int64_t extent = 0;  ///< Above 0. An index past it is masked, and recorded as a fault.
  std::int64_t stride = 0;  ///< In the storage, as in `layout_of`.
};

/// Element i of the result is at `layout(i) + sum(indices[i] * stride)` in the storage of `table`.
Array gather(const Array& table, const Layout& layout, const std::vector<IndexedAxis>& axes);

/// Writes `values` (the same dtype, broadcastable to the layout's shape) to the places that `gather` would
/// read. Without `combine`, the last of several writes to one place wins, on every device. With Add,
/// Multiply, Minimum or Maximum, each value is combined with what is there.
void scatter(const Array& target, const Layout& layout, const std::vector<IndexedAxis>& axes,
             const Array& values, std::optional<Primitive> combine = std::nullopt);

struct CallKind {
  OperationId id = OperationId::Other;
  /// The operation in terms of others. It depends on nothing but its arguments and their device.
  Array (*decomposition)(const std::vector<Array>& operands, const std::vector<double>& attributes) = nullptr;
  std::vector<double> attributes = {};
};

/// The operands as a library would want them, if that differs, and the type of the result. With it, a
/// decomposition is traced only if it is needed. None of them has unwritten elements.
struct LibraryForm {
  std::vector<Array> operands;
  DType dtype;
  Shape shape;
};

/// One operation that stays whole in the graph. See graph/call.hpp.
Array call(const CallKind& kind, const std::vector<Array>& operands,
           const std::optional<LibraryForm>& form = std::nullopt);
/// The detail of a Call, if the device has a routine for it.
std::shared_ptr<const graph::Detail> offer(CallSignature signature, const Device& device);

/// `x` as [batch, rows, columns] in a layout that libraries take, which may need a copy.
Array as_matrices(const Array& x, const Shape& shape);
/// Whether its elements are there already, or a library will put them there.
bool is_in_memory(const Array& x);
/// The elements of `x` side by side, for an operation that uses them all.
Array as_dense(const Array& x);

/// If a few steps make `x` from a model's weights alone, they run now, and every later use of the same steps
/// has that result for as long as the weights live. Otherwise it is `x`.
Array computed_once(const Array& x);
/// Whether `x` is made in that way, and has no NaN or Inf. The answer does not depend on the checks.
bool is_finite_weight(const Array& x);

/// An array that the program gives anew to each run of the function that is being traced, unless `owner` was
/// made inside that function. Undefined if there is no need. `owner` is a value of `tracer_id`.
Array fresh_for_each_run(std::uint64_t owner, std::function<Array()> source);
/// Tells apart the functions that are traced; 0 outside them.
std::uint64_t tracer_id();

/// As `Array::read`, but the values do not count as read by the program. For shapes that depend on data.
void fetch(const Array& x, void* destination);

}  // namespace pellucid::lazy
