// The debug options in force, as the runtime reads them. option_table.cpp defines their names and values.
#pragma once

#include <cstdint>
#include <memory>

namespace pellucid {

enum class NanCheck : std::uint8_t { Off, On, Strict };
enum class AssertLevel : std::uint8_t { Safe, None, Warn, All };
enum class LogLevel : std::uint8_t { NotSet, Trace, Debug, Info, Warning, Error, Critical };

struct Options {
  NanCheck nan_check = NanCheck::Off;
  AssertLevel assert_level = AssertLevel::Safe;
  bool fusion = true;
  LogLevel log_level = LogLevel::Warning;
};

/// A snapshot. The first call reads the config file and the environment, and throws if either is wrong.
std::shared_ptr<const Options> current_options();

/// `hook` runs before any option changes, so that pending work runs under the options it was recorded with.
void before_options_change(void (*hook)());

}  // namespace pellucid
