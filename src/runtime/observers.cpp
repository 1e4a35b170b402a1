#include "runtime/observers.hpp"

#include <atomic>

#include "graph/window.hpp"

namespace pellucid::runtime {
namespace {

std::atomic<void (*)()> wait_observer = nullptr;

}  // namespace

void set_wait_observer(void (*observer)()) { wait_observer = observer; }

void before_wait() {
  if (const auto observer = wait_observer.load()) observer();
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
