// Proof that each check fires on a device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pellucid/device.hpp"

namespace pellucid {

struct VerifiedCheck {
  enum class Outcome : std::uint8_t { Fired, Failed, Skipped };

  std::string name;
  Outcome outcome = Outcome::Failed;
  std::string detail;  ///< What the check said, what went wrong, or why it does not apply.
};

struct Verification {
  std::string device;
  std::vector<VerifiedCheck> checks;

  bool passed() const;
  std::string text() const;
  /// One JSON object, in format 1.
  std::string json() const;
};

/// Plants one fault for each check, and runs its healthy twin. The work is done on a second instance of
/// `device`, with the same validation, so the program's arrays, options and pending faults are left alone.
Verification verify(const Device& device = {});

}  // namespace pellucid
