// A Vulkan instance, with the validation layer if it is asked for, and what that layer has said.
#pragma once

#include <mutex>

#include "device/vulkan/api.hpp"
#include "pellucid/validation.hpp"

namespace pellucid::device::vulkan {

class Instance {
 public:
  /// Throws a device error whose message is only the reason.
  explicit Instance(const Validation& validation = {});
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  VkInstance handle() const { return handle_; }
  /// Its device functions are filled in by the one device that is made from it.
  Functions api;

  bool has_layer() const { return messenger_ != VK_NULL_HANDLE; }
  /// Whether commands can be given labels for a debugger.
  bool has_labels() const { return has_labels_; }
  ValidationStatus status() const;
  /// The layer's errors since the last call, one to a line.
  std::string take_errors();

 private:
  void check_layer() const;
  static VKAPI_ATTR VkBool32 VKAPI_CALL receive(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                VkDebugUtilsMessageTypeFlagsEXT types,
                                                const VkDebugUtilsMessengerCallbackDataEXT* data, void* self);

  VkInstance handle_ = VK_NULL_HANDLE;
  VkDebugUtilsMessengerEXT messenger_ = VK_NULL_HANDLE;
  bool has_labels_ = true;
  mutable std::mutex mutex_;
  ValidationStatus status_;
  std::string errors_;
};

}  // namespace pellucid::device::vulkan
