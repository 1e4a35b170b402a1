// Convolutions, and transposed ones in terms of those.
#include <algorithm>
#include <numeric>

#include "frontend/ops/binary.hpp"
#include "frontend/ops/filtering.hpp"
#include "frontend/ops/stepping.hpp"
#include "pellucid/creation.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/linalg.hpp"
#include "pellucid/quantized.hpp"

namespace pellucid {
using namespace ops;

namespace {

Shape spatial_part(const Array& x) { return {x.shape().begin() + 2, x.shape().end()}; }

Shape joined(Shape first, const Shape& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

void check_filter(const Array& x, const Array& weight, const Array& bias, std::int64_t groups,
                  bool transposed) {
  const bool has_axes = x.ndim() > 2 && weight.ndim() == x.ndim() && groups > 0 && groups <= max_elements;
  if (!has_axes || weight.shape()[0] % groups != 0 || x.shape()[1] % groups != 0 ||
      (transposed ? x.shape()[1] != weight.shape()[0] : x.shape()[1] / groups != weight.shape()[1])) {
    fail(ErrorKind::Value,
         text("cannot apply the weight {} to {} in {} groups", describe(weight), describe(x), groups));
  }
  if (transposed) lazy::check_shape({groups, weight.shape()[1]});
  const std::int64_t outputs = transposed ? groups * weight.shape()[1] : weight.shape()[0];
  if (bias.defined() && bias.shape() != Shape{outputs})
    fail(ErrorKind::Value,
         text("the bias {} does not have one value for each of {} outputs", describe(bias), outputs));
}

/// Along one axis of a transposed convolution's result, a position's *phase* is what is left of it over the
/// stride. Each phase meets some of the taps, so it is a plain convolution with those. These are neighbouring
/// phases that one convolution can make, as further outputs.
struct Phases {
  std::int64_t first_tap;
  std::int64_t count;
  std::int64_t taps;      ///< For each.
  std::int64_t tap_step;  ///< From one of a phase's taps to the next.
  std::int64_t dilation;  ///< Of the plain convolution.
  std::int64_t start;     ///< The first position in the result.
};

std::vector<Phases> phases_along(std::int64_t size, std::int64_t stride, std::int64_t dilation) {
  const std::int64_t common = std::gcd(stride, dilation);
  std::vector<Phases> all;
  for (std::int64_t tap = 0; tap < std::min(size, stride / common); ++tap) {
    const std::int64_t taps = (size - 1 - tap) / (stride / common) + 1;
    if (dilation == 1 && !all.empty() && all.back().taps == taps) {
      ++all.back().count;
    } else {
      all.push_back({tap, 1, taps, stride / common, dilation / common, tap * dilation});
    }
  }
  return all;
}

/// [batch, places, phases, for each axis..., outputs]
Array in_phases(const Array& image, const Array& filter, const Array& bias, std::int64_t groups,
                const std::vector<Phases>& chosen) {
  const int rank = static_cast<int>(chosen.size());
  const std::int64_t width = filter.shape()[1];
  const std::int64_t depth = filter.shape()[0] / groups;
  // [groups, phases..., width, depth, taps...], with the taps reversed.
  const Layout& source = lazy::layout_of(filter);
  Layout layout{{groups, width, depth},
                {depth * source.strides[0], source.strides[1], source.strides[0]},
                source.offset};
  Shape counts;
  Shape size;
  Stepping stepping{Shape(rank, 1)};
  for (int axis = 0; axis < rank; ++axis) {
    const Phases& phases = chosen[axis];
    const std::int64_t stride = source.strides[axis + 2];
    layout.shape.insert(layout.shape.begin() + 1 + axis, counts.emplace_back(phases.count));
    layout.strides.insert(layout.strides.begin() + 1 + axis, stride);
    layout.shape.push_back(size.emplace_back(phases.taps));
    layout.strides.push_back(-phases.tap_step * stride);
    layout.offset += (phases.first_tap + (phases.taps - 1) * phases.tap_step) * stride;
    stepping.dilations.push_back(phases.dilation);
    stepping.pads.emplace_back((phases.taps - 1) * phases.dilation, (phases.taps - 1) * phases.dilation);
  }
  const std::int64_t outputs = groups * element_count(counts) * width;
  const Array biases =
      bias.defined()
          ? ravel(broadcast_to(reshape(bias, {groups, 1, width}), {groups, element_count(counts), width}))
          : bias;
  const Array taps = reshape(lazy::view(filter, layout), joined({outputs, depth}, size));
  const Array pixels = moveaxis(filtered(image, taps, biases, stepping, groups), 1, -1);

  Shape shape = pixels.shape();
  shape.back() = groups;
  std::vector<int> order = {0};
  for (int axis = 0; axis < rank; ++axis) order.insert(order.end(), {1 + axis, rank + 2 + axis});
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  const Array woven = permute_dims(reshape(pixels, joined(joined(shape, counts), {width})), order);
  return reshape(woven, joined({woven.shape().begin(), woven.shape().end() - 2}, {groups * width}));
}

/// The result before any pads cut it, with its channels last. Near its ends, weights are multiplied by zeros
/// that stand for pixels outside the image.
Array spread(const Array& image, const Array& filter, const Array& bias, const Stepping& stepping,
             std::int64_t groups, const Shape& shape) {
  const std::size_t rank = stepping.strides.size();
  std::vector<std::vector<Phases>> by_axis;
  Shape kinds;
  bool is_whole = image.size() > 0 && filter.size() > 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t stride = stepping.strides[axis];
    by_axis.push_back(phases_along(filter.shape()[axis + 2], stride, stepping.dilations[axis]));
    kinds.push_back(std::ssize(by_axis.back()));
    const std::int64_t reach = reach_of(stepping, spatial_part(filter), axis);
    is_whole = is_whole && by_axis.back().front().count == stride &&
               shape[axis + 1] == (image.shape()[axis + 2] - 1) * stride + reach;
  }
  const auto part_numbered = [&](std::int64_t number, std::vector<Phases>& chosen) {
    for (const std::int64_t kind : unravel(number, kinds)) chosen.push_back(by_axis[chosen.size()][kind]);
    return in_phases(image, filter, bias, groups, chosen);
  };
  if (std::vector<Phases> chosen; is_whole) return reshape(part_numbered(0, chosen), shape);

  const DType wide = widened(image.dtype());
  Array result =
      bias.defined() ? copy(broadcast_to(converted(bias, wide), shape)) : zeros(shape, wide, image.device());
  for (std::int64_t number = 0; image.size() > 0 && filter.size() > 0 && number < element_count(kinds);
       ++number) {
    std::vector<Phases> chosen;
    const Array part = part_numbered(number, chosen);
    const Strides strides = Layout::row_major(shape).strides;
    Layout places{part.shape(), {strides[0]}};
    for (std::size_t axis = 0; axis < rank; ++axis) {
      places.strides.insert(places.strides.end(),
                            {stepping.strides[axis] * strides[axis + 1], strides[axis + 1]});
      places.offset +=
          (chosen[axis].start + std::max<std::int64_t>(-stepping.pads[axis].first, 0)) * strides[axis + 1];
    }
    places.strides.push_back(1);
    lazy::write(lazy::view(result, places), converted(part, wide));
  }
  return result;
}

/// Likewise, but without the room for negative pads. Each weight meets the image's own pixels and nothing
/// else, for which all their products pass through memory.
Array spread_tap_by_tap(const Array& image, const Array& filter, const Array& bias, const Stepping& stepping,
                        std::int64_t groups) {
  const Shape places = spatial_part(image);
  const Shape size = spatial_part(filter);
  const int rank = static_cast<int>(size.size());
  const std::int64_t batch = image.shape()[0];
  const std::int64_t depth = filter.shape()[0] / groups;
  const Array pixels = swapaxes(reshape(moveaxis(image, 1, -1), {-1, groups, depth}), 0, 1);
  const Array products = reshape(wide_matmul(pixels, reshape(filter, {groups, depth, -1})),
                                 joined(joined({groups, batch}, places), joined({filter.shape()[1]}, size)));
  Shape extents;
  for (int axis = 0; axis < rank; ++axis)
    extents.push_back((places[axis] - 1) * stepping.strides[axis] + reach_of(stepping, size, axis));
  const Array sums = sum_windows(moveaxis(products, {1, 0, rank + 2}, {0, 1, 2}), extents,
                                 {stepping.strides, stepping.dilations});
  const Array total = moveaxis(reshape(sums, joined({batch, -1}, extents)), 1, -1);
  return bias.defined() ? total + converted(bias, total.dtype()) : total;
}

/// As `spread`, for weights that may not be finite. An Inf times one of those zeros would be a NaN, so the
/// ends of each axis are made again.
Array spread_any_weights(const Array& image, const Array& filter, const Array& bias, const Stepping& stepping,
                         std::int64_t groups, const Shape& shape) {
  const Shape places = spatial_part(image);
  const Shape size = spatial_part(filter);
  Array result = spread(image, filter, bias, stepping, groups, shape);
  std::vector<BasicIndex> reached = {all_of_axis};
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    const std::int64_t start = std::max<std::int64_t>(-stepping.pads[axis].first, 0);
    reached.emplace_back(
        Slice{start, start + (places[axis] - 1) * stepping.strides[axis] + reach_of(stepping, size, axis)});
  }
  for (int axis = 0; axis < std::ssize(size); ++axis) {
    const std::int64_t stride = stepping.strides[axis];
    // Of the result, so many positions at the start meet zeros, and a stride less one fewer at the end.
    const std::int64_t first = reach_of(stepping, size, axis) - 1;
    if (first < stride) continue;
    const std::int64_t pixels = (first + stride - 1) / stride;
    if (4 * pixels > places[axis]) {
      const Array all = spread_tap_by_tap(image, filter, bias, stepping, groups);
      if (all.shape() == shape) return all;
      lazy::write(result[reached], converted(all, result.dtype()));
      return result;
    }
    for (const auto& [from, to] : {std::pair(Slice{0, pixels}, Slice{0, first}),
                                   std::pair(Slice{-pixels, {}}, Slice{stride - 1 - first, {}})}) {
      const Array end = spread_tap_by_tap(slice_along(image, axis + 2, from), filter, bias, stepping, groups);
      lazy::write(slice_along(result[reached], axis + 1, to),
                  converted(slice_along(end, axis + 1, to), result.dtype()));
    }
  }
  return result;
}

}  // namespace

Array conv(const Operand& x, const Array& weight, const Array& bias, const Stepping& given,
           std::int64_t groups) {
  const Composite composite("conv", x.where());
  const auto [image, filter] = Pair(x, weight, common_dtype(x, weight));
  check_filter(image, filter, bias, groups, false);
  return composite.finish(filtered(image, filter, bias, completed(given, spatial_part(filter)), groups),
                          image.dtype());
}

Array byte_conv(const Operand& x, const Array& weight, const Stepping& given, std::int64_t groups) {
  const Composite composite("conv", x.where());
  // A processor has vector instructions that take floats to int32, but none to int16.
  const auto [whole_image, whole_filter] = Pair(x, weight, int32);
  const auto [image, filter] = Pair(whole_image, whole_filter, int16);
  check_filter(image, filter, {}, groups, false);
  const Stepping stepping = completed(given, spatial_part(filter));
  return composite.finish(filtered(image, filter, {}, stepping, groups, Sums::OfBytes), int32);
}

Array conv_transpose(const Operand& x, const Array& weight, const Array& bias, const Stepping& given,
                     std::int64_t groups) {
  const Composite composite("conv_transpose", x.where());
  const auto [image, filter] = Pair(x, weight, common_dtype(x, weight));
  check_filter(image, filter, bias, groups, true);
  const Shape size = spatial_part(filter);
  const Stepping stepping = completed(given, size);
  Shape shape = {image.shape()[0]};
  std::vector<BasicIndex> kept = {all_of_axis};
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    const auto [before, after] = stepping.pads[axis];
    lazy::check_shape({image.shape()[axis + 2], stepping.strides[axis]});
    const std::int64_t extent =
        (image.shape()[axis + 2] - 1) * stepping.strides[axis] + reach_of(stepping, size, axis);
    if (before + after > extent)
      fail(ErrorKind::Value,
           text("the pads leave nothing of the result's {} along axis {}", extent, axis + 2));
    shape.push_back(extent + std::max<std::int64_t>(-before, 0) + std::max<std::int64_t>(-after, 0));
    const std::int64_t start = std::max<std::int64_t>(before, 0);
    kept.emplace_back(Slice{start, start + extent - before - after});
  }
  shape.push_back(groups * filter.shape()[1]);
  lazy::check_shape(shape);
  const bool zeros_do_no_harm = !is_floating(filter.dtype()) || image.size() == 0 || filter.size() == 0 ||
                                lazy::is_finite_weight(filter);
  const Array whole =
      (zeros_do_no_harm ? spread : spread_any_weights)(image, filter, bias, stepping, groups, shape);
  return composite.finish(moveaxis(whole[std::move(kept)], -1, 1), image.dtype());
}

}  // namespace pellucid
