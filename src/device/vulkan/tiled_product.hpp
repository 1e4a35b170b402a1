// A matrix product written in the IR, for a GPU that has no vendor's library. Each group computes a square
// tile of the result, and stages its operands through shared memory.
#pragma once

#include <compare>

#include "compiler/codegen/glsl.hpp"
#include "device/backend.hpp"

namespace pellucid::device::vulkan {

/// All that the kernel depends on. Extents and layouts are arguments.
struct Tiling {
  static Tiling choose(const Product& product, const Capabilities& capabilities,
                       const codegen::GlslTarget& target);

  ir::Kernel kernel() const;
  std::vector<std::uint64_t> arguments(const Product& product) const;
  std::int64_t groups(const Product& product) const {
    return product.batch * tiles(product.m) * tiles(product.n);
  }
  std::int64_t tiles(std::int64_t extent) const { return (extent - 1) / (side * reach) + 1; }
  friend auto operator<=>(const Tiling&, const Tiling&) = default;

  DType dtype;
  int side;              ///< A group is a square of threads with this side,
  int reach;             ///< and each thread computes a square of results with this one.
  bool fuses;            ///< The driver's `fma` rounds once. One made of integers would be far too slow here.
  bool is_wide = false;  ///< As in a `Product`.
};

}  // namespace pellucid::device::vulkan
