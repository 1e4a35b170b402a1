// The runtime's log: standard error, or this process's file in `log-dir`.
#pragma once

#include <string_view>

#include "base/options.hpp"

namespace pellucid {

/// Whether `log-level` lets such a message through.
bool logs(LogLevel level);
void log(LogLevel level, std::string_view message);

/// Whatever `log-level` says, for messages that have an option of their own.
void write_log(LogLevel level, std::string_view message);

}  // namespace pellucid
