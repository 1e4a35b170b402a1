#include "runtime/lazy/alias.hpp"

#include "core/scalar_math.hpp"

#include "runtime/lazy/order.hpp"
#include "support/text.hpp"

namespace pellucid::lazy {
namespace {

Array flat(const Array& x) { return wrap(elements_of(x), x.device(), {x.size()}); }

/// The bytes of the vector `x`, as a vector of `dtype`. Every device is little-endian.
Array reinterpreted(const Array& x, DType dtype) {
  if (dtype == x.dtype()) return cast(x, dtype);
  const DType from = unsigned_like(x.dtype());
  const DType to = unsigned_like(dtype);
  Array bits = x.dtype() == bool_ ? cast(x, from) : bitcast(x, from);
  if (from != to) {
    const bool splits = size_of(from) > size_of(to);
    const DType wide = splits ? from : to;
    const auto narrow_bytes = static_cast<std::int64_t>(size_of(splits ? to : from));
    const std::int64_t parts = static_cast<std::int64_t>(size_of(wide)) / narrow_bytes;
    const Array shifts = apply(Primitive::Multiply, {cast(iota(parts, x.device()), wide),
                                                     constant(8 * narrow_bytes, wide, {}, x.device())});
    const Array rows =
        view(bits, Layout::row_major(splits ? Shape{x.size(), 1} : Shape{x.size() / parts, parts}));
    bits = flat(splits ? cast(apply(Primitive::ShiftRight, {rows, shifts}), to)
                       : reduce(Primitive::Add, apply(Primitive::ShiftLeft, {cast(rows, to), shifts}), {1}));
  }
  return dtype == bool_ ? cast(bits, dtype) : bitcast(bits, dtype);
}

}  // namespace

void refresh_alias(Cell& cell) {
  Alias& alias = *cell.alias;
  const NodeRef source = cell_of(alias.source).value.load();
  // Another library may have written to shared memory since the last operation.
  const std::uint64_t operation = attribution().site.operation;
  if (source && source == alias.seen.lock() &&
      (!source->may_be_shared || (operation != 0 && operation == alias.operation)))
    return;
  const Array fresh = reinterpreted(alias.source, cell.value.dtype());
  cell.value.store(elements_of(fresh));
  if (has_moved(cell)) cell.shadow = fresh.window().cell->shadow;
  alias.seen = source;
  alias.operation = operation;
}

void write_back(Cell& cell) {
  if (!cell.alias) return;
  const Array& source = cell.alias->source;
  const bool is_same_dtype = cell.value.dtype() == source.dtype();
  Array written = wrap(cell.value.load(), cell.device,
                       is_same_dtype ? source.shape() : Shape{element_count(cell.value->shape)});
  if (has_moved(cell)) written.window().cell->shadow = cell.shadow;
  if (written.dtype() == bool_ && !is_same_dtype) {
    // Any byte but 0 reads as true, and one whose truth is the same keeps its value.
    const Array before = reinterpreted(source, uint8);
    written = apply(Primitive::Select,
                    {apply(Primitive::Equal, {cast(before, bool_), written}), before, cast(written, uint8)});
  }
  cell.alias->seen.reset();
  write(source, reinterpreted(written, source.dtype()));
}

const Cell& root_of(const Array& x) {
  const Cell& cell = *x.window().cell;
  return cell.alias ? root_of(cell.alias->source) : cell;
}

Array view_as(const Array& x, DType dtype) {
  const auto from = static_cast<std::int64_t>(size_of(x.dtype()));
  const auto to = static_cast<std::int64_t>(size_of(dtype));
  Layout layout = layout_of(x);
  if (dtype == x.dtype()) return view(x, layout);
  if (x.window().cell->order) return view_as(moved_into_order(x), dtype);
  if (from != to &&
      (x.ndim() == 0 || (layout.shape.back() > 1 && layout.strides.back() != 1 && x.size() > 0) ||
       layout.shape.back() * from % to != 0)) {
    fail(ErrorKind::Value,
         text("cannot view {} as {}: its last axis must be a whole number of those, with no gaps",
              to_string(x.dtype(), x.shape()), name_of(dtype)));
  }
  const std::int64_t first = x.size() == 0 ? 0 : layout.lowest();
  const std::int64_t count = x.size() == 0 ? 0 : layout.highest() - first + 1;
  for (std::size_t axis = 0; from != to && axis < layout.shape.size(); ++axis) {
    const bool is_last = axis + 1 == layout.shape.size();
    if (!is_last && layout.shape[axis] > 1 && layout.strides[axis] * from % to != 0) {
      fail(ErrorKind::Value, text("cannot view {} as {}: its rows are not a whole number of those apart",
                                  to_string(x.dtype(), x.shape()), name_of(dtype)));
    }
    if (is_last) layout.shape[axis] = layout.shape[axis] * from / to;
    layout.strides[axis] = is_last ? 1 : layout.strides[axis] * from / to;
  }
  if (count == 0) return uninitialized(dtype, layout.shape, x.device());
  layout.offset = (layout.offset - first) * from / to;

  cell_of(x).shadow.reset();  // What is written through the view could not be followed.
  // Its first use replaces this value.
  const Array whole = wrap(new_node(Kind::Uninitialized, dtype, {count * from / to}), x.device());
  const std::shared_ptr<Cell>& cell = whole.window().cell;
  cell->alias = std::make_shared<Alias>(Alias{view(x, Layout{{count}, {1}, first})});
  return Array(std::make_shared<Window>(Window{cell, std::move(layout), x.window().is_read_only}));
}

}  // namespace pellucid::lazy
