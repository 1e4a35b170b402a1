// Random numbers from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), written in primitives so that it
// fuses.
#include "pellucid/random.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "ops/arguments.hpp"
#include "pellucid/casting.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/manipulation.hpp"
#include "pellucid/sorting.hpp"

namespace pellucid {
using namespace ops;

namespace {

/// 128 random bits for each element, as four uint32.
using Words = std::array<Array, 4>;

/// The counter is the element's position and `draw`; the key is `seed`.
Words philox(std::uint64_t seed, std::uint64_t draw, const Shape& shape, const Device& device) {
  graph::check_shape(shape);
  const auto word = [&](std::uint64_t bits) {
    return filled(static_cast<std::uint32_t>(bits), uint32, {}, device);
  };
  const Array position = reshape(graph::iota(element_count(shape), device), shape);
  Words state{astype(position, uint32), astype(position >> 32, uint32), word(draw), word(draw >> 32)};
  const Array first_multiplier = word(0xD2511F53);
  const Array second_multiplier = word(0xCD9E8D57);
  for (std::uint64_t round = 0; round < 10; ++round) {
    const Array first_key = word(seed + round * 0x9E3779B9);
    const Array second_key = word((seed >> 32) + round * 0xBB67AE85);
    state = Words{graph::apply(Primitive::MultiplyHigh, {state[2], second_multiplier}) ^ state[1] ^ first_key,
                  state[2] * second_multiplier,
                  graph::apply(Primitive::MultiplyHigh, {state[0], first_multiplier}) ^ state[3] ^ second_key,
                  state[0] * first_multiplier};
  }
  return state;
}

Array joined(const Array& high, const Array& low) { return (astype(high, uint64) << 32) | low; }

/// In [0, 1), with no more digits than `dtype` holds, so that rounding to it cannot give 1.
Array fraction(const Array& high, const Array& low, DType dtype) {
  if (!is_floating(dtype)) fail(ErrorKind::Type, text("needs a floating dtype, not {}", name_of(dtype)));
  if (dtype == float64) return astype(joined(high, low) >> 11, float64) * std::ldexp(1.0, -53);
  const int half_digits = dtype == float16 ? 11 : 8;
  const int digits = dtype == float32 ? 24 : half_digits;
  return astype(high >> (32 - digits), float32) * std::ldexp(1.0, -digits);
}

}  // namespace

Array Generator::random(const Shape& shape, DType dtype, const Device& device, Location where) {
  const Composite composite("random", where);
  const Words words = philox(seed_, draws_++, shape, device);
  return composite.finish(fraction(words[0], words[1], dtype), dtype);
}

Array Generator::uniform(double low, double high, const Shape& shape, DType dtype, const Device& device,
                         Location where) {
  const Composite composite("uniform", where);
  return composite.finish(low + (high - low) * as_wide_float(random(shape, dtype, device)), dtype);
}

Array Generator::normal(double mean, double deviation, const Shape& shape, DType dtype, const Device& device,
                        Location where) {
  const Composite composite("normal", where);
  if (deviation < 0) fail(ErrorKind::Value, text("the standard deviation, {}, is negative", deviation));
  const Words words = philox(seed_, draws_++, shape, device);
  // Box and Muller's transform.
  const Array radius = sqrt(-2 * log(1 - fraction(words[0], words[1], widened(dtype))));
  const Array angle = 2 * std::numbers::pi * fraction(words[2], words[3], widened(dtype));
  return composite.finish(mean + deviation * (radius * cos(angle)), dtype);
}

Array Generator::integers(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype,
                          const Device& device, Location where) {
  const Composite composite("integers", where);
  if (!is_integer(dtype)) fail(ErrorKind::Type, text("needs an integer dtype, not {}", name_of(dtype)));
  if (low >= high || !fits(low, dtype) || !fits(high - 1, dtype)) {
    fail(ErrorKind::Value, text("[{}, {}) is empty, or is not within {}", low, high, name_of(dtype)));
  }
  const Words words = philox(seed_, draws_++, shape, device);
  const std::uint64_t span = static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low);
  return composite.finish(astype(joined(words[0], words[1]) % span, int64) + low, dtype);
}

Array Generator::permutation(std::int64_t count, const Device& device, Location where) {
  const Operation operation("permutation", where);
  const Words words = philox(seed_, draws_++, {count}, device);
  return argsort(joined(words[0], words[1]));
}

}  // namespace pellucid
