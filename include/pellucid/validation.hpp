// Devices of one's own, and Vulkan's validation layer, which is fixed when a device is made.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "pellucid/device.hpp"

namespace pellucid {

/// All but `pool_disabled` are features of the Khronos layer, and any of those turns it on.
struct Validation {
  bool core = false;
  bool gpu_assisted = false;
  bool synchronization = false;
  bool best_practices = false;
  bool printf = false;
  /// Every array has a buffer of its own, so the layer sees its bounds.
  bool pool_disabled = false;

  bool needs_layer() const { return core || gpu_assisted || synchronization || best_practices || printf; }
  friend bool operator==(const Validation&, const Validation&) = default;
};

struct ValidationMessage {
  std::string severity;  ///< "error", "warning" or "info".
  std::string id;        ///< The layer's name for the rule.
  std::string text;
};

struct ValidationStatus {
  Validation requested;
  Validation active;
  /// The first 1000. The device's next wait also throws the errors among them.
  std::vector<ValidationMessage> messages;
};

/// A new device, with its own memory and queue. It does not become the default, and `Device(name)` does not
/// find it. Throws if `validation` cannot be honoured.
Device create_device(std::string_view name, const Validation& validation = {});

ValidationStatus validation_status(const Device& device = {});

}  // namespace pellucid
