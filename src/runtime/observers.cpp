#include "runtime/observers.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>

#include "graph/window.hpp"

namespace pellucid::runtime {
namespace {

std::atomic<void (*)()> wait_observer = nullptr;

}  // namespace

void set_wait_observer(void (*observer)()) { wait_observer = observer; }

void before_wait() {
  if (const auto observer = wait_observer.load()) observer();
}

void call_at_exit(void (*action)()) {
  struct Actions {
    std::vector<void (*)()> all;  ///< The latest first, as with `atexit`.
    ~Actions() {
      for (const auto each : std::vector(all)) each();
    }
  };
  static std::mutex mutex;
  static auto* const registered = new std::set<void (*)()>;
  if (const std::lock_guard lock(mutex); registered->insert(action).second) std::atexit(action);
  if (gettid() != getpid()) return;
  // The main thread's own objects are destroyed before any static one.
  thread_local Actions early;
  if (std::ranges::find(early.all, action) == early.all.end()) early.all.insert(early.all.begin(), action);
}

std::vector<Observation>& recorded_observations() {
  thread_local std::vector<Observation> observations;
  return observations;
}

void observe(const Array& x, ArrayObserver observer) {
  const Array copy = graph::cast(x, x.dtype());
  if (graph::current_recording() == 0) return observer(copy);
  recorded_observations().push_back({copy, std::move(observer)});
}

}  // namespace pellucid::runtime
