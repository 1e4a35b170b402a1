// Convolutions take and give images with their channels last, while a program's values have them first. This
// keeps what is stored between two convolutions in their order, so that no kernel has to transpose it.
//
// A value that is only inlined needs no change, since the views on either side of it cancel. One that would
// be stored keeps its own shape, and so its elements' numbers in a report, but its users read a copy.
#pragma once

#include "graph/call.hpp"

namespace pellucid::graph {

/// `inlined` is of `whole`. It comes back as it is if that has no convolution. A `result` of -1 says that no
/// value stands for the old one.
Inlined with_channels_last(Inlined inlined, const Graph& whole, bool is_for_gpu);

}  // namespace pellucid::graph
