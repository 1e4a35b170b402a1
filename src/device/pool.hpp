// Device memory, kept for reuse. Work on a device runs in order, so a freed block can be handed out at once.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include "device/backend.hpp"
#include "pellucid/runtime.hpp"

namespace pellucid::device {

class Pool;

class Buffer {
 public:
  Buffer(std::shared_ptr<Pool> pool, Address address, std::size_t bytes)
      : pool_(std::move(pool)), address_(address), bytes_(bytes) {}
  /// Another library's memory, which `owner` keeps alive.
  Buffer(std::shared_ptr<void> owner, Address address) : owner_(std::move(owner)), address_(address) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  Address address() const { return address_; }
  bool is_borrowed() const { return pool_ == nullptr; }

 private:
  std::shared_ptr<Pool> pool_;
  std::shared_ptr<void> owner_;
  Address address_;
  std::size_t bytes_ = 0;
};

class Pool : public std::enable_shared_from_this<Pool> {
 public:
  explicit Pool(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { trim_to(0); }

  /// Throws when the device has no room even with the pool emptied.
  std::shared_ptr<Buffer> allocate(std::size_t bytes);
  MemoryUsage usage() const;
  void reset_peak();

 private:
  friend class Buffer;
  void recycle(Address address, std::size_t bytes);
  void trim_to(std::int64_t bytes);

  std::shared_ptr<Backend> backend_;
  mutable std::mutex mutex_;
  std::multimap<std::size_t, Address> free_;  ///< By size class.
  MemoryUsage usage_;
};

}  // namespace pellucid::device
