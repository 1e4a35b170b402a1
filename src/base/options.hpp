// The debug options in force, as the runtime reads them. option_table.cpp defines their names and values.
#pragma once

#include <cstdint>
#include <memory>

#include "pellucid/debug.hpp"

namespace pellucid {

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
