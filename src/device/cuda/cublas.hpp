// Matrix products by cuBLASLt, loaded at run time.
#pragma once

#include <memory>
#include <string>

#include "device/cuda/nvrtc.hpp"
#include "device/cuda/queue.hpp"

namespace pellucid::device::cuda {

/// The queue's context must be current in each call.
class Cublas {
 public:
  /// Why there is no cuBLASLt to go with `nvrtc`, or nothing. It is large, so it is loaded to find out only
  /// if its file is in none of the usual places.
  static std::string why_absent(const Nvrtc& nvrtc);

  Cublas(const Nvrtc& nvrtc, const Queue& queue);
  ~Cublas();

  void multiply(const Product& product, Stream stream);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pellucid::device::cuda
