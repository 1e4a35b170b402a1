// The value of each primitive on single elements, for the interpreter and for the host.
#pragma once

#include <cstdint>

#include "core/primitive.hpp"
#include "pellucid/scalar.hpp"

namespace pellucid {

/// The unsigned integer of the same size.
constexpr DType unsigned_like(DType dtype) {
  const std::size_t size = size_of(dtype);
  return size == 1 ? uint8 : size == 2 ? uint16 : size == 4 ? uint32 : uint64;
}

/// One element of any dtype: its bytes, then zeros.
using Bits = std::uint64_t;

Bits load_bits(const void* address, DType dtype);
void store_bits(void* address, DType dtype, Bits bits);

Bits to_bits(Scalar value, DType dtype);
/// The value of a floating element.
double real_value(Bits bits, DType dtype);
/// The value of an integer element; a uint64 wraps.
std::int64_t integer_value(Bits bits, DType dtype);

/// `Primitive::Cast`.
Bits convert(Bits bits, DType from, DType to);

/// Any primitive but Select and the casts, on operands of `dtype`.
Bits evaluate(Primitive primitive, DType dtype, Bits a, Bits b = 0);

/// The element that leaves every other unchanged under `combine`.
Bits identity_of(Primitive combine, DType dtype);

}  // namespace pellucid
