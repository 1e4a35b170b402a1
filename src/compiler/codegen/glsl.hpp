// IR to a GLSL compute shader for Vulkan, and how such a shader takes its arguments.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/codegen/codegen.hpp"
#include "pellucid/dtype.hpp"

namespace pellucid::codegen {

/// How a correctly rounded quotient or root is had, from the surest way to the fastest.
enum class GlslMethod : std::uint8_t {
  Integers,  ///< Needs only what Vulkan promises.
  Refined,   ///< The driver's estimate, corrected with `fma`. For float32 only.
  Builtin,
};

/// What a driver may be trusted with in one width of float. The default is nothing.
struct GlslArithmetic {
  GlslMethod division = GlslMethod::Integers;
  GlslMethod square_root = GlslMethod::Integers;
  /// Its `fma` rounds once.
  bool fuses = false;
};

struct GlslTarget {
  /// 32-bit words of push constants.
  int push_words = 32;
  GlslArithmetic narrow;  ///< Of float32.
  GlslArithmetic wide;    ///< Of float64.
  /// A kernel that has float64 also defines each operation on it with integers, as a function called
  /// `soft_<operation>` or `soft_<operation>_<anything>`. `wide` must trust nothing.
  bool software_float64 = false;
  /// float16 arithmetic rounds to even and keeps subnormals. Otherwise conversions are done with integers.
  bool native_float16 = false;
  /// A thread can ask which others of its subgroup are active.
  bool ballots = false;
  /// The widths of float that it adds atomically in a buffer, as bits 32 and 64.
  int atomic_adds = 0;
  /// If not 0, the driver silently leaves loops once a thread has made about this many turns in all. A kernel
  /// that gets there sets word 0 of the scratch buffer.
  int most_loop_turns = 0;

  const GlslArithmetic& arithmetic(DType dtype) const { return dtype == float64 ? wide : narrow; }
};

/// A launch is described by 32-bit words: these, and then the arguments. Those that do not fit the push
/// constants are at the same positions in the scratch buffer.
enum GlslWord : std::uint8_t {
  FirstGroupWord = 0,
  ZeroWord = 1,     ///< A zero that the driver's compiler cannot fold.
  ScratchWord = 2,  ///< The scratch buffer's address, in two words.
};

/// For each argument, whether it takes two words.
std::vector<bool> wide_arguments(const ir::Kernel& kernel);

/// The entry point is `main`. Compile it with no contraction, and with signed zeros, Inf and NaN kept.
Source to_glsl(const ir::Kernel& kernel, const GlslTarget& target);

}  // namespace pellucid::codegen
