// What the operators on quantised tensors share.
#pragma once

#include "frontend/onnx/registry.hpp"

namespace pellucid::onnx {

/// How many blocks of `block` elements cover `extent`.
std::int64_t count_of_blocks(std::int64_t extent, std::int64_t block);
/// `values` has one for each block along `axis`; the result has one for each of the `extent` elements.
Array for_each_element(const Array& values, int axis, std::int64_t block, std::int64_t extent);

/// A scale or a zero point as float32, with no axes if there is just one.
Array float_parameter(const Call& call, std::size_t input);
/// An input of bytes less its zero point, if it has one, as float32.
Array centred_bytes(const Call& call, std::size_t input, std::size_t zero_point);
/// The codes of values that have been divided by their scale. Those that do not fit saturate, an Inf among
/// them.
Array quantized(const Array& scaled, const Array& zero_point);

/// The scale and the zero point that fit all of a float32 array into bytes, as in DynamicQuantizeLinear.
struct DynamicRange {
  explicit DynamicRange(const Array& x);
  /// The code of each element less the zero point, as float32.
  Array centred(const Array& x) const;

  Array scale;
  Array zero_point;  ///< float32
};

}  // namespace pellucid::onnx
