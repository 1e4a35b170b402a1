// Which values would stay in registers while a block runs.
#pragma once

#include <vector>

#include "compiler/ir/ir.hpp"

namespace pellucid::codegen {

/// The values and variables from before the block that `opening` begins which it leaves alone and which may
/// be used after it, in order. Those that depend only on constants and parameters are left out, since they
/// cost nothing to have again.
std::vector<ir::Value> live_across(const ir::Kernel& kernel, ir::Value opening);

}  // namespace pellucid::codegen
