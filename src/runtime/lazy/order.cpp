#include "runtime/lazy/order.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <limits>
#include <numeric>

#include "pellucid/order.hpp"
#include "runtime/engine.hpp"
#include "runtime/lazy/tracer.hpp"
#include "support/text.hpp"

namespace pellucid {
namespace lazy {
namespace {

/// `layout`, with its axes in the order of falling `keys`.
Layout sorted_by(const Layout& layout, const Strides& keys) {
  std::vector<std::size_t> axes(keys.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](std::size_t axis) { return keys[axis]; });
  Layout sorted{{}, {}, layout.offset};
  for (const std::size_t axis : axes) {
    sorted.shape.push_back(layout.shape[axis]);
    sorted.strides.push_back(layout.strides[axis]);
  }
  return sorted;
}

/// From the place where an element is said to lie to the one where it is stored.
Layout inverse_of(const Layout& order) { return sorted_by(Layout::row_major(order.shape), order.strides); }

Array on_cell_of(const Array& storage, Layout layout, const Array& like) {
  check_shape(layout.shape);
  return Array(
      std::make_shared<Window>(Window{storage.window().cell, std::move(layout), like.window().is_read_only}));
}

/// Gives a view of the cell that the elements have moved to.
const Array& move_elements(const Array& x) {
  const auto held = x.device().engine().lock();
  Cell& cell = *x.window().cell;
  if (cell.alias) return cell.alias->source;
  // An array from outside a function that is being traced must not come to depend on the trace.
  const Tracer* const tracer = runtime::Session::current().tracer();
  std::optional<runtime::CurrentSession> outside;
  if (tracer != nullptr && cell.tracer != tracer->id()) outside.emplace(tracer->outer_session());
  const Array moved = cast(view(x, inverse_of(*cell.order)), x.dtype());
  cell.alias = std::make_shared<Alias>(Alias{view(moved, *cell.order), moved.window().cell->value.load()});
  return cell.alias->source;
}

}  // namespace

Layout stated_layout(const Array& x) {
  const Window& window = x.window();
  if (!window.cell->order) return window.layout;
  if (x.size() == 0) {
    // Its strides still have a say in the order of what it is joined to.
    Layout empty{x.shape(), window.layout.strides};
    for (std::int64_t& stride : empty.strides) stride = window.cell->order->position(std::abs(stride));
    return empty;
  }
  std::optional<Layout> stated = compose(*window.cell->order, window.layout);
  if (!stated) fail(ErrorKind::Unsupported, "this view was made without regard to the order of its array");
  return *std::move(stated);
}

Array stated_view(const Array& x, Layout layout) {
  const Cell& cell = *x.window().cell;
  if (!cell.order) return view(x, std::move(layout));
  if (!cell.alias) {
    if (std::optional<Layout> stored = compose(inverse_of(*cell.order), layout))
      return view(x, *std::move(stored));
  }
  return on_cell_of(move_elements(x), std::move(layout), x);
}

Array stated_storage(const Array& x) {
  const Cell& cell = *x.window().cell;
  return view(x,
              cell.order ? inverse_of(*cell.order) : Layout::row_major({element_count(cell.value->shape)}));
}

Array moved_into_order(const Array& x) {
  return x.window().cell->order ? on_cell_of(move_elements(x), stated_layout(x), x) : x;
}

}  // namespace lazy

Array with_order(const Array& x, const std::vector<int>& axes, Location where) {
  const Operation operation("copy", where);
  std::vector<int> each(x.shape().size());
  std::iota(each.begin(), each.end(), 0);
  if (!std::ranges::is_permutation(axes, each))
    fail(ErrorKind::Value, text("an order must name each axis of {} once", to_string(x.dtype(), x.shape())));
  Layout stated{x.shape(), Strides(axes.size())};
  std::int64_t stride = 1;
  for (std::size_t place = axes.size(); place-- > 0;) {
    stated.strides[axes[place]] = stride;
    stride *= x.shape()[axes[place]];
  }
  if (x.size() == 0) return operation.finish(lazy::cast(x, x.dtype()));

  // The copy of a whole array is stored as that is, however it is transposed, and so takes no work.
  Layout stored = lazy::layout_of(x);
  const Shape whole = x.window().cell->value->shape;
  const bool is_whole = lazy::sorted_by(stored, stored.strides).is_identity(element_count(whole));
  if (!is_whole) stored = Layout::row_major(x.shape());
  const Array copy = lazy::cast(is_whole ? lazy::view(x, Layout::row_major(whole)) : x, x.dtype());
  if (Layout order = lazy::sorted_by(stated, stored.strides); !order.is_dense())
    copy.window().cell->order = std::make_shared<const Layout>(std::move(order));
  return operation.finish(lazy::view(copy, std::move(stored)));
}

bool is_reordered(const Array& x) { return x.window().cell->order != nullptr; }

bool shares_storage(const Array& x) { return x.window().cell.use_count() > 1; }

bool has_row_major_order(const Array& x) {
  const auto falls = [](const Layout& layout) {
    std::int64_t outer = std::numeric_limits<std::int64_t>::max();
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
      if (layout.shape[axis] <= 1) continue;
      if (std::abs(layout.strides[axis]) > outer) return false;
      outer = std::abs(layout.strides[axis]);
    }
    return true;
  };
  const lazy::Window& window = x.window();
  if (window.layout.shape.size() < 2) return true;
  return window.cell->order ? falls(lazy::stated_layout(x)) : falls(window.layout);
}

std::optional<Array> view_in_shape(const Array& x, const Shape& shape, Location where) {
  const Operation operation("reshape", where);
  lazy::check_shape(shape);
  if (element_count(shape) != x.size())
    fail(ErrorKind::Value,
         text("cannot arrange {} as {}", to_string(x.dtype(), x.shape()), to_string(shape)));
  std::optional<Layout> layout = lazy::stated_layout(x).reshaped(shape);
  if (!layout) return std::nullopt;
  return operation.finish(lazy::stated_view(x, *std::move(layout)));
}

void mirror(const Array& x, const Array& source, Location where) {
  const Operation operation("mirror", where);
  lazy::check_same_device(x, source);
  const Array moved = lazy::moved_into_order(x);
  const auto held = x.device().engine().lock();
  lazy::Cell& cell = *moved.window().cell;
  if (source.dtype() != x.dtype() || source.size() != element_count(cell.value->shape) ||
      may_share_memory(x, source))
    fail(ErrorKind::Value, "the source must be another array, of the storage's dtype and size");
  cell.alias = std::make_shared<lazy::Alias>(lazy::Alias{source});
}

}  // namespace pellucid
