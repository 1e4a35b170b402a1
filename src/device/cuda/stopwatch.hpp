// Times intervals of a stream with events.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "device/cuda/queue.hpp"
#include "device/timed.hpp"

namespace pellucid::device::cuda {

/// The queue's context must be current in each call.
class Stopwatch {
 public:
  explicit Stopwatch(const Queue& queue) : queue_(queue) {}

  /// One that `ends` an interval closes that which began at the stamp before it.
  void stamp(bool ends);
  std::vector<Interval> take();

 private:
  struct Stamp {
    std::shared_ptr<OpaqueEvent> event;
    bool ends = false;
  };

  const Queue& queue_;
  /// The driver gives only the time between two events, so the last one that has been read is kept.
  std::shared_ptr<OpaqueEvent> last_;
  std::int64_t last_time_ = 0;
  std::deque<Stamp> unread_;
  std::vector<std::shared_ptr<OpaqueEvent>> spare_;
};

}  // namespace pellucid::device::cuda
