// From a graph to its plan on one device: operations are merged into the Calls that the device has, what is
// left of attention is cut into blocks, and the result is scheduled.
#pragma once

#include <memory>

#include "runtime/plan_cache.hpp"

namespace pellucid::runtime {

/// The detail of a Call, if the device has a routine for it.
std::shared_ptr<const graph::Detail> offer_to(device::Backend& backend, CallSignature signature);

/// Its items name the values of `graph`. Nothing in it is compiled yet.
std::shared_ptr<Executable> make_plan(const graph::Graph& graph, device::Backend& backend,
                                      const Options& options, graph::MergeOptions merging = {});

}  // namespace pellucid::runtime
