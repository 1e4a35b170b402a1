// Sorting and searching. A Call finds the order, and values move by gathers, unless the device can sort
// the values themselves.
#include "pellucid/sorting.hpp"

#include <limits>

#include "frontend/ops/binary.hpp"
#include "pellucid/casting.hpp"
#include "pellucid/creation.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/indexing.hpp"
#include "pellucid/manipulation.hpp"
#include "pellucid/reductions.hpp"
#include "pellucid/runtime.hpp"

namespace pellucid {
using namespace ops;

namespace {

/// Whether `a` sorts before `b`. NaN is the largest.
Array precedes(const Array& a, const Array& b) {
  return is_floating(a.dtype()) ? (a < b) | (isnan(b) & ~isnan(a)) : a < b;
}

/// Each element's place is the number of those that come before it.
Array order_by_counting(const std::vector<Array>& operands, const std::vector<double>& attributes) {
  const Composite composite("argsort", Location::unknown());
  const Array& rows = operands[0];
  const Array own = expand_dims(rows, -1);
  const Array other = expand_dims(rows, -2);
  const auto before = [&](const Array& a, const Array& b) {
    return attributes[0] != 0 ? precedes(b, a) : precedes(a, b);
  };
  const Array position = positions(rows.shape().back(), 0, rows.device());
  const Array earlier = before(other, own) | (~before(own, other) & (position < expand_dims(position, -1)));
  const Array order = zeros_like(rows, int64);
  put_along_axis(order, sum(earlier, -1), broadcast_to(position, rows.shape()), -1);
  return composite.finish(order, int64);
}

Array search_by_counting(const std::vector<Array>& operands, const std::vector<double>& attributes) {
  const Composite composite("searchsorted", Location::unknown());
  const Array keys = expand_dims(operands[1], -1);
  return composite.finish(
      sum(attributes[0] != 0 ? ~precedes(keys, operands[0]) : precedes(operands[0], keys), -1), int64);
}

Array deciding(const Array& x) {
  return lazy::as_dense(is_floating(x.dtype()) ? lazy::apply(Primitive::Decide, {x}) : x);
}

Array order_of(const Array& keys, bool descending) {
  return lazy::call({OperationId::Argsort, order_by_counting, {descending ? 1.0 : 0.0}}, {keys},
                    lazy::LibraryForm{{keys}, int64, keys.shape()});
}

Array sort_by_order(const std::vector<Array>& operands, const std::vector<double>& attributes) {
  const Operation operation("sort", Location::unknown());
  return operation.finish(
      take_along_axis(operands[0], order_of(lazy::as_dense(operands[0]), attributes[0] != 0), -1));
}

/// Of dense operands that are not empty.
Array places_in(const Array& table, const Array& keys, Side side) {
  return lazy::call({OperationId::Searchsorted, search_by_counting, {side == Side::Right ? 1.0 : 0.0}},
                    {table, keys}, lazy::LibraryForm{{table, keys}, int64, keys.shape()});
}

/// For a few keys, which look at little of the table. A NaN there misleads a search only if the search ends
/// at it, and if the table is in order its last entry is one too. So only those two entries count as
/// deciding.
Array places_of_few(const Array& table, const Array& keys, Side side) {
  const auto goes_after = [&](const Array& entries) {
    const Array entry = deciding(entries);
    return side == Side::Right ? ~precedes(keys, entry) : precedes(entry, keys);
  };
  const Array place = minimum(places_in(lazy::as_dense(table), keys, side), table.size() - 1);
  const Array last = broadcast_to(table[-1], keys.shape());
  return where(goes_after(last), table.size(), place + goes_after(take(table, place)));
}

Array compact_by_searching(const std::vector<Array>& operands, const std::vector<double>& attributes) {
  const Composite composite("nonzero", Location::unknown());
  const Array ranks = positions(static_cast<std::int64_t>(attributes[0]), 0, operands[0].device());
  return composite.finish(searchsorted(cumsum(operands[0]), ranks, Side::Right), int64);
}

/// The positions of the true elements of a vector.
Array true_positions(const Array& flags) {
  // So few are sooner read than counted by kernels, which would have to be compiled.
  constexpr std::int64_t most_read = 1 << 16;
  if (flags.size() <= most_read) {
    std::vector<std::uint8_t> bytes(static_cast<std::size_t>(flags.size()));
    lazy::fetch(flags, bytes.data());
    std::vector<std::int64_t> found;
    for (std::size_t element = 0; element < bytes.size(); ++element) {
      if (bytes[element] != 0) found.push_back(static_cast<std::int64_t>(element));
    }
    return array(found, {std::ssize(found)}, flags.device());
  }
  const Array dense = lazy::as_dense(flags);
  eval(dense);
  const std::int64_t whole = (dense.size() - 1) / compacted_block * compacted_block;
  const Array blocks = reshape(dense[Slice{0, whole}], {-1, compacted_block});
  const Array counts = concat({sum(blocks, 1, false, int32), sum(dense[Slice{whole, {}}], 0, true, int32)});
  const std::vector<Array> operands = {dense, cumsum(counts)};
  std::int64_t count = 0;
  lazy::fetch(operands[1][-1], &count);
  if (count == 0) return zeros({0}, int64, flags.device());
  return lazy::call({OperationId::Compact, compact_by_searching, {static_cast<double>(count)}}, operands,
                    lazy::LibraryForm{operands, int64, {count}});
}

/// Of each row along the last axis: the element that sorts first.
Array best_of(Array rows, bool largest) {
  if (is_floating(rows.dtype())) rows = lazy::apply(Primitive::Decide, {rows});
  if (largest) return max(rows, -1);
  if (!is_floating(rows.dtype())) return min(rows, -1);
  const Array is_missing = isnan(rows);
  return where(all(is_missing, -1), max(rows, -1),
               min(where(is_missing, std::numeric_limits<double>::infinity(), rows), -1));
}

/// The first `count` of the stable order of each row. They all lie in the `count` blocks whose best elements
/// sort first, so a long row is read once and little of it is sorted.
Array first_in_order(const Array& rows, std::int64_t count, bool largest) {
  constexpr std::int64_t block = 32;
  const std::int64_t length = rows.shape().back();
  if (length < 4 * block * count) return slice_along(argsort(rows, -1, largest), rows.ndim() - 1, {0, count});
  const std::int64_t whole = length / block * block;
  Shape shape = rows.shape();
  shape.back() = whole / block;
  shape.push_back(block);
  const Array best = best_of(reshape(slice_along(rows, rows.ndim() - 1, {0, whole}), shape), largest);
  const Array chosen = expand_dims(sort(first_in_order(best, count, largest)), -1);
  shape = rows.shape();
  shape.back() = count * block;
  Array candidates = reshape(chosen * block + positions(block, 0, rows.device()), shape);
  shape.back() = length - whole;
  if (length > whole)
    candidates =
        concat({candidates, broadcast_to(positions(length - whole, 0, rows.device()) + whole, shape)}, -1);
  const Array order = argsort(take_along_axis(rows, candidates, -1), -1, largest);
  return take_along_axis(candidates, slice_along(order, rows.ndim() - 1, {0, count}), -1);
}

}  // namespace

TopK top_k(const Operand& x, std::int64_t count, int axis, bool largest) {
  const Operation operation("top_k", x.where());
  const Array rows = moveaxis(x, axis, -1);
  if (count < 0 || count > rows.shape().back())
    fail(ErrorKind::Value,
         text("cannot take {} elements along axis {} of {}", count, axis, describe(as_array(x))));
  Shape shape = rows.shape();
  shape.back() = count;
  const Array order =
      element_count(shape) == 0 ? zeros(shape, int64, rows.device()) : first_in_order(rows, count, largest);
  const Array indices = copy(moveaxis(order, -1, axis));
  return operation.finish(TopK{take_along_axis(x, indices, axis), indices});
}

Array argsort(const Operand& x, int axis, bool descending) {
  const Operation operation(OperationId::Argsort, x.where());
  const Array rows = moveaxis(x, axis, -1);
  if (rows.size() == 0) return operation.finish(zeros_like(x, int64));
  return operation.finish(copy(moveaxis(order_of(deciding(rows), descending), -1, axis)));
}

Array sort(const Operand& x, int axis, bool descending) {
  const Operation operation(OperationId::Sort, x.where());
  const Array rows = moveaxis(x, axis, -1);
  if (rows.size() == 0) return operation.finish(copy(x));
  const Array sorted =
      lazy::call({OperationId::Sort, sort_by_order, {descending ? 1.0 : 0.0}}, {deciding(rows)});
  if (normalize_axis(axis, rows.ndim()) == rows.ndim() - 1) return operation.finish(sorted);
  // Reports show the operation's last step, which should have the axes that the program knows.
  return operation.finish(copy(deciding(moveaxis(sorted, -1, axis))));
}

Array searchsorted(const Operand& sorted, const Operand& values, Side side) {
  const Operation operation(OperationId::Searchsorted, sorted.where());
  // A number keeps its own dtype here, since it may lie outside the range of the array's.
  const auto [table, keys] = Pair(sorted, values, promote_types(dtype_of(sorted), dtype_of(values)));
  if (table.ndim() != 1) fail(ErrorKind::Value, text("can only search a vector, not {}", describe(table)));
  if (table.size() == 0 || keys.size() == 0) return operation.finish(zeros_like(keys, int64));
  constexpr std::int64_t least_for_each_key = 1024;
  if (!is_floating(table.dtype()) || table.size() < least_for_each_key * keys.size())
    return operation.finish(places_in(deciding(table), deciding(keys), side));
  const Composite composite("searchsorted", sorted.where());
  return operation.finish(composite.finish(places_of_few(table, deciding(keys), side), int64));
}

std::vector<Array> nonzero(const Operand& x) {
  const Operation operation("nonzero", x.where());
  const Array mask = converted(as_array(x), bool_);
  if (mask.ndim() == 0) fail(ErrorKind::Value, "a 0-d array has no coordinates; reshape it first");
  Array rest = true_positions(ravel(mask));
  std::vector<Array> coordinates(mask.shape().size());
  for (std::size_t axis = coordinates.size() - 1; axis > 0; --axis) {
    const Pair division(rest, mask.shape()[axis], int64);
    coordinates[axis] = division.apply(Primitive::Remainder);
    rest = division.apply(Primitive::Divide);
  }
  coordinates.front() = rest;
  return operation.finish(coordinates);
}

}  // namespace pellucid
