#include "device/vulkan/context.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "pellucid/error.hpp"
#include "support/text.hpp"

namespace pellucid::device::vulkan {
namespace {

std::atomic<int> open_contexts = 0;

/// NVIDIA's exit handler waits for threads that a forked child lacks. Ours is newer, so it runs first.
void skip_drivers_exit_in_children() {
  const auto leave = [](int status, void* parent) {
    if (getpid() == *std::unique_ptr<pid_t>(static_cast<pid_t*>(parent)) || open_contexts == 0) return;
    std::fflush(nullptr);
    _exit(status);
  };
  on_exit(leave, new pid_t(getpid()));
}

/// Drivers list their types from the fastest, among those with the same properties.
std::uint32_t memory_type(const VkPhysicalDeviceMemoryProperties& memory, std::uint32_t allowed,
                          Block::Use use) {
  const VkMemoryPropertyFlags needed =
      use == Block::Use::Kernels ? 0
                                 : VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const VkMemoryPropertyFlags liked = use == Block::Use::Kernels    ? VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
                                      : use == Block::Use::Download ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT
                                                                    : 0;
  for (const VkMemoryPropertyFlags flags : {needed | liked, needed}) {
    for (std::uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
      if ((allowed >> type & 1U) != 0 && (memory.memoryTypes[type].propertyFlags & flags) == flags)
        return type;
    }
  }
  throw Error(ErrorKind::Device, "the Vulkan driver has no memory that the host can map");
}

}  // namespace

Context::Context(int ordinal, const Validation& validation)
    : name(text("vulkan:{}", ordinal)), instance(validation), adapter(adapter_at(instance, ordinal)) {
  if (const std::string reason = adapter.why_unusable(); !reason.empty())
    throw Error(ErrorKind::Device, reason);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = static_cast<std::uint32_t>(adapter.queue_family),
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  Features features = adapter.wanted(validation);
  const VkDeviceCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
      .pNext = features.linked(),
      .queueCreateInfoCount = 1,
      .pQueueCreateInfos = &queue,
      .enabledExtensionCount = static_cast<std::uint32_t>(features.extensions.size()),
      .ppEnabledExtensionNames = features.extensions.data()};
  check(api.vkCreateDevice(adapter.handle, &info, nullptr, &device), "open the device");
#define PELLUCID_FIND(name) api.name = reinterpret_cast<PFN_##name>(api.vkGetDeviceProcAddr(device, #name));
  PELLUCID_VULKAN_DEVICE_FUNCTIONS(PELLUCID_FIND)
#undef PELLUCID_FIND
  ++open_contexts;
  skip_drivers_exit_in_children();
}

Context::~Context() {
  api.vkDestroyDevice(device, nullptr);
  --open_contexts;
}

void Context::label(VkObjectType type, const void* object, const std::string& label) const {
  if (!instance.has_layer()) return;
  const VkDebugUtilsObjectNameInfoEXT info{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                           .objectType = type,
                                           .objectHandle = reinterpret_cast<std::uint64_t>(object),
                                           .pObjectName = label.c_str()};
  api.vkSetDebugUtilsObjectNameEXT(device, &info);
}

Block::Block(const Context& context, std::size_t size, Use use, const std::string& label) : bytes(size) {
  const Functions& api = context.api;
  const Adapter& adapter = context.adapter;
  if (bytes > std::min(adapter.v11.maxMemoryAllocationSize, adapter.v13.maxBufferSize))
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "create a buffer");
  buffer =
      context.make(api.vkCreateBuffer, api.vkDestroyBuffer,
                   {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                    .size = bytes,
                    .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                             VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT},
                   "create a buffer");
  context.label(VK_OBJECT_TYPE_BUFFER, buffer.get(), label);
  VkMemoryRequirements needs{};
  api.vkGetBufferMemoryRequirements(context.device, buffer.get(), &needs);
  const std::uint32_t type = memory_type(adapter.memory, needs.memoryTypeBits, use);
  if (needs.size > adapter.memory.memoryHeaps[adapter.memory.memoryTypes[type].heapIndex].size)
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocate memory");
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  memory =
      context.make(api.vkAllocateMemory, api.vkFreeMemory,
                   {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size, type}, "allocate memory");
  check(api.vkBindBufferMemory(context.device, buffer.get(), memory.get(), 0), "bind memory");
  const VkBufferDeviceAddressInfo where{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, buffer.get()};
  address = api.vkGetBufferDeviceAddress(context.device, &where);
  if (use == Use::Kernels) return;
  void* data = nullptr;
  check(api.vkMapMemory(context.device, memory.get(), 0, VK_WHOLE_SIZE, 0, &data), "map memory");
  mapped = static_cast<std::byte*>(data);
}

}  // namespace pellucid::device::vulkan
