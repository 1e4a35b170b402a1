// What sums and running sums have in common.
#pragma once

#include "frontend/ops/arguments.hpp"

namespace pellucid::ops {

/// The dtype of a sum or a product when none is asked for.
inline DType accumulator_dtype(DType dtype) {
  if (is_floating(dtype)) return dtype;
  return is_unsigned_integer(dtype) ? uint64 : int64;
}

/// What Add, Multiply, Minimum and Maximum mean for bool.
inline Primitive on_bools(Primitive combine) {
  return combine == Primitive::Add || combine == Primitive::Maximum ? Primitive::Or : Primitive::And;
}

}  // namespace pellucid::ops
