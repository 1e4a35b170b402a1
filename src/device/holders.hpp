// Adding up who holds memory.
#pragma once

#include "pellucid/inspection.hpp"

namespace pellucid::device {

/// One holder for each line and scopes, largest first, without those that add up to nothing.
std::vector<MemoryHolder> merge_holders(std::vector<MemoryHolder> holders);

}  // namespace pellucid::device
