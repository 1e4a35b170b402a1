// Conversions between Python objects and the API's types, and finding the user's line.
#include <algorithm>
#include <array>
#include <unordered_map>

#include "binding.hpp"

namespace pellucid::python {
namespace {

/// What is known of a code object. Finding a line walks the code's table, so lines are remembered too.
struct Code {
  nb::object keep_alive;  ///< So that no other code object gets its address.
  const char* file = nullptr;
  const char* function = nullptr;
  bool skipped = false;
  std::vector<int> line_of_instruction;
};

/// Guarded by the GIL, and never destroyed, since the interpreter is gone by then.
struct Frames {
  std::vector<std::string> skipped_folders;
  std::unordered_map<PyObject*, Code> codes;
};
Frames& frames() {
  static auto* const known = new Frames;
  return *known;
}

Code& code_of(PyFrameObject* frame) {
  constexpr std::size_t most_codes = 8192;
  auto& [folders, codes] = frames();
  auto* const raw = reinterpret_cast<PyObject*>(PyFrame_GetCode(frame));
  Py_DECREF(raw);  // The frame holds it.
  if (const auto found = codes.find(raw); found != codes.end()) return found->second;
  const nb::object object = nb::borrow(raw);
  if (codes.size() >= most_codes) std::exchange(codes, {});
  const auto file = Reader().read<std::string>(object.attr("co_filename"));
  const char* function = intern(Reader().read<std::string>(object.attr("co_name")));
  const bool skipped =
      std::ranges::any_of(folders, [&](const auto& folder) { return file.starts_with(folder); });
  return codes[object.ptr()] = Code{object, intern(file), function, skipped, {}};
}

/// Never destroyed, as `frames` is not.
nb::dict& hooks() {
  static auto* const given = new nb::dict;
  return *given;
}

/// Each is fetched when it is first given out, since bfloat16's takes an import.
std::array<nb::handle, dtype_count>& numpy_dtypes() {
  static std::array<nb::handle, dtype_count> dtypes;
  return dtypes;
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Gives `visit` the user's lines from the innermost outwards, for as long as it returns true.
template <class Visit>
void visit_user_lines(Visit visit) {
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame.is_valid()) {
    auto* const raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    Code& code = code_of(raw);
    if (!code.skipped) {
      const auto instruction =
          static_cast<std::size_t>(std::max(PyFrame_GetLasti(raw), 0)) / sizeof(std::uint16_t);
      if (instruction >= code.line_of_instruction.size()) code.line_of_instruction.resize(instruction + 1);
      int& line = code.line_of_instruction[instruction];
      if (line == 0) line = PyFrame_GetLineNumber(raw);
      if (!visit(Location(code.file, line, code.function))) return;
    }
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
}

}  // namespace

Location user_line() {
  Location innermost = Location::unknown();
  visit_user_lines([&](Location line) {
    innermost = line;
    return false;
  });
  return innermost;
}

std::vector<Location> user_stack() {
  std::vector<Location> lines;
  visit_user_lines([&](Location line) {
    lines.push_back(line);
    return true;
  });
  return lines;
}

void skip_frames_under(std::string folder) { frames().skipped_folders.push_back(std::move(folder)); }

nb::object hook(const char* name) { return hooks()[name]; }
void set_hook(const char* name, nb::handle object) { hooks()[name] = object; }

Bytes::Bytes(nb::handle array, bool writable) {
  if (PyObject_GetBuffer(array.ptr(), &view_, writable ? PyBUF_WRITABLE : PyBUF_SIMPLE) != 0) {
    throw nb::python_error();
  }
}

std::optional<Scalar> plain_number(nb::handle object) {
  PyObject* const raw = object.ptr();
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyBool_Check(raw)) return raw == Py_True;
  if (!PyLong_Check(raw)) return std::nullopt;
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(raw, &overflow);
  if (overflow == 0) return value;
  const unsigned long long huge = PyLong_AsUnsignedLongLong(raw);
  if (PyErr_Occurred() == nullptr) return huge;
  PyErr_Clear();
  return std::nullopt;
}

bool Reader::read(nb::handle object, As<bool>) {
  const int truth = PyObject_IsTrue(object.ptr());
  if (truth < 0) throw nb::python_error();
  return truth != 0;
}

std::int64_t Reader::read(nb::handle object, As<std::int64_t>) {
  const Py_ssize_t value =
      sleeping_at_exit([&] { return PyNumber_AsSsize_t(object.ptr(), PyExc_ValueError); });
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

int Reader::read(nb::handle object, As<int>) {
  const std::int64_t value = read(object, As<std::int64_t>{});
  if (!std::in_range<int>(value))
    throw Error(ErrorKind::Overflow, std::to_string(value) + " is too large here");
  return static_cast<int>(value);
}

double Reader::read(nb::handle object, As<double>) {
  const double value = PyFloat_AsDouble(object.ptr());
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

std::string_view Reader::read(nb::handle object, As<std::string_view>) {
  Py_ssize_t size = 0;
  const char* const data = PyUnicode_AsUTF8AndSize(object.ptr(), &size);
  if (data == nullptr) throw nb::python_error();
  return {data, static_cast<std::size_t>(size)};
}

std::string Reader::read(nb::handle object, As<std::string>) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(object.ptr(), static_cast<void*>(&encoded)) == 0) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

Scalar Reader::read(nb::handle object, As<Scalar>) {
  if (const auto number = plain_number(object)) return *number;
  return plain_number(call_python(hook("as_number"), object)).value();
}

DType Reader::read(nb::handle object, As<DType>) {
  const auto& dtypes = numpy_dtypes();
  const auto found = std::ranges::find_if(dtypes, [&](nb::handle dtype) { return dtype.is(object); });
  if (found != dtypes.end()) return static_cast<DType>(found - dtypes.begin());
  const auto dtype = static_cast<DType>(nb::cast<int>(call_python(hook("dtype_position"), object)));
  to_python(dtype);  // So that it is found at once next time.
  return dtype;
}

Device Reader::read(nb::handle object, As<Device>) {
  if (object.is_none()) return {};
  if (nb::isinstance<Device>(object)) return nb::cast<Device>(object);
  if (!PyUnicode_Check(object.ptr()))
    throw Error(ErrorKind::Type, "a device is a Device, or a name such as \"cpu\"");
  return read(object, As<std::string_view>{});
}

Axes Reader::read(nb::handle object, As<Axes>) const {
  return object.is_none() ? Axes() : Axes(read<std::vector<int>>(object));
}

Array Reader::read(nb::handle object, As<Array>) const {
  if (const Handle* handle = handle_of(object)) return handle->array;
  const nb::object device = like != nullptr ? nb::cast(Device(like->device())) : nb::none();
  const nb::object converted = call_python(hook("as_array"), object, device);
  return handle_of(converted)->array;
}

Operand Reader::read(nb::handle object, As<Operand>) const {
  if (const Handle* handle = handle_of(object)) return handle->array;
  if (const auto number = plain_number(object)) return *number;
  if (!PyLong_Check(object.ptr())) return read<Array>(object);
  if (like != nullptr && is_floating(like->dtype())) return read<double>(object);
  throw Error(ErrorKind::Overflow, "a Python integer is out of bounds for every integer dtype");
}

bool Reader::has_items(nb::handle object) {
  if (PyTuple_Check(object.ptr()) || PyList_Check(object.ptr())) return true;
  if (PyLong_Check(object.ptr())) return false;
  if (PyObject_Length(object.ptr()) >= 0) return true;
  PyErr_Clear();
  return false;
}

Reader reader_for(nb::handle objects) {
  for (Py_ssize_t position = 0; position < PyTuple_GET_SIZE(objects.ptr()); ++position) {
    PyObject* const object = PyTuple_GET_ITEM(objects.ptr(), position);
    if (const Handle* handle = handle_of(object)) return {&handle->array};
    if (position > 0 || !(PyTuple_CheckExact(object) || PyList_CheckExact(object))) continue;
    for (const nb::handle item : nb::handle(object)) {
      if (const Handle* handle = handle_of(item)) return {&handle->array};
    }
  }
  return {};
}

nb::object to_python(const std::string& value) {
  return checked(PyUnicode_DecodeUTF8(value.data(), std::ssize(value), "surrogateescape"));
}

nb::object to_python(Scalar value) {
  if (value.dtype() == bool_) return to_python(value.as<bool>());
  if (value.dtype() == float64) return to_python(value.as<double>());
  return value.dtype() == uint64 ? nb::int_(value.as<std::uint64_t>()) : nb::int_(value.as<std::int64_t>());
}

nb::object to_python(DType dtype) {
  nb::handle& known = numpy_dtypes()[static_cast<std::size_t>(dtype)];
  if (!known.is_valid()) known = call_python(hook("dtype_at"), static_cast<int>(dtype)).release();
  return nb::borrow(known);
}

nb::object to_python(const TopK& top) { return to_python(std::vector{top.values, top.indices}); }

nb::object to_python(const Unique& unique) {
  return to_python(std::vector{unique.values, unique.indices, unique.inverse_indices, unique.counts});
}

nb::object to_python(const UniqueCounts& unique) {
  return to_python(std::vector{unique.values, unique.counts});
}

nb::object to_python(const NamedArray& named) {
  return nb::make_tuple(to_python(named.name), to_python(named.array));
}

}  // namespace pellucid::python
