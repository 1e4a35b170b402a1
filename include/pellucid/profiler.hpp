// What ran, when, and from which line: the dispatch log, and traces for Perfetto and Holistic Trace Analysis.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/scope.hpp"

namespace pellucid {

/// One launch. Its place and scopes are those of the last operation that it computes.
struct Dispatch {
  std::string kernel;  ///< What it computes, such as `add(mul(in0, in1), 2.0f)`.
  double device_us = 0;
  std::vector<std::string> arguments;  ///< The types of its buffers, then its constants.
  std::string name;                    ///< Its operations, such as `multiply+add`.
  std::int64_t bytes = 0;              ///< Read and written, counting each element once.
  std::string device;
  std::string node;
  std::string file;
  int line = 0;
  std::vector<std::string> scopes;  ///< Outermost first.
};

/// The latest launches under `dispatch-log`, oldest first. Runs what is pending, and waits.
std::vector<Dispatch> dispatch_log();
/// Empties the log and its summary.
void clear_dispatch_log();

/// Device time in total, with the longest first.
struct DispatchSummary {
  struct Row {
    std::string name;
    std::string place;  ///< Of a kernel's first launch.
    std::int64_t launches = 0;
    double device_us = 0;
    std::int64_t bytes = 0;

    double gigabytes_per_second() const;
  };

  std::vector<Row> kernels;  ///< One for each name and list of buffer types.
  std::vector<Row> scopes;   ///< Each with the scopes inside it.

  std::string text() const;
};

/// Of all launches under `dispatch-log`, also those that the log has dropped.
DispatchSummary dispatch_summary();

enum class ProfilerState : std::uint8_t { Idle, Warmup, Active };

/// "idle", "warmup" or "active".
std::string_view name_of(ProfilerState state);

/// Records one trace at a time for the whole process, as the `profiling-*` options say.
class Profiler {
 public:
  /// `path` takes the place of `profiling-output-path`. Throws if the trace could not be written there.
  /// Does nothing if an earlier call's trace is still running.
  void start(std::string_view path = "");
  /// Ends a step. From then until the next `start`, models and compiled functions no longer end steps.
  void step();
  /// Finishes the trace, if one is running, and gives the path of the latest; "" if there has been none.
  std::string stop();

  /// Gives the path of the latest trace once its file holds all that has run; "" if there has been none.
  /// It waits for a trace that ends by the clock. One that ends by steps goes on.
  std::string wait_for_trace();
  /// Waits for the end of a trace whose path has not been given this way before; "" if none came in time.
  std::string wait_for_trace(double seconds);

  ProfilerState state() const;
  /// Of the launches in the latest trace.
  DispatchSummary summary() const;
};

Profiler& profiler();

/// Makes what is inside one step, as a model's `execute` and a compiled call are. The outermost guard wins.
class ProfilerStep : Guard {
 public:
  ProfilerStep();
  ~ProfilerStep();
};

}  // namespace pellucid
