// The functions are written once for both widths. `$NAME` is a row of `constants`, `$NAME(x)` the
// `polynomial` of that name at x, and `#` ends a literal that needs the full width. Only the `.refined` forms
// need `fma` to be fused, and `/` is used only in float32, where Vulkan bounds its error.
#include "compiler/codegen/glsl_maths.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "core/site.hpp"
#include "support/text.hpp"

namespace pellucid::codegen {
namespace {

/// One definition to a paragraph. A name may have a form that ends in `.f32`, which is preferred for float32,
/// and forms for the `GlslMethod`s.
constexpr std::string_view library = R"(
$U m_bits($T x) { return $BITS(x); }

bool m_isnan($T x) { return (m_bits(x) & ~$SIGN) > $INFINITE; }

bool m_isfinite($T x) { return (m_bits(x) & $INFINITE) != $INFINITE; }

bool m_signbit($T x) { return m_bits(x) >= $SIGN; }

$T m_negate($T x) { return $REAL(m_bits(x) ^ $SIGN); }

$T m_fabs($T x) { return $REAL(m_bits(x) & ~$SIGN); }

$T m_copysign($T x, $T y) { return $REAL(m_bits(x) & ~$SIGN | m_bits(y) & $SIGN); }

$T m_minimum($T a, $T b) { bool first = m_isnan(a); return a < b || first ? a : b; }

$T m_maximum($T a, $T b) { bool first = m_isnan(a); return a > b || first ? a : b; }

$T m_floor($T x) { return abs(x) < $WHOLE ? m_copysign(floor(x), x) : x; }

$T m_ceil($T x) { return abs(x) < $WHOLE ? m_copysign(ceil(x), x) : x; }

$T m_trunc($T x) { return abs(x) < $WHOLE ? m_copysign(floor(abs(x)), x) : x; }

$T m_rint($T x) { return abs(x) < $WHOLE ? m_copysign(abs(x) + $WHOLE - $WHOLE, x) : x; }

u16 m_to_bfloat16(f32 x) {
  u32 u = m_bits(x);
  return u16(m_isnan(x) ? 0x7fffu : u + 0x7fffu + (u >> 16 & 1u) >> 16);
}

u16 m_to_float16(f32 x) {
  u32 u = m_bits(x) & ~$SIGN;
  u32 normal = min(u - 0x38000000u + 0xfffu + (u >> 13 & 1u) >> 13, 0x7c00u);
  u32 subnormal = m_bits(abs(x) + 0.5) - 0x3f000000u;
  return u16(m_bits(x) >> 16 & 0x8000u | (u > $INFINITE ? 0x7e00u : u < 0x38800000u ? subnormal : normal));
}

f32 m_from_float16(u16 x) {
  u32 u = u32(x) & 0x7fffu;
  u32 normal = (u << 13) + (u < 0x7c00u ? 0x38000000u : 0x70000000u);
  u32 subnormal = m_bits(f32(u) * (1.0 / 16777216.0));
  return $REAL((u32(x) & 0x8000u) << 16 | (u < 0x400u ? subnormal : normal));
}

$T m_two_to(int k, $T like) {
  // Overloads must differ in a parameter, since one kernel may need both.
  return $REAL($U(k + $BIAS) << $FRACTION);
}

$T m_scale($T x, int k) { return x * m_two_to(k >> 1, x) * m_two_to(k - (k >> 1), x); }

$T m_split($T x, out int exponent) {
  // The significand, from 1 to 2, of a number that is finite and not zero.
  bool tiny = (m_bits(x) & $INFINITE) == 0;
  $U u = m_bits(tiny ? x * $WHOLE : x);
  exponent = int((u & $INFINITE) >> $FRACTION) - $BIAS - (tiny ? $FRACTION : 0);
  return $REAL(u & ~$INFINITE | $U($BIAS) << $FRACTION);
}

$T m_multiply_add($T a, $T b, $T c) { return a * b + c; }

$T m_divide($T a, $T b) { return m_exact_divide(a, b); }

$T m_divide.builtin($T a, $T b) { return a / b; }

f32 m_divide.refined(f32 a, f32 b) {
  f32 y = 1.0 / b;
  y = fma(y, fma(-b, y, 1.0), y);
  f32 q = a * y;
  q = fma(fma(-b, q, a), y, q);
  // Within these bounds no step was subnormal. Zeros are too common to be left to the long way.
  if (abs(q) > 1e-30 && abs(a) > 1e-30 && abs(b) < 1e37) return q;
  if (m_iszero(a) && abs(b) > 0.0) return $REAL((m_bits(a) ^ m_bits(b)) & $SIGN);
  return m_exact_divide(a, b);
}

$T m_rough_divide($T a, $T b) { return m_divide(a, b); }

f32 m_rough_divide.f32(f32 a, f32 b) { return a / b; }

$T m_sqrt($T x) { return m_exact_sqrt(x); }

$T m_sqrt.builtin($T x) { return sqrt(x); }

f32 m_sqrt.refined(f32 x) {
  // A subnormal is scaled by way of its bits, which a driver cannot take for zero.
  u32 u = m_bits(x);
  bool tiny = x < 1e-18;
  f32 s = u < 0x800000u ? f32(u) * m_two_to(80 - 149, x) : tiny ? x * m_two_to(80, x) : x;
  f32 y = inversesqrt(s), g = s * y;
  g = fma(fma(-g, g, s), 0.5 * y, g);
  return m_root_or_special(x, tiny ? g * m_two_to(-40, x) : g);
}

$T m_hypot($T x, $T y) {
  $T a = abs(x), b = abs(y);
  if (a == $INF || b == $INF) return $INF;
  if (m_isnan(a + b) || a + b == 0.0) return a + b;
  int e;
  m_split(max(a, b), e);
  a = m_scale(a, -e);
  b = m_scale(b, -e);
  return m_scale(m_sqrt(a * a + b * b), e);
}

$T m_less_ln2($T x, out int k) {
  // What is left of x after the nearest multiple of ln 2, once x is held to where exp has not yet saturated.
  x = clamp(x, -$EXP_LIMIT, $EXP_LIMIT);
  $T n = roundEven(x * $LOG2_E);
  k = int(n);
  return fma(n, -$LN2_LOW, fma(n, -$LN2_HIGH, x));
}

$T m_small_expm1($T r) { return fma(r * r, $EXP(r), r); }

$T m_scaled_exp($T x, int shift) {
  int k;
  $T r = m_less_ln2(x, k), y = m_scale(1.0 + m_small_expm1(r), k + shift);
  return m_isnan(x) ? x : y;
}

$T m_exp($T x) { return m_scaled_exp(x, 0); }

f32 m_exp.f32(f32 x) {
  // The built-in exp2 is close enough within half of 0. Adding 1.5 * 2^23 leaves a whole number in the low bits.
  f32 held = clamp(x, -$EXP_LIMIT, $EXP_LIMIT), shifted = fma(held, $LOG2_E, 12582912.0), n = shifted - 12582912.0;
  f32 r = fma(n, -$LN2_LOW, fma(n, -$LN2_HIGH, held));
  f32 y = m_scale(exp2(r * $LOG2_E), int(m_bits(shifted) - 0x4b400000u));
  return m_isnan(x) ? x : y;
}

$T m_expm1($T x) {
  int k;
  $T p = m_small_expm1(m_less_ln2(max(x, -50.0), k)), s = m_two_to(min(k, 60), x);
  $T y = k > 60 ? m_scale(1.0 + p, k) : fma(s, p, s - 1.0);
  return m_isnan(x) || x == 0.0 ? x : y;
}

$T m_log_split($T x, out $T exponent) {
  // x is 2^exponent * (1 + f), with 1 + f as near to 1 as it can be.
  int e;
  $T m = m_split(x, e);
  bool high = m > 1.4142135;
  exponent = $T(e + int(high));
  return (high ? 0.5 * m : m) - 1.0;
}

$T m_small_log1p($T f) {
  $T s = m_rough_divide(f, 2.0 + f), z = s * s;
  return f - s * (f - z * fma(z, $ATANH(z), $TWO_THIRDS));
}

$T m_log_or_special($T x, $T y) { return x > 0.0 ? (m_isfinite(x) ? y : x) : x == 0.0 ? -$INF : $NAN; }

$T m_log($T x) {
  $T e, y = m_small_log1p(m_log_split(x, e));
  return m_log_or_special(x, fma(e, $LN2_HIGH, fma(e, $LN2_LOW, y)));
}

$T m_log2($T x) {
  $T e, y = m_small_log1p(m_log_split(x, e));
  return m_log_or_special(x, fma(y, $LOG2_E, e));
}

$T m_log10($T x) {
  $T e, y = m_small_log1p(m_log_split(x, e));
  y = fma(y, 0.43429448190325182765#, e * 0.00024874566398119521374#);
  return m_log_or_special(x, fma(e, 0.30078125#, y));
}

$T m_log1p($T x) {
  $T u = 1.0 + x, y = m_log(u);
  return u == 1.0 ? x : u > 0.0 && u < $WHOLE ? y + (x - (u - 1.0)) * m_rough_divide($T(1), u) : y;
}

$T m_product($T a, $T b, out $T error) {
  $T ah = $REAL(m_bits(a) & $UPPER_HALF), bh = $REAL(m_bits(b) & $UPPER_HALF), al = a - ah, bl = b - bh;
  $T p = a * b;
  error = ah * bh - p + ah * bl + al * bh + al * bl;
  return p;
}

$T m_long_log($T x, out $T low) {
  // The series of 2 atanh(s), with its first two terms in twice the precision.
  $T e, f = m_log_split(x, e), d = 2.0 + f, s = m_rough_divide(f, d), pl, zl, cl, tl;
  $T p = m_product(s, d, pl), sl = m_rough_divide(f - p - pl - s * (f - (d - 2.0)), d);
  $T z = m_product(s, s, zl), c = m_product(z, s, cl), t = m_product(c, $TWO_THIRDS, tl);
  cl += zl * s + 3.0 * z * sl;
  tl += cl * $TWO_THIRDS + c * $TWO_THIRDS_LOW + c * z * $ATANH(z);
  $T h = 2.0 * s + t, whole = e * $LN2_HIGH, sum = whole + h;
  low = h - (sum - whole) + (t - (h - 2.0 * s) + tl + 2.0 * sl) + e * $LN2_LOW;
  $T high = sum + low;
  low -= high - sum;
  return high;
}

$T m_pow($T x, $T y) {
  if (y == 2.0) return x * x;
  if (y == 1.0) return x;
  if (y == 0.0 || x == 1.0) return 1.0;
  if (m_isnan(x) || m_isnan(y)) return $NAN;
  bool whole = m_trunc(y) == y, odd = whole && m_trunc(0.5 * y) != 0.5 * y;
  $T a = abs(x), result = 1.0;
  if (x < 0.0 && m_isfinite(x) && !whole) return $NAN;
  if (a == 0.0 || a == $INF || a != 1.0 && abs(y) > 1e30) {
    result = a > 1.0 == y > 0.0 ? $INF : 0.0;
  } else if (a != 1.0) {
    $T low, error, p = m_product(y, m_long_log(a, low), error);
    int k;
    $T r = m_less_ln2(p, k) + (abs(p) < $EXP_LIMIT ? fma(y, low, error) : 0.0);
    result = m_scale(1.0 + m_small_expm1(r), k);
  }
  return odd ? m_copysign(result, x) : result;
}

$T m_far_quadrant($T a, out int quadrant) {
  // Payne and Hanek's reduction: only a window of the bits of 2 / pi bears on a * 2 / pi modulo 4.
  const u32 digits[] = {0u, 0u, $TWO_OVER_PI};
  int e;
  u64 m = u64(m_split(a, e) * $WHOLE), carry = 0, high = 0, low = 0;
  int first = e - $FRACTION + 62;
  [[dont_unroll]] for (int at = (first >> 5) + 5; at >= first >> 5; --at) {
    u64 window = u32(packUint2x32(uvec2(digits[at + 1], digits[at])) >> 32 - (first & 31));
    u64 part = u32(m) * window + u32(carry);
    carry = (carry >> 32) + (part >> 32) + (m >> 32) * window;
    low = low >> 32 | high << 32;
    high = high >> 32 | part << 32;
  }
  quadrant = int((high >> 61) + 1 >> 1);
  $T turn = $T(i64(high << 2 | low >> 62)) + $T(i64(low << 2 >> 1)) * m_two_to(-63, a);
  return turn * m_two_to(-65, a) * $PI;
}

int m_quadrant($T x, out $T sine, out $T cosine) {
  // The quadrant of |x|, and the sine and cosine of what is left.
  $T a = abs(x), n = roundEven(a * 0.63661977236758134308#);
  $T r = fma(n, -$HALF_PI_4, fma(n, -$HALF_PI_3, fma(n, -$HALF_PI_2, fma(n, -$HALF_PI_1, a))));
  int quadrant = int(n);
  if (a > $NEAR_ANGLE && m_isfinite(a)) r = m_far_quadrant(a, quadrant);
  $T z = r * r;
  sine = fma(r * z, $SIN(z), r);
  cosine = fma(z, $COS(z), 1.0);
  return quadrant;
}

$T m_sin($T x) {
  $T s, c;
  int q = m_quadrant(x, s, c);
  $T y = (q & 1) == 0 ? s : c;
  return (q & 2) != 0 != m_signbit(x) ? m_negate(y) : y;
}

$T m_cos($T x) {
  $T s, c;
  int q = m_quadrant(x, s, c);
  $T y = (q & 1) == 0 ? c : s;
  return (q + 1 & 2) != 0 ? m_negate(y) : y;
}

$T m_tan($T x) {
  $T s, c;
  bool odd = (m_quadrant(x, s, c) & 1) != 0;
  $T y = m_divide(odd ? c : s, odd ? s : c);
  return odd != m_signbit(x) ? m_negate(y) : y;
}

$T m_atan2($T y, $T x) {
  if (m_isnan(x) || m_isnan(y)) return $NAN;
  $T a = abs(y), b = abs(x), t = a == b ? $T(a != 0.0) : m_divide(min(a, b), max(a, b));
  bool far = t > 0.41421356;
  if (far) t = m_rough_divide(t - 1.0, t + 1.0);
  $T z = t * t, angle = fma(t * z, $ATAN(z), t);
  if (far) angle += 0.25 * $PI;
  if (a > b) angle = 0.5 * $PI - angle;
  return m_copysign(m_signbit(x) ? $PI - angle : angle, y);
}

$T m_atan($T x) { return m_atan2(x, $T(1)); }

$T m_asin($T x) { return m_atan2(x, m_sqrt((1.0 - x) * (1.0 + x))); }

$T m_acos($T x) { return m_atan2(m_sqrt((1.0 - x) * (1.0 + x)), x); }

$T m_sinh($T x) {
  $T a = abs(x);
  if (a > 20.0) return m_copysign(m_scaled_exp(a, -1), x);
  $T t = m_expm1(a);
  return m_copysign(0.5 * (t + m_rough_divide(t, t + 1.0)), x);
}

$T m_cosh($T x) {
  $T h = m_scaled_exp(abs(x), -1);
  return h < 1e30 ? h + m_rough_divide($T(0.25), h) : h;
}

$T m_tanh($T x) {
  $T t = m_expm1(2.0 * abs(x));
  return m_copysign(t > 1e30 ? 1.0 : m_rough_divide(t, t + 2.0), x);
}

f32 m_tanh.f32(f32 x) {
  // Near zero, Lambert's continued fraction. A NaN takes that way too.
  f32 a = abs(x), z = a * a, e = exp2(min(a, 10.0) * (2.0 * $LOG2_E)) + 1.0;
  f32 above = a * z * fma(z, 14.0, 315.0), below = fma(z, fma(z, 15.0, 420.0), 945.0);
  bool far = a > 0.7;
  return m_copysign(fma(far ? -2.0 : -above, 1.0 / (far ? e : below), far ? 1.0 : a), x);
}

$T m_asinh($T x) {
  $T a = abs(x), t = a + m_rough_divide(a * a, 1.0 + m_sqrt(1.0 + a * a));
  return m_copysign(m_log1p(a > 1e17 ? a : t) + (a > 1e17 ? $LN2 : 0.0), x);
}

$T m_acosh($T x) {
  $T d = x - 1.0, t = d + m_sqrt(d * (d + 2.0));
  return x < 1.0 ? $NAN : m_log1p(x > 1e17 ? x : t) + (x > 1e17 ? $LN2 : 0.0);
}

$T m_atanh($T x) {
  $T a = abs(x);
  return a > 1.0 ? $NAN : m_copysign(0.5 * m_log1p(m_divide(2.0 * a, 1.0 - a)), x);
}

$T m_erf($T x) {
  $T a = min(abs(x), $ERF_LIMIT), z = a * a, t = m_rough_divide($T(1), 1.0 + a) - 0.3125;
  $T y = a < 1.0 ? fma(a, $ERF(z), a) : fma(-m_exp(-z), $SCALED_ERFC(t), 1.0);
  return m_isnan(x) ? x : m_copysign(y, x);
}

)";

struct Constant {
  std::string_view name;
  std::string_view narrow;
  std::string_view wide = narrow;
};

/// A constant in parts has few enough digits in all but the last that small multiples of them are exact.
constexpr Constant constants[] = {
    {"T", "f32", "f64"},
    {"U", "u32", "u64"},
    {"I", "i32", "i64"},
    {"WIDTH", "32", "64"},
    {"BITS", "floatBitsToUint", "doubleBitsToUint64"},
    {"REAL", "uintBitsToFloat", "uint64BitsToDouble"},
    {"SIGN", "0x80000000u", "0x8000000000000000ul"},
    {"INFINITE", "0x7f800000u", "0x7ff0000000000000ul"},
    {"UPPER_HALF", "0xfffff000u", "0xfffffffff8000000ul"},
    {"INF", "$REAL($INFINITE)"},
    {"NAN", "$REAL($INFINITE | $INFINITE >> 1)"},
    {"BIAS", "127", "1023"},
    {"FRACTION", "23", "52"},
    // The bits below a significand whose top bit is a word's second.
    {"SPARE", "7", "10"},
    // The bits that a significand loses to fit an int.
    {"BEYOND_INT", "0", "24"},
    // A digit is short enough that an estimate 8 ULP off is within a quarter of it.
    {"DIVISION_BITS", "13", "18"},
    {"DIVISION_TURNS", "2", "3"},
    // A root's binary places: at first, gained by each step, and at last.
    {"ROOT_START", "16", "22"},
    {"ROOT_BITS", "8", "16"},
    {"ROOT_PLACES", "24", "54"},
    {"WHOLE", "8388608.0", "4503599627370496.0#"},
    {"EXP_LIMIT", "110.0", "760.0#"},
    {"ERF_LIMIT", "4.0", "6.0#"},
    {"NEAR_ANGLE", "512.0", "524288.0#"},
    {"PI", "3.14159265358979323846#"},
    {"LOG2_E", "1.44269504088896340736#"},
    {"LN2", "0.69314718055994530942#"},
    {"TWO_THIRDS", "0.66666666666666666667#"},
    {"TWO_THIRDS_LOW", "(-1.9868215517249155e-08)", "3.700743415417188e-17#"},
    {"LN2_HIGH", "0.693145751953125", "0.6931471805601177#"},
    {"LN2_LOW", "1.428606765330187e-06", "(-1.7239444525614835e-13#)"},
    {"HALF_PI_1", "1.57080078125", "1.5707963267341256#"},
    {"HALF_PI_2", "(-4.454515874385834e-06)", "6.077100506303966e-11#"},
    {"HALF_PI_3", "6.077272018956137e-11", "2.0222662487111665e-21#"},
    {"HALF_PI_4", "(-1.7151245100058819e-15)", "8.4784276603689e-32#"},
    {"TWO_OVER_PI",
     "0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu, "
     "0xdebbc561u, 0xb7246e3au, 0x424dd2e0u",
     "0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu, "
     "0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu, 0xfe1deb1cu, 0xb129a73eu, "
     "0xe88235f5u, 0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u, 0x835339f4u, 0x9c845f8bu, "
     "0xbdf9283bu, 0x1ff897ffu, 0xde05980fu, 0xef2f118bu, 0x5a0a6d1fu, 0x6d367ecfu, 0x27cb09b7u, "
     "0x4f463f66u, 0x9e5fea2du, 0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u, 0x8a5292eau, 0x6bfb5fb1u, "
     "0x1f8d5d08u, 0x56033046u"},
};

/// Coefficients, lowest first.
std::vector<double> polynomial(std::string_view name, bool wide) {
  const auto series = [wide](int narrow_terms, int wide_terms, double (*term)(int)) {
    std::vector<double> terms(wide ? wide_terms : narrow_terms);
    for (int n = 0; n < std::ssize(terms); ++n) terms[n] = term(n);
    return terms;
  };
  static constexpr auto factorial = [](int n) { return std::round(std::tgamma(n + 1)); };
  static constexpr auto sign = [](int n) { return n % 2 == 0 ? -1.0 : 1.0; };
  // Taylor series, without the leading terms that their callers add last.
  if (name == "EXP") return series(6, 12, [](int n) { return 1 / factorial(n + 2); });
  if (name == "SIN") return series(4, 8, [](int n) { return sign(n) / factorial(2 * n + 3); });
  if (name == "COS") return series(5, 9, [](int n) { return sign(n) / factorial(2 * n + 2); });
  if (name == "ATAN") return series(8, 19, [](int n) { return sign(n) / (2 * n + 3); });
  if (name == "ATANH") return series(4, 11, [](int n) { return 2.0 / (2 * n + 5); });
  // Chebyshev interpolants: of erf(x) / x - 1 in x^2 up to 1, and of erfc(x) exp(x^2) from there to
  // ERF_LIMIT.
  if (name == "ERF" && !wide)
    return {0.128379166,   -0.376126267,    0.112835947,   -0.026854212,
            0.00518908742, -0.000801686429, 7.87587506e-05};
  if (name == "ERF")
    return {0.12837916709551256,    -0.37612638903183543,    0.11283791670945006,    -0.02686617064323777,
            0.0052239776071164225,  -0.0008548325975389692,  0.00012055294904839707, -1.492473690741966e-05,
            1.6447424703317362e-06, -1.6208483801871705e-07, 1.3720064546777686e-08, -7.795898827002142e-10};
  if (name == "SCALED_ERFC" && !wide)
    return {0.23559298, 0.939726233, 0.526419864, -0.36979469, -0.327588134, 0.584133888, -0.181351485};
  if (name == "SCALED_ERFC")
    return {0.23559296367861401,  0.9397260995544123,  0.5264396588907472,    -0.3698009465273061,
            -0.33115732017096156, 0.5963792426855627,  -0.025644869157901047, -0.925926411408747,
            1.159529153529909,    0.24169975945006267, -2.8365111439729445,   4.112141896717904,
            -0.4221826208950288,  -9.773845504171186,  20.87182549466091,     -12.494758497356482,
            -41.307816863450086,  81.14094623083139};
  internal_error(text("the GLSL maths library has no constant {}", name));
}

std::string_view word_at(std::string_view source, std::size_t start) {
  std::size_t end = start;
  while (end < source.size() &&
         (std::isalnum(static_cast<unsigned char>(source[end])) != 0 || source[end] == '_'))
    ++end;
  return source.substr(start, end - start);
}

std::string horner(const std::vector<double>& terms, std::string_view variable) {
  std::string sum = text("{:.17e}#", terms.back());
  for (auto term = terms.rbegin() + 1; term != terms.rend(); ++term)
    sum = text("fma({}, {}, {:.17e}#)", sum, variable, *term);
  return sum;
}

std::string expand(std::string_view source, bool wide) {
  std::string result;
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (source[at] == '#') {
      result += wide ? "lf" : "";
    } else if (source[at] != '$') {
      result += source[at];
    } else {
      const std::string_view name = word_at(source, at + 1);
      at += name.size();
      if (const Constant* row = std::ranges::find(constants, name, &Constant::name);
          row != std::end(constants)) {
        result += expand(wide ? row->wide : row->narrow, wide);
        continue;
      }
      const std::string_view variable = word_at(source, at + 2);
      at += variable.size() + 2;
      result += expand(horner(polynomial(name, wide), variable), wide);
    }
  }
  return result;
}

/// The paragraph that defines `name`, or nothing.
std::string_view paragraph_of(const std::string& name) {
  for (const std::string_view part : {library, glsl_exact_library}) {
    for (std::size_t start = 1; start < part.size();) {
      const std::string_view paragraph = part.substr(start, part.find("\n\n", start) - start);
      if (paragraph.substr(0, paragraph.find('(')).ends_with(" m_" + name)) return paragraph;
      start += paragraph.size() + 2;
    }
  }
  return {};
}

std::string_view preferred_form(std::string_view name, DType dtype, const GlslArithmetic& arithmetic) {
  if (name != "divide" && name != "sqrt") return dtype == float32 ? ".f32" : "";
  const GlslMethod method = name == "divide" ? arithmetic.division : arithmetic.square_root;
  if (method == GlslMethod::Builtin) return ".builtin";
  return method == GlslMethod::Refined && dtype == float32 ? ".refined" : "";
}

/// The halves of a driver's own `fma` are not marked exact, so it might reorder them with their neighbours.
std::string without_fma(std::string source, std::string_view substitute) {
  for (std::size_t at = 0; (at = source.find("fma(", at)) != std::string::npos;)
    source.replace(at, 3, substitute);
  return source;
}

}  // namespace

std::vector<std::string> maths_called_by(std::string_view source) {
  std::vector<std::string> calls;
  for (std::size_t at = 0; (at = source.find("m_", at)) != std::string_view::npos;) {
    calls.emplace_back(word_at(source, at + 2));
    at += 2 + calls.back().size();
  }
  return calls;
}

MathsFunction glsl_maths(std::string_view name, DType dtype, const GlslArithmetic& arithmetic) {
  for (const std::string_view form : {preferred_form(name, dtype, arithmetic), std::string_view()}) {
    std::string source(paragraph_of(text("{}{}", name, form)));
    if (source.empty()) continue;
    source.erase(source.find('(') - form.size(), form.size());
    source = expand(source, dtype == float64);
    if (!arithmetic.fuses)
      source = without_fma(std::move(source), form == ".refined" ? "m_fused" : "m_multiply_add");
    return {source, maths_called_by(std::string_view(source).substr(source.find('(')))};
  }
  internal_error(text("the GLSL maths library has no function {}", name));
}

}  // namespace pellucid::codegen
