#include "core/scalar_math.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/site.hpp"

namespace pellucid {
namespace {

int width_of(DType dtype) { return static_cast<int>(size_of(dtype)) * 8; }
Bits wrap(Bits bits, DType dtype) { return bits & (~Bits{0} >> (64 - width_of(dtype))); }
Bits largest_integer(DType dtype) { return wrap(~Bits{0}, dtype) >> (is_signed_integer(dtype) ? 1 : 0); }
Bits smallest_integer(DType dtype) { return is_signed_integer(dtype) ? largest_integer(dtype) + 1 : 0; }

Bits round_real(double value, DType dtype) {
  switch (dtype) {
    case float16: return Float16(value).bits;
    case bfloat16: return BFloat16(value).bits;
    case float32: return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    default: return std::bit_cast<Bits>(value);
  }
}

Bits saturate(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  const bool has_sign = is_signed_integer(dtype);
  const double limit = std::ldexp(1.0, width_of(dtype) - (has_sign ? 1 : 0));
  if (value >= limit) return largest_integer(dtype);
  if (value <= (has_sign ? -limit : 0)) return smallest_integer(dtype);
  return has_sign ? wrap(static_cast<Bits>(static_cast<std::int64_t>(value)), dtype)
                  : static_cast<Bits>(value);
}

template <class Integer>
Bits round_integer(Integer value, DType dtype) {
  return round_real(dtype == float64 ? static_cast<double>(value) : static_cast<float>(value), dtype);
}

double real_function(Primitive primitive, double a, double b) {
  using enum Primitive;
  switch (primitive) {
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide: return a / b;
    case Remainder: return std::fmod(a, b);
    case Power: return std::pow(a, b);
    case Negate: return -a;
    case Abs: return std::abs(a);
    case Minimum: return a < b || std::isnan(a) ? a : b;
    case Maximum: return a > b || std::isnan(a) ? a : b;
    case Sqrt: return std::sqrt(a);
    case Exp: return std::exp(a);
    case Expm1: return std::expm1(a);
    case Log: return std::log(a);
    case Log1p: return std::log1p(a);
    case Log2: return std::log2(a);
    case Log10: return std::log10(a);
    case Sin: return std::sin(a);
    case Cos: return std::cos(a);
    case Tan: return std::tan(a);
    case Asin: return std::asin(a);
    case Acos: return std::acos(a);
    case Atan: return std::atan(a);
    case Sinh: return std::sinh(a);
    case Cosh: return std::cosh(a);
    case Tanh: return std::tanh(a);
    case Asinh: return std::asinh(a);
    case Acosh: return std::acosh(a);
    case Atanh: return std::atanh(a);
    case Atan2: return std::atan2(a, b);
    case Hypot: return std::hypot(a, b);
    case Erf: return std::erf(a);
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case Trunc: return std::trunc(a);
    case Rint: return std::rint(a);
    case CopySign: return std::copysign(a, b);
    case Decide: return a;
    default: internal_error("a primitive was given floats that it does not take");
  }
}

template <class T>
bool compare(Primitive primitive, T a, T b) {
  switch (primitive) {
    case Primitive::Equal: return a == b;
    case Primitive::NotEqual: return a != b;
    case Primitive::Less: return a < b;
    case Primitive::LessEqual: return a <= b;
    case Primitive::IsNan: return std::isnan(a);
    default: return std::isfinite(a);
  }
}

Bits integer_power(Bits base, Bits exponent) {
  Bits result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) result *= base;
  }
  return result;
}

/// `T` is int64 or uint64, by the dtype's sign. The caller wraps the result.
template <class T>
Bits integer_function(Primitive primitive, DType dtype, T a, T b) {
  using enum Primitive;
  const auto x = static_cast<Bits>(a);
  const auto y = static_cast<Bits>(b);
  const bool negative = std::is_signed_v<T> && (x >> 63) != 0;
  const bool by_minus_one = std::is_signed_v<T> && y == ~Bits{0};
  const bool shifts_out = y >= static_cast<Bits>(width_of(dtype));
  switch (primitive) {
    case Add: return x + y;
    case Subtract: return x - y;
    case Multiply: return x * y;
    case Divide: return b == 0 ? 0 : by_minus_one ? 0 - x : static_cast<Bits>(a / b);
    case Remainder: return b == 0 || by_minus_one ? 0 : static_cast<Bits>(a % b);
    case Power:
      return std::is_signed_v<T> && (y >> 63) != 0 && x != 1 && x != ~Bits{0} ? 0 : integer_power(x, y);
    case Negate: return 0 - x;
    case Abs: return negative ? 0 - x : x;
    case Minimum: return a < b ? x : y;
    case Maximum: return a > b ? x : y;
    case And: return x & y;
    case Or: return x | y;
    case Xor: return x ^ y;
    case Not: return dtype == bool_ ? x ^ 1 : ~x;
    case ShiftLeft: return shifts_out ? 0 : x << y;
    case ShiftRight: return shifts_out ? (negative ? ~Bits{0} : 0) : static_cast<Bits>(a >> b);
    case MultiplyHigh: return static_cast<Bits>(__uint128_t{x} * y >> width_of(dtype));
    default: return compare(primitive, a, b) ? 1 : 0;
  }
}

}  // namespace

Bits load_bits(const void* address, DType dtype) {
  static_assert(std::endian::native == std::endian::little);
  Bits bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  return dtype == bool_ && bits != 0 ? 1 : bits;
}

void store_bits(void* address, DType dtype, Bits bits) { std::memcpy(address, &bits, size_of(dtype)); }

Bits to_bits(Scalar value, DType dtype) {
  Bits bits = 0;
  value.store(&bits, dtype);
  return bits;
}

double real_value(Bits bits, DType dtype) {
  switch (dtype) {
    case float16: return static_cast<float>(std::bit_cast<Float16>(static_cast<std::uint16_t>(bits)));
    case bfloat16: return static_cast<float>(std::bit_cast<BFloat16>(static_cast<std::uint16_t>(bits)));
    case float32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    default: return std::bit_cast<double>(bits);
  }
}

std::int64_t integer_value(Bits bits, DType dtype) {
  const int spare = is_signed_integer(dtype) ? 64 - width_of(dtype) : 0;
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

Bits convert(Bits bits, DType from, DType to) {
  if (from == to) return bits;
  if (is_floating(from)) {
    const double value = real_value(bits, from);
    if (to == bool_) return value != 0 ? 1 : 0;
    return is_floating(to) ? round_real(value, to) : saturate(value, to);
  }
  if (to == bool_) return bits != 0 ? 1 : 0;
  const std::int64_t value = integer_value(bits, from);
  if (!is_floating(to)) return wrap(static_cast<Bits>(value), to);
  return from == uint64 ? round_integer(bits, to) : round_integer(value, to);
}

Bits evaluate(Primitive primitive, DType dtype, Bits a, Bits b) {
  if (is_signed_integer(dtype)) {
    return wrap(integer_function(primitive, dtype, integer_value(a, dtype), integer_value(b, dtype)), dtype);
  }
  if (!is_floating(dtype)) return wrap(integer_function(primitive, dtype, a, b), dtype);
  const double x = real_value(a, dtype);
  const double y = real_value(b, dtype);
  if (info(primitive).gives_bool) return compare(primitive, x, y) ? 1 : 0;
  // A double has over twice the digits of a float, so arithmetic and square roots round as a float's would.
  const double exact = real_function(primitive, x, y);
  return round_real(dtype == float64 ? exact : static_cast<float>(exact), dtype);
}

Bits identity_of(Primitive combine, DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  switch (combine) {
    case Primitive::Multiply: return to_bits(1, dtype);
    case Primitive::And: return to_bits(-1, dtype);
    case Primitive::Minimum: return to_bits(infinity, dtype);
    case Primitive::Maximum: return to_bits(-infinity, dtype);
    default: return 0;
  }
}

Scalar Scalar::load(const void* address, DType dtype) {
  const Bits bits = load_bits(address, dtype);
  if (dtype == bool_) return bits != 0;
  if (is_floating(dtype)) return real_value(bits, dtype);
  return dtype == uint64 ? Scalar(bits) : Scalar(integer_value(bits, dtype));
}

void Scalar::store(void* address, DType dtype) const {
  store_bits(address, dtype,
             convert(dtype_ == float64 ? std::bit_cast<Bits>(real_) : integer_, dtype_, dtype));
}

}  // namespace pellucid
