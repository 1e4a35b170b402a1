// Runs other programs, with no shell between.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace pellucid::device {

/// The executable file that `name` means: itself if it holds a slash, else the first on PATH.
std::optional<std::string> find_program(const std::string& name);

struct Outcome {
  bool succeeded = false;
  std::string output;  ///< What it printed, and how it ended if that was not well.
};

/// Runs `command`, whose first word is a path, and waits for it.
Outcome run_program(const std::vector<std::string>& command);

}  // namespace pellucid::device
