// IR to IR. `prepare` runs the passes in order; each has a file of its own.
#pragma once

#include "base/capabilities.hpp"
#include "ir/ir.hpp"
#include "passes/records.hpp"

namespace pellucid::passes {

struct Checks {
  bool nonfinite = false;
  bool indices = false;
};

/// Turns the marks for checks into code. If that code records anything, the kernel gains two buffers: its
/// fault buffer, and one word that is cleared whenever a launch writes a record.
RecordLayout instrument(ir::Kernel& kernel, const Checks& checks, const Capabilities& capabilities);

/// Rewrites arithmetic on float16 and bfloat16 as float32 arithmetic that is rounded after each operation.
void widen_halves(ir::Kernel& kernel, const Capabilities& capabilities);

/// Merges equal instructions and removes unused ones. It knows no algebra, which would erase NaNs.
void simplify(ir::Kernel& kernel);

/// Makes a lowered kernel ready for a device.
inline RecordLayout prepare(ir::Kernel& kernel, const Checks& checks, const Capabilities& capabilities) {
  ir::verify(kernel);
  RecordLayout records = instrument(kernel, checks, capabilities);
  widen_halves(kernel, capabilities);
  simplify(kernel);
  ir::verify(kernel);
  return records;
}

}  // namespace pellucid::passes
