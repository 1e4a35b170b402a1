#include "frontend/ops/filtering.hpp"

#include <algorithm>
#include <tuple>

#include "core/convolution.hpp"
#include "frontend/ops/arguments.hpp"
#include "pellucid/creation.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/linalg.hpp"
#include "pellucid/reductions.hpp"

namespace pellucid::ops {
namespace {

using Axis = Convolution::Axis;

/// A sum of so few terms is quicker as one fused kernel.
constexpr std::int64_t most_unrolled_taps = 49;
/// On the CPU, images are taken a few at a time, so that their windows are still in its cache when they are
/// used.
constexpr std::int64_t most_window_elements = std::int64_t{1} << 20;
/// Tensor cores take runs of so many halves.
constexpr std::int64_t aligned_halves = 8;

int rank_of(const Convolution& convolution) { return static_cast<int>(convolution.axes.size()); }

Array with_zeros_up_to(const Array& x, int axis, std::int64_t multiple) {
  const std::int64_t extra = (multiple - x.shape()[normalize_axis(axis, x.ndim())] % multiple) % multiple;
  PadWidths widths(x.shape().size());
  widths[normalize_axis(axis, x.ndim())].second = extra;
  return extra == 0 ? x : pad(x, widths);
}

Stepping stepping_of(const Convolution& convolution) {
  Stepping stepping{convolution.list(&Axis::stride), convolution.list(&Axis::dilation)};
  for (const Axis& axis : convolution.axes) stepping.pads.emplace_back(axis.before, axis.after);
  return stepping;
}

/// [batch, channels, places..., size...] of an image that has its channels last, as its padded copy has.
Array windows_of_pixels(const Array& pixels, const Convolution& convolution) {
  Stepping stepping = stepping_of(convolution);
  PadWidths widths = std::exchange(stepping.pads, {});
  widths.insert(widths.begin(), {0, 0});
  widths.emplace_back();
  const Array padded = widths == PadWidths(widths.size()) ? pixels : pad(pixels, widths);
  return sliding_windows(moveaxis(padded, -1, 1), convolution.list(&Axis::size), stepping);
}

/// `windows` end in `size`, and `taps` broadcast against them.
Array sum_of_taps(const Array& windows, const Array& taps, const Shape& size) {
  const DType wide = widened(windows.dtype());
  const int rank = static_cast<int>(size.size());
  return sum(converted(windows, wide) * converted(taps, wide), consecutive(-rank, rank), false, wide);
}

Array unrolled_sum_of_taps(const Array& windows, const Array& taps, const Shape& size) {
  if (element_count(size) > most_unrolled_taps) return sum_of_taps(windows, taps, size);
  const DType wide = widened(windows.dtype());
  Array total;
  for (std::int64_t tap = 0; tap < element_count(size); ++tap) {
    std::vector<BasicIndex> at = {ellipsis};
    for (const std::int64_t index : unravel(tap, size)) at.emplace_back(index);
    const Array term = converted(windows[at], wide) * converted(taps[at], wide);
    total = total.defined() ? total + term : term;
  }
  return total;
}

/// One matrix product for each group, whose rows are windows. `filters` are [groups, width, taps * depth].
Array product_with_windows(const Array& pixels, const Array& filters, const Convolution& convolution) {
  const bool is_gpu = lazy::capabilities_of(pixels.device()).is_gpu();
  const Array windows = windows_of_pixels(pixels, convolution);
  Shape split = windows.shape();
  split[1] = convolution.depth;
  split.insert(split.begin() + 1, convolution.groups);
  const Array rows = moveaxis(reshape(windows, split), {1, 2}, {0, -1});
  const std::int64_t alignment = is_gpu && is_half(pixels.dtype()) ? aligned_halves : 1;
  const Array columns = matrix_transpose(with_zeros_up_to(filters, -1, alignment));

  const std::int64_t batch = convolution.batch;
  const std::int64_t each = windows.size() / batch;
  const std::int64_t step =
      is_gpu ? batch
             : std::max({most_window_elements / each, filters.size() / each, batch / 64, std::int64_t{1}});
  std::vector<Array> parts;
  for (std::int64_t first = 0; first < batch; first += step) {
    const Array part =
        reshape(slice_along(rows, 1, {first, first + step}), {convolution.groups, -1, filters.shape()[2]});
    parts.push_back(swapaxes(wide_matmul(with_zeros_up_to(part, -1, alignment), columns), 0, 1));
  }
  return reshape(parts.size() == 1 ? parts.front() : concat(parts), convolution.result_shape());
}

Array sums_of(const Array& pixels, const Array& filter, const Convolution& convolution) {
  const int rank = rank_of(convolution);
  if (convolution.is_depthwise()) {
    Shape shape = convolution.list(&Axis::size);
    shape.insert(shape.begin(), convolution.groups);
    return sum_of_taps(moveaxis(windows_of_pixels(pixels, convolution), 1, rank + 1),
                       reshape(transpose(filter), shape), convolution.list(&Axis::size));
  }
  const Array filters =
      reshape(moveaxis(filter, -1, 2), {convolution.groups, -1, convolution.taps() * convolution.depth});
  return product_with_windows(pixels, slice_along(filters, 1, {0, convolution.width}), convolution);
}

Array decomposed_convolution(const std::vector<Array>& operands, const std::vector<double>& attributes) {
  const Composite composite("", Location::unknown());
  const Convolution convolution = Convolution::from(attributes);
  Array total = sums_of(operands[0], operands[1], convolution);
  if (operands.size() > 2) total = total + converted(operands[2], total.dtype());
  return composite.finish(total, convolution.is_wide ? total.dtype() : operands[0].dtype());
}

/// The libraries multiply only floats.
Array decomposed_byte_convolution(const std::vector<Array>& operands, const std::vector<double>& attributes) {
  const Composite composite("", Location::unknown());
  const Convolution convolution = Convolution::from(attributes);
  const DType dtype = exact_for_bytes(convolution.taps() * convolution.depth);
  const Array filter = reshape(swapaxes(operands[1], -1, -2), convolution.filter_shape());
  return converted(
      converted(sums_of(converted(operands[0], dtype), converted(filter, dtype), convolution), int64), int32);
}

/// From [outputs, size..., depth].
Array arranged_filter(const Array& filter, const Convolution& convolution) {
  const auto [groups, taps, depth] = std::tuple(convolution.groups, convolution.taps(), convolution.depth);
  if (convolution.is_depthwise()) return transpose(reshape(filter, {groups, taps}));
  const Array whole =
      with_zeros_up_to(reshape(filter, {groups, convolution.width, taps, depth}), 1, convolution.block);
  return moveaxis(reshape(whole, {groups, convolution.blocks(), convolution.block, taps, depth}), 2, -1);
}

/// An image of a few channels, such as a photograph, is poor work for a matrix product. The copy that puts
/// its channels last can also take in the taps along the last axes, as further channels. Where windows do not
/// overlap, as a vision transformer's do not, that is only the image in another order.
void deepen(Array& pixels, Array& filter, Convolution& convolution) {
  constexpr std::int64_t most_overlapping = 32;
  Convolution taken = convolution;
  std::size_t count = 0;
  for (std::size_t number = convolution.axes.size(); number-- > 0;) {
    Axis& axis = convolution.axes[number];
    const bool overlaps = axis.size > axis.stride;
    if (count + number + 1 < taken.axes.size() ||
        (overlaps && convolution.depth * axis.size > most_overlapping)) {
      taken.axes[number] = {axis.extent};
      continue;
    }
    ++count;
    convolution.depth *= axis.size;
    axis = {axis.places()};
  }
  Shape shape = filter.shape();
  shape.resize(shape.size() - count - 1);
  shape.resize(filter.shape().size(), 1);
  shape.back() = convolution.depth;
  filter = with_zeros_up_to(reshape(filter, shape), -1, aligned_halves);
  const Array windows =
      moveaxis(sliding_windows(moveaxis(pixels, -1, 1), taken.list(&Axis::size), stepping_of(taken)), 1, -1);
  pixels = with_zeros_up_to(reshape(windows, convolution.image_shape()), -1, aligned_halves);
  convolution.depth = pixels.shape().back();
}

/// For the kernel of `Convolution::is_thin`. The CPU's other kernel is quicker for more outputs.
bool is_best_thin(const Convolution& convolution, const Capabilities& capabilities) {
  Convolution thin = convolution;
  thin.block = thin.width;
  if (!thin.is_thin()) return false;
  if (!capabilities.is_gpu()) return thin.width <= capabilities.filter_block || thin.is_depthwise();
  return thin.groups > 1 || thin.depth < aligned_halves;
}

/// For operands and a result of `like`'s dtype, but for the bias.
bool has_routine(const Convolution& convolution, const Array& like, const Array& bias) {
  CallSignature signature{
      OperationId::Conv, convolution.attributes(), {}, like.dtype(), convolution.result_shape()};
  for (const Shape& shape : {convolution.image_shape(), convolution.filter_shape()})
    signature.operands.push_back({like.dtype(), Layout::row_major(shape)});
  if (bias.defined()) signature.operands.push_back({bias.dtype(), Layout::row_major(bias.shape())});
  return lazy::offer(std::move(signature), like.device()) != nullptr;
}

/// Patches always gain. Overlapping windows do if their sums are long and a library has matrix cores for
/// them, and then the copy may be no larger than the result.
void deepen_if_it_gains(Array& pixels, Array& filter, const Array& bias, Convolution& convolution) {
  constexpr std::int64_t fewest_in_patch = 16;
  constexpr std::int64_t most_terms_for_thin = 64;
  if (convolution.groups > 1 || convolution.depth >= aligned_halves) return;
  const auto is_apart = [](const Axis& axis) { return axis.size <= axis.stride; };
  if (convolution.taps() >= fewest_in_patch && std::ranges::all_of(convolution.axes, is_apart))
    return deepen(pixels, filter, convolution);
  if (!is_half(pixels.dtype()) || convolution.taps() * convolution.depth <= most_terms_for_thin) return;
  auto deeper = std::tuple(pixels, filter, convolution);
  std::apply(deepen, deeper);
  const auto& [image, weights, form] = deeper;
  if (image.size() <= element_count(form.result_shape()) && has_routine(form, image, bias))
    std::tie(pixels, filter, convolution) = deeper;
}

Array call_on_floats(Array pixels, Array filter, const Array& bias, Convolution convolution) {
  const Capabilities& capabilities = lazy::capabilities_of(pixels.device());
  deepen_if_it_gains(pixels, filter, bias, convolution);
  const bool is_thin = is_best_thin(convolution, capabilities);
  const bool takes_halves = capabilities.is_gpu() && (is_thin || capabilities.wide_products);
  const DType dtype = takes_halves ? pixels.dtype() : widened(pixels.dtype());
  if (dtype == float32) convolution.block = capabilities.filter_block;
  if (is_thin) convolution.block = convolution.width;
  std::vector operands = {converted(pixels, dtype),
                          lazy::computed_once(arranged_filter(converted(filter, dtype), convolution))};
  if (bias.defined())
    operands.push_back(lazy::computed_once(converted(bias, bias.dtype() == dtype ? dtype : widened(dtype))));
  // Where a kernel rounds the sum, a report can say how large it was.
  convolution.is_wide =
      is_half(dtype) && !has_routine(convolution, operands[0], bias.defined() ? operands[2] : bias);
  return lazy::call({OperationId::Conv, decomposed_convolution, convolution.attributes()}, operands);
}

Array call_on_bytes(Array pixels, const Array& filter, Convolution convolution) {
  if (convolution.depth % 2 != 0) {
    Shape shape = pixels.shape();
    shape.back() = convolution.groups;
    shape.push_back(convolution.depth++);
    pixels = reshape(with_zeros_up_to(reshape(pixels, shape), -1, 2), convolution.image_shape());
  }
  convolution.block = lazy::capabilities_of(pixels.device()).filter_block;
  const Array blocks = arranged_filter(with_zeros_up_to(filter, -1, 2), convolution);
  const Array pairs = reshape(blocks, {convolution.groups, convolution.blocks(), convolution.taps(),
                                       convolution.depth / 2, 2, convolution.block});
  return lazy::call({OperationId::ByteConv, decomposed_byte_convolution, convolution.attributes()},
                    {pixels, lazy::computed_once(swapaxes(pairs, -1, -2))});
}

}  // namespace

Array filtered(const Array& image, const Array& filter, const Array& bias, const Stepping& stepping,
               std::int64_t groups, Sums sums) {
  const Shape size(filter.shape().begin() + 2, filter.shape().end());
  Convolution convolution{image.shape()[0], {}, groups, filter.shape()[1], filter.shape()[0] / groups};
  for (std::size_t number = 0; number < size.size(); ++number) {
    const auto [before, after] = stepping.pads[number];
    if (std::min(before, after) < 0) fail(ErrorKind::Value, "pads cannot be negative");
    convolution.axes.push_back({image.shape()[number + 2], size[number], stepping.strides[number],
                                stepping.dilations[number], before, after});
    if (convolution.axes.back().room() < 0 && image.size() > 0)
      fail(ErrorKind::Value, text("a window of {} does not fit {}", to_string(size), describe(image)));
  }
  lazy::check_shape(convolution.result_shape());
  const DType wide = sums == Sums::OfBytes ? int32 : widened(image.dtype());
  const auto with_bias = [&](const Array& total) {
    return bias.defined() ? total + expand_dims(converted(bias, wide), consecutive(1, rank_of(convolution)))
                          : total;
  };
  if (image.size() == 0 || filter.size() == 0)
    return with_bias(moveaxis(zeros(convolution.result_shape(), wide, image.device()), -1, 1));
  // With channels that do not fill vectors, a fused kernel does better along the image's rows.
  if (convolution.is_depthwise() && (groups % 4 != 0 || sums == Sums::OfBytes)) {
    const Array taps = expand_dims(squeeze(filter, 1), consecutive(1, rank_of(convolution)));
    if (sums == Sums::Usual)
      return with_bias(unrolled_sum_of_taps(sliding_windows(image, size, stepping), taps, size));
    return unrolled_sum_of_taps(sliding_windows(converted(image, wide), size, stepping), taps, size);
  }
  const Array pixels = moveaxis(image, 1, -1);
  const Array taps = moveaxis(filter, 1, -1);
  return moveaxis(sums == Sums::OfBytes ? call_on_bytes(pixels, taps, convolution)
                                        : call_on_floats(pixels, taps, bias, convolution),
                  -1, 1);
}

}  // namespace pellucid::ops
