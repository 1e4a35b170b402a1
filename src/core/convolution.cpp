#include "core/convolution.hpp"

#include <algorithm>

namespace pellucid {

Convolution Convolution::from(const std::vector<double>& attributes) {
  auto next = attributes.begin();
  const auto take = [&next] { return static_cast<std::int64_t>(*next++); };
  Convolution convolution{take(), {}, take(), take(), take(), take(), take() != 0};
  while (next != attributes.end())
    convolution.axes.push_back({take(), take(), take(), take(), take(), take()});
  return convolution;
}

std::vector<double> Convolution::attributes() const {
  Shape all = {batch, groups, depth, width, block, is_wide ? 1 : 0};
  for (const auto& [extent, size, stride, dilation, before, after] : axes)
    all.insert(all.end(), {extent, size, stride, dilation, before, after});
  return {all.begin(), all.end()};
}

Shape Convolution::list(std::int64_t Axis::* member) const {
  Shape all;
  for (const Axis& axis : axes) all.push_back(axis.*member);
  return all;
}

Shape Convolution::image_shape() const {
  Shape shape = list(&Axis::extent);
  shape.insert(shape.begin(), batch);
  shape.push_back(channels());
  return shape;
}

Shape Convolution::result_shape() const {
  Shape shape = {batch};
  for (const Axis& axis : axes) shape.push_back(axis.places());
  shape.push_back(outputs());
  return shape;
}

Shape Convolution::filter_shape() const {
  return is_depthwise() ? Shape{taps(), groups} : Shape{groups, blocks(), taps(), depth, block};
}

Layout Convolution::filter_layout() const {
  if (is_depthwise()) return {{groups, 1, 1, taps(), 1}, {1, 1, 1, groups, 1}};
  const Strides strides = Layout::row_major(filter_shape()).strides;
  return {{groups, blocks(), block, taps(), depth}, {strides[0], strides[1], 1, strides[2], strides[3]}};
}

Layout Convolution::window_of(const Shape& index) const {
  Layout window = Layout::row_major(image_shape());
  window.offset = index.front() * window.strides.front() + index.back() / width * depth;
  window.shape.front() = 1;
  window.shape.back() = depth;
  for (std::size_t number = 1; const Axis& axis : axes) {
    const std::int64_t start = index[number] * axis.stride - axis.before;
    const auto taps_before = [&](std::int64_t position) {
      return std::clamp<std::int64_t>((position - start + axis.dilation - 1) / axis.dilation, 0, axis.size);
    };
    window.offset += (start + taps_before(0) * axis.dilation) * window.strides[number];
    window.shape[number] = taps_before(axis.extent) - taps_before(0);
    window.strides[number++] *= axis.dilation;
  }
  return window;
}

}  // namespace pellucid
