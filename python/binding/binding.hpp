// What the files of the extension module share: the array object, and conversions to and from Python.
#pragma once

#include <nanobind/nanobind.h>

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "gil.hpp"
#include "pellucid/pellucid.hpp"

namespace pellucid::python {

namespace nb = nanobind;

template <class T, class... Others>
inline constexpr bool is_one_of = (std::is_same_v<T, Others> || ...);

/// The state of a `pellucid.Array`, whose methods are written in Python.
struct Handle {
  Array array;
  /// It stands where NumPy gives a scalar, so `+=` rebinds the name rather than writing.
  bool is_number = false;
  /// It was not made as a view, so NumPy could reuse its memory.
  bool owns_memory = false;
};

/// Null unless `object` is a `pellucid.Array`.
Handle* handle_of(nb::handle object);
nb::object wrap(Array&& array, bool is_number);
/// For results that NumPy makes scalars of when they are 0-d.
inline nb::object wrap_computed(Array&& array) {
  const bool is_number = array.ndim() == 0;
  return wrap(std::move(array), is_number);
}

/// The innermost Python line that is in neither Pellucid nor NumPy.
Location user_line();
/// All such lines, innermost first.
std::vector<Location> user_stack();
void skip_frames_under(std::string folder);

/// What the package has given to `set_hook`. This module imports nothing of the package.
nb::object hook(const char* name);
void set_hook(const char* name, nb::handle object);
/// Makes the exception in flight Python's current one.
void raise_in_python() noexcept;

/// The bytes of a C-contiguous NumPy array.
class Bytes {
 public:
  Bytes(nb::handle array, bool writable);
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes() { PyBuffer_Release(&view_); }
  void* data() const { return view_.buf; }
  std::size_t size() const { return static_cast<std::size_t>(view_.len); }

 private:
  Py_buffer view_{};
};

/// A Python bool, float, or int of up to 64 bits. NumPy's scalars are not among them: they have dtypes.
std::optional<Scalar> plain_number(nb::handle object);

/// Converts arguments, raising what NumPy would. A list or a NumPy array goes to the device of `like`.
struct Reader {
  const Array* like = nullptr;

  template <class T>
  T read(nb::handle object) const {
    return read(object, std::type_identity<T>{});
  }

 private:
  template <class T>
  using As = std::type_identity<T>;

  static bool read(nb::handle object, As<bool>);
  static int read(nb::handle object, As<int>);
  static std::int64_t read(nb::handle object, As<std::int64_t>);
  static double read(nb::handle object, As<double>);
  static std::string_view read(nb::handle object, As<std::string_view>);
  static std::string read(nb::handle object, As<std::string>);
  static Scalar read(nb::handle object, As<Scalar>);
  static DType read(nb::handle object, As<DType>);
  static Device read(nb::handle object, As<Device>);
  Axes read(nb::handle object, As<Axes>) const;
  Array read(nb::handle object, As<Array>) const;
  Operand read(nb::handle object, As<Operand>) const;
  NamedArray read(nb::handle object, As<NamedArray>) const {
    return {read<std::string>(object[0]), read<Array>(object[1])};
  }

  /// The Python side passes an enumerator as its position.
  template <class T>
    requires std::is_enum_v<T>
  T read(nb::handle object, As<T>) const {
    return static_cast<T>(read<int>(object));
  }
  template <class T>
  std::optional<T> read(nb::handle object, As<std::optional<T>>) const {
    if (object.is_none()) return std::nullopt;
    return read<T>(object);
  }
  template <class First, class Second>
  std::pair<First, Second> read(nb::handle object, As<std::pair<First, Second>>) const {
    return {read<First>(object[0]), read<Second>(object[1])};
  }
  /// One integer stands for a list of it, as in a shape.
  template <class T>
  std::vector<T> read(nb::handle object, As<std::vector<T>>) const {
    if constexpr (std::is_integral_v<T>) {
      if (!has_items(object)) return {read<T>(object)};
    }
    std::vector<T> items;
    for (const nb::handle item : object) items.push_back(read<T>(item));
    return items;
  }
  static bool has_items(nb::handle object);
};

/// A reader whose `like` is the first array among `objects`, or in a list among them.
Reader reader_for(nb::handle objects);

inline nb::object to_python(Array array) { return wrap(std::move(array), false); }
inline nb::object to_python(bool value) { return nb::bool_(value); }
template <std::integral T>
nb::object to_python(T value) {
  return nb::int_(value);
}
inline nb::object to_python(double value) { return nb::float_(value); }
/// Bytes that are not UTF-8, as in some paths, survive as `os.fsdecode` keeps them.
nb::object to_python(const std::string& value);
nb::object to_python(Scalar value);
nb::object to_python(DType dtype);
nb::object to_python(const TopK& top);
nb::object to_python(const Unique& unique);
nb::object to_python(const UniqueCounts& unique);
nb::object to_python(const NamedArray& named);
inline nb::object to_python(FaultKind kind) { return to_python(std::string(name_of(kind))); }
/// These two are given the text of their lines.
nb::object to_python(Finding finding);
nb::object to_python(Report report);
template <class T>
concept is_bound =
    is_one_of<T, Device, ChainLink, StackFrame, KernelThread, KernelFinding, Explanation, MemoryHolder>;
template <is_bound T>
nb::object to_python(const T& bound) {
  return nb::cast(bound, nb::rv_policy::copy);
}
template <class T>
nb::object to_python(const std::optional<T>& value) {
  return value ? to_python(*value) : nb::none();
}
template <class T>
nb::object to_python(const std::vector<T>& items) {
  nb::object tuple = nb::steal(PyTuple_New(std::ssize(items)));
  if (!tuple.is_valid()) throw nb::python_error();
  Py_ssize_t position = 0;
  for (const T& item : items) PyTuple_SET_ITEM(tuple.ptr(), position++, to_python(item).release().ptr());
  return tuple;
}

void bind_array(nb::module_& module);
void bind_debug(nb::module_& module);
void bind_distributed(nb::module_& module);
void bind_elementwise(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_inspection(nb::module_& module);
void bind_interop(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_model(nb::module_& module);
void bind_nn(nb::module_& module);
void bind_order(nb::module_& module);
void bind_profiler(nb::module_& module);
void bind_reports(nb::module_& module);

}  // namespace pellucid::python
