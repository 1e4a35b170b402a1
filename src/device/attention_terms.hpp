// Prints what one attention does to its scores, in words that are both CUDA C++ and GLSL. A kernel's own text
// defines the few names that they use: Pair, Wide, Row, rounded_*, see, see_birth, load_*, position, and so
// on.
#pragma once

#include <string>

#include "device/attention_tiles.hpp"

namespace pellucid::device {

/// Macros for the shape of the work, such as AXES and WIDTH, and for what each array and prologue is like.
std::string attention_macros(const AttentionTiles& tiles);

struct AttentionBodies {
  std::string scaled;       ///< Turns the Pair `score` from products into scores, and tests it in `seen`.
  std::string masked;       ///< Masks `score`, which is for `row` and for the key `key + ahead` and the next.
  std::string row_is_kept;  ///< Returns that, for `row`.
};
AttentionBodies attention_bodies(const AttentionTiles& tiles);

}  // namespace pellucid::device
