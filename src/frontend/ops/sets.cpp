// Which values an array has, and how many of each.
#include <algorithm>
#include <array>

#include "frontend/ops/binary.hpp"
#include "pellucid/creation.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/indexing.hpp"
#include "pellucid/manipulation.hpp"
#include "pellucid/reductions.hpp"
#include "pellucid/sorting.hpp"

namespace pellucid {
using namespace ops;

namespace {

/// The least and the greatest of some integers, which it waits for.
std::array<std::int64_t, 2> ends_of(const Array& x) {
  std::array<std::int64_t, 2> ends{};
  lazy::fetch(converted(stack({min(x), max(x)}), int64), ends.data());
  return ends;
}

/// Many integers that lie close together need no sorting: each has its place in a table.
struct Table {
  std::int64_t least;
  std::int64_t size;
  Array places;

  static std::optional<Table> of(const Array& x) {
    if (!is_integer(x.dtype()) || x.dtype() == uint64 || x.size() < 1 << 12) return std::nullopt;
    const auto [least, greatest] = ends_of(x);
    const std::uint64_t span = static_cast<std::uint64_t>(greatest) - static_cast<std::uint64_t>(least);
    if (span >= static_cast<std::uint64_t>(x.size())) return std::nullopt;
    return Table{least, static_cast<std::int64_t>(span) + 1, converted(ravel(x), int64) - least};
  }

  Array presence() const {
    const Array flags = zeros({size}, bool_, places.device());
    set(flags, {places}, true);
    return flags;
  }
};

Array counts_at(const Array& places, std::int64_t size, const Operand& amounts, DType dtype) {
  const Array counts = zeros({size}, dtype, places.device());
  set(counts, {places}, amounts, Combine::Add);
  return counts;
}

/// Whether each element of a sorted vector differs from the one before.
Array begins_run(const Array& sorted) {
  const Array is_first = ones_like(sorted, bool_);
  is_first[Slice{1, {}}] = sorted[Slice{1, {}}] != sorted[Slice{{}, -1}];
  return is_first;
}

Array run_lengths(const Array& starts, std::int64_t size) {
  return diff(pad(starts, {{0, 1}}, PadMode::Constant, size));
}

Unique unique_by_table(const Array& x, const Table& table) {
  const Array flags = table.presence();
  const Array present = nonzero(flags).front();
  const Array inverse = take(cumsum(flags) - 1, table.places);
  const Array firsts = full(present.shape(), x.size(), int64, x.device());
  set(firsts, {inverse}, positions(x.size(), 0, x.device()), Combine::Minimum);
  return Unique{converted(present + table.least, x.dtype()), firsts, reshape(inverse, x.shape()),
                counts_at(inverse, present.size(), 1, int64)};
}

}  // namespace

Array isin(const Operand& x, const Operand& candidates) {
  const Operation operation("isin", x.where());
  const auto [elements, set] = Pair(x, candidates, promote_types(dtype_of(x), dtype_of(candidates)));
  if (set.size() == 0) return operation.finish(zeros_like(elements, bool_));
  const Array table = sort(ravel(set));
  return operation.finish(take(table, minimum(searchsorted(table, elements), table.size() - 1)) == elements);
}

Unique unique_all(const Operand& x) {
  const Operation operation("unique", x.where());
  if (const std::optional<Table> table = Table::of(as_array(x)))
    return operation.finish(unique_by_table(as_array(x), *table));
  const Array flat = ravel(x);
  const Array order = argsort(flat);
  const Array sorted = take(flat, order);
  const Array is_first = begins_run(sorted);
  const Array starts = nonzero(is_first).front();
  const Array inverse = zeros_like(order);
  put_along_axis(inverse, order, cumsum(is_first) - 1);
  return operation.finish<Unique>({take(sorted, starts), take(order, starts),
                                   reshape(inverse, as_array(x).shape()), run_lengths(starts, flat.size())});
}

UniqueCounts unique_counts(const Operand& x) {
  const Operation operation("unique", x.where());
  if (const std::optional<Table> table = Table::of(as_array(x))) {
    const Array present = nonzero(table->presence()).front();
    return operation.finish<UniqueCounts>({converted(present + table->least, dtype_of(x)),
                                           take(counts_at(table->places, table->size, 1, int64), present)});
  }
  const Array sorted = sort(ravel(x));
  const Array starts = nonzero(begins_run(sorted)).front();
  return operation.finish<UniqueCounts>({take(sorted, starts), run_lengths(starts, sorted.size())});
}

Array bincount(const Operand& x, const std::optional<Operand>& weights, std::int64_t least_size) {
  const Operation operation("bincount", x.where());
  Array bins = as_array(x);
  if (is_floating(bins.dtype()) && bins.size() > 0)
    fail(ErrorKind::Type, text("can only count integers, not {}", describe(bins)));
  if (bins.ndim() != 1) fail(ErrorKind::Value, text("can only count a vector, not {}", describe(bins)));
  if (least_size < 0) fail(ErrorKind::Value, text("the least size, {}, is negative", least_size));
  const Operand amounts = weights ? Operand(converted(*weights, float64, bins.device())) : Operand(1);
  if (weights && amounts.array().shape() != bins.shape())
    fail(ErrorKind::Value,
         text("the weights, {}, do not match {}", describe(as_array(*weights)), describe(bins)));
  if (bins.size() == 0) return operation.finish(zeros({least_size}, int64, bins.device()));
  if (bins.dtype() == bool_ || bins.dtype() == uint64) bins = converted(bins, int64);
  const auto [least, greatest] = ends_of(bins);
  if (least < 0) fail(ErrorKind::Value, text("cannot count {}, which is negative", least));
  lazy::check_shape({greatest});
  return operation.finish(
      counts_at(bins, std::max(greatest + 1, least_size), amounts, weights ? float64 : int64));
}

}  // namespace pellucid
