#include "base/log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/environment.hpp"
#include "base/files.hpp"
#include "base/option_table.hpp"
#include "base/text.hpp"

namespace pellucid {
namespace {

/// The file is opened for each line, so nothing is lost in a crash, and a forked child has its own.
bool append_to_file(const std::string& folder, std::string_view line) {
  const std::string path = text("{}/pellucid_rank{}_{}.log", folder, process_rank().value_or(0), getpid());
  constexpr mode_t as_umask_allows = 0666;
  return Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, as_umask_allows))
      .write_all(line);
}

}  // namespace

bool logs(LogLevel level) {
  const LogLevel least = current_options()->log_level;
  return level >= (least == LogLevel::NotSet ? Options{}.log_level : least);
}

void log(LogLevel level, std::string_view message) {
  if (logs(level)) write_log(level, message);
}

void write_log(LogLevel level, std::string_view message) {
  const std::string& name = option_named("log-level", "log").choices[static_cast<std::size_t>(level)];
  // One write, so that the lines of several threads do not mix.
  const std::string line = text("pellucid: {}: {}\n", name, message);
  const std::string folder = current_options()->log_dir;
  if (folder.empty() || !append_to_file(folder, line)) std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace pellucid
