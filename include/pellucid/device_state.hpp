// What a device is, and what its back end holds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pellucid/validation.hpp"

namespace pellucid {

/// Names and values, in the order in which they are best read.
using Properties = std::vector<std::pair<std::string, std::string>>;

/// The driver, memory, limits and features of a device that `devices()` lists. It is not opened.
Properties device_properties(std::string_view name);

/// Commands that go to a GPU together.
struct BatchState {
  std::int64_t number = 0;  ///< The value that the timeline takes when it has finished.
  bool submitted = false;
  std::vector<std::string> commands;
  std::int64_t staged_bytes = 0;    ///< Of uploads.
  std::int64_t deferred_bytes = 0;  ///< Of slabs that are freed when it has finished.
};

struct SlabState {
  std::int64_t bytes = 0;
  std::int64_t used_bytes = 0;
};

/// What a back end holds beneath the runtime. Only Vulkan has batches and slabs of its own.
struct QueueState {
  std::string lost;  ///< Why the device was lost, or empty.
  std::int64_t submitted = 0;
  std::int64_t finished = 0;
  std::int64_t mapped_bytes = 0;
  std::vector<BatchState> batches;
  std::vector<SlabState> slabs;
};

}  // namespace pellucid
