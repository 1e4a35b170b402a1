#include "device/cuda/uploader.hpp"

#include <algorithm>
#include <cstring>

namespace pellucid::device::cuda {

Uploader::Uploader(const Queue& queue) : stream_(queue.stream()) {
  void* ring = nullptr;
  check(driver().allocate_pinned(&ring, segment_count * segment_bytes, 0), "pin host memory");
  ring_ = queue.own(ring, driver().free_pinned);
  for (auto& owner : drained_) {
    Event event = nullptr;
    check(driver().create_event(&event, event_disable_timing), "create an event");
    owner = queue.own(event, driver().destroy_event);
  }
}

void Uploader::upload(Address destination, const void* source, std::size_t bytes) {
  constexpr std::size_t alignment = 256;
  for (std::size_t done = 0; done < bytes;) {
    if (used_ == segment_bytes) {
      check(driver().record_event(drained_[segment_].get(), stream_), "record an event");
      segment_ = (segment_ + 1) % segment_count;
      used_ = 0;
      check(driver().wait_for_event(drained_[segment_].get()), "finish a copy to the GPU");
    }
    const std::size_t piece = std::min(bytes - done, segment_bytes - used_);
    char* staged = static_cast<char*>(ring_.get()) + segment_ * segment_bytes + used_;
    std::memcpy(staged, static_cast<const char*>(source) + done, piece);
    check(driver().upload(destination + done, staged, piece, stream_), "copy to the GPU");
    used_ += (piece + alignment - 1) / alignment * alignment;
    done += piece;
  }
}

}  // namespace pellucid::device::cuda
