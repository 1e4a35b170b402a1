// Lanes lie along the bytes of a weight's row. One row of x takes the codes straight from their bytes. For
// more, a panel of the weight's rows is unpacked once, and meets all of them.
#include "device/cpu/coded_product.hpp"

#if defined(__x86_64__)
#include <immintrin.h>

#include <algorithm>

#include "compiler/schedule/rows.hpp"
#include "device/host_backend.hpp"
#endif

namespace pellucid::device {

#if defined(__x86_64__)
// NOLINTBEGIN(portability-simd-intrinsics,*-avoid-c-arrays): a template would drop a vector's attributes.
namespace {

constexpr std::int64_t panel_rows = 24;

template <int Bits>
struct CodedProduct {
  static constexpr int planes = 8 / Bits;

  std::int64_t m, n, blocks, block_bytes;
  const float* x = nullptr;
  const std::uint8_t* bytes = nullptr;
  const float* scales = nullptr;
  const float* zero_points = nullptr;
  float* result = nullptr;

  std::int64_t row_bytes() const { return blocks * block_bytes; }
  std::int64_t k() const { return planes * row_bytes(); }
  float zero_point(std::int64_t block) const {
    return zero_points != nullptr ? zero_points[block] : 1 << (Bits - 1);
  }

  [[gnu::target("avx2,fma")]] static __m256i eight_at(const std::uint8_t* place) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(place)));
  }

  [[gnu::target("avx2,fma")]] static __m256 decoded(__m256i eight, int plane, __m256 zero, __m256 scale) {
    if (plane > 0) eight = _mm256_srli_epi32(eight, plane * Bits);
    if (plane + 1 < planes) eight = _mm256_and_si256(eight, _mm256_set1_epi32((1 << Bits) - 1));
    return _mm256_mul_ps(_mm256_sub_ps(_mm256_cvtepi32_ps(eight), zero), scale);
  }

  [[gnu::target("avx2,fma")]] static float total_of(__m256 lanes) {
    const __m128 four = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
    const __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
  }

  [[gnu::target("avx2,fma")]] float dot_with_row(std::int64_t row) const {
    __m256 sums[planes] = {};
    const std::uint8_t* const codes = bytes + row * row_bytes();
    for (std::int64_t block = 0, at = 0; block < blocks; ++block) {
      const __m256 zero = _mm256_set1_ps(zero_point(row * blocks + block));
      const __m256 scale = _mm256_set1_ps(scales[row * blocks + block]);
      for (; at < (block + 1) * block_bytes; at += 8) {
        const __m256i eight = eight_at(codes + at);
#pragma GCC unroll 4
        for (int plane = 0; plane < planes; ++plane)
          sums[plane] = _mm256_fmadd_ps(_mm256_loadu_ps(x + plane * row_bytes() + at),
                                        decoded(eight, plane, zero, scale), sums[plane]);
      }
    }
#pragma GCC unroll 4
    for (int plane = 1; plane < planes; ++plane) sums[0] = _mm256_add_ps(sums[0], sums[plane]);
    return total_of(sums[0]);
  }

  [[gnu::target("avx2,fma")]] void unpack_row(std::int64_t row, float* weights) const {
    const std::int64_t length = row_bytes();
    const std::uint8_t* const codes = bytes + row * length;
    for (std::int64_t block = 0, at = 0; block < blocks; ++block) {
      const __m256 zero = _mm256_set1_ps(zero_point(row * blocks + block));
      const __m256 scale = _mm256_set1_ps(scales[row * blocks + block]);
      for (const std::int64_t end = at + block_bytes; at < end; at += 8) {
        const __m256i eight = eight_at(codes + at);
#pragma GCC unroll 4
        for (int plane = 0; plane < planes; ++plane)
          _mm256_storeu_ps(weights + plane * length + at, decoded(eight, plane, zero, scale));
      }
    }
  }

  /// Four rows of x by three of the weight. Past the last of x, that one stands in.
  [[gnu::target("avx2,fma")]] void multiply_tile(std::int64_t row, std::int64_t column,
                                                 const float* weights) const {
    const std::int64_t length = k();
    const float* rows[4] = {};
    __m256 sums[12] = {};
#pragma GCC unroll 4
    for (int each = 0; each < 4; ++each) rows[each] = x + std::min(row + each, m - 1) * length;
    for (std::int64_t at = 0; at < length; at += 8) {
      const __m256 columns[3] = {_mm256_load_ps(weights + at), _mm256_load_ps(weights + length + at),
                                 _mm256_load_ps(weights + 2 * length + at)};
#pragma GCC unroll 12
      for (int each = 0; each < 12; ++each)
        sums[each] = _mm256_fmadd_ps(_mm256_loadu_ps(rows[each / 3] + at), columns[each % 3], sums[each]);
    }
#pragma GCC unroll 12
    for (int each = 0; each < 12; ++each) {
      if (row + each / 3 < m && column + each % 3 < n)
        result[(row + each / 3) * n + column + each % 3] = total_of(sums[each]);
    }
  }

  void run(std::int64_t first_panel, std::int64_t end_panel) const {
    struct alignas(32) Eight {
      float lanes[8];
    };
    std::vector<Eight> memory(m == 1 ? 0 : panel_rows * k() / 8);
    auto* const panel = reinterpret_cast<float*>(memory.data());
    for (std::int64_t first = first_panel * panel_rows; first < end_panel * panel_rows; first += panel_rows) {
      const std::int64_t count = std::min(panel_rows, n - first);
      for (std::int64_t row = 0; row < count; ++row) {
        if (m == 1) {
          result[first + row] = dot_with_row(first + row);
        } else {
          unpack_row(first + row, panel + row * k());
        }
      }
      for (std::int64_t row = 0; m > 1 && row < m; row += 4) {
        for (std::int64_t column = 0; column < count; column += 3)
          multiply_tile(row, first + column, panel + column * k());
      }
    }
  }
};

template <int Bits>
Routine coded_routine(const CallSignature& call, ThreadPool& pool) {
  const Shape& shape = call.operands[1].layout.shape;
  const CodedProduct<Bits> extents{call.shape[0], shape[0], shape[1], shape[2]};
  return {[extents, &pool](std::span<const Address> operands, Address result) {
    CodedProduct<Bits> product = extents;
    product.x = host_pointer<const float>(operands[0]);
    product.bytes = host_pointer<const std::uint8_t>(operands[1]);
    product.scales = host_pointer<const float>(operands[2]);
    if (operands.size() > 3) product.zero_points = host_pointer<const float>(operands[3]);
    product.result = host_pointer<float>(result);
    pool.run(schedule::divide_up(product.n, panel_rows),
             [&](std::int64_t first, std::int64_t end) { product.run(first, end); });
  }};
}

}  // namespace
// NOLINTEND(portability-simd-intrinsics,*-avoid-c-arrays)

Routine coded_product(const CallSignature& call, ThreadPool& pool) {
  if (call.operands[1].layout.shape[2] % 8 != 0) return {};
  const std::int64_t planes = call.operands[0].layout.shape[1];
  return planes == 1   ? coded_routine<8>(call, pool)
         : planes == 2 ? coded_routine<4>(call, pool)
                       : coded_routine<2>(call, pool);
}
#else
Routine coded_product(const CallSignature& /*call*/, ThreadPool& /*pool*/) { return {}; }
#endif

}  // namespace pellucid::device
