// Batcher's bitonic sort, of several runs of keys at once: each has one lane of a vector to itself, so no
// instruction crosses lanes. It needs AVX2.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace pellucid::device {

template <class Key>
class SortingNetwork {
 public:
  static constexpr std::size_t lanes = 32 / sizeof(Key);

  /// `to` may be `from`.
  struct Run {
    const Key* from;
    Key* to;
    std::int64_t length;
  };

  /// Sorts up to `lanes` runs, in the time that the longest takes.
  void sort(std::span<const Run> runs);

 private:
  struct alignas(32) Step {
    std::array<Key, lanes> keys;
  };
  std::vector<Step> steps_;
};

extern template class SortingNetwork<std::int32_t>;
extern template class SortingNetwork<std::int64_t>;

}  // namespace pellucid::device
