// IR to IR. `prepare` runs the passes in order; each has a file of its own.
#pragma once

#include <functional>
#include <string_view>

#include "base/capabilities.hpp"
#include "ir/ir.hpp"
#include "passes/records.hpp"

namespace pellucid::passes {

struct Checks {
  bool nonfinite = false;
  bool indices = false;
  bool negative_indices =
      false;  ///< Recorded like an index out of bounds, though it still counts from the end.
};

/// Turns the marks for checks into code. If that code records anything, the kernel gains two buffers: its
/// fault buffer, and one word that is cleared whenever a launch writes a record.
RecordLayout instrument(ir::Kernel& kernel, const Checks& checks, const Capabilities& capabilities);

/// Rewrites arithmetic on float16 and bfloat16 as float32 arithmetic that is rounded after each operation.
void widen_halves(ir::Kernel& kernel, const Capabilities& capabilities);

/// Merges equal instructions and removes unused ones. It knows no algebra, which would erase NaNs.
void simplify(ir::Kernel& kernel);

using Observer = std::function<void(std::string_view stage, const ir::Kernel& kernel)>;

/// Makes a lowered kernel ready for a device. `observe`, if given, sees it before the first pass and after
/// each.
inline RecordLayout prepare(ir::Kernel& kernel, const Checks& checks, const Capabilities& capabilities,
                            const Observer& observe = {}) {
  const auto reach = [&](std::string_view stage) {
    if (observe) observe(stage, kernel);
    ir::verify(kernel);
  };
  reach("lowered");
  RecordLayout records = instrument(kernel, checks, capabilities);
  reach("instrumented");
  widen_halves(kernel, capabilities);
  reach("widened");
  simplify(kernel);
  reach("simplified");
  return records;
}

}  // namespace pellucid::passes
