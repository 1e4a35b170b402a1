#include "compiler/passes/integer_ranges.hpp"

#include <cmath>

#include "core/scalar_math.hpp"

namespace pellucid::passes {

using ir::none;
using ir::Value;

Value emit_range_test(Rewriter& rewriter, Value old) {
  using enum Primitive;
  const ir::Instruction& instruction = rewriter.old[old];
  const DType dtype = instruction.type.dtype;
  if (instruction.op != ir::Op::Apply || instruction.site == ir::no_site || instruction.has(ir::Inner) ||
      !is_integer(dtype))
    return none;
  ir::Builder& build = rewriter.build;
  const Value first = rewriter(instruction.operands[0]);
  const DType from = build.type_of(first).dtype;
  const int bits = 8 * static_cast<int>(size_of(dtype));

  if (instruction.primitive == Cast && is_floating(from)) {
    const DType wide = promote_types(from, float32);
    const Value real = build.cast(first, wide);
    const double end = std::ldexp(1.0, is_signed_integer(dtype) ? bits - 1 : bits);
    const double least = is_signed_integer(dtype) ? -end : 0;
    // What lies less than 1 below the least integer is truncated to it, if the float has such numbers.
    const bool has_fractions = to_bits(least - 1, wide) != to_bits(least, wide);
    const Value is_below =
        has_fractions ? build.with(LessEqual, real, least - 1) : build.with(Less, real, least);
    const Value is_outside = build.either(is_below, build.apply(LessEqual, build.like(real, end), real));
    return build.both(is_outside, build.apply(IsFinite, real));
  }

  // Unsigned words of 32 bits and more are how hashes and random numbers are made.
  const bool is_narrow = bits < 32 || dtype == int32;
  const bool narrows = instruction.primitive == Cast && is_integer(from) && size_of(from) > size_of(dtype);
  const bool is_ring =
      instruction.primitive == Add || instruction.primitive == Subtract || instruction.primitive == Multiply;
  if (!is_narrow || !(narrows || is_ring)) return none;
  if (narrows) return build.apply(NotEqual, build.cast(rewriter(old), from), first);
  const Value second = rewriter(instruction.operands[1]);
  const Value result = rewriter(old);
  if (instruction.primitive != Multiply) {
    // Of `sum = term + second`, whichever of them is the result.
    const auto [sum, term] =
        instruction.primitive == Add ? std::pair(result, first) : std::pair(first, result);
    if (!is_signed_integer(dtype)) return build.less(sum, term);
    return build.with(Less, build.apply(And, build.apply(Xor, sum, term), build.apply(Xor, sum, second)), 0);
  }
  if (bits < 32) {
    const auto wide = [&](Value value) { return build.cast(value, bits == 8 ? int16 : int32); };
    return build.apply(NotEqual, build.apply(Multiply, wide(first), wide(second)), wide(result));
  }
  // To wrap is to be off by a multiple of the whole range, which rounding cannot hide.
  const auto real = [&](Value value) { return build.cast(value, float32); };
  const Value exact = build.apply(Multiply, real(first), real(second));
  return build.less(build.like(exact, std::ldexp(1.0, bits - 1)),
                    build.apply(Abs, build.subtract(exact, real(result))));
}

}  // namespace pellucid::passes
