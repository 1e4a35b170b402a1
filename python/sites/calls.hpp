// The stand-in for a library's function while the script calls it.
#pragma once

#include <vector>

#include "watched.hpp"

namespace pellucid::sites {

struct Callee {
  PyObject head;
  vectorcallfunc call;
  Site* site;  ///< The code that is running holds it.
  PyObject* function;
  Role role;
};

inline bool is_numpys(PyObject* function) {
  return std::string_view(Py_TYPE(function)->tp_name).starts_with("numpy.");
}

/// What stays the same from call to call, though a method is bound anew each time. It keeps no closure alive.
inline Known key_of(PyObject* function) {
  if (PyMethod_Check(function)) function = PyMethod_GET_FUNCTION(function);
  if (PyFunction_Check(function)) return known_by(PyFunction_GET_CODE(function));
  if (PyCFunction_Check(function)) return {reinterpret_cast<PyCFunctionObject*>(function)->m_ml, nullptr, {}};
  const bool is_lasting =
      PyType_Check(function) || Py_IS_TYPE(function, &PyMethodDescr_Type) || is_numpys(function);
  // The type's own address is the key of calls that make its objects.
  return is_lasting ? known_by(function) : Known{&Py_TYPE(function)->tp_call, type_of(function), {}};
}

inline PyObject* receiver_of(PyObject* function) {
  if (PyMethod_Check(function)) return PyMethod_GET_SELF(function);
  if (PyCFunction_Check(function)) {
    PyObject* const self = PyCFunction_GET_SELF(function);
    return self == nullptr || PyModule_Check(self) ? nullptr : self;
  }
  if (PyFunction_Check(function) || PyType_Check(function) || is_numpys(function)) return nullptr;
  if (std::string_view(Py_TYPE(function)->tp_name) != "method-wrapper") return function;
  PyObject* const self = PyObject_GetAttrString(function, "__self__");
  Py_XDECREF(self);  // The wrapper holds it.
  return self;
}

inline bool is_call_news(const Work& work, int kind, Level level, PyObject* result) {
  if (kind == SetsFlags && level == Gaps && passes_gaps_on(work, result)) return false;
  if (level != Unrecorded && (kind == Asks || (!work.only_views(result) && contents_of(result) != 0)))
    return true;
  if (kind == SetsFlags) return result == Py_None ? take_flags() : is_elementwise_news(work, result);
  if (kind != Scanned) return false;
  // Compiled code that writes to its arguments leaves the flags as it raised them.
  return result == Py_None || work.only_views(result) ? take_flags() : work.shows_news(result);
}

/// Of a heap or a sorted list, which a search does not read through.
constexpr std::int64_t few_items = 12;

/// Its place among the keywords, or -1.
inline Py_ssize_t find_keyword(PyObject* keywords, const char* name) {
  for (Py_ssize_t k = 0; keywords != nullptr && k < PyTuple_GET_SIZE(keywords); ++k) {
    if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, k), name) == 0) return k;
  }
  return -1;
}

inline bool has_born_nan(PyObject* value) {
  Standing standing;
  raise_to(standing, value, glance, true);
  return standing.level >= WhereBad && (standing.contents & has_nan) != 0;
}

/// Unlike an array, a list gets no record when missing data is put into it.
inline bool is_list_with_nan(PyObject* value) {
  return (PyList_Check(value) || PyTuple_Check(value)) && (contents_of(value) & has_nan) != 0;
}

/// A NaN can lead a binary search astray only to a place beside itself.
inline bool ends_beside_nan(PyObject* items, PyObject* result) {
  if (!PyLong_CheckExact(result) || !(PyList_Check(items) || PyTuple_Check(items))) return false;
  const auto is_nan_at = [&](Py_ssize_t at) {
    return at >= 0 && at < PySequence_Fast_GET_SIZE(items) &&
           has_born_nan(PySequence_Fast_GET_ITEM(items, at));
  };
  const Py_ssize_t place = PyLong_AsSsize_t(result);
  return is_nan_at(place - 1) || is_nan_at(place);
}

inline bool is_librarys_function(PyObject* value) {
  return PyCallable_Check(value) != 0 && !PyFunction_Check(value);
}

/// The function as the script would have it, if it called that itself.
inline PyObject* as_callee(Site* site, PyObject* function) {
  return PyObject_CallMethod(&site->head, "callee", "(O)", function);
}

/// What a sort compares first.
inline PyObject* leader_of(PyObject* rank) {
  return PyTuple_Check(rank) && PyTuple_GET_SIZE(rank) > 0 ? PyTuple_GET_ITEM(rank, 0) : rank;
}

inline bool leads_with_nan(PyObject* rank) { return (scan_number(leader_of(rank)) & has_nan) != 0; }

/// For a single rank, or a list of them.
inline bool ranks_a_nan(PyObject* ranks) {
  if (!PyList_Check(ranks)) return leads_with_nan(ranks);
  return std::ranges::any_of(std::span(PySequence_Fast_ITEMS(ranks), PyList_GET_SIZE(ranks)), leads_with_nan);
}

/// `self` is a site, a sort's `key`, and None or a list for the numbers that it gives.
inline PyObject* call_key(PyObject* self, PyObject* item) {
  constexpr Py_ssize_t most_ranks = 1 << 20;
  PyObject *const key = PyTuple_GET_ITEM(self, 1), *const ranks = PyTuple_GET_ITEM(self, 2);
  Owned rank(PyObject_CallOneArg(key, item));
  if (!rank) return nullptr;
  PyObject* const leader = leader_of(rank.get());
  const bool is_kept =
      ranks != Py_None && (PyLong_Check(leader) || is_number(leader)) && PyList_GET_SIZE(ranks) < most_ranks;
  if (is_kept && PyList_Append(ranks, leader) != 0) return nullptr;
  if (!is_librarys_function(key) || !has_born_nan(rank.get())) return rank.release();
  const Owned done(
      PyObject_CallMethod(state().monitor, "ranked", "OO", PyTuple_GET_ITEM(self, 0), rank.get()));
  return done ? rank.release() : nullptr;
}

/// A `key` such as `scores.get` has no sites of its own, so what it gives is looked at on its way out.
inline PyObject* as_key(Site* site, PyObject* key, PyObject* ranks) {
  static PyMethodDef definition = {"key", call_key, METH_O, nullptr};
  const bool is_followed = !state().levels.empty() && is_librarys_function(key);
  const Owned parts(
      Py_BuildValue("ONO", &site->head, is_followed ? as_callee(site, key) : Py_NewRef(key), ranks));
  return parts ? PyCFunction_New(&definition, parts.get()) : nullptr;
}

/// Missing data has no record that would tell of it, so the ranks and the outcome are searched.
inline PyObject* check_order(const Work& work, PyObject* ranks, Owned result) {
  if (!result || is_ending()) return result.release();
  PyObject* const outcome =
      result.get() == Py_None && work.receiver != nullptr ? work.receiver : result.get();
  if (!ranks_a_nan(ranks != Py_None ? ranks : outcome)) return result.release();
  const Owned event = work.event();
  const Owned done(
      event ? PyObject_CallMethod(state().monitor, "ordered", "OOO", event.get(), ranks, result.get())
            : nullptr);
  return done ? result.release() : nullptr;
}

inline PyObject* call_replacing(const Work& work, Py_ssize_t positional, Py_ssize_t at,
                                const Owned& argument) {
  if (!argument) return nullptr;
  std::vector<PyObject*> arguments(work.arguments.begin(), work.arguments.end());
  arguments[at] = argument.get();
  return PyObject_Vectorcall(work.callee, arguments.data(), positional, work.keywords);
}

inline PyObject* call_followed(const Work& work, const Role& role, std::size_t count) {
  const bool has_records = !state().levels.empty(), searches = role.habit == Searches;
  const Py_ssize_t positional = PyVectorcall_NARGS(count);
  const bool writes = has_records && (positional > role.inputs || find_keyword(work.keywords, "out") >= 0);
  const Standing standing = work.standing(searches ? few_items : whole, !writes);
  const bool orders = role.habit == Orders;
  const Py_ssize_t named = orders || (has_records && searches) ? find_keyword(work.keywords, "key") : -1;
  PyObject* const key = named >= 0 && PyCallable_Check(work.arguments[positional + named]) != 0
                            ? work.arguments[positional + named]
                            : nullptr;
  const Owned ranks(orders && key != nullptr ? PyList_New(0) : Py_NewRef(Py_None));
  if (!ranks) return nullptr;
  const auto run = [&] {
    // Elements that have origins would lose them on the way to the function.
    if (role.habit == Applies && standing.level == Unrecorded && state().large == 0 && positional > 0 &&
        PyCallable_Check(work.arguments[0]) != 0)
      return call_replacing(work, positional, 0, Owned(as_callee(work.site, work.arguments[0])));
    if (key != nullptr)
      return call_replacing(work, positional, positional + named, Owned(as_key(work.site, key, ranks.get())));
    return PyObject_Vectorcall(work.callee, work.arguments.data(), count, work.keywords);
  };
  const unsigned needed = state().has_overflowed ? has_nan | has_inf : has_nan;
  const bool matters = standing.level >= (writes ? Gaps : role.heard_from) &&
                       (role.needs_nan == 0 || (standing.contents & needed) != 0);
  const bool tests_nan = role.habit == TestsFirst && positional > 0 && has_born_nan(work.arguments[0]);
  const bool picks_nan = role.habit == Picks && positional > 0 && is_list_with_nan(work.arguments[0]);
  if (role.kind == Scanned) take_flags();
  const bool is_heard = matters || tests_nan || picks_nan || (has_records && role.kind == ReachesFar);
  PyObject* const made = watched(work, standing.level, is_heard, run, [&](PyObject* result) {
    if (searches) return has_records && positional > 0 && ends_beside_nan(work.arguments[0], result);
    return is_call_news(work, role.kind, standing.level, result);
  });
  return orders ? check_order(work, ranks.get(), Owned(made)) : made;
}

inline PyObject* call_callee(PyObject* self, PyObject* const* arguments, std::size_t count,
                             PyObject* keywords) {
  const Callee& callee = *reinterpret_cast<Callee*>(self);
  const Role& role = callee.role;
  const Py_ssize_t given = PyVectorcall_NARGS(count) + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
  PyObject* result = nullptr;
  if (role.kind != Scanned && role.kind != SetsFlags && role.habit != Applies && state().levels.empty() &&
      state().sought == 0) {
    result = PyObject_Vectorcall(callee.function, arguments, count, keywords);
  } else {
    const Work work{callee.site,
                    callee.function,
                    {arguments, static_cast<std::size_t>(given)},
                    keywords,
                    receiver_of(callee.function)};
    if (role.habit == Searches && given > 1) look_for_strays(callee.site, arguments[1], few_items);
    if (state().sought != 0 &&
        (role.habit == Shows || role.habit == Decides || role.habit == Orders || role.habit == Picks))
      work.each([&](PyObject* value) { look_for_strays(callee.site, value, whole, role.habit == Shows); });
    result = call_followed(work, role, count);
  }
  if (result != nullptr && PyFloat_CheckExact(result) && given == 1 && PyUnicode_Check(arguments[0]))
    state().parsed |= bits_of(PyFloat_AS_DOUBLE(result));
  return result;
}

inline void callee_free(PyObject* self) {
  Py_DECREF(reinterpret_cast<Callee*>(self)->function);
  PyTypeObject* const type = Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

}  // namespace pellucid::sites
