// An open device, and its buffers. Everything made from the device keeps it alive.
#pragma once

#include <memory>

#include "device/backend.hpp"
#include "device/vulkan/adapter.hpp"

namespace pellucid::device::vulkan {

class Context : public std::enable_shared_from_this<Context> {
 public:
  /// Throws a device error whose message is only the reason.
  Context(int ordinal, const Validation& validation);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  template <class Object>
  using Destroy = void (*)(VkDevice, Object*, const VkAllocationCallbacks*);

  template <class Object>
  std::shared_ptr<Object> own(Object* handle, Destroy<Object> destroy) const {
    return {handle,
            [self = shared_from_this(), destroy](Object* owned) { destroy(self->device, owned, nullptr); }};
  }

  template <class Object, class Info>
  std::shared_ptr<Object> make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*,
                                                  Object**),
                               Destroy<Object> destroy, const Info& info, std::string_view action) const {
    Object* handle = nullptr;
    check(create(device, &info, nullptr, &handle), action);
    return own(handle, destroy);
  }

  /// The name by which the validation layer calls an object.
  void label(VkObjectType type, const void* object, const std::string& label) const;

  const std::string name;
  Instance instance;
  Functions& api = instance.api;
  const Adapter adapter;
  VkDevice device = VK_NULL_HANDLE;
};

/// A buffer with its own memory.
struct Block {
  enum class Use : std::uint8_t {
    Kernels,
    Upload,    ///< Mapped.
    Download,  ///< Mapped, and cached by the host if that can be.
  };
  /// Throws an out-of-memory error if there is no room.
  Block(const Context& context, std::size_t size, Use use, const std::string& label);

  std::size_t bytes;
  std::shared_ptr<VkDeviceMemory_T> memory;
  std::shared_ptr<VkBuffer_T> buffer;
  Address address = 0;
  std::byte* mapped = nullptr;
};

}  // namespace pellucid::device::vulkan
