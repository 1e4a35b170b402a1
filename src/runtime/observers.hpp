// How a layer above the runtime gets to see arrays without making the program wait for them.
#pragma once

#include <functional>

#include "pellucid/array.hpp"

namespace pellucid::runtime {

/// Sets the function that `before_wait` calls.
void set_wait_observer(void (*observer)());
/// The host is about to wait for a device. No engine's lock may be held.
void before_wait();

/// Has `action` called as the process ends, while devices and compilers still work. It may be called twice.
void call_at_exit(void (*action)());

using ArrayObserver = std::function<void(const Array&)>;

/// Gives `observer` a copy of `x` at once, or, while a function is being compiled, after each of its replays.
void observe(const Array& x, ArrayObserver observer);

struct Observation {
  Array copy;
  ArrayObserver observer;
};
/// Those that the function which this thread is compiling has asked for so far.
std::vector<Observation>& recorded_observations();

}  // namespace pellucid::runtime
