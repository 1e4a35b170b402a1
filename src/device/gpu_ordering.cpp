#include "device/gpu_ordering.hpp"

#include <algorithm>
#include <bit>

#include "compiler/schedule/rows.hpp"
#include "device/generated_routine.hpp"
#include "device/ordering_kernels.hpp"
#include "device/radix_kernels.hpp"

namespace pellucid::device {
namespace {

using schedule::divide_up;
using Words = std::vector<std::uint64_t>;

Words joined(std::initializer_list<Words> lists, std::initializer_list<std::int64_t> scalars) {
  Words words;
  for (const Words& list : lists) words.insert(words.end(), list.begin(), list.end());
  words.insert(words.end(), scalars.begin(), scalars.end());
  return words;
}

Address first_element(const CallSignature& call, std::span<const Address> operands, std::size_t number) {
  return operands[number] + call.operands[number].layout.offset * size_of(call.operands[number].dtype);
}

/// One pass for each byte of the keys, from the lowest.
Routine sorting_by_radix(Backend& backend, const CallSignature& call) {
  const DType dtype = call.operands[0].dtype;
  const auto passes = static_cast<int>(size_of(dtype));
  const std::int64_t count = element_count(call.shape);
  const std::int64_t length = call.shape.back();
  const std::int64_t tiles = std::max(std::clamp<std::int64_t>(count / radix_tile / 1024, 1, 4),
                                      divide_up(length, radix_tile * radix_batch * radix_batch));
  const std::int64_t in_row = divide_up(length, tiles * radix_tile);
  const std::int64_t chunks = count / length * in_row;
  const std::int64_t batches_bytes = count / length * divide_up(in_row, radix_batch) * radix_digits * 4;

  const auto make = [=] {
    std::vector<ir::Kernel> kernels;
    for (int pass = 0; pass < passes; ++pass) {
      kernels.push_back(digit_counter(dtype, pass == 0));
      kernels.push_back(digit_mover(dtype, pass == 0, pass + 1 == passes));
    }
    return kernels;
  };
  const auto run = [=, &backend](const Programs& programs, std::span<const Address> operands,
                                 Address result) {
    const Address counts = operands.back() + 8 * count;
    Address batches = counts + chunks * radix_digits * 4;
    backend.fill(batches, 0, passes * batches_bytes);
    Address source = first_element(call, operands, 0);
    for (int pass = 0; pass < passes; ++pass, batches += batches_bytes) {
      const Address target = (passes - pass) % 2 == 1 ? result : operands.back();
      const Words scalars =
          joined({}, {length, in_row, tiles * radix_tile, 8L * pass, call.attributes[0] != 0 ? 1 : 0});
      backend.launch(*programs[2L * pass], {chunks, joined({{source, counts, batches}, scalars}, {}), count});
      backend.launch(*programs[2L * pass + 1],
                     {chunks, joined({{source, counts, batches, target}, scalars}, {}), count});
      source = target;
    }
  };
  Routine routine = generated_routine(make, run);
  routine.scratch_bytes = 8 * count + chunks * radix_digits * 4 + passes * batches_bytes;
  return routine;
}

Routine sorting(Backend& backend, const CallSignature& call) {
  const std::int64_t count = element_count(call.shape);
  const std::int64_t length = call.shape.back();
  SortShape shape{call.operands[0].dtype, backend.capabilities().group_size};
  while ((shape.tile() + shape.threads + 1) * 8 * shape.words() > backend.capabilities().shared_bytes)
    shape.threads /= 2;
  shape.span = static_cast<int>(std::bit_ceil(std::min<std::uint64_t>(length, shape.tile())));
  const std::int64_t in_row = divide_up(length, shape.span);
  const std::int64_t tiles = divide_up(count / length * in_row * shape.span, shape.tile());
  const auto passes = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(in_row - 1)));
  const std::int64_t word_bytes = 8 * count;
  const bool fits_radix = shape.words() == 1 && shape.threads == radix_digits &&
                          backend.capabilities().shared_bytes >= radix_shared_bytes;
  if (fits_radix && passes >= static_cast<int>(size_of(shape.dtype))) return sorting_by_radix(backend, call);

  enum Stage : std::uint8_t { Spans, Splits, LastMerge, Merge };
  const auto make = [=] {
    if (passes == 0) return std::vector{span_sorter(shape, true)};
    std::vector kernels = {span_sorter(shape, false), merge_splitter(shape), tile_merger(shape, true)};
    if (passes > 1) kernels.push_back(tile_merger(shape, false));
    return kernels;
  };
  const auto run = [=, &backend](const Programs& programs, std::span<const Address> operands,
                                 Address result) {
    const auto launch = [&](Stage stage, std::int64_t groups, const Words& arguments) {
      backend.launch(*programs[stage], {groups, arguments, count});
    };
    // The passes go to and fro between two sets of entries, and one word of one set is the result's memory.
    const auto entries_before = [&](int pass) {
      const Address scratch = operands.back();
      const bool is_result = (passes - pass) % 2 == 0;
      Words entries = {is_result ? result : scratch};
      if (shape.words() == 2 && pass < passes) entries.push_back(scratch + (is_result ? 1 : 2) * word_bytes);
      return entries;
    };
    const Words splits = {operands.back() + (2 * shape.words() - 1) * word_bytes};
    launch(Spans, tiles,
           joined({{first_element(call, operands, 0)}, entries_before(0)},
                  {count / length, length, in_row, call.attributes[0] != 0 ? 1 : 0}));
    for (int pass = 0; pass < passes; ++pass) {
      const std::int64_t in_run = std::int64_t{1} << pass;
      launch(Splits, divide_up(tiles, shape.threads),
             joined({entries_before(pass), splits}, {tiles, length, in_row, in_run}));
      launch(pass + 1 == passes ? LastMerge : Merge, tiles,
             joined({entries_before(pass), splits, entries_before(pass + 1)}, {length, in_row, in_run}));
    }
  };
  Routine routine = generated_routine(make, run);
  if (passes > 0) routine.scratch_bytes = (2 * shape.words() - 1) * word_bytes + 4 * tiles;
  return routine;
}

}  // namespace

Routine gpu_ordering(Backend& backend, const CallSignature& call) {
  const auto is_huge = [](const CallSignature::Operand& operand) { return operand.layout.size() >> 30 != 0; };
  if (std::ranges::any_of(call.operands, is_huge)) return {};
  if (call.id == OperationId::Argsort) return sorting(backend, call);

  const int threads = backend.capabilities().group_size;
  const bool searches = call.id == OperationId::Searchsorted;
  const DType dtype = call.operands[0].dtype;
  const auto make = [=] {
    return std::vector{searches ? binary_searcher(dtype, threads) : compactor(threads)};
  };
  const auto run = [=, &backend](const Programs& programs, std::span<const Address> operands,
                                 Address result) {
    const Words buffers = {first_element(call, operands, 0), first_element(call, operands, 1), result};
    const std::int64_t first = call.operands[0].layout.size();
    const std::int64_t second = call.operands[1].layout.size();
    if (!searches) return backend.launch(*programs[0], {second, joined({buffers}, {first}), first});
    // Enough keys to pay for the sample, while enough groups are left.
    const std::int64_t each_group = threads * std::clamp<std::int64_t>(second / threads / 1024, 1, 16);
    const Words arguments = joined({buffers}, {second, each_group, first, divide_up(first, most_sampled),
                                               call.attributes[0] != 0 ? 1 : 0});
    backend.launch(*programs[0], {divide_up(second, each_group), arguments, second * 16});
  };
  return generated_routine(make, run);
}

}  // namespace pellucid::device
