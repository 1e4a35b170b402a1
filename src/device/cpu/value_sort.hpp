// Sorts elements without finding their order, on a processor that has AVX2.
#pragma once

#include "device/backend.hpp"
#include "device/thread_pool.hpp"

namespace pellucid::device {

/// For `OperationId::Sort`. Empty for elements of fewer than 4 bytes.
Routine value_sort(const CallSignature& call, ThreadPool& pool);

}  // namespace pellucid::device
