#include "device/vulkan/adapter.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "pellucid/error.hpp"
#include "support/environment.hpp"
#include "support/text.hpp"

namespace pellucid::device::vulkan {
namespace {

/// Calls `visit(name, flag)` for each feature that every kernel may use.
template <class AnyFeatures, class Visit>
void for_each_required(AnyFeatures& features, const Visit& visit) {
  visit("shaderInt64", features.v10.features.shaderInt64);
  visit("shaderInt16", features.v10.features.shaderInt16);
  visit("shaderInt8", features.v12.shaderInt8);
  visit("storageBuffer16BitAccess", features.v11.storageBuffer16BitAccess);
  visit("storageBuffer8BitAccess", features.v12.storageBuffer8BitAccess);
  visit("shaderBufferInt64Atomics", features.v12.shaderBufferInt64Atomics);
  visit("bufferDeviceAddress", features.v12.bufferDeviceAddress);
  visit("timelineSemaphore", features.v12.timelineSemaphore);
  visit("subgroupSizeControl", features.v13.subgroupSizeControl);
  visit("computeFullSubgroups", features.v13.computeFullSubgroups);
}

int widths(VkBool32 half, VkBool32 single, VkBool32 twice) {
  return (half != VK_FALSE ? 16 : 0) | (single != VK_FALSE ? 32 : 0) | (twice != VK_FALSE ? 64 : 0);
}

std::string version_text(std::uint32_t version) {
  return text("{}.{}.{}", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version),
              VK_API_VERSION_PATCH(version));
}

struct Kind {
  VkPhysicalDeviceType type;
  const char* name;
};
constexpr std::array<Kind, 5> kinds_by_preference = {
    {{VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete GPU"},
     {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated GPU"},
     {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual GPU"},
     {VK_PHYSICAL_DEVICE_TYPE_OTHER, "accelerator"},
     {VK_PHYSICAL_DEVICE_TYPE_CPU, "software"}}};

const Kind* kind_of(const Adapter& adapter) {
  return std::ranges::find(kinds_by_preference.begin(), kinds_by_preference.end() - 1,
                           adapter.properties.deviceType, &Kind::type);
}

}  // namespace

VkPhysicalDeviceFeatures2* Features::linked() {
  v10.pNext = &v11;
  v11.pNext = &v12;
  v12.pNext = &v13;
  void** next = &v13.pNext;
  const auto link = [&](std::string_view extension, auto& structure) {
    if (std::ranges::count(extensions, extension) > 0) *std::exchange(next, &structure.pNext) = &structure;
  };
  link(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME, atomics);
  link(matrix_extension, matrices);
  *next = nullptr;
  return &v10;
}

Adapter::Adapter(const Instance& instance, VkPhysicalDevice device) : handle(device) {
  const Functions& api = instance.api;
  api.vkGetPhysicalDeviceProperties(handle, &properties);
  api.vkGetPhysicalDeviceMemoryProperties(handle, &memory);
  if (properties.apiVersion < VK_API_VERSION_1_3) return;
  for (const VkExtensionProperties& extension :
       enumerate<VkExtensionProperties>(api.vkEnumerateDeviceExtensionProperties, handle, nullptr)) {
    extensions.emplace_back(extension.extensionName);
  }
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  v11.pNext = &v12;
  v12.pNext = &v13;
  if (has_extension(VK_KHR_RAY_TRACING_PIPELINE_EXTENSION_NAME)) v13.pNext = &ray_tracing;
  api.vkGetPhysicalDeviceProperties2(handle, &all);
  for (const char* extension : {VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME}) {
    if (has_extension(extension)) features.extensions.push_back(extension);
  }
  api.vkGetPhysicalDeviceFeatures2(handle, features.linked());
  if (environment_number("PELLUCID_VULKAN_FLOAT64", 0, 1) == 0)
    features.v10.features.shaderFloat64 = VK_FALSE;
  // A validation layer may predate the extension, and would then object to every kernel that has it.
  if (has_extension(matrix_extension) && !instance.has_layer() && features.v12.shaderFloat16 != VK_FALSE &&
      features.v12.vulkanMemoryModelDeviceScope != VK_FALSE &&
      environment_number("PELLUCID_VULKAN_MATRICES", 0, 1) != 0)
    matrix_cores = find_matrix_cores(instance, handle, static_cast<int>(subgroup_size()));

  const auto families =
      enumerate<VkQueueFamilyProperties>(api.vkGetPhysicalDeviceQueueFamilyProperties, handle);
  const auto found = std::ranges::find_if(families, [](const VkQueueFamilyProperties& family) {
    return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
  });
  if (found != families.end()) queue_family = static_cast<int>(found - families.begin());
}

bool Adapter::has_extension(std::string_view name) const {
  return std::ranges::find(extensions, name) != extensions.end();
}

std::string Adapter::why_unusable() const {
  if (properties.apiVersion < VK_API_VERSION_1_3)
    return text("{} has Vulkan {}, and 1.3 is needed", properties.deviceName,
                version_text(properties.apiVersion));
  std::vector<std::string> missing;
  const auto need = [&](const char* name, VkBool32 present) {
    if (present == VK_FALSE) missing.emplace_back(name);
  };
  for_each_required(features, need);
  need("shaderSignedZeroInfNanPreserveFloat32", v12.shaderSignedZeroInfNanPreserveFloat32);
  need("subgroup shuffles", v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT);
  need("a fixed subgroup size",
       !asks_subgroup_size() || (v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0);
  need("subgroups of 8 threads", subgroup_size() >= 8);
  need("a compute queue", queue_family >= 0);
  return missing.empty() ? "" : text("{} lacks {}", properties.deviceName, join(missing, ", "));
}

Features Adapter::wanted(const Validation& validation) const {
  Features chosen;
  for_each_required(chosen, [](const char* /*name*/, VkBool32& flag) { flag = VK_TRUE; });
  const VkPhysicalDeviceFeatures& offered = features.v10.features;
  chosen.v10.features.shaderFloat64 = offered.shaderFloat64;
  chosen.v12.shaderFloat16 = features.v12.shaderFloat16;
  chosen.extensions = features.extensions;
  chosen.atomics.shaderBufferFloat32AtomicAdd = features.atomics.shaderBufferFloat32AtomicAdd;
  chosen.atomics.shaderBufferFloat64AtomicAdd = features.atomics.shaderBufferFloat64AtomicAdd;
  if (matrix_cores) {
    chosen.extensions.push_back(matrix_extension);
    chosen.matrices.matrices = chosen.v12.vulkanMemoryModel = chosen.v12.vulkanMemoryModelDeviceScope =
        VK_TRUE;
  }
  if (validation.gpu_assisted || validation.printf) {  // The layer's instrumentation asks for these.
    chosen.v10.features.fragmentStoresAndAtomics = offered.fragmentStoresAndAtomics;
    chosen.v10.features.vertexPipelineStoresAndAtomics = offered.vertexPipelineStoresAndAtomics;
  }
  return chosen;
}

std::uint32_t Adapter::subgroup_size() const {
  return std::max(v13.minSubgroupSize, std::min(32U, v13.maxSubgroupSize));
}

Capabilities Adapter::capabilities() const {
  const std::uint32_t subgroup = subgroup_size();
  // A group's reduction is two rounds of shuffles, so it has at most a subgroup of subgroups.
  const std::uint32_t group = std::min({256U, subgroup * std::min(subgroup, v13.maxComputeWorkgroupSubgroups),
                                        properties.limits.maxComputeWorkGroupSize[0],
                                        properties.limits.maxComputeWorkGroupInvocations});
  // A software driver makes its vectors out of threads.
  Capabilities result{.group_size = static_cast<int>(group),
                      .subgroup_size = static_cast<int>(subgroup),
                      .vector_bytes = is_software() ? 0 : 16,
                      .host_memory = false};
  const std::uint32_t most_subgroups = asks_subgroup_size() ? v13.maxComputeWorkgroupSubgroups : 1024;
  result.most_threads = static_cast<int>(std::min({1024U, subgroup * std::min(most_subgroups, 1024U),
                                                   properties.limits.maxComputeWorkGroupSize[0],
                                                   properties.limits.maxComputeWorkGroupInvocations}));
  result.shared_bytes = static_cast<int>(properties.limits.maxComputeSharedMemorySize);
  for (const DType dtype : {float16, bfloat16, float32, float64}) result.add_product(dtype);
  return result;
}

FloatModes Adapter::float_modes() const {
  // Unless the widths are independent, a mode that is set for one width has to be set for the others.
  const auto usable = [](int offered, VkShaderFloatControlsIndependence independence) {
    if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL || offered == (16 | 32 | 64))
      return offered;
    if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) return 0;
    return (offered & (16 | 64)) == (16 | 64) ? offered : offered & 32;
  };
  return {widths(v12.shaderSignedZeroInfNanPreserveFloat16, v12.shaderSignedZeroInfNanPreserveFloat32,
                 v12.shaderSignedZeroInfNanPreserveFloat64),
          usable(widths(v12.shaderDenormPreserveFloat16, v12.shaderDenormPreserveFloat32,
                        v12.shaderDenormPreserveFloat64),
                 v12.denormBehaviorIndependence),
          usable(widths(v12.shaderRoundingModeRTEFloat16, v12.shaderRoundingModeRTEFloat32,
                        v12.shaderRoundingModeRTEFloat64),
                 v12.roundingModeIndependence)};
}

codegen::GlslTarget Adapter::glsl_target() const {
  const FloatModes modes = float_modes();
  // Lavapipe stops at 65535 turns for a whole subgroup, whose threads may take theirs in different loops.
  constexpr int lavapipe_turns = 60000;
  return {
      .push_words = static_cast<int>(std::min(properties.limits.maxPushConstantsSize, 256U) / 4),
      .software_float64 = !has_float64(),
      .native_float16 = features.v12.shaderFloat16 != VK_FALSE &&
                        (modes.keep_special_values & modes.keep_subnormals & modes.round_to_even & 16) != 0,
      .ballots = (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_BALLOT_BIT) != 0,
      .atomic_adds = widths(VK_FALSE, features.atomics.shaderBufferFloat32AtomicAdd,
                            has_float64() ? features.atomics.shaderBufferFloat64AtomicAdd : VK_FALSE),
      .most_loop_turns = v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE ? lavapipe_turns : 0};
}

std::string Adapter::driver_identity() const {
  return text("{} {} {} {} {} ", compiler_identity(float_modes()), properties.vendorID, properties.deviceID,
              properties.driverVersion, v12.driverInfo)
      .append(std::begin(properties.pipelineCacheUUID), std::end(properties.pipelineCacheUUID));
}

std::uint64_t Adapter::local_bytes() const {
  std::uint64_t bytes = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps).first(memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) bytes = std::max(bytes, heap.size);
  }
  return bytes;
}

std::string Adapter::description() const {
  return text("{}, {}, {} MiB; {} {}", properties.deviceName, kind_of(*this)->name, local_bytes() >> 20,
              v12.driverName, v12.driverInfo);
}

Properties Adapter::details() const {
  Properties all = {{"model", properties.deviceName},
                    {"kind", kind_of(*this)->name},
                    {"vulkan", version_text(properties.apiVersion)},
                    {"memory_bytes", std::to_string(local_bytes())}};
  if (!why_unusable().empty()) return all;
  const auto add = [&](const char* name, const auto& value) { all.emplace_back(name, text("{}", value)); };
  const VkPhysicalDeviceLimits& limits = properties.limits;
  add("driver", text("{} {}", v12.driverName, v12.driverInfo));
  add("queue_family", queue_family);
  add("max_allocation_bytes", std::min(v11.maxMemoryAllocationSize, v13.maxBufferSize));
  add("max_group_size", limits.maxComputeWorkGroupInvocations);
  add("max_groups", limits.maxComputeWorkGroupCount[0]);
  add("shared_memory_bytes", limits.maxComputeSharedMemorySize);
  add("push_constant_bytes", limits.maxPushConstantsSize);
  add("subgroup_size", subgroup_size());
  add("dtypes", "all");
  add("cooperative_matrices",
      has_extension("VK_KHR_cooperative_matrix") || has_extension("VK_NV_cooperative_matrix"));
  add("ray_queries", has_extension(VK_KHR_RAY_QUERY_EXTENSION_NAME));
  add("ray_tracing_pipelines", has_extension(VK_KHR_RAY_TRACING_PIPELINE_EXTENSION_NAME));
  if (!has_extension(VK_KHR_RAY_TRACING_PIPELINE_EXTENSION_NAME)) return all;
  add("max_ray_recursion_depth", ray_tracing.maxRayRecursionDepth);
  add("max_ray_dispatch_invocations", ray_tracing.maxRayDispatchInvocationCount);
  add("shader_group_handle_bytes", ray_tracing.shaderGroupHandleSize);
  add("shader_group_base_alignment", ray_tracing.shaderGroupBaseAlignment);
  return all;
}

std::vector<Adapter> adapters_of(const Instance& instance) {
  std::vector<Adapter> adapters;
  for (VkPhysicalDevice handle :
       enumerate<VkPhysicalDevice>(instance.api.vkEnumeratePhysicalDevices, instance.handle()))
    adapters.emplace_back(instance, handle);
  std::ranges::stable_sort(adapters, {}, kind_of);
  return adapters;
}

Adapter adapter_at(const Instance& instance, int ordinal) {
  const std::vector<Adapter> adapters = adapters_of(instance);
  if (ordinal < std::ssize(adapters)) return adapters[ordinal];
  throw Error(ErrorKind::Device, adapters.empty()
                                     ? no_devices
                                     : text("the last Vulkan device is vulkan:{}", adapters.size() - 1));
}

}  // namespace pellucid::device::vulkan
