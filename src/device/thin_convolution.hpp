// Convolutions with a few channels in each group, down to the one of a depthwise convolution. They are no
// work for a matrix product, so every device that compiles has a kernel of our own for them.
#pragma once

#include "device/backend.hpp"

namespace pellucid::device {

/// Declines one that is not `Convolution::is_thin`.
Routine thin_convolution(Backend& backend, const CallSignature& call);

}  // namespace pellucid::device
