// Device memory, cut from a few large buffers, since a driver allows few allocations and makes them slowly.
#pragma once

#include <map>
#include <mutex>

#include "device/vulkan/context.hpp"

namespace pellucid::device::vulkan {

/// Where a transfer finds an address.
struct Place {
  VkBuffer buffer;
  VkDeviceSize offset;
};

/// Any thread may call it.
class Slabs {
 public:
  /// Unless `shared`, each allocation is a buffer of its own.
  Slabs(const Context& context, bool shared) : context_(context), shared_(shared) {}

  /// Gives 0 when memory has run out.
  Address allocate(std::size_t bytes);
  /// Work runs in order, so the bytes can be given out again at once. A slab that is left empty is handed
  /// back, to be kept until the work that uses it has finished.
  std::shared_ptr<Block> release(Address address, std::size_t bytes);
  /// Throws if the bytes are not all in one slab.
  Place find(Address address, std::size_t bytes) const;
  std::vector<SlabState> state() const;

 private:
  struct Slab {
    std::shared_ptr<Block> block;
    std::map<Address, std::size_t> gaps;  ///< No two touch.
    std::size_t used = 0;

    Address take(std::size_t size);
  };

  const Context& context_;
  bool shared_;
  mutable std::mutex mutex_;
  std::map<Address, Slab> slabs_;
};

}  // namespace pellucid::device::vulkan
