// A back end whose work runs later than it is given, and which can say when. On any other, the host's clock
// does.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace pellucid::device {

/// In nanoseconds, on a clock of the device's own.
struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  bool known = true;  ///< False if there was no work, or the device has no clock.
};

/// The calls take turns with those of `Backend`.
class Timed {
 public:
  virtual ~Timed() = default;

  /// Times the work that is given until `end_interval`. A debugger is to show it inside `labels`, which live
  /// as long. With `follows`, nothing has been given since the last interval ended, a moment ago.
  virtual void begin_interval(std::span<const std::string> labels, bool follows) = 0;
  virtual void end_interval() = 0;
  /// Those that have finished since the last call, in order. It does not wait.
  virtual std::vector<Interval> take_intervals() = 0;
};

}  // namespace pellucid::device
