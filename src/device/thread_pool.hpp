// Spreads a loop over the processor's cores, with little enough delay for kernels of a few microseconds.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace pellucid::device {

/// PELLUCID_THREADS, else the cores that this process may use by its affinity and its cgroup's quota.
int configured_threads();

/// Workers start with the first loop that needs them, and again in a child after `fork`.
class ThreadPool {
 public:
  /// The calling thread counts as one.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `body(first, end)` on ranges that cover 0 to `count` - 1 once each, and rethrows the first
  /// exception. One loop runs at a time.
  template <class Body>
  void run(std::int64_t count, const Body& body) {
    run_erased(count, &body, [](const void* erased, std::int64_t first, std::int64_t end) {
      (*static_cast<const Body*>(erased))(first, end);
    });
  }

  template <class Item, class Action>
  void run_each(std::vector<Item>& items, const Action& action) {
    run(std::ssize(items), [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t position = first; position < end; ++position) action(items[position]);
    });
  }

 private:
  using Call = void (*)(const void* body, std::int64_t first, std::int64_t end);
  class Team;

  void run_erased(std::int64_t count, const void* body, Call call);
  void abandon_inherited_team();

  int threads_;
  std::unique_ptr<Team> team_;
};

}  // namespace pellucid::device
