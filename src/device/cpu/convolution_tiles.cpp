#include "device/cpu/convolution_tiles.hpp"

#if defined(__x86_64__)
#include <immintrin.h>

#include <array>
#include <bit>
#include <cstring>
#endif

namespace pellucid::device {

#if defined(__x86_64__)
// NOLINTBEGIN(portability-simd-intrinsics,*-avoid-c-arrays): a template would drop a vector's attributes.
namespace {

/// The words are read as floats, which moves their bits and no more.
const float* as_floats(const ConvolutionTile::Word* words) { return reinterpret_cast<const float*>(words); }

float word_at(const ConvolutionTile::Word* place) {
  float word = 0;
  std::memcpy(&word, place, sizeof word);
  return word;
}

// A function's instruction set cannot depend on a template's arguments, so there is one for each. The sums
// take nearly every register, and a compiler that may reorder the arithmetic spills some of them.
template <bool TakesPairs>
[[gnu::target("avx2,fma")]] void tile_by_avx2(const ConvolutionTile& tile) {
  __m256 sums[2 * tile_pixels];
#pragma GCC unroll 12
  for (int at = 0; at < 2 * tile_pixels; ++at) sums[at] = _mm256_loadu_ps(as_floats(tile.start) + at % 2 * 8);
  const float* filter = as_floats(tile.filter);
  const std::int64_t depth = tile.depth;
  const ConvolutionTile::Word* const* const end = tile.rows + tile.taps * tile_pixels;
  for (const ConvolutionTile::Word* const* rows = tile.rows; rows != end; rows += tile_pixels) {
    const ConvolutionTile::Word* const row[tile_pixels] = {rows[0], rows[1], rows[2],
                                                           rows[3], rows[4], rows[5]};
    for (std::int64_t channel = 0; channel < depth; ++channel, filter += 16) {
      const __m256 weights[2] = {_mm256_loadu_ps(filter), _mm256_loadu_ps(filter + 8)};
#pragma GCC unroll 12
      for (int at = 0; at < 2 * tile_pixels; ++at) {
        const __m256 x = _mm256_set1_ps(word_at(row[at / 2] + channel));
        if constexpr (TakesPairs) {
          __m256 products;
          __asm__ volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                           : "+x"(sums[at]), "=&x"(products)
                           : "x"(x), "x"(weights[at % 2]));
        } else {
          __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sums[at]) : "x"(x), "x"(weights[at % 2]));
        }
      }
    }
  }
  auto* const result = reinterpret_cast<float*>(tile.result);
  const std::int64_t stride = tile.result_stride;
#pragma GCC unroll 12
  for (int at = 0; at < 2 * tile_pixels; ++at)
    _mm256_storeu_ps(result + at / 2 * stride + at % 2 * 8, sums[at]);
}

template <bool TakesPairs>
[[gnu::target("avx512f,avx512vnni")]] void tile_by_avx512(const ConvolutionTile& tile) {
  __m512 sums[2 * tile_pixels];
#pragma GCC unroll 12
  for (int at = 0; at < 2 * tile_pixels; ++at)
    sums[at] = _mm512_loadu_ps(as_floats(tile.start) + at % 2 * 16);
  const float* filter = as_floats(tile.filter);
  const std::int64_t depth = tile.depth;
  const ConvolutionTile::Word* const* const end = tile.rows + tile.taps * tile_pixels;
  for (const ConvolutionTile::Word* const* rows = tile.rows; rows != end; rows += tile_pixels) {
    const ConvolutionTile::Word* const row[tile_pixels] = {rows[0], rows[1], rows[2],
                                                           rows[3], rows[4], rows[5]};
    for (std::int64_t channel = 0; channel < depth; ++channel, filter += 16) {
      const __m512 weights[2] = {_mm512_loadu_ps(filter), _mm512_loadu_ps(filter + tile.next_block)};
#pragma GCC unroll 12
      for (int at = 0; at < 2 * tile_pixels; ++at) {
        const __m512 x = _mm512_set1_ps(word_at(row[at / 2] + channel));
        if constexpr (TakesPairs) {
          __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sums[at]) : "v"(x), "v"(weights[at % 2]));
        } else {
          __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sums[at]) : "v"(x), "v"(weights[at % 2]));
        }
      }
    }
  }
  auto* const result = reinterpret_cast<float*>(tile.result);
  const std::int64_t stride = tile.result_stride;
#pragma GCC unroll 12
  for (int at = 0; at < 2 * tile_pixels; ++at)
    _mm512_storeu_ps(result + at / 2 * stride + at % 2 * 16, sums[at]);
}

}  // namespace
// NOLINTEND(portability-simd-intrinsics,*-avoid-c-arrays)

TileKernel tile_kernel(bool takes_pairs) {
  if (__builtin_cpu_supports("avx512vnni"))
    return {takes_pairs ? tile_by_avx512<true> : tile_by_avx512<false>, 2};
  return {takes_pairs ? tile_by_avx2<true> : tile_by_avx2<false>, 1};
}
#else
TileKernel tile_kernel(bool /*takes_pairs*/) { return {}; }
#endif

}  // namespace pellucid::device
