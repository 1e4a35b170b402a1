// The attributes that convolutions and pools share.
#pragma once

#include "frontend/onnx/registry.hpp"
#include "pellucid/windows.hpp"

namespace pellucid::onnx {

/// The axes of an image after its batch and its channels. Throws if there are none.
Shape spatial_extents(const Value& image);
/// As the node gives them; "auto_pad" is not applied.
Stepping listed_stepping(const Call& call, std::size_t rank);
/// For windows of `size` over `extents`.
Stepping stepping_of(const Call& call, const Shape& extents, const Shape& size);
Operator& with_window_attributes(Operator& row);

Stepping convolution_stepping(const Call& call, const Array& x, const Array& weight);
/// The node's convolution, of operands that stand for its own.
Array convolved(const Call& call, const Array& x, const Array& weight, const Array& bias);

}  // namespace pellucid::onnx
