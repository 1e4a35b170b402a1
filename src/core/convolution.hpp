// The extents of one convolution that is a Call, and how its operands lie in memory.
#pragma once

#include <cstdint>
#include <vector>

#include "core/operation.hpp"

namespace pellucid {

/// Its operands are dense: an image of [batch, extents..., channels], a filter of `filter_shape`, and perhaps
/// a bias for each output. Its result is [batch, places..., outputs]. The pads are zeros.
struct Convolution {
  static constexpr std::int64_t thickest_thin = 8;

  struct Axis {
    std::int64_t extent = 1;
    std::int64_t size = 1;  ///< Of the window.
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t before = 0;
    std::int64_t after = 0;

    /// Below 0 if no window fits.
    std::int64_t room() const { return before + extent + after - (size - 1) * dilation - 1; }
    std::int64_t places() const { return room() < 0 ? 0 : room() / stride + 1; }
  };

  std::int64_t batch = 1;
  std::vector<Axis> axes = {};
  std::int64_t groups = 1;
  std::int64_t depth = 1;  ///< The channels of a group.
  std::int64_t width = 1;  ///< Its outputs.
  /// So many outputs have their weights side by side. Zeros fill the last block of a group.
  std::int64_t block = 1;
  bool is_wide = false;  ///< Halves give float32.

  static Convolution from(const std::vector<double>& attributes);
  std::vector<double> attributes() const;

  bool is_depthwise() const { return depth == 1 && width == 1; }
  /// Each output has few channels, and the weights of all the outputs of a group lie side by side.
  bool is_thin() const {
    return is_depthwise() || (depth <= thickest_thin && block == width && width % 4 == 0);
  }
  std::int64_t channels() const { return groups * depth; }
  std::int64_t outputs() const { return groups * width; }
  std::int64_t blocks() const { return (width + block - 1) / block; }
  /// One member of each axis.
  Shape list(std::int64_t Axis::* member) const;
  std::int64_t taps() const { return element_count(list(&Axis::size)); }

  Shape image_shape() const;
  Shape result_shape() const;
  /// [groups, blocks, taps, depth, block], or for a depthwise one [taps, groups].
  Shape filter_shape() const;
  /// The filter as [groups, blocks, block, taps, depth].
  Layout filter_layout() const;
  /// The elements of the image that go into the result at `index`, as [1, taps..., depth]. Pads are left out.
  Layout window_of(const Shape& index) const;
};

}  // namespace pellucid
