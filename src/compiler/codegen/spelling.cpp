// How the primitives are spelled on scalars, with none of C's undefined behaviour.
#include <cmath>

#include "compiler/codegen/printer.hpp"
#include "core/scalar_math.hpp"
#include "core/site.hpp"
#include "support/text.hpp"

namespace pellucid::codegen {

std::string Printer::type_name(DType dtype) {
  return text("{}{}", is_c_float(dtype) ? 'f' : is_signed_integer(dtype) ? 'i' : 'u', size_of(dtype) * 8);
}

std::string Printer::spell_constant(std::uint64_t bits, DType dtype) {
  if (!is_c_float(dtype)) return text("({}){}{}", type_name(dtype), bits, bits >> 31 != 0 ? "ull" : "");
  const double value = real_value(bits, dtype);
  if (!std::isfinite(value)) return bitcast(text("{:#x}u", bits), unsigned_like(dtype), dtype);
  return text("{:.16e}{}", value, dtype == float32 ? "f" : "");
}

std::string Printer::spell_cast(const std::string& value, DType from, DType to) {
  if (from == float16 || to == float16) return convert_float16(value, from == float16);
  if (from == bfloat16) return bitcast(text("(u32){} << 16", value), uint32, float32);
  if (to == bfloat16) {
    const std::string body = text("u32 u = {}; return x != x ? 0x7fff : (u + 0x7fff + (u >> 16 & 1)) >> 16;",
                                  bitcast("x", float32, uint32));
    return text("{}({})", helper("to_bfloat16", to, "f32 x", body), value);
  }
  if (to == bool_) return value + " != 0";
  if (!is_floating(from) || is_floating(to)) return text("({}){}", type_name(to), value);
  const int digits = static_cast<int>(size_of(to)) * 8 - (is_signed_integer(to) ? 1 : 0);
  const std::string body =
      text("return x != x ? 0 : x >= {} ? {} : x <= {} ? {} : ({})x;",
           spell_constant(to_bits(std::ldexp(1.0, digits), from), from),
           spell_constant(identity_of(Primitive::Minimum, to), to),
           spell_constant(to_bits(is_signed_integer(to) ? -std::ldexp(1.0, digits) : 0, from), from),
           spell_constant(identity_of(Primitive::Maximum, to), to), type_name(to));
  return text("{}({})",
              helper(text("{}_to_{}", type_name(from), type_name(to)), to, type_name(from) + " x", body),
              value);
}

std::string Printer::spell_bitcast(const std::string& value, DType from, DType to) {
  return is_c_float(from) || is_c_float(to) ? bitcast(value, from, to) : text("({}){}", type_name(to), value);
}

std::string Printer::spell_integer(Primitive primitive, DType dtype, const std::string& a,
                                   const std::string& b) {
  using enum Primitive;
  const std::string type = type_name(dtype);
  const std::string wide = size_of(dtype) == 8 ? "u64" : "u32";  // Unsigned, so that it wraps.
  const bool has_sign = is_signed_integer(dtype);
  const std::size_t width = size_of(dtype) * 8;
  const auto wrapping = [&](char sign) {
    return text("({0})(({1}){2} {3} ({1}){4})", type, wide, a, sign, b);
  };
  const auto call = [&](const std::string& body) {
    const std::string function = text("{}_{}", info(primitive).name, type);
    return text("{}({}, {})", helper(function, dtype, text("{0} a, {0} b", type), body), a, b);
  };
  switch (primitive) {
    case Add: return wrapping('+');
    case Subtract: return wrapping('-');
    case Multiply: return wrapping('*');
    case Divide:
      return call(text("return b == 0 ? 0 : {}a / b;",
                       has_sign ? "b == -1 ? (" + type + ")(0 - (" + wide + ")a) : " : ""));
    case Remainder: return call(text("return b == 0{} ? 0 : a % b;", has_sign ? " || b == -1" : ""));
    case Power:
      return call(
          text("{0}{1} r = 1, x = a; for ({1} n = b; n; n >>= 1, x *= x) if (n & 1) r *= x; return r;",
               has_sign ? "if (b < 0 && a != 1 && a != -1) return 0; " : "", wide));
    case Negate: return text("({})(0 - ({}){})", type, wide, a);
    case Abs: return has_sign ? text("{0} < 0 ? ({1})(0 - ({2}){0}) : {0}", a, type, wide) : a;
    case Minimum: return text("{0} < {1} ? {0} : {1}", a, b);
    case Maximum: return text("{0} > {1} ? {0} : {1}", a, b);
    case And: return text("{} & {}", a, b);
    case Or: return text("{} | {}", a, b);
    case Xor: return text("{} ^ {}", a, b);
    case Not: return dtype == bool_ ? "!" + a : text("({})~{}", type, a);
    case ShiftLeft: return text("({0}){1} < {2} ? ({3})(({0}){4} << {1}) : 0", wide, b, width, type, a);
    case ShiftRight:
      return text("({0}){1} < {2} ? {3} >> {1} : {4}", wide, b, width, a,
                  has_sign ? "-(" + a + " < 0)" : "0");
    case MultiplyHigh:
      if (width == 64) return call(high_product);
      return text("({})(({}){} * {} >> {})", type, width == 32 ? "u64" : "u32", a, b, width);
    default: internal_error("a primitive was given integers that it does not take");
  }
}

const char* Printer::atomic_name(const ir::Instruction& atomic) {
  switch (atomic.primitive) {
    case Primitive::Add: return "Add";
    case Primitive::Minimum: return "Min";
    case Primitive::Maximum: return "Max";
    case Primitive::And: return "And";
    case Primitive::Or: return "Or";
    case Primitive::Xor: return "Xor";
    default: return nullptr;
  }
}

std::string Printer::atomic_result(const ir::Instruction& atomic) {
  const DType dtype = atomic.type.dtype;
  if (atomic.primitive != Primitive::Select) return spell(atomic.primitive, dtype, "a", "b");
  if (atomic.operands[2] == ir::none) return "b";
  const DType word = unsigned_like(dtype);
  return text("{} == {} ? b : a", spell_bitcast("a", dtype, word), spell_bitcast("c", dtype, word));
}

std::string Printer::spell(Primitive primitive, DType dtype, const std::string& a, const std::string& b) {
  using enum Primitive;
  switch (primitive) {
    case Equal: return text("{} == {}", a, b);
    case NotEqual: return text("{} != {}", a, b);
    case Less: return text("{} < {}", a, b);
    case LessEqual: return text("{} <= {}", a, b);
    default: break;
  }
  if (!is_floating(dtype)) return spell_integer(primitive, dtype, a, b);
  switch (primitive) {
    case Add: return text("{} + {}", a, b);
    case Subtract: return text("{} - {}", a, b);
    case Multiply: return text("{} * {}", a, b);
    case Divide: return text("{} / {}", a, b);
    case Negate: return "-" + a;
    case Minimum: return text("{0} < {1} || {0} != {0} ? {0} : {1}", a, b);
    case Maximum: return text("{0} > {1} || {0} != {0} ? {0} : {1}", a, b);
    case IsNan: return text("{0} != {0}", a);
    case IsFinite:
      return text("{} <= {}", call_libm(Abs, dtype, a, ""),
                  spell_constant(to_bits(largest_finite(dtype), dtype), dtype));
    default: return call_libm(primitive, dtype, a, b);
  }
}

}  // namespace pellucid::codegen
