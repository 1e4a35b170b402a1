// Sliding windows, pooling and convolutions. Images are [batch, channels, spatial axes...].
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

/// The largest in each window, which is NaN if any is. Pads never win.
Array max_pool(const Operand& x, const Shape& size, const Stepping& stepping = {});
/// The mean of each window. Of the pads, only the widths in `counted` count, as zeros.
Array avg_pool(const Operand& x, const Shape& size, const Stepping& stepping = {},
               const PadWidths& counted = {});
/// With the further pads that let a last window cover what is left of `x`, unless it would begin in the pads.
Stepping with_last_window(const Array& x, const Shape& size, const Stepping& stepping);

/// A cross-correlation, as in neural networks. `weight` is [outputs, channels / groups, size...], and `bias`
/// may be `{}`. It rounds once.
Array conv(const Operand& x, const Array& weight, const Array& bias = {}, const Stepping& stepping = {},
           std::int64_t groups = 1);
/// `weight` is [channels, outputs / groups, size...]. Pads cut the result, and negative ones extend it.
Array conv_transpose(const Operand& x, const Array& weight, const Array& bias = {},
                     const Stepping& stepping = {}, std::int64_t groups = 1);

}  // namespace pellucid
