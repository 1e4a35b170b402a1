// Copies to the GPU through a ring of pinned memory, so that an upload does not wait for earlier work.
#pragma once

#include <array>

#include "device/cuda/queue.hpp"

namespace pellucid::device::cuda {

/// The queue's context must be current in each call.
class Uploader {
 public:
  explicit Uploader(const Queue& queue);

  /// Waits only when the copies that are still in flight fill the ring.
  void upload(Address destination, const void* source, std::size_t bytes);

 private:
  static constexpr std::size_t segment_count = 4;
  static constexpr std::size_t segment_bytes = std::size_t{2} << 20;

  Stream stream_;
  std::shared_ptr<void> ring_;
  /// Each is recorded when its segment is left, and waited for before the segment is written again.
  std::array<std::shared_ptr<OpaqueEvent>, segment_count> drained_;
  std::size_t segment_ = 0;
  std::size_t used_ = 0;
};

}  // namespace pellucid::device::cuda
