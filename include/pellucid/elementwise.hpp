// Operations on each element, with NumPy 2's broadcasting and promotion.
#pragma once

#include <optional>

#include "pellucid/array.hpp"

namespace pellucid {

// Arithmetic. `divide` gives floats; `floor_divide` and `remainder` round down as Python does, and `fmod`
// toward zero as C does. `maximum`, `minimum` and `clip` pass NaN on, while `fmax` and `fmin` ignore it.
Array add(const Operand& a, const Operand& b);
Array subtract(const Operand& a, const Operand& b);
Array multiply(const Operand& a, const Operand& b);
Array divide(const Operand& a, const Operand& b);
Array floor_divide(const Operand& a, const Operand& b);
Array remainder(const Operand& a, const Operand& b);
Array fmod(const Operand& a, const Operand& b);
Array pow(const Operand& a, const Operand& b);
Array maximum(const Operand& a, const Operand& b);
Array minimum(const Operand& a, const Operand& b);
Array fmax(const Operand& a, const Operand& b);
Array fmin(const Operand& a, const Operand& b);
Array negative(const Operand& x);
Array positive(const Operand& x);
Array abs(const Operand& x);
Array sign(const Operand& x);
Array square(const Operand& x);
Array reciprocal(const Operand& x);
Array clip(const Operand& x, const std::optional<Operand>& low, const std::optional<Operand>& high);

// Rounding. Integers stay as they are, and `round` takes ties to even.
Array floor(const Operand& x);
Array ceil(const Operand& x);
Array trunc(const Operand& x);
Array round(const Operand& x);

// Functions of real numbers. Integers become the smallest float that holds them, as in NumPy.
Array sqrt(const Operand& x);
Array rsqrt(const Operand& x);
Array exp(const Operand& x);
Array exp2(const Operand& x);
Array expm1(const Operand& x);
Array log(const Operand& x);
Array log1p(const Operand& x);
Array log2(const Operand& x);
Array log10(const Operand& x);
Array sin(const Operand& x);
Array cos(const Operand& x);
Array tan(const Operand& x);
Array asin(const Operand& x);
Array acos(const Operand& x);
Array atan(const Operand& x);
Array sinh(const Operand& x);
Array cosh(const Operand& x);
Array tanh(const Operand& x);
Array asinh(const Operand& x);
Array acosh(const Operand& x);
Array atanh(const Operand& x);
Array erf(const Operand& x);
Array atan2(const Operand& a, const Operand& b);
Array hypot(const Operand& a, const Operand& b);
Array logaddexp(const Operand& a, const Operand& b);
Array copysign(const Operand& a, const Operand& b);
Array nextafter(const Operand& a, const Operand& b);

// Comparisons and questions, which give bool.
Array equal(const Operand& a, const Operand& b);
Array not_equal(const Operand& a, const Operand& b);
Array less(const Operand& a, const Operand& b);
Array less_equal(const Operand& a, const Operand& b);
Array greater(const Operand& a, const Operand& b);
Array greater_equal(const Operand& a, const Operand& b);
Array isnan(const Operand& x);
Array isinf(const Operand& x);
Array isfinite(const Operand& x);
Array signbit(const Operand& x);
Array isclose(const Operand& a, const Operand& b, double relative = 1e-5, double absolute = 1e-8,
              bool equal_nan = false);

// Logic, on any dtype, and bits, on integers and bool.
Array logical_and(const Operand& a, const Operand& b);
Array logical_or(const Operand& a, const Operand& b);
Array logical_xor(const Operand& a, const Operand& b);
Array logical_not(const Operand& x);
Array bitwise_and(const Operand& a, const Operand& b);
Array bitwise_or(const Operand& a, const Operand& b);
Array bitwise_xor(const Operand& a, const Operand& b);
Array bitwise_left_shift(const Operand& a, const Operand& b);
Array bitwise_right_shift(const Operand& a, const Operand& b);
Array bitwise_invert(const Operand& x);

Array where(const Operand& condition, const Operand& a, const Operand& b);
/// Replaces NaN, and the infinities, which by default become the largest finite values.
Array nan_to_num(const Operand& x, double nan = 0, std::optional<double> positive_inf = {},
                 std::optional<double> negative_inf = {});

inline Array operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Array operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline Array operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline Array operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline Array operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Array operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Array operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Array operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
inline Array operator<<(const Operand& a, const Operand& b) { return bitwise_left_shift(a, b); }
inline Array operator>>(const Operand& a, const Operand& b) { return bitwise_right_shift(a, b); }
inline Array operator==(const Operand& a, const Operand& b) { return equal(a, b); }
inline Array operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
inline Array operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline Array operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline Array operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline Array operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }
inline Array operator-(const Operand& x) { return negative(x); }
inline Array operator+(const Operand& x) { return positive(x); }
inline Array operator~(const Operand& x) { return bitwise_invert(x); }

using UnaryFunction = Array (*)(const Operand&);
using BinaryFunction = Array (*)(const Operand&, const Operand&);

/// Writes `function(target, value)` into `target`, whose shape and kind of dtype the result must have.
void update(const char* name, BinaryFunction function, const Array& target, const Operand& value);

inline void operator+=(const Array& a, const Operand& b) { update("add", add, a, b); }
inline void operator-=(const Array& a, const Operand& b) { update("subtract", subtract, a, b); }
inline void operator*=(const Array& a, const Operand& b) { update("multiply", multiply, a, b); }
inline void operator/=(const Array& a, const Operand& b) { update("divide", divide, a, b); }
inline void operator%=(const Array& a, const Operand& b) { update("remainder", remainder, a, b); }
inline void operator&=(const Array& a, const Operand& b) { update("bitwise_and", bitwise_and, a, b); }
inline void operator|=(const Array& a, const Operand& b) { update("bitwise_or", bitwise_or, a, b); }
inline void operator^=(const Array& a, const Operand& b) { update("bitwise_xor", bitwise_xor, a, b); }
inline void operator<<=(const Array& a, const Operand& b) {
  update("bitwise_left_shift", bitwise_left_shift, a, b);
}
inline void operator>>=(const Array& a, const Operand& b) {
  update("bitwise_right_shift", bitwise_right_shift, a, b);
}

}  // namespace pellucid
