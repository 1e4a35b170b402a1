// `pellucid._sites`: what a checked script calls at each of its operations. `_sites.pyi` describes it.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION

#include <Python.h>
#include <structmember.h>

#include <cstddef>
#include <utility>
#include <vector>

#include "calls.hpp"
#include "operators.hpp"
#include "tracing.hpp"

namespace pellucid::sites {
namespace {

PyTypeObject *callee_type = nullptr, *target_type = nullptr;

Site* as_site(PyObject* self) { return reinterpret_cast<Site*>(self); }

std::span<PyObject* const> span_of(PyObject* const* arguments, Py_ssize_t count) {
  return {arguments, static_cast<std::size_t>(count)};
}

// Only rewritten code calls these methods, with the right number of arguments.

PyObject* site_operate(PyObject* self, PyObject* const* operands, Py_ssize_t count) {
  return operate(as_site(self), span_of(operands, count), false);
}

PyObject* site_update(PyObject* self, PyObject* const* operands, Py_ssize_t count) {
  return operate(as_site(self), span_of(operands, count), true);
}

PyObject* site_load(PyObject* self, PyObject* const* operands, Py_ssize_t) {
  return load(as_site(self), operands[0], operands[1]);
}

PyObject* site_attribute(PyObject* self, PyObject* const* operands, Py_ssize_t count) {
  const Work work{as_site(self), Py_None, span_of(operands, count)};
  // These attributes of an array are views of it.
  const Level least = PyArray_Check(operands[0]) ? Everywhere : Gaps;
  return watched(
      work, Unrecorded, level_of(operands[0], glance) >= least,
      [&] { return PyObject_GetAttr(operands[0], operands[1]); }, [](PyObject*) { return false; });
}

PyObject* site_updated(PyObject* self, PyObject* container) {
  Target* const target = PyObject_New(Target, target_type);
  if (target == nullptr) return nullptr;
  target->site = as_site(self);
  target->container = Py_NewRef(container);
  target->old = nullptr;
  return reinterpret_cast<PyObject*>(target);
}

PyObject* site_target(PyObject* self, PyObject* container) {
  const bool is_ignored = kind_of_items(as_site(self), container) == Ignored && state().large == 0;
  return is_ignored ? Py_NewRef(container) : site_updated(self, container);
}

PyObject* site_callee(PyObject* self, PyObject* function) {
  ++state().ticks;
  const Role role = role_of(as_site(self), key_of(function), function, "role_of");
  if (role.kind == Ignored) return Py_NewRef(function);
  Callee* const callee = PyObject_New(Callee, callee_type);
  if (callee == nullptr) return nullptr;
  callee->call = call_callee;
  callee->site = as_site(self);
  callee->function = Py_NewRef(function);
  callee->role = role;
  return reinterpret_cast<PyObject*>(callee);
}

PyObject* site_notice(PyObject* self, PyObject* value) {
  if (level_of(value, glance, true) < WhereBad) return Py_NewRef(value);
  return PyObject_CallMethod(state().monitor, "notice", "OOO", self, value, script_frame());
}

PyObject* site_test(PyObject* self, PyObject* value) {
  if (state().levels.empty() && state().sought == 0) return Py_NewRef(value);
  if (is_plain(value) || (PyFloat_CheckExact(value) && !std::isnan(PyFloat_AS_DOUBLE(value))))
    return Py_NewRef(value);
  // A container is true if it has items, whatever they are.
  if (!is_number(value) && !(PyArray_Check(value) && PyArray_SIZE(as_array(value)) == 1))
    return Py_NewRef(value);
  look_for_strays(as_site(self), value, glance);
  return site_notice(self, value);
}

PyObject* site_read(PyObject* self, PyObject* value) {
  look_for_strays(as_site(self), value, whole, true);
  if (level_of(value, whole, true) == Unrecorded) return Py_NewRef(value);
  return PyObject_CallMethod(state().monitor, "notice", "OOO", self, value, script_frame());
}

PyObject* site_leave(PyObject* self, PyObject* value) {
  ++as_site(self)->count;
  if (level_of(value, glance, true) < WhereBad) return Py_NewRef(value);
  state().last_escape = ++state().ticks;
  return PyObject_CallMethod(state().monitor, "notice", "OOO", self, value, script_frame());
}

PyObject* site_reduce(PyObject* self, PyObject*) {
  return PyObject_CallMethod(state().monitor, "reduce", "(O)", self);
}

int site_init(PyObject* self, PyObject* arguments, PyObject*) {
  PyObject* place = nullptr;
  const char* name = "";
  if (PyArg_ParseTuple(arguments, "Os", &place, &name) == 0) return -1;
  const auto* const row = std::ranges::find(operators, std::string_view(name), &Operator::name);
  as_site(self)->operation = row == operators.end() ? 0 : static_cast<int>(row - operators.begin());
  Py_XSETREF(as_site(self)->place, Py_NewRef(place));
  return 0;
}

void site_free(PyObject* self) {
  Py_XDECREF(as_site(self)->place);
  for (const Known& known : as_site(self)->latest) Py_XDECREF(known.held);
  PyTypeObject* const type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* set_monitor(PyObject*, PyObject* monitor) {
  PyObject* const shortcut = PyObject_GetAttrString(monitor, "shortcut");
  if (shortcut == nullptr) return nullptr;
  Py_XSETREF(state().shortcut, shortcut);
  Py_XSETREF(state().monitor, Py_NewRef(monitor));
  Py_RETURN_NONE;
}

PyObject* monitor(PyObject*, PyObject*) { return Py_XNewRef(state().monitor); }

PyObject* set_level(PyObject*, PyObject* arguments) {
  Py_ssize_t identity = 0;
  int level = 0;
  if (PyArg_ParseTuple(arguments, "ni", &identity, &level) == 0) return nullptr;
  const auto* const key = reinterpret_cast<const void*>(identity);
  if (level == Unrecorded) {
    state().levels.erase(key);
  } else {
    state().levels[key] = static_cast<Level>(level);
  }
  Py_RETURN_NONE;
}

PyObject* set_large(PyObject*, PyObject* elements) {
  state().large = PyLong_AsSsize_t(elements);
  return PyErr_Occurred() != nullptr ? nullptr : Py_NewRef(Py_None);
}

PyObject* set_suspect(PyObject*, PyObject* has_one) {
  state().has_suspect = has_one == Py_True;
  Py_RETURN_NONE;
}

PyObject* set_overflowed(PyObject*, PyObject* has_one) {
  state().has_overflowed = has_one == Py_True;
  Py_RETURN_NONE;
}

PyObject* seek_strays(PyObject*, PyObject* contents) {
  state().sought = static_cast<unsigned>(PyLong_AsLong(contents));
  return PyErr_Occurred() != nullptr ? nullptr : Py_NewRef(Py_None);
}

PyObject* take_parsed(PyObject*, PyObject*) {
  return PyLong_FromUnsignedLong(std::exchange(state().parsed, 0));
}

PyObject* open_all_objects(PyObject*, PyObject* does) {
  state().opens_all_objects = does == Py_True;
  Py_RETURN_NONE;
}

PyObject* has_objects(PyObject*, PyObject* value) { return PyBool_FromLong(holds_objects(value) ? 1 : 0); }

PyObject* vetoes(PyObject*, PyObject* operands) {
  if (level_of(operands, whole, true) == Unrecorded) Py_RETURN_FALSE;
  return PyObject_CallMethod(state().monitor, "holds_records", "O", operands);
}

PyObject* trace(PyObject*, PyObject* arguments) {
  PyObject *result = nullptr, *operands = nullptr, *records = nullptr;
  int way = 0;
  long long key = 0;
  if (PyArg_ParseTuple(arguments, "OO!O!iL", &result, &PyTuple_Type, &operands, &PyTuple_Type, &records, &way,
                       &key) == 0)
    return nullptr;
  const std::optional<Elements> made = Elements::of(result, Py_None);
  std::vector<Elements> given;
  for (Py_ssize_t k = 0; k < std::min(PyTuple_GET_SIZE(operands), PyTuple_GET_SIZE(records)); ++k) {
    if (auto each = Elements::of(PyTuple_GET_ITEM(operands, k), PyTuple_GET_ITEM(records, k)))
      given.push_back(std::move(*each));
  }
  PyErr_Clear();
  if (!made || !PyArray_ISFLOAT(made->array()) || given.empty() ||
      std::ssize(given) != PyTuple_GET_SIZE(operands))
    Py_RETURN_NONE;
  return Tracer(*made, given, static_cast<Way>(way), key).run();
}

PyObject* level(PyObject*, PyObject* value) { return PyLong_FromLong(level_of(value)); }

PyObject* contents(PyObject*, PyObject* value) { return PyLong_FromUnsignedLong(contents_of(value)); }

PyObject* ticks(PyObject*, PyObject*) { return PyLong_FromLongLong(state().ticks); }

bool is_array(PyObject* value) {
  if (!PyArray_Check(value)) PyErr_SetString(PyExc_TypeError, "expected an ndarray");
  return PyArray_Check(value);
}

PyObject* owner(PyObject*, PyObject* array) { return is_array(array) ? Py_NewRef(owner_of(array)) : nullptr; }

PyObject* address(PyObject*, PyObject* array) {
  return is_array(array) ? PyLong_FromVoidPtr(PyArray_DATA(as_array(array))) : nullptr;
}

template <class Function>
PyMethodDef method(const char* name, Function* function, int convention) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function)), convention, nullptr};
}

template <class Pointer>
PyType_Slot slot(int number, Pointer* pointer) {
  return {number, reinterpret_cast<void*>(pointer)};
}

template <class Object>
PyObject* make_type(const char* name, unsigned flags, std::vector<PyType_Slot> slots) {
  slots.push_back({});
  PyType_Spec spec{name, sizeof(Object), 0, static_cast<unsigned>(flags | Py_TPFLAGS_IMMUTABLETYPE),
                   slots.data()};
  return PyType_FromSpec(&spec);
}

PyObject* make_site_type() {
  static std::array methods = {method("operate", site_operate, METH_FASTCALL),
                               method("update", site_update, METH_FASTCALL),
                               method("load", site_load, METH_FASTCALL),
                               method("attribute", site_attribute, METH_FASTCALL),
                               method("target", site_target, METH_O),
                               method("updated", site_updated, METH_O),
                               method("callee", site_callee, METH_O),
                               method("notice", site_notice, METH_O),
                               method("test", site_test, METH_O),
                               method("read", site_read, METH_O),
                               method("leave", site_leave, METH_O),
                               method("__reduce__", site_reduce, METH_NOARGS),
                               PyMethodDef{}};
  static std::array members = {PyMemberDef{"place", T_OBJECT, offsetof(Site, place), READONLY, nullptr},
                               PyMemberDef{"count", T_LONGLONG, offsetof(Site, count), READONLY, nullptr},
                               PyMemberDef{"is_careful", T_BOOL, offsetof(Site, is_careful), 0, nullptr},
                               PyMemberDef{}};
  return make_type<Site>("pellucid._sites.Site", 0,
                         {slot(Py_tp_init, site_init), slot(Py_tp_dealloc, site_free),
                          slot(Py_tp_methods, methods.data()), slot(Py_tp_members, members.data())});
}

/// Python names the callee in its complaints about `*` and `**`.
PyObject* callee_attribute(PyObject* self, PyObject* name) {
  return PyObject_GetAttr(reinterpret_cast<Callee*>(self)->function, name);
}

PyObject* make_callee_type() {
  static std::array members = {
      PyMemberDef{"__vectorcalloffset__", T_PYSSIZET, offsetof(Callee, call), READONLY, nullptr},
      PyMemberDef{}};
  return make_type<Callee>("pellucid._sites.Callee",
                           Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           {slot(Py_tp_call, PyVectorcall_Call), slot(Py_tp_dealloc, callee_free),
                            slot(Py_tp_getattro, callee_attribute), slot(Py_tp_members, members.data())});
}

PyObject* make_target_type() {
  std::vector slots = {slot(Py_mp_subscript, target_item),      slot(Py_mp_ass_subscript, target_store),
                       slot(Py_tp_getattro, target_attribute),  slot(Py_tp_setattro, target_set),
                       slot(Py_nb_inplace_power, target_power), slot(Py_tp_dealloc, target_free)};
  for (const int update :
       {Py_nb_inplace_add, Py_nb_inplace_subtract, Py_nb_inplace_multiply, Py_nb_inplace_true_divide,
        Py_nb_inplace_floor_divide, Py_nb_inplace_remainder, Py_nb_inplace_lshift, Py_nb_inplace_rshift,
        Py_nb_inplace_and, Py_nb_inplace_or, Py_nb_inplace_xor, Py_nb_inplace_matrix_multiply})
    slots.push_back(slot(update, target_update));
  return make_type<Target>("pellucid._sites.Target", Py_TPFLAGS_DISALLOW_INSTANTIATION, slots);
}

PyObject* make_module() {
  static std::array functions = {method("set_monitor", set_monitor, METH_O),
                                 method("monitor", monitor, METH_NOARGS),
                                 method("set_level", set_level, METH_VARARGS),
                                 method("set_large", set_large, METH_O),
                                 method("vetoes", vetoes, METH_VARARGS),
                                 method("set_suspect", set_suspect, METH_O),
                                 method("set_overflowed", set_overflowed, METH_O),
                                 method("seek_strays", seek_strays, METH_O),
                                 method("take_parsed", take_parsed, METH_NOARGS),
                                 method("open_all_objects", open_all_objects, METH_O),
                                 method("holds_objects", has_objects, METH_O),
                                 method("trace", trace, METH_VARARGS),
                                 method("level", level, METH_O),
                                 method("contents", contents, METH_O),
                                 method("ticks", ticks, METH_NOARGS),
                                 method("owner", owner, METH_O),
                                 method("address", address, METH_O),
                                 PyMethodDef{}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                                   "pellucid._sites",
                                   nullptr,
                                   -1,
                                   functions.data(),
                                   nullptr,
                                   nullptr,
                                   nullptr,
                                   nullptr};
  if (PyArray_ImportNumPyAPI() < 0) return nullptr;
  Owned module(PyModule_Create(&definition));
  const Owned site_type(make_site_type());
  callee_type = reinterpret_cast<PyTypeObject*>(make_callee_type());
  target_type = reinterpret_cast<PyTypeObject*>(make_target_type());
  state().load_name = PyUnicode_InternFromString("getitem");
  state().store_name = PyUnicode_InternFromString("setitem");
  if (PyErr_Occurred() != nullptr || PyModule_AddObjectRef(module.get(), "Site", site_type.get()) < 0)
    return nullptr;
  return module.release();
}

}  // namespace
}  // namespace pellucid::sites

PyMODINIT_FUNC PyInit__sites() { return pellucid::sites::make_module(); }
