// Elementwise arithmetic and rounding.
#include <bit>

#include "core/scalar_math.hpp"
#include "frontend/ops/binary.hpp"
#include "pellucid/casting.hpp"
#include "pellucid/elementwise.hpp"

namespace pellucid {
using namespace ops;

namespace {

/// An operation that is `on_numbers`, or `on_bools` when both operands are bool.
Array closed(const char* name, Primitive on_numbers, Primitive on_bools, const Operand& a, const Operand& b) {
  const Operation operation(name, a.where());
  const DType dtype = common_dtype(a, b);
  return operation.finish(apply_in(dtype, dtype == bool_ ? on_bools : on_numbers, a, b));
}

Array signed_number(const Operand& x) {
  if (dtype_of(x) == bool_)
    fail(ErrorKind::Type, "bool values have no sign; use ~ or logical_not to invert them");
  return as_array(x);
}

Array rounded(const char* name, Primitive primitive, const Operand& x) {
  const Operation operation(name, x.where());
  return operation.finish(is_floating(dtype_of(x)) ? lazy::apply(primitive, {as_array(x)}) : copy(x));
}

/// Where division toward zero, which left `rest`, went up rather than down.
Array rounded_up(const Array& rest, const Array& divisor) {
  return (rest != 0) & ((rest < 0) ^ (divisor < 0));
}

/// Whether `b` is a number that `floor_quotient` takes.
bool is_plain_divisor(const Operand& b, DType dtype) {
  return is_integer(dtype) && b.is_scalar() && b.scalar().as<double>() >= 2;
}

/// By a multiplication and shifts, as Granlund and Montgomery do it, since dividing integers is slow on every
/// device. For a negative `a`, the floor is the complement of that of its complement.
Array floor_quotient(const Array& a, std::uint64_t divisor) {
  const DType word = size_of(a.dtype()) == 1 ? uint16 : unsigned_like(a.dtype());
  const auto shift = static_cast<int>(std::bit_width(divisor - 1));
  const __uint128_t excess = ((__uint128_t{1} << shift) - divisor) << 8 * size_of(word);
  const auto multiplier = static_cast<std::uint64_t>(excess / divisor) + 1;
  const auto divided = [&](const Array& natural) {
    const Array n = converted(natural, word);
    const Array high = apply_in(word, Primitive::MultiplyHigh, n, multiplier);
    return converted((high + ((n - high) >> 1)) >> (shift - 1), a.dtype());
  };
  if (is_unsigned_integer(a.dtype())) return divided(a);
  const Array sign = -converted(a < 0, a.dtype());
  return divided(a ^ sign) ^ sign;
}

Array ignoring_nan(const char* name, BinaryFunction pick, const Operand& a, const Operand& b) {
  const Operation operation(name, a.where());
  const Pair pair(a, b, common_dtype(a, b));
  return operation.finish(pick(where(isnan(pair.a), pair.b, pair.a), where(isnan(pair.b), pair.a, pair.b)));
}

/// Whether `bound` is an integer so far out, on the side of `sign`, that it limits no value of `x`.
bool is_slack(const Operand& bound, const Array& x, int sign) {
  return bound.is_scalar() && is_integer(dtype_of(bound)) && is_integer(x.dtype()) &&
         !fits(bound.scalar(), x.dtype()) && bound.scalar().as<double>() * sign > 0;
}

}  // namespace

Array add(const Operand& a, const Operand& b) { return closed("add", Primitive::Add, Primitive::Or, a, b); }
Array multiply(const Operand& a, const Operand& b) {
  return closed("multiply", Primitive::Multiply, Primitive::And, a, b);
}
Array maximum(const Operand& a, const Operand& b) {
  return closed("maximum", Primitive::Maximum, Primitive::Or, a, b);
}
Array minimum(const Operand& a, const Operand& b) {
  return closed("minimum", Primitive::Minimum, Primitive::And, a, b);
}
Array fmax(const Operand& a, const Operand& b) { return ignoring_nan("fmax", maximum, a, b); }
Array fmin(const Operand& a, const Operand& b) { return ignoring_nan("fmin", minimum, a, b); }

Array subtract(const Operand& a, const Operand& b) {
  const Operation operation("subtract", a.where());
  const DType dtype = common_dtype(a, b);
  if (dtype == bool_) fail(ErrorKind::Type, "cannot subtract bool values; use ^ or logical_xor");
  return operation.finish(apply_in(dtype, Primitive::Subtract, a, b));
}

Array divide(const Operand& a, const Operand& b) {
  const Operation operation("divide", a.where());
  const DType dtype = common_dtype(a, b);
  return operation.finish(apply_in(is_floating(dtype) ? dtype : float64, Primitive::Divide, a, b));
}

Array fmod(const Operand& a, const Operand& b) {
  const Operation operation("fmod", a.where());
  return operation.finish(apply_in(numeric_dtype(a, b), Primitive::Remainder, a, b));
}

Array floor_divide(const Operand& a, const Operand& b) {
  const Composite composite("floor_divide", a.where());
  const DType dtype = numeric_dtype(a, b);
  const Pair pair = Pair(a, b, dtype).wide();
  if (is_plain_divisor(b, dtype))
    return composite.finish(floor_quotient(pair.a, b.scalar().as<std::uint64_t>()), dtype);
  const Array quotient = pair.apply(Primitive::Divide);
  if (is_unsigned_integer(dtype)) return composite.finish(quotient, dtype);
  const Array rest = pair.apply(Primitive::Remainder);
  const Array excess = rounded_up(rest, pair.b);
  if (is_integer(dtype)) return composite.finish(quotient - excess, dtype);
  // Flooring the quotient would be wrong where it was rounded up to an integer, as in 1 // 0.1.
  const Array nearly_whole = (pair.a - rest) / pair.b - excess;
  const Array below = floor(nearly_whole);
  const Array whole = where(nearly_whole == 0, copysign(0, quotient), below + (nearly_whole - below > 0.5));
  return composite.finish(where(pair.b == 0, quotient, whole), dtype);
}

Array remainder(const Operand& a, const Operand& b) {
  const Composite composite("remainder", a.where());
  const DType dtype = numeric_dtype(a, b);
  const Pair pair = Pair(a, b, dtype).wide();
  if (is_plain_divisor(b, dtype))
    return composite.finish(pair.a - floor_quotient(pair.a, b.scalar().as<std::uint64_t>()) * b, dtype);
  Array rest = pair.apply(Primitive::Remainder);
  if (!is_unsigned_integer(dtype)) rest = where(rounded_up(rest, pair.b), rest + pair.b, rest);
  return composite.finish(is_floating(dtype) ? copysign(rest, pair.b) : rest, dtype);
}

Array pow(const Operand& a, const Operand& b) {
  const Operation operation(OperationId::Pow, a.where());
  const DType dtype = numeric_dtype(a, b);
  if (b.is_scalar()) {
    const auto exponent = b.scalar().as<double>();
    if (is_integer(dtype) && exponent < 0) {
      fail(ErrorKind::Value, "integers to negative integer powers are not allowed; use a float base");
    }
    const Array base = converted(a, dtype, common_device(a, b));
    if (exponent == 2) return operation.finish(lazy::apply(Primitive::Multiply, {base, base}));
    if (exponent == 1) return operation.finish(copy(base));
    if (exponent == 0.5) return operation.finish(sqrt(base));
    if (exponent == -1) return operation.finish(1 / base);
    return operation.finish(apply_in(dtype, Primitive::Power, base, b));
  }
  return operation.finish(apply_in(dtype, Primitive::Power, a, b));
}

Array negative(const Operand& x) {
  const Operation operation("negative", x.where());
  return operation.finish(lazy::apply(Primitive::Negate, {signed_number(x)}));
}

Array positive(const Operand& x) {
  const Operation operation("positive", x.where());
  return operation.finish(copy(signed_number(x)));
}

Array abs(const Operand& x) {
  const Operation operation("abs", x.where());
  const DType dtype = dtype_of(x);
  return operation.finish(
      dtype == bool_ || is_unsigned_integer(dtype) ? copy(x) : lazy::apply(Primitive::Abs, {as_array(x)}));
}

Array sign(const Operand& x) {
  const Composite composite("sign", x.where());
  const Array value = signed_number(x);
  const DType dtype = value.dtype();
  const Array result = converted(value > 0, dtype) - (value < 0);
  return composite.finish(is_floating(dtype) ? where(isnan(value), value, result) : result, dtype);
}

Array square(const Operand& x) {
  const Operation operation(OperationId::Square, x.where());
  return operation.finish(pow(converted(as_array(x), numeric_dtype(x, x)), 2));
}

Array reciprocal(const Operand& x) {
  const Operation operation("reciprocal", x.where());
  return operation.finish(apply_in(numeric_dtype(x, x), Primitive::Divide, 1, x));
}

Array clip(const Operand& x, const std::optional<Operand>& low, const std::optional<Operand>& high) {
  const Operation operation("clip", x.where());
  Array result = copy(x);
  if (low && !is_slack(*low, result, -1)) result = maximum(result, *low);
  if (high && !is_slack(*high, result, 1)) result = minimum(result, *high);
  return operation.finish(result);
}

Array floor(const Operand& x) { return rounded("floor", Primitive::Floor, x); }
Array ceil(const Operand& x) { return rounded("ceil", Primitive::Ceil, x); }
Array trunc(const Operand& x) { return rounded("trunc", Primitive::Trunc, x); }
Array round(const Operand& x) { return rounded("round", Primitive::Rint, x); }

Array nan_to_num(const Operand& x, double nan, std::optional<double> positive_inf,
                 std::optional<double> negative_inf) {
  const Operation operation("nan_to_num", x.where());
  const Array value = as_array(x);
  if (!is_floating(value.dtype())) return operation.finish(copy(value));
  const double largest = largest_finite(value.dtype());
  const auto number = [&](double real) { return filled(real, value.dtype(), {}, value.device()); };
  const Array bound =
      where(signbit(value), number(negative_inf.value_or(-largest)), number(positive_inf.value_or(largest)));
  return operation.finish(where(isfinite(value), value, where(isnan(value), nan, bound)));
}

}  // namespace pellucid
