#include "runtime/fork.hpp"

#include <pthread.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/engine.hpp"

namespace pellucid::runtime {
namespace {

/// What the forking thread holds. Code may take the outer locks in any order, and the inner ones after them.
struct Standstill {
  std::vector<Device> devices;
  std::vector<std::recursive_mutex*> outer;
  std::vector<std::mutex*> inner;
};
thread_local Standstill standstill;

/// Waits only while it holds none of them, as `std::lock` does.
void lock_together(const std::vector<std::recursive_mutex*>& mutexes) {
  for (auto busy = mutexes.begin(); busy != mutexes.end();) {
    const std::lock_guard first(**busy);
    busy = std::ranges::find_if_not(mutexes, [](std::recursive_mutex* mutex) { return mutex->try_lock(); });
    if (busy != mutexes.end())
      std::for_each(mutexes.begin(), busy, [](std::recursive_mutex* mutex) { mutex->unlock(); });
  }
}

void let_go() {
  for (std::mutex* mutex : standstill.inner) mutex->unlock();
  for (std::recursive_mutex* mutex : standstill.outer) mutex->unlock();
  standstill = {};
}

void stand_still() {
  do {
    let_go();
    standstill = {open_devices(), {&directory_mutex()}};
    for (const Device& device : standstill.devices) standstill.outer.push_back(&engine_of(device).mutex());
    lock_together(standstill.outer);
  } while (standstill.devices != open_devices());
  for (const Device& device : standstill.devices)
    standstill.inner.push_back(&engine_of(device).pool().mutex());
  standstill.inner.insert(standstill.inner.end(), {&options_mutex(), &intern_mutex()});
  for (std::mutex* mutex : standstill.inner) mutex->lock();
}

void resume_child() {
  // A recursive mutex knows its owner by a thread id, which has changed.
  for (std::recursive_mutex* mutex : std::exchange(standstill.outer, {})) std::construct_at(mutex);
  // Never destroyed: that would free the parent's memory, or wait for a driver's threads, which are not here.
  static auto* const parents = new std::vector<Device>;
  for (const Device& device : standstill.devices) {
    if (!engine_of(device).uses_driver()) continue;
    engine_of(device).leave_to_parent();
    parents->push_back(device);
  }
  let_go();
}

}  // namespace

void prepare_for_forks() { pthread_atfork(stand_still, let_go, resume_child); }

}  // namespace pellucid::runtime
