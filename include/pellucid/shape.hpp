// Shapes, and how messages spell them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pellucid/dtype.hpp"

namespace pellucid {

using Shape = std::vector<std::int64_t>;

inline constexpr int max_rank = 32;
inline constexpr std::int64_t max_elements = std::int64_t{1} << 47;

inline std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

/// "[4, 16]"
std::string to_string(const Shape& shape);
/// "float32[4, 16]"
std::string to_string(DType dtype, const Shape& shape);

}  // namespace pellucid
