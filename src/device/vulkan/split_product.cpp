#include "device/vulkan/split_product.hpp"

#include <algorithm>

#include "compiler/schedule/rows.hpp"

namespace pellucid::device::vulkan {
namespace {

/// A thread makes four results.
constexpr const char* adding_source = R"glsl(
void main() {
  const int runs = int(word(0)), n = int(word(1)), parts = int(word(2)), run = GROUP * THREADS + THREAD;
  if (run >= runs) return;
  vec4 sum = vec4(0.0);
  for (int first = 0; first < parts; first += 4) {
    vec4 loaded[4];
    UNROLLED for (int at = 0; at < 4; ++at) loaded[at] = READ(vec4, word(3) + 16 * (min(first + at, parts - 1) * runs + run));
    UNROLLED for (int at = 0; at < 4; ++at) sum += first + at < parts ? loaded[at] : vec4(0.0);
  }
  const Wide bias = word(5) + 2 * (4 * run % n);
  if (word(5) != 0) sum += vec4(unpacked(READ(uint, bias)), unpacked(READ(uint, bias + 4)));
  if (word(6) != 0) {
    AT(vec4, word(4) + 16 * run) = sum;
  } else {
    AT(uint, word(4) + 8 * run) = packed_pair(sum.xy);
    AT(uint, word(4) + 8 * run + 4) = packed_pair(sum.zw);
  }
}
)glsl";

}  // namespace

SplitProduct::SplitProduct(const Product& whole, const MatrixProduct& kernel) : product(whole) {
  const std::int64_t wanted_groups = 1600 / (kernel.subgroups_down * kernel.subgroups_across);
  constexpr std::int64_t most_parts = 16;
  // A second launch costs about as much as so many slabs.
  constexpr std::int64_t fewest_slabs_saved = 10;
  const std::int64_t slabs = product.k / kernel.depth;
  if (product.batch > 1 || product.k % kernel.depth != 0 || product.n % 8 != 0) return;
  const auto room = static_cast<std::int64_t>(most_bytes / sizeof(float)) / (product.m * product.n);
  std::int64_t count = std::min({most_parts, room, slabs / 2, wanted_groups / kernel.groups(product)});
  while (count > 1 && slabs % count != 0) --count;
  if (count > 1 && slabs - slabs / count >= fewest_slabs_saved) parts = count;
}

Product SplitProduct::in_parts(Address sums) const {
  Product split = product;
  split.batch = parts;
  split.k /= parts;
  split.a.batch_stride = split.k * (product.a.transposed ? product.a.leading : 1);
  split.b.batch_stride = split.k * (product.b.transposed ? 1 : product.b.leading);
  split.result = sums;
  split.is_wide = true;
  split.bias.reset();
  return split;
}

std::string SplitProduct::source(const MatrixCores& cores, int push_words) {
  return cores.preamble(group_size, push_words) + adding_source;
}

std::int64_t SplitProduct::groups() const {
  return schedule::divide_up(product.m * product.n / 4, group_size);
}

std::vector<std::uint64_t> SplitProduct::arguments(Address sums) const {
  std::vector<std::uint64_t> words;
  for (const std::int64_t count : {product.m * product.n / 4, product.n, parts}) words.push_back(count);
  words.insert(words.end(), {sums, product.result, product.bias.value_or(0), product.is_wide ? 1U : 0U});
  return words;
}

}  // namespace pellucid::device::vulkan
