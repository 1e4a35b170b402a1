#include "device/vulkan/matrix_launches.hpp"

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

bool suits_kernel(const CallSignature& call, const Convolution& convolution) {
  // The kernel counts in 32 bits, and divides by the depth in float32.
  constexpr std::int64_t most_elements = std::int64_t{1} << 30;
  constexpr std::int64_t most_terms = std::int64_t{1} << 19;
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

}  // namespace

MatrixLaunches::MatrixLaunches(const Product& product, const Capabilities& capabilities)
    : kernel(MatrixProduct::choose(product, capabilities)), split(product, kernel) {
  if (!split.is_split()) return;
  kernel.is_wide = true;
  kernel.has_bias = false;
}

std::optional<MatrixLaunches> MatrixLaunches::for_convolution(const CallSignature& call,
                                                              const Capabilities& capabilities) {
  const Convolution convolution = Convolution::from(call.attributes);
  if (!suits_kernel(call, convolution)) return std::nullopt;
  const std::int64_t terms = convolution.taps() * convolution.depth;
  Product product{float16,
                  convolution.groups,
                  element_count(call.shape) / convolution.outputs(),
                  convolution.width,
                  terms,
                  {0, false, convolution.channels()},
                  {0, true, terms, convolution.width * terms}};
  if (call.operands.size() > 2) product.bias = 0;
  MatrixLaunches launches(product, capabilities);
  if (is_pointwise(convolution)) return launches;
  launches.kernel.splits_window = launches.split.is_split();
  for (const Convolution::Axis& axis : convolution.axes) {
    launches.kernel.window.push_back({axis.size, axis.stride, axis.dilation, axis.before});
    launches.extents_.push_back(axis.extent | axis.places() << 32);
  }
  return launches;
}

void MatrixLaunches::place(std::span<const Address> operands, Address result) {
  Product& product = split.product;
  product.a.address = operands[0];
  product.b.address = operands[1];
  if (product.bias) product.bias = operands[2];
  product.result = result;
}

std::vector<std::uint64_t> MatrixLaunches::arguments(Address sums) const {
  std::vector<std::uint64_t> words =
      MatrixProduct::arguments(split.is_split() ? split.in_parts(sums) : split.product);
  words.insert(words.end(), extents_.begin(), extents_.end());
  return words;
}

}  // namespace pellucid::device::vulkan
