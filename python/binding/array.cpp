// The base class of `pellucid.Array`: its properties, subscripts, and copies to and from the host.
#include <algorithm>
#include <span>

#include "define.hpp"

namespace pellucid::python {
namespace {

/// `pellucid.Array`, once it has been defined.
PyTypeObject* array_type = nullptr;

std::optional<std::int64_t> slice_bound(PyObject* bound) {
  if (bound == Py_None) return std::nullopt;
  const Py_ssize_t value = PyNumber_AsSsize_t(bound, nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::clamp<std::int64_t>(value, -2 * max_elements, 2 * max_elements);
}

std::optional<BasicIndex> basic_index(nb::handle entry) {
  PyObject* const raw = entry.ptr();
  if (PySlice_Check(raw)) {
    const auto* slice = reinterpret_cast<PySliceObject*>(raw);
    return Slice{slice_bound(slice->start), slice_bound(slice->stop), slice_bound(slice->step).value_or(1)};
  }
  if (raw == Py_None) return newaxis;
  if (raw == Py_Ellipsis) return ellipsis;
  // Arrays have `__index__` too, and differ from integers in being sequences.
  if (PyBool_Check(raw) || PyIndex_Check(raw) == 0 || PySequence_Check(raw) != 0 ||
      handle_of(entry) != nullptr) {
    return std::nullopt;
  }
  const Py_ssize_t value = PyNumber_AsSsize_t(raw, PyExc_IndexError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return std::int64_t{value};
}

std::span<PyObject* const> entries_of(PyObject* const& key) {
  if (!PyTuple_Check(key)) return {&key, 1};
  return {&PyTuple_GET_ITEM(key, 0), static_cast<std::size_t>(PyTuple_GET_SIZE(key))};
}

/// The subscript, if it gives a view.
std::optional<std::vector<BasicIndex>> basic_subscript(PyObject* key) {
  std::vector<BasicIndex> entries;
  entries.reserve(entries_of(key).size());
  for (PyObject* const entry : entries_of(key)) {
    const std::optional<BasicIndex> index = basic_index(entry);
    if (!index) return std::nullopt;
    entries.push_back(*index);
  }
  return entries;
}

Index any_index(nb::handle entry, const Array& x) {
  if (const auto basic = basic_index(entry))
    return std::visit([](auto index) { return Index(index); }, *basic);
  if (const Handle* handle = handle_of(entry)) return handle->array;
  const nb::object indices = call_python(hook("as_indices"), entry, Device(x.device()));
  if (const Handle* handle = handle_of(indices)) return handle->array;
  const Bytes bytes(indices, false);
  const auto* first = static_cast<const std::int64_t*>(bytes.data());
  return IndexList{{first, first + bytes.size() / sizeof(*first)},
                   Reader().read<Shape>(indices.attr("shape"))};
}

std::vector<Index> any_subscript(PyObject* key, const Array& x) {
  std::vector<Index> indices;
  for (PyObject* const entry : entries_of(key)) indices.push_back(any_index(entry, x));
  return indices;
}

/// In NumPy `a[k]`, with `k` a scalar such as an argmax, is a view. Only the host can make one, so such
/// numbers are read, unless the subscript picks a single element or gives a copy anyway.
void read_numbers_that_make_a_view(PyObject* key, const Array& x, std::vector<Index>& indices) {
  std::vector<std::size_t> numbers;
  int integers = 0;
  for (std::size_t position = 0; position < indices.size(); ++position) {
    const Handle* handle = handle_of(entries_of(key)[position]);
    if (handle != nullptr && handle->is_number && is_integer(handle->array.dtype())) {
      numbers.push_back(position);
    } else if (std::holds_alternative<Array>(indices[position]) ||
               std::holds_alternative<IndexList>(indices[position])) {
      return;
    }
    integers += handle != nullptr || std::holds_alternative<std::int64_t>(indices[position]) ? 1 : 0;
  }
  if (integers == x.ndim() && integers == std::ssize(indices)) return;
  for (const std::size_t position : numbers)
    indices[position] = Reader().read<std::int64_t>(entries_of(key)[position]);
}

nb::object get_item(const Array& x, PyObject* key) {
  if (auto basic = basic_subscript(key)) {
    const bool names_each_axis =
        std::ssize(*basic) == x.ndim() && std::ranges::none_of(*basic, [](const auto& entry) {
          return std::holds_alternative<Ellipsis>(entry);
        });
    Array view = x[std::move(*basic)];
    // One element is a scalar in NumPy, which later writes to the array leave alone.
    return names_each_axis && view.ndim() == 0 ? wrap(copy(view), true) : wrap(std::move(view), false);
  }
  std::vector<Index> indices = any_subscript(key, x);
  read_numbers_that_make_a_view(key, x, indices);
  return ordered_as_chosen(without_gil([&] { return get(x, indices); }), x, indices, entries_of(key));
}

nb::object set_item(const Array& x, PyObject* key, PyObject* object) {
  if (object == nullptr) throw Error(ErrorKind::Value, "cannot delete the elements of an array");
  // A list or a string is parsed straight into the array's dtype, as in NumPy.
  const bool is_parsed = PyList_Check(object) || PyTuple_Check(object) || PyUnicode_Check(object);
  const nb::object given =
      is_parsed ? call_python(hook("as_array"), nb::handle(object), Device(x.device()), to_python(x.dtype()))
                : nb::borrow(object);
  const auto value = Reader{&x}.read<Operand>(given);
  if (auto basic = basic_subscript(key)) {
    const Operation operation("assign", Location::unknown());
    copyto(x[std::move(*basic)], value, Casting::Unsafe);
  } else {
    const std::vector<Index> indices = any_subscript(key, x);
    without_gil([&] { set(x, indices, value); });
  }
  return nb::none();
}

const Array& array_of(PyObject* self) {
  if (const Handle* handle = handle_of(self)) return handle->array;
  throw Error(ErrorKind::Type, "arrays are made by functions such as asarray, not by calling their class");
}

/// NumPy's `shuffle` takes what is no ndarray for a list, and swaps its rows as `x[i], x[j] = x[j], x[i]`.
/// Rows are views, so that would lose row `i`. The same line in Python loses it in NumPy too, and must here.
/// Only compiled code takes a row and assigns to it within one instruction of the interpreter.
class CompiledSwap {
 public:
  void note_taken(PyObject* self, PyObject* key, PyObject* row) {
    taken_ = step_for(self, key);
    row_ = row;
    displaced_ = {};
  }

  /// What is to be assigned in place of `value`.
  nb::object value_for(PyObject* self, PyObject* key, PyObject* value) {
    const Step step = step_for(self, key);
    const Array displaced = std::exchange(displaced_, {});
    if (step.place != taken_.place) return nb::borrow(value);
    if (value == row_ && displaced.defined()) return to_python(displaced);
    const Handle* const given = handle_of(value);
    const Array& x = array_of(self);
    if (step.index == taken_.index && value != row_ && given != nullptr && may_share_memory(given->array, x))
      displaced_ = copy(x[step.index]);
    return nb::borrow(value);
  }

  static bool could_be(PyObject* self, PyObject* key) {
    return PyLong_CheckExact(key) && array_of(self).ndim() > 1;
  }

 private:
  /// Its pointers are only compared.
  struct Step {
    std::tuple<PyObject*, PyFrameObject*, int> place;
    std::int64_t index;
  };

  static Step step_for(PyObject* self, PyObject* key) {
    PyFrameObject* const frame = PyEval_GetFrame();
    return {{self, frame, frame != nullptr ? PyFrame_GetLasti(frame) : -1}, PyNumber_AsSsize_t(key, nullptr)};
  }

  Step taken_ = {};
  PyObject* row_ = nullptr;
  Array displaced_;
};
thread_local CompiledSwap compiled_swap;

PyObject* subscript_slot(PyObject* self, PyObject* key) {
  return in_slot([&] {
    nb::object item = get_item(array_of(self), key);
    if (CompiledSwap::could_be(self, key)) compiled_swap.note_taken(self, key, item.ptr());
    return item;
  });
}

int assign_subscript_slot(PyObject* self, PyObject* key, PyObject* value) {
  const auto assign = [&] {
    const bool may_swap = value != nullptr && CompiledSwap::could_be(self, key);
    return set_item(array_of(self), key, may_swap ? compiled_swap.value_for(self, key, value).ptr() : value);
  };
  return nb::steal(in_slot(assign)).is_valid() ? 0 : -1;
}

void require_size(const Bytes& bytes, std::size_t size) {
  if (bytes.size() != size) throw Error(ErrorKind::Value, "the buffer is not the size of the array");
}

void read_into(const Handle& self, nb::handle destination, const char* reader) {
  const Bytes bytes(destination, true);
  require_size(bytes, self.array.nbytes());
  const Location where = user_line();
  const Operation operation(*reader == '\0' ? "read" : intern(std::string("read by ") + reader), where);
  without_gil([&] { self.array.read(bytes.data(), where); });
}

nb::object upload(nb::handle source, nb::handle device, nb::handle name) {
  const Reader reader;
  const auto dtype = reader.read<DType>(source.attr("dtype"));
  const auto shape = reader.read<Shape>(source.attr("shape"));
  const Bytes bytes(source, false);
  require_size(bytes, static_cast<std::size_t>(element_count(shape)) * size_of(dtype));
  return to_python(from_host(bytes.data(), dtype, shape, reader.read<Device>(device),
                             reader.read<std::string>(name), user_line()));
}

void combine_at(const Handle& self, nb::handle key, nb::handle value, int combine) {
  const Caller caller(user_line());
  set(self.array, any_subscript(key.ptr(), self.array), Reader{&self.array}.read<Operand>(value),
      static_cast<Combine>(combine));
}

}  // namespace

Handle* handle_of(nb::handle object) {
  if (array_type == nullptr || !PyObject_TypeCheck(object.ptr(), array_type) || !nb::inst_ready(object))
    return nullptr;
  return nb::inst_ptr<Handle>(object);
}

nb::object wrap(Array&& array, bool is_number) {
  nb::object object = nb::inst_alloc(reinterpret_cast<PyObject*>(array_type));
  const bool owns_memory = !shares_storage(array);
  new (nb::inst_ptr<Handle>(object)) Handle{std::move(array), is_number, owns_memory};
  nb::inst_mark_ready(object);
  return object;
}

void bind_array(nb::module_& module) {
  static std::vector<PyType_Slot> slots = operator_slots();
  slots.push_back({Py_mp_subscript, reinterpret_cast<void*>(subscript_slot)});
  slots.push_back({Py_mp_ass_subscript, reinterpret_cast<void*>(assign_subscript_slot)});
  slots.push_back({0, nullptr});

  nb::class_<Handle>(module, "ArrayBase", nb::type_slots(slots.data()), nb::is_weak_referenceable())
      .def_prop_rw(
          "shape", [](const Handle& self) { return to_python(self.array.shape()); },
          [](Handle& self, nb::handle shape) {
            const Location where = user_line();
            self.array = reshape_in_order({self.array, where}, Reader().read<Shape>(shape), false, where);
          },
          nb::for_getter(nb::sig("def shape(self, /) -> tuple[int, ...]")),
          nb::for_setter(nb::sig("def shape(self, shape: ShapeLike, /) -> None")))
      .def_prop_ro(
          "dtype", [](const Handle& self) { return to_python(self.array.dtype()); },
          nb::sig("def dtype(self, /) -> numpy.dtype[Any]"))
      .def_prop_ro("ndim", [](const Handle& self) { return self.array.ndim(); })
      .def_prop_ro("size", [](const Handle& self) { return self.array.size(); })
      .def_prop_ro("nbytes", [](const Handle& self) { return self.array.nbytes(); })
      .def_prop_ro("device", [](const Handle& self) { return Device(self.array.device()); })
      .def_rw("_is_number", &Handle::is_number)
      .def_rw("_owns_memory", &Handle::owns_memory)
      .def(
          "_become", [](Handle& self, const Handle& other) { self.array = other.array; },
          nb::sig("def _become(self, other: Array, /) -> None"))
      .def("_read_into", read_into,
           nb::sig("def _read_into(self, destination: HostArray, reader: str, /) -> None"))
      .def("_combine_at", combine_at, nb::arg("key").none(), nb::arg("value"), nb::arg("combine"),
           nb::sig("def _combine_at(self, key: Any, value: ArrayLike, combine: int) -> None"));

  declare(module, "set_array_type(array_type: type[ArrayBase], /) -> None",
          [](nb::type_object type) { array_type = reinterpret_cast<PyTypeObject*>(type.release().ptr()); });
  declare(
      module, "is_array(object: Any) -> TypeGuard[Array]",
      [](nb::handle object) { return handle_of(object) != nullptr; }, nb::arg("object").none());
  declare(module, "upload(source: HostArray, device: DeviceLike, name: str) -> Array", upload,
          nb::arg("source"), nb::arg("device").none(), nb::arg("name"));
  define<Call::Waits>(module, "item", +[](const Array& x, Location where) { return x.scalar(where); }, "x");
  define<Call::Waits>(
      module, "to_device",
      +[](const Array& x, const Device& device, Location where) { return x.to(device, where); }, "x, device");
  define(module, "may_share_memory", may_share_memory, "a, b");
}

}  // namespace pellucid::python
