// The debug options in force, as the runtime reads them. option_table.cpp defines their names and values.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "pellucid/debug.hpp"

namespace pellucid {

struct Options {
  NanCheck nan_check = NanCheck::Off;
  bool uninitialized_read_check = false;
  AssertLevel assert_level = AssertLevel::Safe;
  bool device_sync_mode = false;
  bool source_tracebacks = false;
  bool stack_trace_on_error = false;
  bool stack_trace_on_crash = false;
  bool sensible = false;  ///< Already applied to the options that it stands for.
  LogLevel op_log_level = LogLevel::NotSet;
  LogLevel log_level = LogLevel::Warning;
  std::string log_dir;
  PrintStyle print_style = PrintStyle::Compact;
  std::string print_dir;
  std::string ir_output_dir;
  bool fusion = true;
  std::int64_t fusion_min_ops = 2;
  bool fusion_debug = false;
};

/// Copies of the options that are read where a lock costs too much, or may be held already.
struct Switches {
  std::atomic<bool> loaded = false;  ///< Until the environment has been read, the others are all off.
  std::atomic<bool> device_sync_mode = false;
  std::atomic<bool> source_tracebacks = false;
  std::atomic<bool> stack_trace_on_error = false;
  std::atomic<bool> watches_launches = false;  ///< Launches are logged, or remembered in case of a crash.
};
inline Switches switches;

/// A snapshot. The first call reads the config file and the environment, and throws if either is wrong.
std::shared_ptr<const Options> current_options();

/// `hook` runs before any option changes, so that pending work runs under the options it was recorded with.
void before_options_change(void (*hook)());

}  // namespace pellucid
