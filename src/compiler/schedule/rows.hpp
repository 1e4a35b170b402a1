// How a reduction divides its input into rows, and how a device should walk them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/capabilities.hpp"
#include "core/layout.hpp"

namespace pellucid::schedule {

/// A shape in which neighbouring axes are merged unless one is reduced and the other kept. Two reductions
/// that group their elements alike have equal `Rows`, however their inputs were shaped.
class Rows {
 public:
  struct Run {
    std::int64_t extent = 1;
    bool reduced = false;
    friend bool operator==(const Run&, const Run&) = default;
  };

  Rows(const Shape& shape, std::uint32_t reduced_axes);
  /// Each of `count` elements is a row of its own.
  explicit Rows(std::int64_t count) : Rows({count}, 0) {}
  /// The rows along which `layout` repeats each of `count` elements, if that is all that it does.
  static std::optional<Rows> of_broadcast(const Layout& layout, std::int64_t count);

  const std::vector<Run>& runs() const { return runs_; }
  std::int64_t count() const { return count_; }
  std::int64_t length() const { return length_; }
  std::int64_t size() const { return count_ * length_; }
  std::int64_t row_of(std::int64_t element) const;
  /// The element that lies so far along a row.
  std::int64_t element_of(std::int64_t row, std::int64_t position) const;

  /// Whether lanes and neighbouring threads should lie along a row, rather than each have a row of their own.
  bool walks_along() const;
  /// Into how many parts to cut each row so that the device is kept busy. It does not depend on the number of
  /// threads, so neither do the results.
  std::int64_t parts(const Capabilities& capabilities) const;
  /// Likewise for a scan, whose parts have `scanned_part` elements but for the last.
  std::int64_t scanned_parts(const Capabilities& capabilities) const;
  std::int64_t scanned_part(const Capabilities& capabilities) const;

  friend bool operator==(const Rows&, const Rows&) = default;

 private:
  std::vector<Run> runs_;
  std::int64_t count_ = 1;
  std::int64_t length_ = 1;
};

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace pellucid::schedule
