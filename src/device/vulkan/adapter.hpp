// A physical device: all that can be known before it is opened.
#pragma once

#include "compiler/codegen/glsl.hpp"
#include "core/capabilities.hpp"
#include "device/vulkan/instance.hpp"
#include "device/vulkan/matrix_cores.hpp"
#include "device/vulkan/spirv.hpp"
#include "pellucid/device_state.hpp"

namespace pellucid::device::vulkan {

/// Vulkan's feature structures, which are linked only while they are in use.
struct Features {
  VkPhysicalDeviceFeatures2 v10{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT};
  MatrixFeatures matrices;
  /// Of the structures above, those that it does not name are left out of the chain.
  std::vector<const char*> extensions;

  VkPhysicalDeviceFeatures2* linked();
};

struct Adapter {
  Adapter(const Instance& instance, VkPhysicalDevice device);

  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  bool has_float64() const { return features.v10.features.shaderFloat64 != VK_FALSE; }
  /// Whether it has several. A pipeline that asks for one may have only so many subgroups in a group.
  bool asks_subgroup_size() const { return v13.minSubgroupSize != v13.maxSubgroupSize; }
  /// Why Pellucid cannot run on it, or nothing.
  std::string why_unusable() const;
  /// The features to turn on.
  Features wanted(const Validation& validation) const;

  Capabilities capabilities() const;
  /// From what it says of itself. It takes none of the short cuts that need a trial.
  codegen::GlslTarget glsl_target() const;
  FloatModes float_modes() const;
  /// All but the source that its machine code depends on.
  std::string driver_identity() const;

  std::string description() const;
  Properties details() const;

  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceRayTracingPipelinePropertiesKHR ray_tracing{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_RAY_TRACING_PIPELINE_PROPERTIES_KHR};
  VkPhysicalDeviceMemoryProperties memory{};
  Features features;
  std::vector<std::string> extensions;
  std::optional<MatrixCores> matrix_cores;  ///< If kernels are to use them.
  /// The first that computes, or -1.
  int queue_family = -1;

 private:
  bool has_extension(std::string_view name) const;
  /// The size that kernels ask for, where a device has several.
  std::uint32_t subgroup_size() const;
  std::uint64_t local_bytes() const;
};

/// Discrete GPUs first and software drivers last. A device's position is its number.
std::vector<Adapter> adapters_of(const Instance& instance);
/// Throws a device error whose message is only the reason.
Adapter adapter_at(const Instance& instance, int ordinal);
inline constexpr const char* no_devices = "no Vulkan driver has a device";

}  // namespace pellucid::device::vulkan
