// Every comparison leaves the smaller key at the lower place. So the largest keys that pad a run to a power
// of two never move, and blocks that hold nothing else are left out. A pass does three stages in registers.
#include "device/cpu/sorting_network.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#if defined(__x86_64__)
#define PELLUCID_AVX2 [[gnu::target("avx2")]]
#else
#define PELLUCID_AVX2
#endif

namespace pellucid::device {
namespace {

// NOLINTBEGIN(*-avoid-c-arrays): a template would drop a vector's attributes.
template <class Key>
struct Stages {
  using Vector [[gnu::vector_size(32), gnu::may_alias]] = Key;
  /// So many vectors stay in the first cache.
  static constexpr std::int64_t cached = 512;

  PELLUCID_AVX2 [[gnu::always_inline]] static void order(Vector& low, Vector& high) {
    if constexpr (sizeof(Key) == 4) {
      const Vector least = low < high ? low : high;
      high = low < high ? high : low;
      low = least;
    } else {
      const Vector exchange = (low ^ high) & (high < low);
      low ^= exchange;
      high ^= exchange;
    }
  }

  /// Orders the pairs that lie `Distance` apart, and then those that lie ever closer.
  template <int Count, int Distance>
  PELLUCID_AVX2 [[gnu::always_inline]] static void halve(Vector* held) {
    if constexpr (Distance > 0) {
#pragma GCC unroll 8
      for (int at = 0; at < Count; ++at) {
        if ((at & Distance) == 0) order(held[at], held[at + Distance]);
      }
      halve<Count, Distance / 2>(held);
    }
  }

  /// Of 8 vectors, merges each two sorted neighbours of `Half`.
  template <int Half>
  PELLUCID_AVX2 [[gnu::always_inline]] static void join(Vector* held) {
#pragma GCC unroll 8
    for (int at = 0; at < 8; ++at) {
      if ((at & Half) == 0) order(held[at], held[at ^ (2 * Half - 1)]);
    }
    halve<8, Half / 2>(held);
  }

  PELLUCID_AVX2 static void sort_eights(Vector* first, std::int64_t count) {
    for (Vector* block = first; block < first + count; block += 8) {
      Vector held[8];
#pragma GCC unroll 8
      for (int at = 0; at < 8; ++at) held[at] = block[at];
      join<1>(held);
      join<2>(held);
      join<4>(held);
#pragma GCC unroll 8
      for (int at = 0; at < 8; ++at) block[at] = held[at];
    }
  }

  /// Cuts each block of `size` into `Count` parts, so that no key of one is above any of the next.
  template <int Count>
  PELLUCID_AVX2 static void cut(Vector* first, std::int64_t count, std::int64_t size) {
    const std::int64_t part = size / Count;
    for (Vector* block = first; block < first + count; block += size) {
      for (Vector* place = block; place < block + part; ++place) {
        Vector held[Count];
#pragma GCC unroll 8
        for (int at = 0; at < Count; ++at) held[at] = place[at * part];
        halve<Count, Count / 2>(held);
#pragma GCC unroll 8
        for (int at = 0; at < Count; ++at) place[at * part] = held[at];
      }
    }
  }

  /// Sorts each block of `size`, which rises and falls once.
  static void finish(Vector* first, std::int64_t count, std::int64_t size) {
    if (const std::int64_t piece = std::max(size, cached); count > piece) {
      for (std::int64_t at = 0; at < count; at += piece)
        finish(first + at, std::min(piece, count - at), size);
    } else if (size >= 8) {
      cut<8>(first, count, size);
      finish(first, count, size / 8);
    } else if (size > 1) {
      (size == 4 ? cut<4> : cut<2>)(first, count, size);
    }
  }

  /// Sorts each block of `size`, whose halves are sorted.
  PELLUCID_AVX2 static void merge(Vector* first, std::int64_t count, std::int64_t size) {
    const std::int64_t part = size / 8;
    for (Vector* block = first; block + size / 2 < first + count; block += size) {
      for (Vector *low = block, *high = block + size - 1; low < block + part; ++low, --high) {
        Vector held[8];
#pragma GCC unroll 4
        for (int at = 0; at < 4; ++at) {
          held[at] = low[at * part];
          held[7 - at] = high[-at * part];
        }
        join<4>(held);
#pragma GCC unroll 4
        for (int at = 0; at < 4; ++at) {
          low[at * part] = held[at];
          high[-at * part] = held[7 - at];
        }
      }
    }
    finish(first, count, part);
  }

  static void sort(Vector* first, std::int64_t count) {
    const auto whole = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
    if (count > cached) {
      sort(first, whole / 2);
      sort(first + whole / 2, count - whole / 2);
      return merge(first, count, whole);
    }
    sort_eights(first, count);
    for (std::int64_t size = 16; size <= whole; size *= 2) merge(first, count, size);
  }
};
// NOLINTEND(*-avoid-c-arrays)

}  // namespace

template <class Key>
void SortingNetwork<Key>::sort(std::span<const Run> runs) {
  constexpr std::int64_t piece = Stages<Key>::cached / 2;
  const std::int64_t count = std::ranges::max(runs, {}, &Run::length).length;
  const std::size_t padded = std::bit_ceil(std::max<std::size_t>(count, 8));
  if (steps_.size() < padded) steps_.resize(padded);
  Step* const steps = steps_.data();
  const auto for_each_key = [&](const auto& visit) {
    for (std::int64_t start = 0; start < count; start += piece) {
      for (std::size_t lane = 0; lane < runs.size(); ++lane) {
        const Run run = runs[lane];
        const std::int64_t end = std::min(start + piece, run.length);
#pragma GCC unroll 4
        for (std::int64_t at = start; at < end; ++at) visit(run, at, steps[at].keys[lane]);
      }
    }
  };

  Step largest{};
  largest.keys.fill(std::numeric_limits<Key>::max());
  std::fill(steps + std::ranges::min(runs, {}, &Run::length).length, steps + padded, largest);
  for_each_key([](const Run& run, std::int64_t at, Key& key) { key = run.from[at]; });
  Stages<Key>::sort(reinterpret_cast<Stages<Key>::Vector*>(steps), count);
  for_each_key([](const Run& run, std::int64_t at, Key key) { run.to[at] = key; });
}

template class SortingNetwork<std::int32_t>;
template class SortingNetwork<std::int64_t>;

}  // namespace pellucid::device
