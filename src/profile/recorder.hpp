// The trace that is being recorded: events from any thread, in Chrome's format, on their way to a file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "profile/json_fields.hpp"

namespace pellucid::profile {

using Nanoseconds = std::int64_t;

/// Since 1970, so that the traces of several processes line up. It does not follow changes to the system's
/// time.
Nanoseconds now();

/// One row of a viewer.
struct Track {
  std::int64_t process = 0;
  std::int64_t thread = 0;
};
Track this_thread_track();
/// No real process or thread has a number as high as this, so the tracks that are made up begin here.
inline constexpr std::int64_t first_made_up_id = 10'000'000;

struct Event {
  enum class Phase : char { Span = 'X', Instant = 'i', Counter = 'C', Metadata = 'M' };

  const char* category = "";
  std::string_view name;
  Track track;
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  Phase phase = Phase::Span;
  /// Events with the same number, unless it is 0, are joined by an arrow, which ends at the one with
  /// `arrives`.
  std::int64_t flow = 0;
  bool arrives = false;
};

/// Does nothing unless a trace is recording. A full disk ends the trace, and is logged.
void record(const Event& event, const Fields& arguments = {});
void name_track(Track track, std::string_view process, std::string_view thread);

/// Tells this recording from those before it; 0 if there is none.
std::int64_t recording_number();

// The rest is for whoever decides when to record, and is called by one thread at a time, except
// `flush_trace`.

/// Drops any trace that is open. Throws if the file cannot be made.
void open_trace(const std::string& path);
void begin_recording();
/// Stops recording and forgets what was recorded. The trace stays open.
void empty_trace();
/// False once a failure has ended it.
bool trace_is_open();
bool trace_is_empty();
/// Makes the file at the trace's path hold all that has been recorded.
void flush_trace();
void close_trace();
void drop_trace();
/// In a forked child: leaves the trace to the parent.
void forget_trace();

}  // namespace pellucid::profile
