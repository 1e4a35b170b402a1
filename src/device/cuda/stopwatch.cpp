#include "device/cuda/stopwatch.hpp"

#include <cmath>
#include <utility>

namespace pellucid::device::cuda {

void Stopwatch::stamp(bool ends) {
  if (spare_.empty()) {
    Event event = nullptr;
    check(driver().create_event(&event, 0), "create an event");
    spare_.push_back(queue_.own(event, driver().destroy_event));
  }
  check(driver().record_event(spare_.back().get(), queue_.stream()), "record an event");
  unread_.push_back({std::move(spare_.back()), ends});
  spare_.pop_back();
}

std::vector<Interval> Stopwatch::take() {
  std::vector<Interval> finished;
  for (; !unread_.empty(); unread_.pop_front()) {
    Stamp& next = unread_.front();
    if (last_) {
      float milliseconds = 0;
      const Status status = driver().time_between(&milliseconds, last_.get(), next.event.get());
      if (status == not_ready) break;
      check(status, "read an event's time");
      const std::int64_t before = std::exchange(last_time_, last_time_ + std::llround(milliseconds * 1e6));
      if (next.ends) finished.push_back({before, last_time_});
      spare_.push_back(std::move(last_));
    }
    last_ = std::move(next.event);
  }
  return finished;
}

}  // namespace pellucid::device::cuda
