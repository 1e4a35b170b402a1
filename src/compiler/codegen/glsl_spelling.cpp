// How the primitives are spelled in GLSL, which has no casts of C's kind, keeps bools apart from integers,
// and leaves much undefined that the IR defines.
#include <cmath>

#include "compiler/codegen/glsl_maths.hpp"
#include "compiler/codegen/glsl_printer.hpp"
#include "core/scalar_math.hpp"
#include "core/site.hpp"
#include "support/text.hpp"

namespace pellucid::codegen {
namespace {

std::string spell_on_bools(Primitive primitive, const std::string& a, const std::string& b) {
  using enum Primitive;
  switch (primitive) {
    case And:
    case Multiply:
    case Minimum: return text("{} && {}", a, b);
    case Or:
    case Maximum: return text("{} || {}", a, b);
    case Xor: return text("{} != {}", a, b);
    case Not: return "!" + a;
    case Less: return text("!{} && {}", a, b);
    case LessEqual: return text("!{} || {}", a, b);
    default: internal_error("a primitive was given bools that it does not take");
  }
}

}  // namespace

std::string GlslPrinter::hidden_zero(DType dtype) {
  return bitcast(text("words[{}]", int{ZeroWord}), unsigned_like(dtype), dtype);
}

std::string GlslPrinter::spell_constant(std::uint64_t bits, DType dtype) {
  if (dtype == bool_) return bits != 0 ? "true" : "false";
  if (is_c_float(dtype) && bits == 0) return hidden_zero(dtype);
  return bitcast(text("{:#x}u{}", bits, size_of(dtype) == 8 ? "l" : ""), unsigned_like(dtype), dtype);
}

std::string GlslPrinter::bitcast(const std::string& value, DType from, DType to) {
  if (is_c_float(from)) {
    if (from == to) return value;
    return text("{}({}({}))", type_name(to), from == float32 ? "floatBitsToUint" : "doubleBitsToUint64",
                value);
  }
  if (!is_c_float(to)) return text("{}({})", value_type(to), value);
  return text("{}({}))", to == float32 ? "uintBitsToFloat(u32" : "uint64BitsToDouble(u64", value);
}

std::string GlslPrinter::maths(const std::string& function, DType dtype) {
  const MathsFunction found = glsl_maths(function, dtype, target_.arithmetic(dtype));
  for (const std::string& callee : found.calls) maths(callee, dtype);
  require(text("m_{}_{}", function, type_name(dtype)), found.definition);
  return "m_" + function;
}

void GlslPrinter::require_software_float64() {
  const MathsFunction operations = glsl_software_float64();
  for (const std::string& callee : operations.calls) {
    for (const DType dtype : {float32, float64}) maths(callee, dtype);
  }
  require("software_float64", operations.definition);
}

std::string GlslPrinter::call_libm(Primitive function, DType dtype, const std::string& a,
                                   const std::string& b) {
  return text("{}({}{})", maths(std::string(info(function).name), dtype), a, b.empty() ? "" : ", " + b);
}

std::string GlslPrinter::convert_float16(const std::string& value, bool widen) {
  if (!target_.native_float16)
    return text("{}({})", maths(widen ? "from_float16" : "to_float16", float32), value);
  if (widen) return text("f32(uint16BitsToFloat16({}))", value);
  // NVIDIA drops a rounding that it can see to be widened again, whatever it is told.
  return text("u16(u32(float16BitsToUint16(float16_t({}))) ^ words[{}])", value, int{ZeroWord});
}

std::string GlslPrinter::spell_cast(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (from == float16 || to == float16) return convert_float16(value, from == float16);
  if (from == bfloat16) return text("uintBitsToFloat(u32({}) << 16)", value);
  if (to == bfloat16) return text("{}({})", maths("to_bfloat16", float32), value);
  if (to == bool_) return text("{} != {}(0)", value, type_name(from));
  // Mesa 22 gives the wrong answer when it narrows a comparison of a sign-extended value with a constant.
  if (is_signed_integer(from) && to == int64) return text("i64({}) + words[{}]", value, int{ZeroWord});
  if (!is_floating(from) || is_floating(to)) return text("{}({})", type_name(to), value);
  const int digits = static_cast<int>(size_of(to)) * 8 - (is_signed_integer(to) ? 1 : 0);
  const double limit = std::ldexp(1.0, digits);
  const std::string body =
      text("return {0}(x) ? {1}(0) : x >= {2} ? {3} : x <= {4} ? {5} : {1}({6}(x));", maths("isnan", from),
           type_name(to), spell_constant(to_bits(limit, from), from),
           spell_constant(identity_of(Primitive::Minimum, to), to),
           spell_constant(to_bits(is_signed_integer(to) ? -limit : 0, from), from),
           spell_constant(identity_of(Primitive::Maximum, to), to), type_name(size_of(to) < 4 ? int32 : to));
  const std::string function = text("{}_to_{}", type_name(from), type_name(to));
  return text("{}({})", helper(function, to, type_name(from) + " x", body), value);
}

std::string GlslPrinter::spell_on_integers(Primitive primitive, DType dtype, const std::string& a,
                                           const std::string& b) {
  using enum Primitive;
  const std::string type = type_name(dtype);
  if (dtype == uint16 && primitive == MultiplyHigh) return text("u16(u32({}) * u32({}) >> 16)", a, b);
  if (size_of(dtype) < 4 && primitive != Power) {
    // Every value fits an int32, whose shifts past the narrow width give the same low bits.
    return text("{}({})", type, spell_on_integers(primitive, int32, "i32(" + a + ")", "i32(" + b + ")"));
  }
  const bool has_sign = is_signed_integer(dtype);
  const std::size_t width = size_of(dtype) * 8;
  const auto call = [&](const std::string& body) {
    const std::string function = text("{}_{}", info(primitive).name, type);
    return text("{}({}, {})", helper(function, dtype, text("{0} a, {0} b", type), body), a, b);
  };
  switch (primitive) {
    case Add: return text("{} + {}", a, b);
    case Subtract: return text("{} - {}", a, b);
    case Multiply: return text("{} * {}", a, b);
    case Divide: return call(text("return b == 0 ? b : {}a / b;", has_sign ? "b == -1 ? -a : " : ""));
    case Remainder:
      return call(text("return b == 0{} ? {}(0) : a - a / b * b;", has_sign ? " || b == -1" : "", type));
    case Power:
      return call(
          text("{0} r = 1, x = {0}(a); "
               "for ({0} n = {0}(b); n != 0; n >>= 1, x *= x) if ((n & 1) != 0) r *= x; "
               "return {1}({2}r);",
               width == 64 ? "u64" : "u32", type, has_sign ? "b < 0 && a != 1 && a != -1 ? 0u : " : ""));
    case Negate: return text("{}(0) - {}", type, a);
    case Abs: return has_sign ? text("abs({})", a) : a;
    case Minimum: return text("min({}, {})", a, b);
    case Maximum: return text("max({}, {})", a, b);
    case And: return text("{} & {}", a, b);
    case Or: return text("{} | {}", a, b);
    case Xor: return text("{} ^ {}", a, b);
    case Not: return "~" + a;
    case ShiftLeft: return call(text("return u{0}(b) < {0} ? a << u32(b) : {1}(0);", width, type));
    case ShiftRight:
      return call(has_sign ? text("return a >> u32(min(u{0}(b), u{0}({1})));", width, width - 1)
                           : text("return b < {} ? a >> u32(b) : {}(0);", width, type));
    case MultiplyHigh:
      if (width == 32) return call("u32 high, low; umulExtended(a, b, high, low); return high;");
      return call(high_product);
    default: internal_error("a primitive was given integers that it does not take");
  }
}

std::string GlslPrinter::spell(Primitive primitive, DType dtype, const std::string& a, const std::string& b) {
  using enum Primitive;
  if (primitive == Equal || primitive == NotEqual) return Printer::spell(primitive, dtype, a, b);
  if (dtype == bool_) return spell_on_bools(primitive, a, b);
  if (primitive == Less || primitive == LessEqual) return Printer::spell(primitive, dtype, a, b);
  if (!is_floating(dtype)) return spell_on_integers(primitive, dtype, a, b);
  if (primitive == Decide) return a;
  if (is_half(dtype)) {
    const std::string wide =
        spell(primitive, float32, spell_cast(a, dtype, float32), spell_cast(b, dtype, float32));
    return spell_cast(wide, float32, dtype);
  }
  const auto call = [&](const char* function) {
    return text("{}({}{})", maths(function, dtype), a, b.empty() ? "" : ", " + b);
  };
  switch (primitive) {
    case Subtract:
      // Some drivers fold x - x.
      return a == b ? text("{0} * {1} + {1}", a, hidden_zero(dtype)) : text("{} - {}", a, b);
    case Divide: return call("divide");
    case Negate: return call("negate");
    case Minimum: return call("minimum");
    case Maximum: return call("maximum");
    case IsNan: return call("isnan");
    case IsFinite: return call("isfinite");
    default: return Printer::spell(primitive, dtype, a, b);
  }
}

}  // namespace pellucid::codegen
