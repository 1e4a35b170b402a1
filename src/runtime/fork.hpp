// What a child process inherits of the runtime.
#pragma once

namespace pellucid::runtime {

/// From now on `fork` waits until no other thread is in the middle of a step, and the child keeps off its
/// parent's GPUs. Call it once.
void prepare_for_forks();

}  // namespace pellucid::runtime
