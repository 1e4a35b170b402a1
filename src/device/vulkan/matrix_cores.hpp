// VK_KHR_cooperative_matrix. The oldest headers and glslang that we build with predate it, so its structures
// are declared here, and kernels are written for NVIDIA's earlier extension and then translated.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "device/vulkan/instance.hpp"
#include "device/vulkan/spirv_words.hpp"

namespace pellucid::device::vulkan {

inline constexpr const char* matrix_extension = "VK_KHR_cooperative_matrix";

/// VkPhysicalDeviceCooperativeMatrixFeaturesKHR.
struct MatrixFeatures {
  std::int32_t type = 1000506000;
  void* pNext = nullptr;
  VkBool32 matrices = VK_FALSE;
  VkBool32 robust_access = VK_FALSE;
};

/// A subgroup can add `float16[rows, depth] @ float16[depth, columns]` to float32 sums. Each is 8 or 16.
struct MatrixCores {
  int rows = 0, columns = 0, depth = 0;
  int subgroup_size = 0;

  /// What each of their kernels begins with: the types Left, Right and Sums, and `word(n)` for each argument,
  /// in the manner of codegen/glsl.hpp.
  std::string preamble(int group_size, int push_words) const;
};

/// Of a device that has the extension.
std::optional<MatrixCores> find_matrix_cores(const Instance& instance, VkPhysicalDevice device,
                                             int subgroup_size);

/// A module that began with the preamble, with SPV_KHR_cooperative_matrix in the place of NVIDIA's extension.
Words with_portable_matrices(std::span<const std::uint32_t> module);

}  // namespace pellucid::device::vulkan
