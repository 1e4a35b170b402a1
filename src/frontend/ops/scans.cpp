// Running sums, products and extremes, and differences.
#include "frontend/ops/accumulate.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/manipulation.hpp"
#include "pellucid/reductions.hpp"

namespace pellucid {
using namespace ops;

namespace {

Array running(const char* name, Primitive combine, const Operand& x, std::optional<int> chosen_axis,
              std::optional<DType> chosen_dtype, bool include_initial) {
  const Operation operation(name, x.where());
  const DType dtype = chosen_dtype.value_or(accumulator_dtype(dtype_of(x)));
  Array values = converted(as_array(x), dtype);
  if (!chosen_axis || values.ndim() == 0) values = ravel(values);
  const int axis = normalize_axis(chosen_axis.value_or(0), values.ndim());
  Array result;
  if (is_half(dtype) || dtype == bool_) {
    const Composite composite(name, x.where());
    values = converted(values, dtype == bool_ ? int64 : widened(dtype));
    result = composite.finish(lazy::scan(combine, values, axis), dtype);
  } else {
    result = lazy::scan(combine, values, axis);
  }
  if (!include_initial) return operation.finish(result);
  PadWidths widths(result.shape().size());
  widths[static_cast<std::size_t>(axis)] = {1, 0};
  return operation.finish(pad(result, widths, PadMode::Constant, combine == Primitive::Multiply ? 1 : 0));
}

}  // namespace

Array cumsum(const Operand& x, std::optional<int> axis, std::optional<DType> dtype, bool include_initial) {
  return running("cumsum", Primitive::Add, x, axis, dtype, include_initial);
}

Array cumprod(const Operand& x, std::optional<int> axis, std::optional<DType> dtype, bool include_initial) {
  return running("cumprod", Primitive::Multiply, x, axis, dtype, include_initial);
}

Array cummax(const Operand& x, std::optional<int> axis) {
  return running("cummax", Primitive::Maximum, x, axis, dtype_of(x), false);
}

Array cummin(const Operand& x, std::optional<int> axis) {
  return running("cummin", Primitive::Minimum, x, axis, dtype_of(x), false);
}

Array diff(const Operand& x, int order, int axis) {
  const Operation operation("diff", x.where());
  if (order < 0) fail(ErrorKind::Value, text("the order, {}, is negative", order));
  Array values = as_array(x);
  if (order == 0) return operation.finish(values);
  axis = normalize_axis(axis, values.ndim());
  const BinaryFunction difference = values.dtype() == bool_ ? not_equal : subtract;
  for (int pass = 0; pass < order && values.shape()[static_cast<std::size_t>(axis)] > 0; ++pass) {
    values = difference(slice_along(values, axis, {1, {}}), slice_along(values, axis, {{}, -1}));
  }
  return operation.finish(values);
}

}  // namespace pellucid
