// Convolutions by cuDNN 9, which is loaded when the first one is offered.
#pragma once

#include <memory>
#include <string>

#include "device/cuda/nvrtc.hpp"
#include "device/cuda/recorder.hpp"

namespace pellucid::device::cuda {

class Cudnn {
 public:
  /// Why it cannot be found, or nothing. This loads no more than it must.
  static std::string why_absent(const Nvrtc& nvrtc);

  Cudnn(const Nvrtc& nvrtc, std::shared_ptr<Queue> queue, Recorder& recorder);
  ~Cudnn();

  /// As `Backend::routine_for`.
  Routine routine_for(const CallSignature& call);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pellucid::device::cuda
