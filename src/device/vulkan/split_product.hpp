// A product with few tiles and long sums would leave most of a GPU idle. So its sums are cut into parts,
// which are the batch of another product, and a second kernel adds those up in order.
#pragma once

#include "device/vulkan/matrix_product.hpp"

namespace pellucid::device::vulkan {

struct SplitProduct {
  /// The room that the parts' results need at most.
  static constexpr std::size_t most_bytes = std::size_t{8} << 20;
  static constexpr int group_size = 128;
  static constexpr std::size_t argument_count = 7;

  /// `kernel` is what `whole` would take.
  SplitProduct(const Product& whole, const MatrixProduct& kernel);

  bool is_split() const { return parts > 1; }
  /// It leaves float32 sums at `sums`.
  Product in_parts(Address sums) const;

  // Of the second kernel.
  static std::string source(const MatrixCores& cores, int push_words);
  std::int64_t groups() const;
  std::vector<std::uint64_t> arguments(Address sums) const;

  Product product;
  std::int64_t parts = 1;
};

}  // namespace pellucid::device::vulkan
