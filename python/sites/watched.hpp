// Runs one operation of a script, and tells the monitor only if there is something to tell.
//
// The operation itself is always called from here and not from Python, so that tracebacks and warnings show
// the script's own frames alone.
#pragma once

#include <array>
#include <cfenv>
#include <span>

#include "values.hpp"

namespace pellucid::sites {

/// What to do about a callee, or about the items of a type. As in `callees.py`.
enum Kind : std::uint8_t {
  Ignored,     ///< The script's own code, and what only passes objects around.
  Moves,       ///< It makes no NaN or Inf, so it matters only if an argument has a record.
  Scanned,     ///< Its result is searched.
  SetsFlags,   ///< One loop of NumPy's, after which the processor's flags tell of any birth.
  ReachesFar,  ///< It may read what lies deep in its arguments, so it matters if anything has a record.
  Asks,        ///< Such as `isnan`. The monitor is told afterwards.
};

/// What else a callee does with its arguments. As in `callees.py`.
enum Habit : std::uint8_t {
  Usual,
  Shows,       ///< It prints or saves them, so a NaN or an Inf with no record matters too.
  Decides,     ///< It decides by them, so such a NaN does.
  Orders,      ///< The same, and by what its `key` gives.
  Searches,    ///< The same, but it looks at only a few items of a list that may be long.
  TestsFirst,  ///< It takes the first for true or false.
  Applies,     ///< It calls the first, which may be a library's function too.
  Picks,       ///< It decides, and even missing data in a list misleads it, as in `argmax`.
};

struct Role {
  int kind = Ignored;
  int heard_from =
      Everywhere;     ///< The least level of its arguments for which the monitor hears beforehand...
  int needs_nan = 0;  ///< ...if they hold a NaN.
  int inputs = 0;     ///< With more arguments than this, or with `out`, it writes to one.
  int habit = Usual;
};

struct Known {
  const void* key;
  PyObject* held;  ///< What keeps the key's address from being used again.
  Role role;
};

struct Site {
  PyObject head;
  PyObject* place;              ///< The monitor's description.
  int operation;                ///< A row of `operators`.
  std::array<Known, 2> latest;  ///< Callees, or types of containers.
  long long count;              ///< Of its writes in place, comparisons or returns.
  char is_careful;              ///< It has had a birth, so what it overwrites is worth a copy.
};

constexpr int birth_flags = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;

/// NumPy clears the flags before its loops and leaves them after, whatever `errstate` says.
inline bool take_flags() {
  if (std::fetestexcept(birth_flags) == 0) return false;
  std::feclearexcept(birth_flags);
  return true;
}

inline PyFrameObject* script_frame() { return PyEval_GetFrame(); }

/// For a value that decides something, or with `is_shown` is printed or saved.
inline void look_for_strays(Site* site, PyObject* value, std::int64_t budget, bool is_shown = false) {
  const unsigned harmful = is_shown ? has_nan | has_inf : has_nan;
  if ((state().sought & harmful) == 0 || is_ending()) return;
  walk(value, budget, [&](PyObject* each) {
    const unsigned sought = state().sought & harmful;
    const bool is_array = PyArray_Check(each);
    if (sought == 0 || (!is_array && (scan_number(each) & sought) == 0)) return;
    PyObject* const owner = is_array ? owner_of(each) : each;
    if (state().levels.contains(owner)) return;
    // Shared memory is searched, and a memory map, which is a subclass, is not.
    if (is_array &&
        ((PyArray_CheckExact(owner) ? scan_array(as_array(each)) : contents_of(each)) & sought) == 0)
      return;
    if (!Owned(PyObject_CallMethod(state().monitor, "stray", "OOI", site, each, sought)))
      PyErr_WriteUnraisable(state().monitor);
  });
}

/// A call or an operator. The values of the keywords follow the positional arguments.
struct Work {
  Site* site;
  PyObject* callee;  ///< None for an operator, and a name for a load or a store.
  std::span<PyObject* const> arguments;
  PyObject* keywords = nullptr;
  PyObject* receiver = nullptr;

  template <class Function>
  void each(const Function& function) const {
    if (receiver != nullptr) function(receiver);
    for (PyObject* argument : arguments) function(argument);
  }

  Standing standing(std::int64_t budget, bool is_present) const {
    Standing standing;
    if (!state().levels.empty())
      each([&](PyObject* value) { raise_to(standing, value, budget, is_present); });
    return standing;
  }

  Owned packed() const {
    Owned all(PyTuple_New(std::ssize(arguments)));
    for (std::size_t k = 0; all && k < arguments.size(); ++k)
      PyTuple_SET_ITEM(all.get(), k, Py_NewRef(arguments[k]));
    return all;
  }

  PyObject* names() const { return keywords != nullptr ? keywords : Py_None; }

  Owned event() const {
    const Owned all = packed();
    return Owned(all ? PyObject_CallMethod(state().monitor, "event", "OOOO", site, callee, all.get(), names())
                     : nullptr);
  }

  /// Whether the result is an argument or a view of one, which holds nothing new.
  bool only_views(PyObject* result) const {
    bool is_view = false;
    const PyObject* const owner = PyArray_Check(result) ? owner_of(result) : nullptr;
    each([&](PyObject* value) {
      is_view |= value == result || (PyArray_Check(value) && owner_of(value) == owner);
    });
    return is_view;
  }

  /// Such as `bounds=(0, np.inf)`, for a library's function. The monitor will tell.
  bool may_be_bound(PyObject* value) const {
    return (PyFunction_Check(callee) || PyMethod_Check(callee)) && !arguments.empty() &&
           value != arguments.front() && !PyArray_Check(value);
  }

  /// Whether the result has a NaN, or an Inf though no argument has one.
  bool shows_news(PyObject* result) const {
    const unsigned found = contents_of(result);
    unsigned given = 0;
    if (found == has_inf)
      each([&](PyObject* value) { given |= may_be_bound(value) ? 0 : contents_of(value); });
    return found != 0 && (given & has_inf) == 0;
  }

  bool has_nan_number() const {
    return std::ranges::any_of(arguments, [](PyObject* value) {
      return PyFloat_Check(value) && std::isnan(PyFloat_AS_DOUBLE(value));
    });
  }
};

/// Gives the monitor's word on the result, which is the result itself unless there is a fault.
inline PyObject* tell(const Work& work, Owned event, PyObject* made, std::int64_t began) {
  if (is_ending()) return made;
  Owned result(made);
  if (!event && state().last_escape <= began) {
    const Owned all = work.packed();
    const Owned is_done(all ? PyObject_CallFunctionObjArgs(state().shortcut, work.site, work.callee,
                                                           all.get(), work.names(), made, nullptr)
                            : nullptr);
    if (!is_done) return nullptr;
    take_flags();
    if (is_done.get() == Py_True) return result.release();
  }
  if (!event) event = work.event();
  if (!event) return nullptr;
  PyObject* const verdict =
      PyObject_CallMethod(state().monitor, "after", "OOLO", event.get(), made, began, script_frame());
  take_flags();
  return verdict;
}

inline void tell_of_failure(const Work& work, std::int64_t began) {
  PyObject *type = nullptr, *error = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (const Owned event = work.event())
    Py_XDECREF(
        PyObject_CallMethod(state().monitor, "failed", "OOLO", event.get(), error, began, script_frame()));
  PyErr_Restore(type, error, traceback);
}

/// With `is_heard`, the monitor hears of it before and after. Otherwise only after, if `is_news` says so.
template <class Run, class IsNews>
PyObject* watched(const Work& work, Level level, bool is_heard, const Run& run, const IsNews& is_news) {
  Owned event;
  if (is_heard && !is_ending()) {
    event = work.event();
    Owned instead(event ? PyObject_CallMethod(state().monitor, "before", "(O)", event.get()) : nullptr);
    if (instead.get() != Py_None) return instead.release();
  }
  const std::int64_t began = state().ticks;
  PyObject* const result = run();
  const bool has_escape = state().last_escape > began && work.callee != Py_None;
  if (result == nullptr) {
    if ((level != Unrecorded || has_escape) && !is_ending()) tell_of_failure(work, began);
    return nullptr;
  }
  return is_heard || has_escape || is_news(result) ? tell(work, std::move(event), result, began) : result;
}

/// For the result of an operator or a ufunc whose operands have no record.
inline bool is_elementwise_news(const Work& work, PyObject* result) {
  if (PyArray_CheckExact(result))
    return PyArray_ISNUMBER(as_array(result)) && (take_flags() || work.has_nan_number());
  if (PyList_CheckExact(result) || is_plain(result)) return false;
  if (!is_number(result) && is_set_or_deque(result)) return false;
  if (PyTuple_CheckExact(result) && work.callee == Py_None) return false;
  return is_number(result) ? scan_number(result) != 0 && work.shows_news(result) : contents_of(result) != 0;
}

/// The usual elementwise operation on data with missing values: no birth, and each gap stays in its place.
/// If it is one, the result is given its operand's record of where they came in.
inline bool passes_gaps_on(const Work& work, PyObject* result) {
  if (!PyArray_CheckExact(result) || work.has_nan_number()) return false;
  PyObject* source = nullptr;
  for (PyObject* operand : work.arguments) {
    if (level_of(operand) == Unrecorded) continue;
    if (!PyArray_CheckExact(operand) || PyArray_SIZE(as_array(operand)) != PyArray_SIZE(as_array(result)))
      return false;
    source = operand;
  }
  if (source == nullptr || std::fetestexcept(birth_flags) != 0) return false;
  if (PyArray_ISFLOAT(as_array(result)) &&
      !Owned(PyObject_CallMethod(state().monitor, "pass_gaps_on", "OO", source, result)))
    PyErr_WriteUnraisable(state().monitor);
  return true;
}

inline Role role_of(Site* site, Known sought, PyObject* subject, const char* question) {
  for (const Known& known : site->latest) {
    if (known.key == sought.key) return known.role;
  }
  const Owned answer = ask_monitor(question, subject);
  Role& role = sought.role;
  if (answer && PyArg_ParseTuple(answer.get(), "iipii", &role.kind, &role.heard_from, &role.needs_nan,
                                 &role.inputs, &role.habit) == 0)
    PyErr_WriteUnraisable(state().monitor);
  PyObject* const oldest = site->latest[1].held;
  Py_XINCREF(sought.held);
  site->latest = {sought, site->latest[0]};
  Py_XDECREF(oldest);
  return sought.role;
}

inline Known known_by(PyObject* object) { return {object, object, {}}; }

inline PyObject* type_of(PyObject* value) { return reinterpret_cast<PyObject*>(Py_TYPE(value)); }

}  // namespace pellucid::sites
