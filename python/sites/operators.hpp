// Operators and subscripts, and the stand-in for the target of an assignment.
#pragma once

#include <bit>

#include "watched.hpp"

namespace pellucid::sites {

enum class Family : std::uint8_t { Arithmetic, Product, Comparison, Unary };

struct Operator {
  const char* name;  ///< Of NumPy's ufunc.
  Family family;
  binaryfunc run;
  binaryfunc run_in_place = nullptr;
};

template <int relation>
PyObject* compare(PyObject* left, PyObject* right) {
  return PyObject_RichCompare(left, right, relation);
}

template <unaryfunc function>
PyObject* unary(PyObject* operand, PyObject*) {
  return function(operand);
}

template <ternaryfunc function>
PyObject* power(PyObject* base, PyObject* exponent) {
  return function(base, exponent, Py_None);
}

inline const std::array<Operator, 22> operators = {{
    {"add", Family::Arithmetic, PyNumber_Add, PyNumber_InPlaceAdd},
    {"subtract", Family::Arithmetic, PyNumber_Subtract, PyNumber_InPlaceSubtract},
    {"multiply", Family::Arithmetic, PyNumber_Multiply, PyNumber_InPlaceMultiply},
    {"divide", Family::Arithmetic, PyNumber_TrueDivide, PyNumber_InPlaceTrueDivide},
    {"floor_divide", Family::Arithmetic, PyNumber_FloorDivide, PyNumber_InPlaceFloorDivide},
    {"remainder", Family::Arithmetic, PyNumber_Remainder, PyNumber_InPlaceRemainder},
    {"power", Family::Arithmetic, power<PyNumber_Power>, power<PyNumber_InPlacePower>},
    {"bitwise_and", Family::Arithmetic, PyNumber_And, PyNumber_InPlaceAnd},
    {"bitwise_or", Family::Arithmetic, PyNumber_Or, PyNumber_InPlaceOr},
    {"bitwise_xor", Family::Arithmetic, PyNumber_Xor, PyNumber_InPlaceXor},
    {"left_shift", Family::Arithmetic, PyNumber_Lshift, PyNumber_InPlaceLshift},
    {"right_shift", Family::Arithmetic, PyNumber_Rshift, PyNumber_InPlaceRshift},
    {"matmul", Family::Product, PyNumber_MatrixMultiply, PyNumber_InPlaceMatrixMultiply},
    {"less", Family::Comparison, compare<Py_LT>},
    {"less_equal", Family::Comparison, compare<Py_LE>},
    {"greater", Family::Comparison, compare<Py_GT>},
    {"greater_equal", Family::Comparison, compare<Py_GE>},
    {"equal", Family::Comparison, compare<Py_EQ>},
    {"not_equal", Family::Comparison, compare<Py_NE>},
    {"negative", Family::Unary, unary<PyNumber_Negative>},
    {"positive", Family::Unary, unary<PyNumber_Positive>},
    {"invert", Family::Unary, unary<PyNumber_Invert>},
}};

inline PyObject* operate_on_objects(const Work& work, Standing standing, binaryfunc run, bool is_in_place) {
  const Family family = operators.at(work.site->operation).family;
  const Level level = standing.level;
  PyObject *const left = work.arguments.front(), *const right = work.arguments.back();
  const bool decides = family == Family::Comparison && (standing.contents & has_nan) != 0;
  const bool overwrites = is_in_place && !is_number(left);
  const bool may_vanish = level == WhereBad && state().has_overflowed && run == PyNumber_TrueDivide &&
                          (contents_of(right) & has_inf) != 0;
  const bool is_heard = level == Everywhere || may_vanish ||
                        (level == WhereBad && (overwrites || decides || PyUnicode_Check(left)));
  return watched(
      work, level, is_heard, [&] { return run(left, right); },
      [&](PyObject* result) {
        if (level == Gaps && family != Family::Product && passes_gaps_on(work, result)) return false;
        if (level != Unrecorded) return !PyList_CheckExact(result) && contents_of(result) != 0;
        if (family == Family::Product) return work.shows_news(result);  // Other threads have the flags.
        return family == Family::Arithmetic && is_elementwise_news(work, result);
      });
}

/// A birth's operand is gone once it is overwritten, so it is kept where that costs little.
[[gnu::noinline]] inline PyObject* overwrite_array(Site* site, PyObject* target, PyObject* operand,
                                                   binaryfunc run) {
  constexpr npy_intp small_bytes = 1 << 14, most_bytes = 1 << 25;
  constexpr long long first_few = 2;
  PyArrayObject* const array = as_array(target);
  alignas(16) std::array<char, small_bytes> small;
  const npy_intp bytes = PyArray_NBYTES(array);
  const bool is_small = bytes <= small_bytes && PyArray_IS_C_CONTIGUOUS(array);
  Owned old;
  if (is_small) {
    std::memcpy(small.data(), PyArray_BYTES(array), static_cast<std::size_t>(bytes));
  } else if (site->is_careful != 0 || (site->count++ < first_few && bytes <= most_bytes)) {
    old.reset(PyArray_NewCopy(array, NPY_KEEPORDER));
    if (!old) PyErr_Clear();
  }
  PyObject* const result = run(target, operand);
  std::array operands = {target, operand};
  const Work work{site, Py_None, operands};
  if (result == nullptr || !is_elementwise_news(work, result)) return result;
  if (is_small && (old = Owned(PyArray_NewLikeArray(array, NPY_CORDER, nullptr, 0))))
    std::memcpy(PyArray_BYTES(as_array(old.get())), small.data(), static_cast<std::size_t>(bytes));
  if (old) std::ranges::replace(operands, target, old.get());
  return tell(work, nullptr, result, state().ticks);
}

/// The search of a large array takes as long as its comparison, so a loop has it ever more rarely.
inline bool is_worth_a_search(Site* site, PyObject* operand) {
  constexpr npy_intp small = 1 << 10;
  return !PyArray_Check(operand) || PyArray_SIZE(as_array(operand)) <= small ||
         std::has_single_bit(static_cast<unsigned long long>(++site->count));
}

inline PyObject* operate(Site* site, std::span<PyObject* const> operands, bool is_in_place) {
  const Operator& row = operators[site->operation];
  const binaryfunc run = is_in_place ? row.run_in_place : row.run;
  PyObject *const left = operands.front(), *const right = operands.back();
  if (PyLong_CheckExact(left) && PyLong_CheckExact(right)) return run(left, right);
  const Work work{site, Py_None, operands};
  const bool compares = row.family == Family::Comparison;
  if (state().sought != 0 && ((compares && left != right) || PyUnicode_Check(left)) &&
      is_worth_a_search(site, left))
    work.each([&](PyObject* value) { look_for_strays(site, value, glance, !compares); });
  if (!state().levels.empty()) {
    const bool are_lists = compares && PyList_Check(left) && PyList_Check(right);
    // A NaN or an Inf that is written to an array must not take the number of one that was there before.
    const Standing standing =
        work.standing(are_lists ? whole : glance,
                      !is_in_place || level_of(left, glance) != WhereBad || contents_of(right) == 0);
    if (standing.level >
        (is_in_place && PyArray_CheckExact(left) && level_of(left) == Gaps ? Gaps : Unrecorded))
      return operate_on_objects(work, standing, run, is_in_place);
  }
  if (compares || row.family == Family::Unary) return run(left, right);
  if (PyFloat_Check(left) || PyFloat_Check(right)) {
    if (!is_in_place || !PyArray_Check(left)) {
      PyObject* const result = run(left, right);
      if (result == nullptr || (PyFloat_Check(result) && std::isfinite(PyFloat_AS_DOUBLE(result))))
        return result;
      return is_elementwise_news(work, result) ? tell(work, nullptr, result, state().ticks) : result;
    }
  }
  if (is_in_place && row.family == Family::Arithmetic && PyArray_CheckExact(left) &&
      (PyArray_ISFLOAT(as_array(left)) || PyArray_ISCOMPLEX(as_array(left)))) {
    return overwrite_array(site, left, right, run);
  }
  return operate_on_objects(work, {}, run, is_in_place);
}

inline bool is_pythons_container(PyObject* value) {
  return PyList_Check(value) || PyTuple_Check(value) || PyDict_Check(value) || PyUnicode_Check(value);
}

inline int kind_of_items(Site* site, PyObject* container) {
  if (PyArray_CheckExact(container)) return Moves;
  if (is_pythons_container(container)) return Ignored;
  return role_of(site, known_by(type_of(container)), type_of(container), "role_of_items").kind;
}

inline PyObject* load(Site* site, PyObject* container, PyObject* key) {
  const int role = kind_of_items(site, container);
  if (role == Ignored || (role == Moves && state().levels.empty())) return PyObject_GetItem(container, key);
  const std::array operands = {container, key};
  const Work work{site, state().load_name, operands};
  const Level level = work.standing(glance, false).level;
  return watched(
      work, Unrecorded, level == Everywhere || (role == ReachesFar && !state().levels.empty()),
      [&] { return PyObject_GetItem(container, key); },
      [&](PyObject* result) {
        return (level != Unrecorded || role == Scanned) && !work.only_views(result) &&
               contents_of(result) != 0;
      });
}

inline int store(Site* site, PyObject* container, PyObject* key, PyObject* value) {
  const bool is_float = PyFloat_Check(value), is_array = PyArray_CheckExact(container);
  const bool is_finite = is_float ? std::isfinite(PyFloat_AS_DOUBLE(value)) : PyLong_CheckExact(value);
  const bool may_overflow =
      is_array && PyArray_ITEMSIZE(as_array(container)) <= (PyArray_ISCOMPLEX(as_array(container)) ? 8 : 4) &&
      (PyArray_ISFLOAT(as_array(container)) || PyArray_ISCOMPLEX(as_array(container)));
  if (state().levels.empty() && !may_overflow && (is_finite || !is_float))
    return PyObject_SetItem(container, key, value);
  const std::array operands = {container, key, value};
  const Work work{site, state().store_name, operands};
  const Level level = work.standing(glance, false).level;
  // A number needs no look beforehand. An array's elements may be the target's own.
  const bool brings_bad = level != Unrecorded && level != Everywhere && !is_finite && contents_of(value) != 0;
  const bool is_heard = level == Everywhere ||
                        (is_array ? brings_bad && !is_float : level == WhereBad || brings_bad) ||
                        (!state().levels.empty() && kind_of_items(site, container) == ReachesFar);
  const Owned done(watched(
      work, Unrecorded, is_heard,
      [&] { return PyObject_SetItem(container, key, value) == 0 ? Py_NewRef(Py_None) : nullptr; },
      [&](PyObject*) {
        return is_array && (brings_bad || work.has_nan_number() || (may_overflow && take_flags()));
      }));
  return done ? 0 : -1;
}

/// Stands for `a` in `a[k] = v`, `a[k] += v` and `a.b += v`. In the last two it stands for the old value too.
struct Target {
  PyObject head;
  Site* site;  ///< The code that is running holds it.
  PyObject* container;
  PyObject* old;
};

inline Target* as_target(PyObject* self) { return reinterpret_cast<Target*>(self); }

inline PyObject* keep_old(PyObject* self, PyObject* old) {
  as_target(self)->old = old;
  return old != nullptr ? Py_NewRef(self) : nullptr;
}

inline PyObject* target_item(PyObject* self, PyObject* key) {
  return keep_old(self, load(as_target(self)->site, as_target(self)->container, key));
}

inline PyObject* target_attribute(PyObject* self, PyObject* name) {
  return keep_old(self, PyObject_GetAttr(as_target(self)->container, name));
}

inline PyObject* target_update(PyObject* self, PyObject* operand) {
  return operate(as_target(self)->site, std::array{as_target(self)->old, operand}, true);
}

inline PyObject* target_power(PyObject* self, PyObject* operand, PyObject*) {
  return target_update(self, operand);
}

inline int target_store(PyObject* self, PyObject* key, PyObject* value) {
  const Target& target = *as_target(self);
  // A slice of a list takes an array's elements, which may be on a device.
  if (kind_of_items(target.site, target.container) == Ignored && (state().large == 0 || !PySlice_Check(key)))
    return PyObject_SetItem(target.container, key, value);
  return store(target.site, target.container, key, value);
}

inline int target_set(PyObject* self, PyObject* name, PyObject* value) {
  return PyObject_SetAttr(as_target(self)->container, name, value);
}

inline void target_free(PyObject* self) {
  Py_DECREF(as_target(self)->container);
  Py_XDECREF(as_target(self)->old);
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

}  // namespace pellucid::sites
