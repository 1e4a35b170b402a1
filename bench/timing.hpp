// How every figure is timed.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

inline constexpr int rounds = 11;
inline constexpr double seconds_per_round = 0.03;

/// The seconds that one call of `start` takes, when enough of them run back to back to hide the final wait.
inline double time_round(const std::function<void()>& start, const std::function<void()>& wait) {
  const auto time_calls = [&](int calls) {
    const auto begin = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) start();
    wait();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count() / calls;
  };
  time_calls(2);  // Compiles, and fills the memory pool.
  return time_calls(static_cast<int>(seconds_per_round / time_calls(1)) + 1);
}

inline double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}
