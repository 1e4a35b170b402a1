#include "device/attention_tiles.hpp"

#include <algorithm>
#include <bit>

#include "compiler/schedule/rows.hpp"

namespace pellucid::device {
namespace {

using schedule::divide_up;
using MaskTerm = AttentionForm::Term;

constexpr std::int64_t fewest_unpacked_queries = 64;
/// With fewer, the survey's launch would cost more than the tiles that it saves.
constexpr std::int64_t fewest_surveyed_scores = 512 * 512;
/// Likewise for the launch that combines.
constexpr std::int64_t fewest_split_keys = 512;
constexpr std::int64_t most_parts = 32;
constexpr std::int64_t survey_floats = 4;  ///< For each tile of the mask.

AttentionTiles::Strided strided(DType dtype, Layout layout) {
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] == 1) layout.strides[axis] = 0;
  }
  return {dtype, std::move(layout)};
}

std::uint64_t as_float32(double number) { return std::bit_cast<std::uint32_t>(static_cast<float>(number)); }

}  // namespace

bool fits_tiles(const CallSignature& call) {
  constexpr std::int64_t most_rows = std::int64_t{1} << 28;
  const auto fits = [](const CallSignature::Operand& matrix) {
    return matrix.layout.shape.back() <= widest_head &&
           matrix.layout.size() / matrix.layout.shape.back() <= most_rows;
  };
  return std::ranges::all_of(std::span(call.operands).first(3), fits);
}

bool AttentionTiles::Strided::has_runs_of(std::int64_t count) const {
  const auto is_multiple = [count](std::int64_t number) { return number % count == 0; };
  return layout.strides.back() == 1 && is_multiple(layout.offset) && is_multiple(layout.shape.back()) &&
         std::all_of(layout.strides.begin(), layout.strides.end() - 1, is_multiple);
}

AttentionTiles::AttentionTiles(CallSignature signature) : call(std::move(signature)) {
  for (const auto& [dtype, layout] : call.operands) arrays.push_back(strided(dtype, layout));
  arrays.push_back(strided(call.dtype, form().result));
  for (const AttentionForm::Prologue& prologue : form().prologues)
    numbers.push_back(prologue.factor.value_or(0));
  for (const AttentionForm::Scaling& step : form().scalings)
    numbers.push_back(as_float32(step.primitive == Primitive::Divide ? 1 / step.number : step.number));
  std::vector<int> masks;
  for (int number = 0; const MaskTerm& term : form().terms) {
    numbers.push_back(is_floating(term.dtype) ? as_float32(real_value(term.bits, term.dtype)) : term.bits);
    if (term.kind == MaskTerm::Kind::Position) arrays.push_back(strided(term.dtype, term.layout));
    if (number <= form().masked &&
        (term.kind == MaskTerm::Kind::Position || term.kind == MaskTerm::Kind::Load))
      masks.push_back(array_of(number));
    ++number;
  }
  mask_extents_ = extents_of(masks);
  mask_varies_by_row_ = std::ranges::any_of(masks, [&](int mask) { return arrays[mask].row_stride() != 0; });
  std::vector<int> shared = {AttentionForm::Keys, AttentionForm::Values};
  for (const int matrix : {AttentionForm::Keys, AttentionForm::Values}) {
    if (form().prologues[matrix].bias >= 0) shared.push_back(form().prologues[matrix].bias);
  }
  key_extents_ = extents_of(shared);

  const Shape& shape = arrays[AttentionForm::Queries].layout.shape;
  axes = static_cast<int>(shape.size()) - 2;
  queries = shape[axes];
  width = shape.back();
  keys = arrays[AttentionForm::Values].layout.shape[axes];
  value_width = arrays[AttentionForm::Values].layout.shape.back();
  packs_heads = queries < fewest_unpacked_queries && key_extents_.back() < shape[axes - 1];
  rows = packs_heads ? shape[axes - 1] * queries : queries;
  batches = element_count(shape) / width / rows;
}

Shape AttentionTiles::extents_of(std::span<const int> some) const {
  const Shape& shape = arrays.front().layout.shape;
  Shape extents(shape.begin(), shape.end() - 2);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (std::ranges::none_of(some, [&](int array) { return arrays[array].layout.strides[axis] != 0; }))
      extents[axis] = 1;
  }
  return extents;
}

int AttentionTiles::array_of(int term) const {
  const std::vector<MaskTerm>& terms = form().terms;
  if (terms[term].kind == MaskTerm::Kind::Load) return terms[term].operand;
  return result_array() + 1 +
         static_cast<int>(std::ranges::count(terms.begin(), terms.begin() + term, MaskTerm::Kind::Position,
                                             &MaskTerm::kind));
}

void AttentionTiles::cut(int rows_in_tile, int keys_in_tile, std::int64_t wanted_groups) {
  tile_rows = rows_in_tile;
  tile_keys = keys_in_tile;
  row_tiles = divide_up(rows, tile_rows);
  key_tiles = divide_up(keys, tile_keys);
  // A bias that differs for each head is seldom a mask, and would be read twice.
  const bool is_bias = mask_varies_by_row_ && batches > 1 && element_count(mask_extents_) == batches;
  is_surveyed = form().masked != 0 && !packs_heads && !is_bias && queries * keys >= fewest_surveyed_scores;
  if (keys < fewest_split_keys || 4 * batches * row_tiles > wanted_groups) return;
  const std::int64_t most = std::min({most_parts, key_tiles / 2, wanted_groups / (batches * row_tiles)});
  parts = divide_up(key_tiles, divide_up(key_tiles, most));
}

std::int64_t AttentionTiles::survey_groups() const {
  return is_surveyed ? (element_count(mask_extents_) * row_tiles + element_count(key_extents_)) * key_tiles
                     : 0;
}

std::size_t AttentionTiles::scratch_bytes() const {
  const std::int64_t partial = parts > 1 ? batches * rows * parts * (value_width + 2) : 0;
  return (survey_floats * survey_groups() + partial) * sizeof(float);
}

std::vector<std::uint64_t> AttentionTiles::arguments(std::span<const Address> operands,
                                                     Address result) const {
  std::vector<std::uint64_t> words;
  for (int number = 0; const auto& [dtype, layout] : arrays) {
    const Address buffer = number < result_array() ? operands[number] : result;
    words.push_back(number++ <= result_array() ? buffer + layout.offset * size_of(dtype) : layout.offset);
    words.insert(words.end(), layout.strides.begin(), layout.strides.end());
  }
  const Shape& shape = arrays.front().layout.shape;
  words.insert(words.end(), shape.begin(), shape.end() - 2);
  for (const Shape* extents : {&mask_extents_, &key_extents_})
    words.insert(words.end(), extents->begin(), extents->end());
  const std::int64_t mask_tiles = element_count(mask_extents_) * row_tiles * key_tiles;
  for (const std::int64_t count : {batches, queries, rows, keys, row_tiles, key_tiles, parts, mask_tiles})
    words.push_back(count);
  const Address scratch = scratch_bytes() > 0 ? operands[call.operands.size()] : 0;
  words.insert(words.end(), {scratch, scratch + survey_floats * survey_groups() * sizeof(float)});
  words.insert(words.end(), operands.end() - SignArguments, operands.end());
  words.insert(words.end(), numbers.begin(), numbers.end());
  return words;
}

}  // namespace pellucid::device
