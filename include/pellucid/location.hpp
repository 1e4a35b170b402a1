// A line of the user's program.
#pragma once

#include <source_location>
#include <string_view>

namespace pellucid {

/// As a defaulted parameter (`Location where = {}`) it is the caller's line.
/// The strings are not owned: they are literals, or come from `intern`.
struct Location {
  const char* file = nullptr;
  const char* function = nullptr;
  int line = 0;

  constexpr Location(std::source_location here = std::source_location::current())
      : file(here.file_name()), line(static_cast<int>(here.line())) {}
  constexpr Location(const char* file_name, int line_number, const char* function_name = nullptr)
      : file(file_name), function(function_name), line(line_number) {}

  static constexpr Location unknown() { return {nullptr, 0}; }
};

/// A copy of `text` that lasts as long as the process. Equal texts share one copy.
const char* intern(std::string_view text);

}  // namespace pellucid
