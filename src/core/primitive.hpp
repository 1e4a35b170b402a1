// The scalar primitives, shared by the graph and the IR. A new one is a row in primitive.cpp's table, with
// its value in scalar_math.cpp and, unless libm has it under the row's name, its spelling in codegen/.
#pragma once

#include <cstdint>
#include <string_view>

#include "pellucid/dtype.hpp"

namespace pellucid {

/// Operands share one dtype, which is also the result's, except where noted. Nothing is undefined: integers
/// wrap, and dividing one by zero gives zero.
enum class Primitive : std::uint8_t {
  // Integers and floats.
  Add,
  Subtract,
  Multiply,
  Divide,     ///< Integers round toward zero.
  Remainder,  ///< Takes the sign of the dividend, as C's `%` and `fmod` do.
  Power,      ///< An integer to a negative power is 0, but for the bases 1 and -1.
  Negate,
  Abs,
  Minimum,  ///< Passes NaN on.
  Maximum,  ///< Passes NaN on.
  // Floats.
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Log2,
  Log10,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Atan2,
  Hypot,
  Erf,
  Floor,
  Ceil,
  Trunc,
  Rint,  ///< Ties go to even.
  CopySign,
  Decide,  ///< The identity. Tells nan-check that the value is about to choose something, as in a sort.
  // Integers and bool.
  And,
  Or,
  Xor,
  Not,
  // Integers. A count that is negative or past the width shifts everything out.
  ShiftLeft,
  ShiftRight,
  MultiplyHigh,  ///< The upper half of the product of two uint16, uint32 or uint64.
  // Any dtype, giving bool.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  // Floats, giving bool.
  IsNan,
  IsFinite,
  // Any dtype.
  Select,   ///< (bool, if true, if false)
  Cast,     ///< Floats become integers by truncating and saturating; NaN becomes 0.
  Bitcast,  ///< To another dtype of the same size; neither is bool.
};

/// The dtypes that a primitive takes, as bits.
enum Domain : std::uint8_t { Bools = 1, Integers = 2, Floats = 4, Numbers = 6, Anything = 7 };

struct PrimitiveInfo {
  Primitive primitive;
  std::string_view name;  ///< For a function of libm, its name there.
  int arity;
  Domain domain;
  bool gives_bool;
  /// It can give a NaN or an Inf that no operand held.
  bool gives_birth;
  /// Bit i: a NaN or an Inf in operand i can leave the result finite.
  std::uint8_t absorbs;
  /// It only moves or picks a value, which is not computing with it.
  bool moves;
  /// C's operator for a sum, a difference or a product, which devices also have for pairs of halves; else 0.
  char ring_operator = 0;
  /// Maths libraries approximate it, so two routines for it may differ in the last bit.
  bool approximate = false;

  bool takes(DType dtype) const {
    return (domain & (dtype == bool_ ? Bools : is_integer(dtype) ? Integers : Floats)) != 0;
  }
};
const PrimitiveInfo& info(Primitive primitive);

}  // namespace pellucid
