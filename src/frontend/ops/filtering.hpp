// One convolution as a Call: the operands in the form that the device takes, and the decomposition.
#pragma once

#include "pellucid/windows.hpp"

namespace pellucid::ops {

enum class Sums : std::uint8_t {
  Usual,
  OfBytes,  ///< The operands are int16 from -255 to 255, and the result is int32.
};

/// float32 is exact for a sum of so many products of bytes.
inline constexpr std::int64_t most_exact_terms = 256;
inline DType exact_for_bytes(std::int64_t terms) { return terms <= most_exact_terms ? float32 : float64; }

/// As `conv`, on operands that have been checked and have one dtype. A result of halves may come as float32.
Array filtered(const Array& image, const Array& filter, const Array& bias, const Stepping& stepping,
               std::int64_t groups, Sums sums = Sums::Usual);

}  // namespace pellucid::ops
