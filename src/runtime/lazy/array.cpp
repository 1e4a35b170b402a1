// The members of Array that need no device: its description, and basic indexing.
#include "pellucid/array.hpp"

#include <algorithm>

#include "pellucid/scope.hpp"
#include "runtime/lazy/order.hpp"
#include "support/text.hpp"

namespace pellucid {
namespace {

/// Appends the part of an axis that `slice` selects, by Python's rules.
void add_slice(Layout& result, const Slice& slice, std::int64_t extent, std::int64_t stride) {
  if (slice.step == 0) fail(ErrorKind::Value, "a slice's step cannot be zero");
  const std::int64_t step = std::clamp(slice.step, -max_elements, max_elements);
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = low + extent;
  const auto bound = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
    return given ? std::clamp(*given < 0 ? *given + extent : *given, low, high) : otherwise;
  };
  const std::int64_t start = bound(slice.start, step > 0 ? low : high);
  const std::int64_t stop = bound(slice.stop, step > 0 ? high : low);
  const std::int64_t count = std::max<std::int64_t>(0, (stop - start + step - (step > 0 ? 1 : -1)) / step);
  result.shape.push_back(count);
  result.strides.push_back(count > 1 ? stride * step : stride);
  if (count > 0) result.offset += start * stride;
}

/// The addresses from its lowest element to the end of its highest, in memory that is or was shared.
std::pair<device::Address, device::Address> shared_bytes(const Array& x) {
  const device::Address start = x.window().cell->value->storage.buffer->address();
  const Layout& layout = x.window().layout;
  return {start + layout.lowest() * size_of(x.dtype()), start + (layout.highest() + 1) * size_of(x.dtype())};
}

}  // namespace

const lazy::Window& Array::window() const {
  if (!window_) fail(ErrorKind::Value, "the array is undefined: it was default-constructed or moved from");
  return *window_;
}

DType Array::dtype() const { return window().cell->value.dtype(); }
const Shape& Array::shape() const { return window().layout.shape; }
const Device& Array::device() const { return window().cell->device; }

Array Array::operator[](const Subscript& subscript) const {
  // Through an alias, a write to one element would copy them all.
  if (lazy::has_moved(*window().cell)) return lazy::moved_into_order(*this)[subscript];
  const Operation operation("index", subscript.where);
  const Layout& source = window().layout;
  std::size_t consumed = 0;
  std::size_t ellipses = 0;
  for (const BasicIndex& entry : subscript.entries) {
    ellipses += std::holds_alternative<Ellipsis>(entry) ? 1 : 0;
    consumed += std::holds_alternative<Slice>(entry) || std::holds_alternative<std::int64_t>(entry) ? 1 : 0;
  }
  if (ellipses > 1) fail(ErrorKind::Index, "a subscript can have only one ellipsis");
  if (consumed > source.shape.size()) {
    fail(ErrorKind::Index,
         text("too many indices for {}: {} were given", to_string(dtype(), shape()), consumed));
  }

  Layout result{{}, {}, source.offset};
  std::size_t axis = 0;
  const auto keep_axes_until = [&](std::size_t end) {
    for (; axis < end; ++axis) add_slice(result, {}, source.shape[axis], source.strides[axis]);
  };
  for (const BasicIndex& entry : subscript.entries) {
    if (const auto* slice = std::get_if<Slice>(&entry)) {
      add_slice(result, *slice, source.shape[axis], source.strides[axis]);
      ++axis;
    } else if (const auto* index = std::get_if<std::int64_t>(&entry)) {
      const std::int64_t extent = source.shape[axis];
      if (*index < -extent || *index >= extent) {
        fail(ErrorKind::Index,
             text("index {} is out of bounds for axis {} of {}", *index, axis, to_string(dtype(), shape())));
      }
      result.offset += (*index < 0 ? *index + extent : *index) * source.strides[axis++];
    } else if (std::holds_alternative<NewAxis>(entry)) {
      add_slice(result, {}, 1, 0);
    } else {
      keep_axes_until(axis + source.shape.size() - consumed);
    }
  }
  keep_axes_until(source.shape.size());
  return operation.finish(lazy::view(*this, std::move(result)));
}

bool has_same_value(const Array& a, const Array& b) {
  return lazy::cell_of(a).value.load() == lazy::cell_of(b).value.load();
}

bool may_share_memory(const Array& a, const Array& b) {
  const lazy::Cell& first = *a.window().cell;
  const lazy::Cell& second = *b.window().cell;
  if (&first == &second) return !disjoint(a.window().layout, b.window().layout);
  if (a.size() == 0 || b.size() == 0) return false;
  if (lazy::has_moved(first) || lazy::has_moved(second)) {
    const auto latest = [](const Array& x) {
      return lazy::has_moved(*x.window().cell) ? lazy::moved_into_order(x) : x;
    };
    return may_share_memory(latest(a), latest(b));
  }
  if (first.alias) return may_share_memory(first.alias->source, b);
  if (second.alias) return may_share_memory(a, second.alias->source);
  if (!first.value->may_be_shared || !second.value->may_be_shared) return false;
  const auto [a_begin, a_end] = shared_bytes(a);
  const auto [b_begin, b_end] = shared_bytes(b);
  return a_begin < b_end && b_begin < a_end;
}

}  // namespace pellucid
