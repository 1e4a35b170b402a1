// The maximum or the mean of each window.
#include <algorithm>

#include "frontend/ops/arguments.hpp"
#include "frontend/ops/stepping.hpp"
#include "pellucid/creation.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/reductions.hpp"

namespace pellucid {
using namespace ops;

namespace {

/// A small window is combined tap by tap, which makes one elementwise kernel.
Array combined(const Array& windows, const Shape& size, bool largest) {
  constexpr std::int64_t most_taps = 32;
  const std::vector<int> axes = consecutive(-static_cast<int>(size.size()), static_cast<int>(size.size()));
  if (element_count(size) > most_taps) return largest ? max(windows, axes) : sum(windows, axes);
  Array result;
  for (std::int64_t tap = 0; tap < element_count(size); ++tap) {
    std::vector<BasicIndex> at = {ellipsis};
    for (const std::int64_t index : unravel(tap, size)) at.emplace_back(index);
    result = !result.defined() ? windows[at] : largest ? maximum(result, windows[at]) : result + windows[at];
  }
  return result;
}

Shape last_extents(const Array& x, const Shape& size) {
  if (x.shape().size() < size.size())
    fail(ErrorKind::Value, text("{} has too few axes for a window of {}", describe(x), to_string(size)));
  return {x.shape().end() - std::ssize(size), x.shape().end()};
}

Scalar lowest_of(DType dtype) {
  if (is_floating(dtype)) return -largest_finite(dtype);
  if (!is_signed_integer(dtype)) return false;
  return static_cast<std::int64_t>(~std::uint64_t{0} << (8 * size_of(dtype) - 1));
}

}  // namespace

Stepping with_last_window(const Array& x, const Shape& size, const Stepping& given) {
  Stepping stepping = completed(given, size);
  const Shape extents = last_extents(x, size);
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    auto& [before, after] = stepping.pads[axis];
    const std::int64_t stride = stepping.strides[axis];
    const std::int64_t room = extents[axis] + before + after - reach_of(stepping, size, axis);
    const std::int64_t extra = (stride - room % stride) % stride;
    if (room + extra < extents[axis] + before) after += extra;
  }
  return stepping;
}

Array max_pool(const Operand& x, const Shape& size, const Stepping& given) {
  const Operation operation("max_pool", x.where());
  Array source = as_array(x);
  Stepping stepping = completed(given, size);
  PadWidths widths(source.shape().size() - last_extents(source, size).size());
  // A window that has a pad and the edge beside it can take that edge twice, which spares a choice.
  bool repeats_edges = source.size() > 0 && stepping.pads != PadWidths(size.size());
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    const auto [before, after] = widths.emplace_back(stepping.pads[axis]);
    repeats_edges = repeats_edges && stepping.dilations[axis] == 1 && std::max(before, after) < size[axis];
  }
  if (repeats_edges) {
    source = pad(source, widths, PadMode::Edge);
    stepping.pads.clear();
  }
  const Array maxima =
      combined(sliding_windows(source, size, stepping, lowest_of(source.dtype())), size, true);
  return operation.finish(element_count(size) == 1 ? copy(maxima) : maxima);
}

Array avg_pool(const Operand& x, const Shape& size, const Stepping& given, const PadWidths& counted) {
  const Composite composite("avg_pool", x.where());
  const Array source = as_wide_float(as_array(x));
  const Stepping stepping = completed(given, size);
  const Array total = combined(sliding_windows(source, size, stepping), size, false);
  Stepping uncounted = completed({stepping.strides, stepping.dilations, counted}, size);
  Shape extents = last_extents(source, size);
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    auto& [before, after] = uncounted.pads[axis];
    extents[axis] += before + after;
    before = stepping.pads[axis].first - before;
    after = stepping.pads[axis].second - after;
  }
  const DType dtype = floating(dtype_of(x));
  if (uncounted.pads == PadWidths(size.size()))
    return composite.finish(total / static_cast<double>(element_count(size)), dtype);
  const Array counts = sliding_windows(ones(extents, total.dtype(), total.device()), size, uncounted);
  return composite.finish(total / maximum(combined(counts, size, false), 1), dtype);
}

}  // namespace pellucid
