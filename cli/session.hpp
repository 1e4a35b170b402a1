// What every model command starts with: the model on its device, and the inputs that the flags ask for.
#pragma once

#include <vector>

#include "commands.hpp"
#include "pellucid/model.hpp"

namespace pellucid::cli {

/// The one that --device and --validation ask for.
Device chosen_device(const Arguments& arguments);

struct Session {
  explicit Session(const Arguments& arguments);
  Session(const Arguments& arguments, const Device& device);

  Model model;
  std::vector<Input> inputs;
  RunOptions options;
};

inline ExitStatus status_of(const Report& report) {
  return report.clean() ? ExitStatus::Clean : ExitStatus::Fault;
}

}  // namespace pellucid::cli
