// The runtime's log: standard error, filtered by `log-level`.
#pragma once

#include <string_view>

#include "base/options.hpp"

namespace pellucid {

bool logs(LogLevel level);
void log(LogLevel level, std::string_view message);

}  // namespace pellucid
