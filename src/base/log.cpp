#include "base/log.hpp"

#include <cstdio>

#include "base/option_table.hpp"
#include "base/text.hpp"

namespace pellucid {

bool logs(LogLevel level) {
  const LogLevel least = current_options()->log_level;
  return level >= (least == LogLevel::NotSet ? Options{}.log_level : least);
}

void log(LogLevel level, std::string_view message) {
  if (!logs(level)) return;
  const std::string& name = option_named("log-level", "log").choices[static_cast<std::size_t>(level)];
  // One write, so that the lines of several threads do not mix.
  const std::string line = text("pellucid: {}: {}\n", name, message);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace pellucid
