#include "device/vulkan/matrix_convolution.hpp"

#include <algorithm>

#include "core/convolution.hpp"

namespace pellucid::device::vulkan {
namespace {

/// Its windows are the pixels themselves, so it is a plain product.
bool is_pointwise(const Convolution& convolution) {
  return convolution.groups == 1 && std::ranges::all_of(convolution.axes, [](const Convolution::Axis& axis) {
           return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
         });
}

}  // namespace

bool MatrixConvolution::suits(const CallSignature& call) {
  // The kernel counts in 32 bits, and divides by the depth in float32.
  constexpr std::int64_t most_elements = std::int64_t{1} << 30;
  constexpr std::int64_t most_terms = std::int64_t{1} << 19;
  const Convolution convolution = Convolution::from(call.attributes);
  const auto is_small_half = [](const CallSignature::Operand& operand) {
    return operand.dtype == float16 && operand.layout.size() < most_elements;
  };
  const auto is_short = [](const Convolution::Axis& axis) {
    return axis.before + axis.extent + axis.after + axis.stride + axis.dilation < most_elements;
  };
  return call.dtype == float16 && std::ranges::all_of(call.operands, is_small_half) &&
         element_count(call.shape) < most_elements && std::ranges::all_of(convolution.axes, is_short) &&
         convolution.block == 1 && !convolution.is_thin() &&
         convolution.axes.size() <= MatrixProduct::most_axes &&
         convolution.taps() * convolution.depth <= most_terms &&
         (convolution.depth % 8 == 0 || is_pointwise(convolution));
}

MatrixConvolution::MatrixConvolution(const CallSignature& call, const Capabilities& capabilities) {
  const Convolution convolution = Convolution::from(call.attributes);
  const std::int64_t terms = convolution.taps() * convolution.depth;
  product = {float16,
             convolution.groups,
             element_count(call.shape) / convolution.outputs(),
             convolution.width,
             terms,
             {0, false, convolution.channels(), convolution.groups > 1 ? convolution.depth : 0},
             {0, true, terms, convolution.groups > 1 ? convolution.width * terms : 0}};
  if (call.operands.size() > 2) product.bias = 0;
  kernel = MatrixProduct::choose(product, capabilities);
  if (is_pointwise(convolution)) return;
  for (const Convolution::Axis& axis : convolution.axes) {
    kernel.window.push_back({axis.size, axis.stride, axis.dilation, axis.before});
    extents_.push_back(axis.extent | axis.places() << 32);
  }
}

std::vector<std::uint64_t> MatrixConvolution::arguments(std::span<const Address> operands,
                                                        Address result) const {
  Product placed = product;
  placed.a.address = operands[0];
  placed.b.address = operands[1];
  if (placed.bias) placed.bias = operands[2];
  placed.result = result;
  std::vector<std::uint64_t> words = MatrixProduct::arguments(placed);
  words.insert(words.end(), extents_.begin(), extents_.end());
  return words;
}

}  // namespace pellucid::device::vulkan
