// A product of float16 matrices on matrix cores. Each group computes a tile of the result. While it
// multiplies one slab of its operands from shared memory, the next is on its way into registers.
#pragma once

#include <array>
#include <compare>

#include "device/backend.hpp"
#include "device/vulkan/matrix_cores.hpp"

namespace pellucid::device::vulkan {

/// All that the kernel depends on. Extents and strides are arguments.
struct MatrixProduct {
  static constexpr std::size_t most_axes = 3;
  static constexpr std::size_t most_arguments = 11 + most_axes;

  static MatrixProduct choose(const Product& product, const Capabilities& capabilities);

  std::string source(const MatrixCores& cores, int push_words) const;
  int group_size(const MatrixCores& cores) const {
    return subgroups_down * subgroups_across * cores.subgroup_size;
  }
  std::int64_t groups(const Product& product) const;
  static std::vector<std::uint64_t> arguments(const Product& product);
  friend auto operator<=>(const MatrixProduct&, const MatrixProduct&) = default;

  int rows, columns, depth;  ///< Of a tile and a slab.
  int subgroups_down, subgroups_across;
  int stages;  ///< Slabs in shared memory. Two save a barrier.
  bool a_is_transposed = false, b_is_transposed = false;
  /// Its elements can be moved 8 at a time.
  bool a_has_runs = false, b_has_runs = false, result_has_runs = false;
  bool is_even = false;  ///< The operands have runs, and whole slabs.
  bool is_wide = false, has_bias = false;
  /// For a convolution, by axis: the window's size, stride and dilation, and the pads before it.
  std::vector<std::array<std::int64_t, 4>> window = {};
  bool splits_window = false;  ///< Its batch is then the parts of a `SplitProduct`, and not the groups.
};

}  // namespace pellucid::device::vulkan
