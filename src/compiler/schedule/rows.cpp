#include "compiler/schedule/rows.hpp"

#include <algorithm>

namespace pellucid::schedule {

Rows::Rows(const Shape& shape, std::uint32_t reduced_axes) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool reduced = ((reduced_axes >> axis) & 1U) != 0;
    if (shape[axis] == 1) continue;
    if (runs_.empty() || runs_.back().reduced != reduced) runs_.push_back({1, reduced});
    runs_.back().extent *= shape[axis];
    (reduced ? length_ : count_) *= shape[axis];
  }
}

std::optional<Rows> Rows::of_broadcast(const Layout& layout, std::int64_t count) {
  Layout kept = layout;
  std::uint32_t repeated = 0;
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.strides[axis] != 0) continue;
    kept.shape[axis] = 1;
    repeated |= 1U << axis;
  }
  return kept.is_identity(count) ? std::optional(Rows(layout.shape, repeated)) : std::nullopt;
}

std::int64_t Rows::row_of(std::int64_t element) const {
  std::int64_t row = 0;
  std::int64_t weight = 1;
  for (auto run = runs_.rbegin(); run != runs_.rend(); ++run) {
    if (!run->reduced) {
      row += element % run->extent * weight;
      weight *= run->extent;
    }
    element /= run->extent;
  }
  return row;
}

std::int64_t Rows::element_of(std::int64_t row, std::int64_t position) const {
  std::int64_t element = 0;
  std::int64_t weight = 1;
  for (auto run = runs_.rbegin(); run != runs_.rend(); ++run) {
    std::int64_t& rest = run->reduced ? position : row;
    element += rest % run->extent * weight;
    rest /= run->extent;
    weight *= run->extent;
  }
  return element;
}

bool Rows::walks_along() const {
  constexpr std::int64_t shortest = 8;
  return !runs_.empty() && runs_.back().reduced && (runs_.back().extent >= shortest || count_ == 1);
}

std::int64_t Rows::parts(const Capabilities& capabilities) const {
  const bool gpu = capabilities.is_gpu();
  // However small the array, a GPU's thread would wait for each load of a long row in turn.
  constexpr std::int64_t longest_for_one_thread = 128;
  if (size() <= 1 << 16 && (!gpu || walks_along() || length_ <= longest_for_one_thread)) return 1;
  if (walks_along()) {
    const std::int64_t enough_rows = gpu ? 256 : 16;
    if (count_ >= enough_rows || length_ <= 1 << 15) return 1;
    return std::min(divide_up(length_, gpu ? 1 << 13 : 1 << 14), divide_up(4096, count_));
  }
  // A core that walks down more than eight rows at once falls out of its cache, and a GPU needs many threads.
  // But the partial results take memory.
  const std::int64_t part_length = gpu ? 32 : 8;
  const std::int64_t most_results = gpu ? 3 << 18 : 1 << 22;
  return length_ <= 2 * part_length
             ? 1
             : std::max<std::int64_t>(1, std::min(length_ / part_length, most_results / count_));
}

std::int64_t Rows::scanned_part(const Capabilities& capabilities) const {
  // A part that is walked along has a group of threads, but on a software driver. Any other has one.
  return capabilities.vector_bytes == 0 ? 128 : walks_along() ? 8192 : 32;
}

std::int64_t Rows::scanned_parts(const Capabilities& capabilities) const {
  const std::int64_t enough_rows = walks_along() ? 256 : 3 << 16;
  const std::int64_t part = scanned_part(capabilities);
  // A software driver lets a thread make only so many turns, however many rows there are.
  const bool is_software = capabilities.vector_bytes == 0;
  const bool splits = is_software ? length_ > 8 * part : count_ < enough_rows && length_ > 3 * part;
  return capabilities.is_gpu() && splits ? divide_up(length_, part) : 1;
}

}  // namespace pellucid::schedule
