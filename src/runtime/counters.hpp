// The process-wide counts behind `stats()`.
#pragma once

#include <atomic>
#include <cstdint>

namespace pellucid::runtime {

struct Counters {
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> compiles = 0;
  std::atomic<std::int64_t> cache_hits = 0;
  std::atomic<std::int64_t> plans = 0;
};
inline Counters counters;

}  // namespace pellucid::runtime
