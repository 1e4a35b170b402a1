// What a script's values hold: NaNs and Infs, and whether the monitor keeps a record of them.
#pragma once

#include <Python.h>
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <unordered_map>

namespace pellucid::sites {

struct Release {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

/// Bits of what a value holds.
constexpr unsigned has_nan = 1, has_inf = 2;

/// How closely the monitor follows an object.
enum Level : std::uint8_t {
  Unrecorded,
  Gaps,        ///< It has NaNs that came in with data, and none that were born.
  WhereBad,    ///< Only its NaNs and Infs matter, so a finite result needs no look.
  Everywhere,  ///< The monitor hears of each use.
};

struct State {
  PyObject *monitor = nullptr, *shortcut = nullptr;
  PyObject *load_name = nullptr, *store_name = nullptr;
  /// By the address of a number, an object, or the array that owns the memory.
  std::unordered_map<const void*, Level> levels;
  /// Whether the monitor's `parts` finds values inside an object of the type. The types are held.
  std::unordered_map<PyTypeObject*, bool> has_parts;
  /// If arrays have copies on a device: the elements from which one may. Otherwise 0.
  npy_intp large = 0;
  /// A library has a born NaN, and may hand it to the script's functions in values that have no record yet.
  bool has_suspect = false;
  /// Something has overflowed, so a division by an Inf or a choice among Infs may give a wrong finite result.
  bool has_overflowed = false;
  /// A NaN or an Inf with no record may be a born one whose trail was lost. `strays.py` says which.
  unsigned sought = 0;
  /// What calls such as `float("nan")` have made, which has no record.
  unsigned parsed = 0;
  /// Most large arrays of objects hold text, so they are opened only once one has taken a born value.
  bool opens_all_objects = false;
  /// The calls and returns so far, by which the monitor tells how long ago something was.
  std::int64_t ticks = 0;
  /// The tick at which a function last returned something that has a record.
  std::int64_t last_escape = -1;
};

inline State& state() {
  static auto* const only = new State;  // Threads may still run while the process ends.
  return *only;
}

/// The script's finalizers may run after the monitor's modules have been emptied.
inline bool is_ending() { return Py_IsInitialized() == 0; }

inline PyArrayObject* as_array(PyObject* object) { return reinterpret_cast<PyArrayObject*>(object); }

/// The array whose memory this one views, or itself.
inline PyObject* owner_of(PyObject* array) {
  for (PyObject* base = PyArray_BASE(as_array(array)); base != nullptr;
       base = PyArray_BASE(as_array(array))) {
    if (std::string_view(Py_TYPE(base)->tp_name) == "DummyArray") {  // What `as_strided` puts between.
      const Owned inner(PyObject_GetAttrString(base, "base"));
      if (!inner) PyErr_Clear();
      base = inner.get();
    }
    if (base == nullptr || !PyArray_Check(base)) break;
    array = base;
  }
  return array;
}

inline unsigned bits_of(double value) {
  return std::isfinite(value) ? 0 : std::isnan(value) ? has_nan : has_inf;
}

/// For floats whose bits are a `Word`. An exponent of all ones carries into the sign, which vectorises.
template <class Word, Word exponent>
unsigned scan_run(const char* data, npy_intp count, npy_intp stride) {
  constexpr Word sign = Word(1) << (8 * sizeof(Word) - 1), lowest = sign - exponent;
  const auto word = [&](npy_intp offset) {
    Word bits = 0;
    std::memcpy(&bits, data + offset, sizeof bits);
    return bits;
  };
  Word carried = 0;
  if (stride == sizeof(Word)) {
    for (npy_intp k = 0; k < count; ++k) carried |= (word(k * npy_intp{sizeof(Word)}) & exponent) + lowest;
  } else {
    for (npy_intp k = 0; k < count; ++k) carried |= (word(k * stride) & exponent) + lowest;
  }
  unsigned found = 0;
  for (npy_intp k = 0; (carried & sign) != 0 && k < count && found != (has_nan | has_inf); ++k) {
    const Word size = word(k * stride) & Word(sign - 1);
    found |= size > exponent ? has_nan : size == exponent ? has_inf : 0;
  }
  return found;
}

inline unsigned scan_long_doubles(const char* data, npy_intp count, npy_intp stride) {
  unsigned found = 0;
  for (npy_intp k = 0; k < count; ++k) {
    long double value = 0;
    std::memcpy(&value, data + (k * stride), sizeof value);
    found |= std::isnan(value) ? has_nan : std::isinf(value) ? has_inf : 0;
  }
  return found;
}

/// A failure of the monitor must not become the script's.
inline Owned ask_monitor(const char* method, PyObject* argument) {
  if (is_ending()) return nullptr;
  Owned answer(PyObject_CallMethod(state().monitor, method, "(O)", argument));
  if (!answer) PyErr_WriteUnraisable(state().monitor);
  return answer;
}

/// Its values are on a device, and its own memory is stale.
inline bool is_away(PyArrayObject* array) {
  PyObject* const owner = state().large > 0 ? owner_of(reinterpret_cast<PyObject*>(array)) : nullptr;
  return owner != nullptr && PyArray_SIZE(as_array(owner)) >= state().large &&
         ask_monitor("is_away", owner).get() == Py_True;
}

inline unsigned scan_array(PyArrayObject* array) {
  const bool is_complex = PyArray_ISCOMPLEX(array);
  if ((!is_complex && !PyArray_ISFLOAT(array)) || PyArray_SIZE(array) == 0 || is_away(array)) return 0;
  if (PyArray_ISBYTESWAPPED(array)) return has_nan | has_inf;  // The monitor will look.
  const npy_intp parts = is_complex ? 2 : 1, size = PyArray_ITEMSIZE(array) / parts;
  const auto run = size == 8   ? scan_run<std::uint64_t, 0x7FF0'0000'0000'0000>
                   : size == 4 ? scan_run<std::uint32_t, 0x7F80'0000>
                   : size == 2 ? scan_run<std::uint16_t, 0x7C00>
                               : scan_long_doubles;
  if (PyArray_ISONESEGMENT(array)) return run(PyArray_BYTES(array), PyArray_SIZE(array) * parts, size);
  const auto from = [&](const auto& self, const char* data, int axis) -> unsigned {
    const npy_intp count = PyArray_DIM(array, axis), stride = PyArray_STRIDE(array, axis);
    if (axis == PyArray_NDIM(array) - 1)
      return run(data, count, stride) | (is_complex ? run(data + size, count, stride) : 0);
    unsigned found = 0;
    for (npy_intp k = 0; k < count; ++k) found |= self(self, data + (k * stride), axis + 1);
    return found;
  };
  return from(from, PyArray_BYTES(array), 0);
}

/// What the commonest values of a program are, none of which holds a float.
inline bool is_plain(PyObject* value) {
  return PyLong_Check(value) || PyUnicode_Check(value) || value == Py_None || PySlice_Check(value);
}

inline bool is_number(PyObject* value) {
  return PyFloat_Check(value) || PyComplex_Check(value) || PyArray_IsScalar(value, Generic);
}

inline unsigned scan_number(PyObject* value) {
  if (PyFloat_Check(value)) return bits_of(PyFloat_AS_DOUBLE(value));
  if (PyComplex_Check(value))
    return bits_of(PyComplex_RealAsDouble(value)) | bits_of(PyComplex_ImagAsDouble(value));
  if (Py_IS_TYPE(value, &PyFloatArrType_Type)) return bits_of(PyArrayScalar_VAL(value, Float));
  if (!PyArray_IsScalar(value, Inexact)) return 0;
  const Owned array(PyArray_FromScalar(value, nullptr));
  return array ? scan_array(as_array(array.get())) : 0;
}

inline bool has_parts(PyTypeObject* type) {
  auto& known = state().has_parts;
  if (const auto found = known.find(type); found != known.end()) return found->second;
  const Owned answer = ask_monitor("has_parts", reinterpret_cast<PyObject*>(type));
  Py_INCREF(type);
  return known[type] = answer.get() == Py_True;
}

/// Enough to see the numbers in a format's tuple or in a subscript, and little for a long list that grows.
constexpr std::int64_t glance = 64;

inline bool is_set_or_deque(PyObject* value) {
  return PyAnySet_Check(value) || std::string_view(Py_TYPE(value)->tp_name) == "collections.deque";
}

/// As a row of a table does that has both text and numbers.
inline bool holds_objects(PyObject* value) {
  constexpr npy_intp few = 256;
  return PyArray_CheckExact(value) && PyArray_ISOBJECT(as_array(value)) &&
         (state().opens_all_objects || PyArray_SIZE(as_array(value)) <= few);
}

/// Goes through containers, and the objects that the monitor can open, until its budget of values is spent.
template <class Visit>
void walk(PyObject* value, std::int64_t& budget, const Visit& visit, int depth = 0) {
  constexpr int deepest = 8;
  if (--budget < 0 || is_plain(value)) return;
  if (holds_objects(value)) {
    const Owned items(depth < deepest ? PyArray_IterNew(value) : nullptr);
    for (Owned item; items && budget > 0 && (item = Owned(PyIter_Next(items.get())));)
      walk(item.get(), budget, visit, depth + 1);
    return PyErr_Clear();
  }
  if (is_number(value) || PyArray_Check(value)) return visit(value);
  if (depth >= deepest) return;
  if (PyList_Check(value) || PyTuple_Check(value)) {
    for (Py_ssize_t k = 0; k < PySequence_Fast_GET_SIZE(value) && budget > 0; ++k) {
      const Owned item(Py_NewRef(PySequence_Fast_GET_ITEM(value, k)));
      walk(item.get(), budget, visit, depth + 1);
    }
  } else if (PyDict_Check(value)) {
    PyObject *key = nullptr, *item = nullptr;
    for (Py_ssize_t at = 0; budget > 0 && PyDict_Next(value, &at, &key, &item) != 0;) {
      const Owned held_key(Py_NewRef(key)), held_item(Py_NewRef(item));
      if (PyFloat_Check(key)) visit(key);
      walk(item, budget, visit, depth + 1);
    }
  } else {
    visit(value);
    if ((budget < glance && is_set_or_deque(value)) || !has_parts(Py_TYPE(value))) return;
    const Owned parts = ask_monitor("parts", value);
    const Owned items(parts ? PyObject_GetIter(parts.get()) : nullptr);
    for (Owned item; items && budget > 0 && (item = Owned(PyIter_Next(items.get())));)
      walk(item.get(), budget, visit, depth + 2);
    PyErr_Clear();  // Another thread may have changed a set.
  }
}

constexpr std::int64_t whole = std::int64_t{1} << 26;

/// A file's memory is not read: it may be far larger than what the script uses of it.
inline unsigned contents_of(PyObject* value) {
  unsigned found = 0;
  std::int64_t budget = whole;
  walk(value, budget, [&](PyObject* each) {
    if (!PyArray_Check(each)) {
      found |= scan_number(each);
    } else if (PyObject* base = PyArray_BASE(as_array(owner_of(each)));
               base == nullptr || std::string_view(Py_TYPE(base)->tp_name) != "mmap.mmap") {
      found |= scan_array(as_array(each));
    }
  });
  return found;
}

struct Standing {
  Level level = Unrecorded;
  unsigned contents = 0;  ///< Of the values that have that level.
};

/// With `is_present`, an array counts only while it has a NaN or an Inf.
inline void raise_to(Standing& standing, PyObject* value, std::int64_t budget, bool is_present) {
  const auto& levels = state().levels;
  if (levels.empty() || is_ending()) return;
  if (state().large > 0) budget = whole;
  walk(value, budget, [&](PyObject* each) {
    PyObject* const owner = PyArray_Check(each) ? owner_of(each) : each;
    const bool is_large =
        state().large > 0 && PyArray_Check(each) && PyArray_SIZE(as_array(owner)) >= state().large;
    if (state().has_suspect && !levels.contains(owner) &&
        ((PyArray_Check(each) ? scan_array(as_array(each)) : scan_number(each)) & has_nan) != 0) {
      state().has_suspect = false;
      ask_monitor("suspect", each);
      state().has_suspect = true;
    }
    const auto found = levels.find(owner);
    const Level level = is_large ? Everywhere : found != levels.end() ? found->second : Unrecorded;
    if (level == Unrecorded || level < standing.level) return;
    unsigned contents = has_nan | has_inf;
    if (is_present && level != Everywhere) {
      if (PyArray_Check(each) && PyArray_DESCR(as_array(each))->type_num != NPY_VOID)
        contents = scan_array(as_array(each));
      if (is_number(each)) contents = scan_number(each);
    }
    if (contents != 0) standing = {level, contents | (level == standing.level ? standing.contents : 0)};
  });
}

inline Level level_of(PyObject* value, std::int64_t budget = whole, bool is_present = false) {
  Standing standing;
  raise_to(standing, value, budget, is_present);
  return standing.level;
}

}  // namespace pellucid::sites
