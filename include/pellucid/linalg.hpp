// Products of vectors, matrices and tensors.
#pragma once

#include <string_view>
#include <vector>

#include "pellucid/array.hpp"

namespace pellucid {

/// Batch axes broadcast, and a vector is a row on the left or a column on the right.
Array matmul(const Operand& a, const Operand& b);
/// As `matmul`, but a product of float16 or bfloat16 stays in float32.
Array wide_matmul(const Operand& a, const Operand& b);
Array dot(const Operand& a, const Operand& b);
Array outer(const Operand& a, const Operand& b);
Array vecdot(const Operand& a, const Operand& b, int axis = -1);
/// Contracts the last `count` axes of `a` with the first of `b`.
Array tensordot(const Operand& a, const Operand& b, int count = 2);
Array tensordot(const Operand& a, const Operand& b, const std::vector<int>& axes_of_a,
                const std::vector<int>& axes_of_b);
/// Contracts from left to right. `subscripts` is NumPy's, with `...` and an optional `->`.
Array einsum(std::string_view subscripts, const std::vector<Array>& operands, Location where = {});

}  // namespace pellucid
