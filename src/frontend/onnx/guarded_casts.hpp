// An Inf that is cast to an integer is a fault, unless a Where then throws that integer away. T5 does so with
// the logarithm of 0, among its position buckets.
#pragma once

#include "frontend/onnx/program.hpp"

namespace pellucid::onnx {

/// Gives a `guard` to each Cast of the main graph whose elements reach nothing but one branch of a Where.
void find_guarded_casts(Program& program);

/// What such a Cast takes for `x`: 0 where it is not finite and the Where will not choose it.
Value guarded(const Value& x, const Value& condition, const Step::Guard& guard);

}  // namespace pellucid::onnx
