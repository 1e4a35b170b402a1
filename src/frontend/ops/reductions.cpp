// Combining elements along axes.
#include "pellucid/reductions.hpp"

#include <algorithm>

#include "core/operation.hpp"
#include "core/site.hpp"
#include "frontend/ops/accumulate.hpp"
#include "pellucid/casting.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/indexing.hpp"
#include "pellucid/manipulation.hpp"

namespace pellucid {
using namespace ops;

namespace {

/// An array and the axes to be reduced.
struct Reduction {
  Array input;
  std::vector<int> axes;
  bool keepdims;

  Reduction(const Operand& x, const Axes& chosen, bool keep)
      : input(as_array(x)), axes(normalize_axes(chosen, input.ndim())), keepdims(keep) {
    std::ranges::sort(axes);
  }

  /// How many elements go into each result.
  std::int64_t count() const {
    std::int64_t product = 1;
    for (const int axis : axes) product *= input.shape()[static_cast<std::size_t>(axis)];
    return product;
  }
  void require_elements() const {
    if (count() == 0) fail(ErrorKind::Value, text("{} has no elements to choose from", describe(input)));
  }
  /// Reduces `values`, which have the input's shape, and keeps the axes for further broadcasting.
  Array fold(Primitive combine, const Array& values) const {
    return axes.empty() ? copy(values) : lazy::reduce(combine, values, axes, keepdims);
  }
  Array shaped(const Array& folded) const {
    if (keepdims) return folded;
    Layout layout = lazy::layout_of(folded);
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      layout.shape.erase(layout.shape.begin() + *axis);
      layout.strides.erase(layout.strides.begin() + *axis);
    }
    return lazy::view(folded, std::move(layout));
  }

  /// The dtype of a mean.
  DType average_dtype() const { return is_floating(input.dtype()) ? input.dtype() : float64; }
  Array real_input() const { return converted(input, widened(average_dtype())); }
  /// Only here is it known why an average will be NaN, so the open operation is marked for its report.
  void mark_if_too_few(double correction = 0) const {
    if (count() == 0) {
      attribution().site.id = OperationId::EmptyAverage;
    } else if (static_cast<double>(count()) <= correction) {
      attribution().site.id = OperationId::OvercorrectedVariance;
    }
  }
  Array variance(double correction) const {
    mark_if_too_few(correction);
    const Array values = real_input();
    const Array deviations = values - fold(Primitive::Add, values) / count();
    const double freedom = std::max(static_cast<double>(count()) - correction, 0.0);
    return fold(Primitive::Add, deviations * deviations) / freedom;
  }
};

Array total(const char* name, Primitive combine, const Operand& x, const Axes& axes, bool keepdims,
            std::optional<DType> chosen) {
  const Operation operation(name, x.where());
  const Reduction reduction(x, axes, keepdims);
  const DType dtype = chosen.value_or(accumulator_dtype(dtype_of(x)));
  const Array values = converted(reduction.input, dtype);
  if (!is_half(dtype)) {
    return operation.finish(
        reduction.shaped(reduction.fold(dtype == bool_ ? on_bools(combine) : combine, values)));
  }
  const Composite composite(name, x.where());
  return composite.finish(reduction.shaped(reduction.fold(combine, converted(values, float32))), dtype);
}

Array extreme(const char* name, Primitive combine, const Operand& x, const Axes& axes, bool keepdims) {
  const Operation operation(name, x.where());
  Reduction(x, axes, keepdims).require_elements();
  return operation.finish(total(name, combine, x, axes, keepdims, dtype_of(x)));
}

/// Along one axis, which stays.
Array extreme_along(Primitive combine, const Array& values, int axis) {
  return lazy::reduce(values.dtype() == bool_ ? on_bools(combine) : combine, values, {axis});
}

/// Likewise, the first place of `extreme`. A NaN is the extreme.
Array place_of(const Array& extreme, const Array& values, int axis) {
  const std::int64_t length = values.shape()[static_cast<std::size_t>(axis)];
  Array wins = values == extreme;
  if (is_floating(values.dtype())) wins = wins | isnan(values);
  // Narrow positions leave room for more lanes.
  const Array position =
      positions(length, values.ndim() - 1 - axis, values.device(), length >> 31 == 0 ? int32 : int64);
  return lazy::reduce(Primitive::Minimum, where(wins, position, length), {axis});
}

Array comparable(const Array& x) { return converted(x, widened(x.dtype())); }

Array decisive(const Array& x) {
  return is_floating(x.dtype()) ? lazy::apply(Primitive::Decide, {comparable(x)}) : comparable(x);
}

Array first_extreme(Primitive combine, const Array& values, int axis) {
  return place_of(extreme_along(combine, values, axis), values, axis);
}

/// For a long last axis in memory. One pass finds the block that holds the extreme, and only that is read
/// again.
Array first_extreme_by_blocks(Primitive combine, const Array& x) {
  const std::int64_t block = size_of(x.dtype()) == 1 ? 4096 : 512;
  const int axis = x.ndim() - 1;
  const std::int64_t length = x.shape().back();
  Shape blocks = x.shape();
  blocks.back() = length / block;
  blocks.push_back(block);
  const Array whole = reshape(slice_along(decisive(x), axis, {0, length / block * block}), blocks);
  const Array last = slice_along(decisive(x), axis, {length - block, length});
  const Array extremes = concat(
      {squeeze(extreme_along(combine, whole, axis + 1), axis + 1), extreme_along(combine, last, axis)}, axis);
  const Array start =
      minimum(converted(first_extreme(combine, extremes, axis), int64) * block, length - block);
  const Array chosen = take_along_axis(x, start + positions(block, 0, x.device()), axis);
  return start + first_extreme(combine, comparable(chosen), axis);
}

Array position_of_extreme(const char* name, Primitive combine, const Operand& x, std::optional<int> axis,
                          bool keepdims) {
  constexpr std::int64_t shortest_in_blocks = 1 << 14;
  const Composite composite(name, x.where());
  const Array input = as_array(x);
  const Reduction reduction(axis ? input : ravel(input), axis.value_or(0), true);
  reduction.require_elements();
  const Array& rows = reduction.input;
  const bool in_blocks = reduction.count() >= shortest_in_blocks &&
                         reduction.axes.front() == rows.ndim() - 1 &&
                         rows.size() >= 64 * shortest_in_blocks && lazy::is_in_memory(rows);
  const int along = reduction.axes.front();
  // What is in memory can be read again with no second check.
  Array first = in_blocks ? first_extreme_by_blocks(combine, rows)
                : lazy::is_in_memory(rows)
                    ? place_of(extreme_along(combine, decisive(rows), along), comparable(rows), along)
                    : first_extreme(combine, decisive(rows), along);
  if (!keepdims) {
    first = squeeze(first, reduction.axes);
  } else if (!axis) {
    first = reshape(first, Shape(input.shape().size(), 1));
  }
  return composite.finish(first, int64);
}

}  // namespace

Array sum(const Operand& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  return total("sum", Primitive::Add, x, axes, keepdims, dtype);
}
Array prod(const Operand& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  return total("prod", Primitive::Multiply, x, axes, keepdims, dtype);
}
Array max(const Operand& x, const Axes& axes, bool keepdims) {
  return extreme("max", Primitive::Maximum, x, axes, keepdims);
}
Array min(const Operand& x, const Axes& axes, bool keepdims) {
  return extreme("min", Primitive::Minimum, x, axes, keepdims);
}
Array all(const Operand& x, const Axes& axes, bool keepdims) {
  return total("all", Primitive::Multiply, x, axes, keepdims, bool_);
}
Array any(const Operand& x, const Axes& axes, bool keepdims) {
  return total("any", Primitive::Add, x, axes, keepdims, bool_);
}

Array count_nonzero(const Operand& x, const Axes& axes, bool keepdims) {
  const Operation operation("count_nonzero", x.where());
  return operation.finish(sum(converted(as_array(x), bool_), axes, keepdims));
}

Array mean(const Operand& x, const Axes& axes, bool keepdims) {
  const Composite composite("mean", x.where());
  const Reduction reduction(x, axes, keepdims);
  reduction.mark_if_too_few();
  // Bools and bytes are sooner counted, and a float64 would hold their sum exactly anyway.
  const bool counts = dtype_of(x) == bool_ || dtype_of(x) == uint8;
  const Array terms = counts ? converted(reduction.input, int64) : reduction.real_input();
  const Array average = reduction.fold(Primitive::Add, terms) / reduction.count();
  return composite.finish(reduction.shaped(average), reduction.average_dtype());
}

Array var(const Operand& x, const Axes& axes, bool keepdims, double correction) {
  const Composite composite("var", x.where());
  const Reduction reduction(x, axes, keepdims);
  return composite.finish(reduction.shaped(reduction.variance(correction)), reduction.average_dtype());
}

Array stddev(const Operand& x, const Axes& axes, bool keepdims, double correction) {
  const Composite composite("std", x.where());
  const Reduction reduction(x, axes, keepdims);
  return composite.finish(reduction.shaped(sqrt(reduction.variance(correction))), reduction.average_dtype());
}

Array logsumexp(const Operand& x, const Axes& axes, bool keepdims) {
  const Composite composite("logsumexp", x.where());
  const Reduction reduction(x, axes, keepdims);
  const Array values = reduction.real_input();
  const Array peak = reduction.fold(Primitive::Maximum, values);
  // A peak that is not finite is the result, and passes on its cause: log(0) would be a birth of its own.
  const Array result =
      where(isfinite(peak), log(reduction.fold(Primitive::Add, exp(values - peak))) + peak, peak);
  return composite.finish(reduction.shaped(result), reduction.average_dtype());
}

Array norm(const Operand& x, const Axes& axes, bool keepdims) {
  const Composite composite("norm", x.where());
  const Reduction reduction(x, axes, keepdims);
  const Array length = sqrt(reduction.fold(Primitive::Add, square(reduction.real_input())));
  return composite.finish(reduction.shaped(length), reduction.average_dtype());
}

Array argmax(const Operand& x, std::optional<int> axis, bool keepdims) {
  return position_of_extreme("argmax", Primitive::Maximum, x, axis, keepdims);
}
Array argmin(const Operand& x, std::optional<int> axis, bool keepdims) {
  return position_of_extreme("argmin", Primitive::Minimum, x, axis, keepdims);
}

}  // namespace pellucid
