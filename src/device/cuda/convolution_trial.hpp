// Tries whether a library's convolution passes on an Inf or a NaN in a window, and none from outside it. Some
// of cuDNN's engines turn them into numbers, and some multiply elements that they should not read by zeros.
//
// All memory is NaN but for the window of one result, which has zeros and one bad value. The weights are
// positive, so that result must be that value.
#pragma once

#include <functional>

#include "device/backend.hpp"

namespace pellucid::device::cuda {

/// Each does as the `Backend`'s or the `Routine`'s member of its name, and all keep their order.
struct TrialBench {
  std::function<std::shared_ptr<const Address>(std::size_t bytes)> allocate;
  std::function<void(Address destination, std::uint8_t byte, std::size_t bytes)> fill;
  std::function<void(Address destination, const void* source, std::size_t bytes)> upload;
  std::function<void(void* destination, Address source, std::size_t bytes)> download;
  std::function<void(std::span<const Address> operands, Address result)> run;
};

bool passes_trial(const CallSignature& call, std::size_t scratch_bytes, const TrialBench& bench);

}  // namespace pellucid::device::cuda
