// Seeded random numbers, made on the device and fused with what uses them.
#pragma once

#include <cstdint>

#include "pellucid/array.hpp"

namespace pellucid {

/// A Philox4x32-10 stream. An element depends only on the seed, the number of earlier draws and its position,
/// so uniform numbers and integers are the same on every device. They are not NumPy's numbers.
class Generator {
 public:
  explicit Generator(std::uint64_t seed) : seed_(seed) {}

  /// In [0, 1).
  Array random(const Shape& shape, DType dtype = float64, const Device& device = {}, Location where = {});
  Array uniform(double low, double high, const Shape& shape, DType dtype = float64, const Device& device = {},
                Location where = {});
  Array normal(double mean, double deviation, const Shape& shape, DType dtype = float64,
               const Device& device = {}, Location where = {});
  /// In [low, high).
  Array integers(std::int64_t low, std::int64_t high, const Shape& shape, DType dtype = int64,
                 const Device& device = {}, Location where = {});
  /// The numbers 0 to `count` - 1, shuffled.
  Array permutation(std::int64_t count, const Device& device = {}, Location where = {});

 private:
  std::uint64_t seed_;
  std::uint64_t draws_ = 0;
};

}  // namespace pellucid
