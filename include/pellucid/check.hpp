// Checking work that can be run again, which also finds the overflows that leave its results finite but
// wrong.
#pragma once

#include <functional>
#include <vector>

#include "pellucid/runtime.hpp"

namespace pellucid {

/// Calls `work` with nan-check on (or strict, if that is in force), and reports on its outputs rather than
/// raising. If something overflowed or went wrong, `work` is called once more, as `compile` would call it,
/// and its graph is run again with the overflowed values kept wide. An overflow that changes an output is
/// then a fault.
Report check_outputs(const std::function<std::vector<NamedArray>()>& work);

/// The same for a function, compiled or not. It is given copies of `arguments`, and those that it writes to
/// count as outputs.
Report check(const Compiled::Function& function, const std::vector<Array>& arguments);

}  // namespace pellucid
