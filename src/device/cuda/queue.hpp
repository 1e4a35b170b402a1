// One GPU's primary context and the stream on which all our work runs.
#pragma once

#include <memory>

#include "device/cuda/driver.hpp"

namespace pellucid::device::cuda {

/// The context is the one that the CUDA runtime uses, so memory can be shared with PyTorch and CuPy.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(int device);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  Stream stream() const { return stream_; }

  /// Makes the context current on this thread while it lives, and then puts the program's own back.
  class Current {
   public:
    explicit Current(const Queue& queue) : pushed_(driver().push_context(queue.context_) == success) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    bool pushed_;
  };

  /// Owns `handle`, which `destroy` frees once the work given so far has finished. It may outlive the back
  /// end.
  template <class T>
  std::shared_ptr<T> own(T* handle, Status (*destroy)(T*)) const {
    return {handle, [queue = shared_from_this(), destroy](T* owned) {
              const Current current(*queue);
              driver().wait_for_stream(queue->stream_);
              destroy(owned);
            }};
  }

 private:
  int device_;
  Context context_ = nullptr;
  Stream stream_ = nullptr;
};

}  // namespace pellucid::device::cuda
