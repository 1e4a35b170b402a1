#include "order.hpp"

#include <cstdlib>
#include <functional>
#include <numeric>

#include "define.hpp"

namespace pellucid::python {
namespace {

/// How far apart an operand's elements lie along each of a result's `rank` axes; 0 where it does not move.
Shape distances_of(const Shape& shape, const Shape& strides, int rank) {
  Shape distances(rank, 0);
  for (std::size_t back = 1; back <= std::min(shape.size(), distances.size()); ++back) {
    const std::size_t axis = shape.size() - back;
    distances[distances.size() - back] = shape[axis] > 1 ? std::abs(strides[axis]) : 0;
  }
  return distances;
}

/// The axes as NumPy's iterator nests them, the outermost first. One goes inside a later one only if some
/// operand says so, and none says otherwise.
std::vector<int> nesting_of(const std::vector<Shape>& operands, int rank) {
  std::vector<int> axes;
  for (int axis = rank - 1; axis >= 0; --axis) {
    auto place = axes.begin();
    for (auto inner = axes.begin(); inner != axes.end(); ++inner) {
      const auto has_say = [&](const Shape& steps) { return steps[axis] != 0 && steps[*inner] != 0; };
      const auto objects = [&](const Shape& steps) { return has_say(steps) && steps[*inner] <= steps[axis]; };
      if (std::ranges::any_of(operands, objects)) break;
      if (std::ranges::any_of(operands, has_say)) place = inner + 1;
    }
    axes.insert(place, axis);
  }
  return axes;
}

Array in_this_order(Array&& result, const std::vector<int>& axes) {
  if (std::ranges::is_sorted(axes) && has_row_major_order(result)) return std::move(result);
  return with_order(result, axes, Location::unknown());
}

/// What is left of `x` once the arrays in a subscript have chosen, and where their axes go among its own.
struct Unchosen {
  Shape shape;
  Shape strides;
  int place = 0;
};

Unchosen unchosen_of(const Array& x, const std::vector<Index>& indices) {
  std::vector<BasicIndex> basic;
  int runs = 0;
  bool in_run = false;
  int before = 0;
  int after = 0;
  bool ellipsis_leads = false;
  for (const Index& index : indices) {
    const auto* array = std::get_if<Array>(&index);
    const bool is_ellipsis = std::holds_alternative<Ellipsis>(index);
    const bool chooses =
        !is_ellipsis && !std::holds_alternative<Slice>(index) && !std::holds_alternative<NewAxis>(index);
    runs += chooses && !in_run ? 1 : 0;
    in_run = chooses;
    if (chooses) {
      basic.insert(basic.end(), array != nullptr && array->dtype() == bool_ ? array->ndim() : 1,
                   std::int64_t{0});
    } else if (is_ellipsis) {
      basic.emplace_back(ellipsis);
      ellipsis_leads = runs == 0;
    } else {
      const auto* slice = std::get_if<Slice>(&index);
      basic.push_back(slice != nullptr ? BasicIndex(*slice) : newaxis);
      ++(runs == 0 ? before : after);
    }
  }
  const Array rest = x[std::move(basic)];
  if (ellipsis_leads) before = rest.ndim() - after;
  return {rest.shape(), strides_of(rest), runs > 1 ? 0 : before};
}

Array ravel_in_order(const Operand& x, Location where) {
  if (x.is_scalar() || !is_reordered(x.array())) return ravel(x);
  const Shape shape{x.array().size()};
  const std::optional<Array> view = view_in_shape(x.array(), shape, where);
  return view && (shape[0] == 1 || strides_of(*view)[0] == 1) ? *view : reshape(x, shape, true);
}

}  // namespace

Array reshape_in_order(const Operand& x, const Shape& shape, std::optional<bool> copy, Location where) {
  if (x.is_scalar() || !is_reordered(x.array())) return reshape(x, shape, copy);
  Array copied = reshape(x, shape, true);
  if (copy.value_or(false)) return copied;
  if (std::optional<Array> view = view_in_shape(x.array(), copied.shape(), where)) return *std::move(view);
  if (copy)
    throw Error(ErrorKind::Value, "reshape: an array with these strides needs a copy to take that shape");
  return copied;
}

Array ordered_as_ufunc(Array&& result, const std::vector<Array>& operands, int core_axes) {
  const int rank = result.ndim() - core_axes;
  std::vector<Shape> distances;
  for (const Array& operand : operands) {
    Shape shape = operand.shape();
    Shape strides = strides_of(operand);
    shape.resize(core_axes > 0 ? std::max(operand.ndim() - 2, 0) : shape.size());
    strides.resize(shape.size());
    distances.push_back(distances_of(shape, strides, rank));
  }
  std::vector<int> axes = nesting_of(distances, rank);
  for (int axis = rank; axis < result.ndim(); ++axis) axes.push_back(axis);
  return in_this_order(std::move(result), axes);
}

bool is_large_temporary(nb::handle operand) {
  constexpr std::int64_t least_bytes = 256 << 10;
#if PY_VERSION_HEX >= 0x030E0000
  if (PyUnstable_Object_IsUniqueReferencedTemporary(operand.ptr()) == 0) return false;
#else
  if (Py_REFCNT(operand.ptr()) != 1) return false;
#endif
  const Handle* handle = handle_of(operand);
  return handle != nullptr && handle->owns_memory && handle->array.ndim() > 1 &&
         std::cmp_greater_equal(handle->array.nbytes(), least_bytes);
}

nb::object ordered_as_chosen(Array&& result, const Array& x, const std::vector<Index>& indices,
                             std::span<PyObject* const> key) {
  if (result.ndim() < 2 || result.size() == 0) return wrap_computed(std::move(result));
  const auto chooses = [](const Index& index) {
    return std::holds_alternative<Array>(index) || std::holds_alternative<IndexList>(index);
  };
  if (std::ranges::none_of(indices, chooses)) return wrap_computed(std::move(result));
  // The usual case: one array picks whole rows.
  if (indices.size() == 1 && x.ndim() > 1 && x.shape().back() > 1 && has_row_major_order(x))
    return wrap_computed(std::move(result));
  // The chosen axes lie outermost, and the rest keep their order. Only with no rest do the indices have a
  // say.
  const Unchosen rest = unchosen_of(x, indices);
  const int kept = static_cast<int>(rest.shape.size());
  const int chosen = result.ndim() - kept;
  std::vector<Shape> distances;
  for (std::size_t position = 0; element_count(rest.shape) == 1 && position < indices.size(); ++position) {
    const auto* array = std::get_if<Array>(&indices[position]);
    const auto* list = std::get_if<IndexList>(&indices[position]);
    if (array != nullptr && array->dtype() != bool_)
      distances.push_back(distances_of(array->shape(), strides_of(*array), chosen));
    if (list != nullptr && list->shape && list->shape->size() > 1) {
      const nb::object strides = call_python(hook("index_strides"), nb::handle(key[position]));
      distances.push_back(distances_of(*list->shape, Reader().read<Shape>(strides), chosen));
    }
  }
  std::vector<int> axes = nesting_of(distances, chosen);
  for (int& axis : axes) axis += rest.place;
  std::vector<int> others(kept);
  std::iota(others.begin(), others.end(), 0);
  std::ranges::stable_sort(others, std::greater(), [&](int axis) { return std::abs(rest.strides[axis]); });
  for (const int axis : others) axes.push_back(axis < rest.place ? axis : axis + chosen);
  nb::object ordered = wrap_computed(in_this_order(std::move(result), axes));
  handle_of(ordered)->owns_memory = rest.place == 0;  // NumPy moves the chosen axes in a view.
  return ordered;
}

Array ordered_by_rule(Array&& result, const char* name, nb::handle arguments) {
  return Reader().read<Array>(
      call_python(hook("order_result"), name, to_python(std::move(result)), arguments));
}

void bind_order(nb::module_& module) {
  define(module, "reshape", reshape_in_order, "x, shape, copy");
  define(module, "ravel", ravel_in_order, "x");
  define(module, "with_order", with_order, "x, axes");
  define(module, "is_reordered", is_reordered, "x");
  declare(module, "has_row_major_order(x: Array, /) -> bool",
          [](const Handle& x) { return has_row_major_order(x.array); });
  define(module, "mirror", mirror, "x, source");
}

}  // namespace pellucid::python
