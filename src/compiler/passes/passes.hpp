// IR to IR. `prepare` runs the passes in order; each has a file of its own.
#pragma once

#include <functional>
#include <string_view>

#include "compiler/ir/ir.hpp"
#include "compiler/passes/records.hpp"
#include "core/capabilities.hpp"

namespace pellucid::ir {
struct UserKernel;
}

namespace pellucid::passes {

struct Checks {
  bool nonfinite = false;
  bool indices = false;
  /// Recorded like an index out of bounds, though it still counts from the end.
  bool negative_indices = false;
  /// `assert-level` is `all` or `warn`.
  bool everything = false;

  // These matter only to a user's kernel.
  bool goes_on = false;  ///< A fault is only logged.
  bool unwritten = false;
  bool races = false;

  /// In place of its cold paths, a fused kernel only gives a sign that it would have taken one.
  bool only_signs = false;

  /// Differs between checks that could give a kernel different code.
  int signature(bool is_users) const {
    int bits = 0;
    for (const bool each : {nonfinite, indices, negative_indices, everything, is_users && goes_on,
                            is_users && unwritten, is_users && races, only_signs})
      bits = 2 * bits + (each ? 1 : 0);
    return bits;
  }
};

inline bool divides_integers(const ir::Instruction& instruction) {
  return instruction.op == ir::Op::Apply && is_integer(instruction.type.dtype) &&
         instruction.site != ir::no_site &&
         (instruction.primitive == Primitive::Divide || instruction.primitive == Primitive::Remainder);
}

/// Makes plain values of a traced kernel's variables where it can, and declares the rest at the top.
void hoist_variables(ir::Kernel& kernel);

/// Turns the marks for checks into code. If that code records anything, the kernel gains two buffers: its
/// fault buffer, and the evidence log.
RecordLayout instrument(ir::Kernel& kernel, const Checks& checks, const Capabilities& capabilities);

/// The same for a copy of `user.code`. If it prints, it first gains the print buffer and a launch's number.
RecordLayout instrument(ir::Kernel& kernel, const ir::UserKernel& user, const Checks& checks,
                        const Capabilities& capabilities);

/// Rewrites arithmetic on float16 and bfloat16 as float32 arithmetic that is rounded after each operation.
void widen_halves(ir::Kernel& kernel, const Capabilities& capabilities);

/// Lets a float's power be made by multiplications, where the exponent turns out to be a small integer.
void expand_powers(ir::Kernel& kernel);

/// Merges equal instructions and removes unused ones. It knows no algebra, which would erase NaNs.
void simplify(ir::Kernel& kernel);

using Observer = std::function<void(std::string_view stage, const ir::Kernel& kernel)>;

/// Makes a lowered kernel, or a copy of `user`'s code, ready for a device. `observe`, if given, sees it
/// before the first pass and after each.
inline RecordLayout prepare(ir::Kernel& kernel, const ir::UserKernel* user, const Checks& checks,
                            const Capabilities& capabilities, const Observer& observe = {}) {
  const auto reach = [&](std::string_view stage) {
    if (observe) observe(stage, kernel);
    ir::verify(kernel);
  };
  reach("lowered");
  RecordLayout records = user != nullptr ? instrument(kernel, *user, checks, capabilities)
                                         : instrument(kernel, checks, capabilities);
  reach("instrumented");
  widen_halves(kernel, capabilities);
  expand_powers(kernel);
  reach("widened");
  simplify(kernel);
  reach("simplified");
  return records;
}

}  // namespace pellucid::passes
