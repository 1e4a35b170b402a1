// Products with a weight of codes, which is never unpacked to more than a core's cache holds. They need AVX2.
#pragma once

#include "device/backend.hpp"
#include "device/thread_pool.hpp"

namespace pellucid::device {

/// For a `CodedMatmul`.
Routine coded_product(const CallSignature& call, ThreadPool& pool);

}  // namespace pellucid::device
