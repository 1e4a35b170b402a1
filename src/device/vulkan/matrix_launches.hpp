// The launches of one product or convolution of float16 on matrix cores. A convolution is a product for each
// group. The rows of its left operand are the windows, which the kernel gathers from the image as it goes.
#pragma once

#include "device/vulkan/split_product.hpp"

namespace pellucid::device::vulkan {

class MatrixLaunches {
 public:
  MatrixLaunches(const Product& product, const Capabilities& capabilities);
  /// Nothing, if the kernel cannot take it.
  static std::optional<MatrixLaunches> for_convolution(const CallSignature& call,
                                                       const Capabilities& capabilities);

  /// A convolution has no addresses until this gives them.
  void place(std::span<const Address> operands, Address result);
  std::int64_t groups() const { return kernel.groups(split.product) * split.parts; }
  /// `sums` is for the parts, if it is split.
  std::vector<std::uint64_t> arguments(Address sums) const;

  MatrixProduct kernel;
  SplitProduct split;

 private:
  std::vector<std::uint64_t>
      extents_;  ///< By axis of a convolution: the image's, with the result's above it.
};

}  // namespace pellucid::device::vulkan
