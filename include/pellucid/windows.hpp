// Sliding windows, and the convolutions that are made of them. Images are [batch, channels, spatial axes...].
#pragma once

#include <cstdint>

#include "pellucid/array.hpp"
#include "pellucid/manipulation.hpp"

namespace pellucid {

/// How windows step over the last axes of an array. Each list is empty, or has an entry for each such axis.
struct Stepping {
  Shape strides = {};
  Shape dilations = {};
  PadWidths pads = {};
};

/// `x[..., extents...]` as `[..., places..., size...]`. Without pads it is a view, which must not be written
/// to.
Array sliding_windows(const Operand& x, const Shape& size, const Stepping& stepping = {}, Scalar padding = 0);
/// The reverse: adds each of `windows[..., places..., size...]` into its place in `[..., extents...]`.
Array sum_windows(const Operand& windows, const Shape& extents, const Stepping& stepping = {});

/// A cross-correlation, as in neural networks. `weight` is [outputs, channels / groups, size...], and `bias`
/// may be `{}`. It rounds once.
Array conv(const Operand& x, const Array& weight, const Array& bias = {}, const Stepping& stepping = {},
           std::int64_t groups = 1);
/// `weight` is [channels, outputs / groups, size...]. Pads cut the result, and negative ones extend it.
Array conv_transpose(const Operand& x, const Array& weight, const Array& bias = {},
                     const Stepping& stepping = {}, std::int64_t groups = 1);

}  // namespace pellucid
