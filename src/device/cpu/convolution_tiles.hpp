// The innermost loops of a direct convolution: a few pixels by a block or two of outputs, summed in
// registers.
#pragma once

#include <cstdint>

namespace pellucid::device {

inline constexpr int tile_pixels = 6;

/// Its operands are words of 32 bits: each a float32, or two int16 whose products add up to one int32.
struct ConvolutionTile {
  using Word = std::uint32_t;

  const Word* const* rows;  ///< [taps, `tile_pixels`]: where each pixel's `depth` words are.
  std::int64_t taps;
  std::int64_t depth;
  const Word* filter;       ///< [taps, depth, a block]
  std::int64_t next_block;  ///< How far on the second block is.
  const Word* start;        ///< Of each output's sum.
  Word* result;
  std::int64_t result_stride;  ///< From pixel to pixel.
};

struct TileKernel {
  void (*run)(const ConvolutionTile& tile) = nullptr;
  int blocks = 1;
};

/// The quickest for this processor, which has AVX2. Without `run` if it is no x86-64.
TileKernel tile_kernel(bool takes_pairs);

}  // namespace pellucid::device
