// Convolutions of float32 and of bytes that read their windows where they lie. They need AVX2.
#pragma once

#include "device/backend.hpp"
#include "device/thread_pool.hpp"

namespace pellucid::device {

/// The outputs whose weights it wants side by side.
inline constexpr int direct_filter_block = 16;

/// For a `Conv` or a `ByteConv`. Each sum is taken in one order, whatever the threads and the processor.
Routine direct_convolution(const CallSignature& call, ThreadPool& pool);

}  // namespace pellucid::device
