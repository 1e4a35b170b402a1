// Products of quantised numbers, for which the CPU has kernels of their own.
#pragma once

#include <cstdint>

#include "pellucid/array.hpp"
#include "pellucid/windows.hpp"

namespace pellucid {

/// As `matmul`, of whole numbers from -255 to 255, such as bytes less their zero points. The result is exact,
/// and is int32.
Array byte_matmul(const Operand& a, const Operand& b);
/// Likewise, as `conv`.
Array byte_conv(const Operand& x, const Array& weight, const Stepping& stepping = {},
                std::int64_t groups = 1);

/// `x[m, blocks * length]` times the transpose of a weight of `n` rows, which is `(code - zero point) *
/// scale`. `bytes` are uint8 [n, blocks, length * bits / 8], with the first code of each in its lowest bits,
/// and `bits` is 2, 4 or 8. `scales` and `zero_points` are [n, blocks]; without the latter, zero is the
/// middle code. It computes and gives float32.
Array coded_matmul(const Operand& x, const Array& bytes, int bits, const Array& scales,
                   const Array& zero_points = {});

}  // namespace pellucid
