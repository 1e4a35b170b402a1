// Who holds a device's memory, what the device is doing, and starting it again.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pellucid/device_state.hpp"
#include "pellucid/runtime.hpp"

namespace pellucid {

/// The live buffers that one line made inside the same scopes.
struct MemoryHolder {
  std::string file;
  int line = 0;
  std::vector<std::string> scopes;  ///< Outermost first.
  std::int64_t bytes = 0;
  std::int64_t buffers = 0;
};

struct MemorySnapshot : MemoryUsage {
  std::int64_t limit_bytes = 0;       ///< 0 if there is none.
  std::vector<MemoryHolder> holders;  ///< Largest first.

  std::string text() const;
};

/// `memory_usage`, and its holders. An array that is still pending holds nothing.
MemorySnapshot memory_snapshot(const Device& device = {});
/// What has changed. The peak and the limit are those of `later`.
MemorySnapshot operator-(const MemorySnapshot& later, const MemorySnapshot& earlier);

/// Bounds the bytes of live arrays; 0 removes the bound.
void set_memory_limit(std::int64_t bytes, const Device& device = {});

struct DeviceState {
  /// What only the thread that is using the device may read.
  struct Runtime {
    std::int64_t pending_nodes = 0;
    std::int64_t cached_plans = 0;
    std::int64_t cached_kernels = 0;
  };

  std::string device;
  std::optional<Runtime> runtime;  ///< Absent while another thread is inside the device.
  MemorySnapshot memory;
  QueueState queue;

  std::string text() const;
  std::string json() const;
};

/// Runs nothing and does not wait, so it works on a device that is stuck or lost.
DeviceState dump_state(const Device& device = {});

/// Opens `device` afresh, and gives the new one, which takes its place by name and as the default. Its
/// pending work is dropped, and its arrays throw when they are used. If this throws, nothing has changed.
Device reset_device(const Device& device = {}, const Validation& validation = {});

}  // namespace pellucid
