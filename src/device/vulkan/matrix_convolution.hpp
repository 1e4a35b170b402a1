// A convolution of float16 as a product on matrix cores, for each group. The rows of its left operand are the
// windows, which the kernel gathers from the image as it goes.
#pragma once

#include "device/vulkan/matrix_product.hpp"

namespace pellucid::device::vulkan {

class MatrixConvolution {
 public:
  static bool suits(const CallSignature& call);
  MatrixConvolution(const CallSignature& call, const Capabilities& capabilities);

  std::vector<std::uint64_t> arguments(std::span<const Address> operands, Address result) const;

  Product product;
  MatrixProduct kernel = {};

 private:
  std::vector<std::uint64_t> extents_;  ///< By axis: the image's, with the result's above it.
};

}  // namespace pellucid::device::vulkan
