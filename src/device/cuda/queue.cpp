#include "device/cuda/queue.hpp"

namespace pellucid::device::cuda {

Queue::Queue(int device) : device_(device) {
  check(driver().retain_context(&context_, device), "create a context");
  const Status status = [this] {
    const Current current(*this);
    return driver().create_stream(&stream_, stream_non_blocking);
  }();
  if (status != success) driver().release_context(device_);
  check(status, "create a stream");
}

Queue::~Queue() {
  {
    const Current current(*this);
    driver().wait_for_stream(stream_);
    driver().destroy_stream(stream_);
  }
  driver().release_context(device_);
}

Queue::Current::~Current() {
  Context popped = nullptr;
  if (pushed_) driver().pop_context(&popped);
}

}  // namespace pellucid::device::cuda
