#include "device/pool.hpp"

#include <algorithm>
#include <bit>

#include "base/log.hpp"
#include "base/site.hpp"
#include "base/text.hpp"

namespace pellucid::device {
namespace {

/// However little is live, the pool may keep this much.
constexpr std::int64_t idle_allowance = std::int64_t{64} << 20;

/// Rounds up by at most a sixteenth, so that near sizes share blocks.
std::size_t size_class(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 16, 256);
  return (std::max<std::size_t>(bytes, 1) + step - 1) / step * step;
}

}  // namespace

Buffer::~Buffer() {
  if (pool_) pool_->recycle(address_, bytes_);
}

std::shared_ptr<Buffer> Pool::allocate(std::size_t bytes) {
  const std::size_t size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  Address address = 0;
  if (auto after = free_.upper_bound(size); after != free_.begin() && (--after)->first == size) {
    address = after->second;  // The latest one freed is the likeliest to be in a cache.
    free_.erase(after);
    usage_.pooled_bytes -= static_cast<std::int64_t>(size);
  } else {
    // Blocks of sizes that are no longer asked for must not pile up.
    trim_to(std::max(usage_.peak_bytes, idle_allowance));
    address = backend_->allocate(size);
    if (address == 0) {
      trim_to(0);
      address = backend_->allocate(size);
    }
  }
  if (address == 0) {
    fail(ErrorKind::OutOfMemory, text("{} has no room for {} bytes, with {} bytes live in {} buffers",
                                      backend_->name(), bytes, usage_.live_bytes, usage_.live_buffers));
  }
  usage_.live_bytes += static_cast<std::int64_t>(bytes);
  usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.live_bytes);
  ++usage_.live_buffers;
  return std::make_shared<Buffer>(shared_from_this(), address, bytes);
}

void Pool::recycle(Address address, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  free_.emplace(size_class(bytes), address);
  usage_.pooled_bytes += static_cast<std::int64_t>(size_class(bytes));
  usage_.live_bytes -= static_cast<std::int64_t>(bytes);
  --usage_.live_buffers;
}

void Pool::trim_to(std::int64_t bytes) {
  if (usage_.pooled_bytes <= bytes) return;
  log(LogLevel::Debug, text("{}: trimming the pool from {} idle bytes to at most {}", backend_->name(),
                            usage_.pooled_bytes, bytes));
  while (usage_.pooled_bytes > bytes) {
    const auto largest = std::prev(free_.end());
    backend_->release(largest->second, largest->first);
    usage_.pooled_bytes -= static_cast<std::int64_t>(largest->first);
    free_.erase(largest);
  }
}

MemoryUsage Pool::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

void Pool::reset_peak() {
  const std::lock_guard lock(mutex_);
  usage_.peak_bytes = usage_.live_bytes;
}

}  // namespace pellucid::device
