// Operators and ufuncs. With arrays and Python numbers as arguments they run no Python code.
#include <algorithm>
#include <iterator>

#include "define.hpp"

namespace pellucid::python {
namespace {

struct Elementwise {
  const char* name;
  UnaryFunction unary;
  BinaryFunction binary;

  constexpr Elementwise(const char* text, UnaryFunction function)
      : name(text), unary(function), binary(nullptr) {}
  constexpr Elementwise(const char* text, BinaryFunction function)
      : name(text), unary(nullptr), binary(function) {}
  int arity() const { return unary != nullptr ? 1 : 2; }
};

// A row here is all that a new ufunc needs on the Python side.
#define PELLUCID_ROW(function) {#function, pellucid::function}
constexpr Elementwise table[] = {
    PELLUCID_ROW(negative),
    PELLUCID_ROW(positive),
    PELLUCID_ROW(abs),
    PELLUCID_ROW(sign),
    PELLUCID_ROW(square),
    PELLUCID_ROW(reciprocal),
    PELLUCID_ROW(floor),
    PELLUCID_ROW(ceil),
    PELLUCID_ROW(trunc),
    PELLUCID_ROW(round),
    PELLUCID_ROW(sqrt),
    PELLUCID_ROW(rsqrt),
    PELLUCID_ROW(exp),
    PELLUCID_ROW(exp2),
    PELLUCID_ROW(expm1),
    PELLUCID_ROW(log),
    PELLUCID_ROW(log1p),
    PELLUCID_ROW(log2),
    PELLUCID_ROW(log10),
    PELLUCID_ROW(sin),
    PELLUCID_ROW(cos),
    PELLUCID_ROW(tan),
    PELLUCID_ROW(asin),
    PELLUCID_ROW(acos),
    PELLUCID_ROW(atan),
    PELLUCID_ROW(sinh),
    PELLUCID_ROW(cosh),
    PELLUCID_ROW(tanh),
    PELLUCID_ROW(asinh),
    PELLUCID_ROW(acosh),
    PELLUCID_ROW(atanh),
    PELLUCID_ROW(erf),
    PELLUCID_ROW(isnan),
    PELLUCID_ROW(isinf),
    PELLUCID_ROW(isfinite),
    PELLUCID_ROW(signbit),
    PELLUCID_ROW(logical_not),
    PELLUCID_ROW(bitwise_invert),
    PELLUCID_ROW(relu),
    PELLUCID_ROW(sigmoid),
    PELLUCID_ROW(silu),
    PELLUCID_ROW(softplus),
    PELLUCID_ROW(add),
    PELLUCID_ROW(subtract),
    PELLUCID_ROW(multiply),
    PELLUCID_ROW(divide),
    PELLUCID_ROW(floor_divide),
    PELLUCID_ROW(remainder),
    PELLUCID_ROW(fmod),
    PELLUCID_ROW(pow),
    PELLUCID_ROW(maximum),
    PELLUCID_ROW(minimum),
    PELLUCID_ROW(fmax),
    PELLUCID_ROW(fmin),
    PELLUCID_ROW(atan2),
    PELLUCID_ROW(hypot),
    PELLUCID_ROW(logaddexp),
    PELLUCID_ROW(copysign),
    PELLUCID_ROW(nextafter),
    PELLUCID_ROW(equal),
    PELLUCID_ROW(not_equal),
    PELLUCID_ROW(less),
    PELLUCID_ROW(less_equal),
    PELLUCID_ROW(greater),
    PELLUCID_ROW(greater_equal),
    PELLUCID_ROW(logical_and),
    PELLUCID_ROW(logical_or),
    PELLUCID_ROW(logical_xor),
    PELLUCID_ROW(bitwise_and),
    PELLUCID_ROW(bitwise_or),
    PELLUCID_ROW(bitwise_xor),
    PELLUCID_ROW(bitwise_left_shift),
    PELLUCID_ROW(bitwise_right_shift),
    PELLUCID_ROW(matmul),
};
#undef PELLUCID_ROW

constexpr std::size_t row(std::string_view name) {
  std::size_t position = 0;
  while (position < std::size(table) && table[position].name != name) ++position;
  return position;
}

/// `object`, if it is a number that needs no help from Python to stand beside `other`.
std::optional<Scalar> quick_number(nb::handle object, const Array& other) {
  // Beside float64 elements, numpy.float64 acts as a Python float does.
  if (PyFloat_CheckExact(object.ptr()) || (PyFloat_Check(object.ptr()) && other.dtype() == float64))
    return PyFloat_AS_DOUBLE(object.ptr());
  return plain_number(object);
}

nb::object applied(UnaryFunction function, const Array& x) {
  return wrap_computed(is_in_order(x) ? function(x) : ordered_as_ufunc(function(x), {x}));
}

nb::object applied(BinaryFunction function, const Operand& a, const Operand& b) {
  Array result = function(a, b);
  if (is_in_order(a) && is_in_order(b)) return wrap_computed(std::move(result));
  std::vector<Array> arrays;
  int core_axes = 0;
  for (const Operand* operand : {&a, &b}) {
    if (operand->is_scalar()) continue;
    arrays.push_back(operand->array());
    core_axes += function == table[row("matmul")].binary && operand->array().ndim() > 1 ? 1 : 0;
  }
  return wrap_computed(ordered_as_ufunc(std::move(result), arrays, core_axes));
}

/// An invalid object if an operand needs help. Operands are made in place, since moving one is not free.
nb::object quick_binary(BinaryFunction function, nb::handle a, nb::handle b) {
  const Handle* left = handle_of(a);
  const Handle* right = handle_of(b);
  if (left != nullptr && right != nullptr) return applied(function, left->array, right->array);
  if (left == nullptr && right == nullptr) return {};
  const auto number = left != nullptr ? quick_number(b, left->array) : quick_number(a, right->array);
  if (!number) return {};
  return left != nullptr ? applied(function, left->array, *number) : applied(function, *number, right->array);
}

PyObject* binary_operator(const Elementwise& operation, nb::handle a, nb::handle b) {
  return in_slot([&] {
    nb::object result = quick_binary(operation.binary, a, b);
    if (!result.is_valid()) result = call_python(hook("operate"), operation.name, a, b);
    // A row-major temporary gives a row-major result, whether or not NumPy reuses it.
    const auto is_row_major = [](nb::handle operand) {
      const Handle* handle = handle_of(operand);
      return handle == nullptr || has_row_major_order(handle->array);
    };
    const bool reuses_a = is_large_temporary(a);
    const bool reuses_b = is_large_temporary(b);
    if ((!reuses_a || is_row_major(a)) && (!reuses_b || is_row_major(b))) return result;
    return call_python(hook("order_as_reused"), operation.name, result, a, b, reuses_a, reuses_b);
  });
}

PyObject* in_place_operator(const Elementwise& operation, nb::handle self, nb::handle other) {
  const Handle* target = handle_of(self);
  if (target == nullptr || target->is_number) return binary_operator(operation, self, other);
  return in_slot([&] {
    const std::optional<Scalar> number = quick_number(other, target->array);
    update(operation.name, operation.binary, target->array,
           number ? Operand(*number) : Reader{&target->array}.read<Operand>(other));
    return nb::borrow(self);
  });
}

template <std::size_t Row, auto Operator>
PyObject* binary_slot(PyObject* a, PyObject* b) {
  return Operator(table[Row], a, b);
}

template <auto Operator>
PyObject* power_slot(PyObject* a, PyObject* b, PyObject* modulus) {
  return modulus == Py_None ? binary_slot<row("pow"), Operator>(a, b) : Py_NewRef(Py_NotImplemented);
}

template <std::size_t Row>
PyObject* unary_slot(PyObject* self) {
  return in_slot([&] { return applied(table[Row].unary, Reader().read<Array>(self)); });
}

PyObject* compare_slot(PyObject* a, PyObject* b, int comparison) {
  // In the order of Py_LT to Py_GE.
  constexpr std::size_t rows[] = {row("less"),      row("less_equal"), row("equal"),
                                  row("not_equal"), row("greater"),    row("greater_equal")};
  return binary_operator(table[rows[comparison]], a, b);
}

template <std::size_t Row>
void add_operator(std::vector<PyType_Slot>& slots, int plain, int in_place) {
  slots.push_back({plain, reinterpret_cast<void*>(binary_slot<Row, binary_operator>)});
  slots.push_back({in_place, reinterpret_cast<void*>(binary_slot<Row, in_place_operator>)});
}

/// Calls with keywords, lists or NumPy's arrays go to the method `_call`, which the Python subclass defines.
PyObject* call_slot(PyObject* self, PyObject* arguments, PyObject* keywords) {
  nb::object result = nb::none();
  if (keywords == nullptr && nb::inst_ready(self)) {
    const Elementwise& operation = *nb::inst_ptr<Elementwise>(self);
    result = nb::steal(in_slot([&]() -> nb::object {
      if (PyTuple_GET_SIZE(arguments) != operation.arity()) return nb::none();
      const nb::handle first = PyTuple_GET_ITEM(arguments, 0);
      if (operation.binary == nullptr) {
        const Handle* handle = handle_of(first);
        return handle != nullptr ? applied(operation.unary, handle->array) : nb::none();
      }
      nb::object quick = quick_binary(operation.binary, first, PyTuple_GET_ITEM(arguments, 1));
      return quick.is_valid() ? quick : nb::none();
    }));
  }
  if (!result.is_none()) return result.release().ptr();
  const nb::object method = nb::steal(PyObject_GetAttrString(self, "_call"));
  if (!method.is_valid()) return nullptr;
  return sleeping_at_exit([&] { return PyObject_Call(method.ptr(), arguments, keywords); });
}

}  // namespace

std::vector<PyType_Slot> operator_slots() {
  std::vector<PyType_Slot> slots = {
      {Py_nb_negative, reinterpret_cast<void*>(unary_slot<row("negative")>)},
      {Py_nb_positive, reinterpret_cast<void*>(unary_slot<row("positive")>)},
      {Py_nb_absolute, reinterpret_cast<void*>(unary_slot<row("abs")>)},
      {Py_nb_invert, reinterpret_cast<void*>(unary_slot<row("bitwise_invert")>)},
      {Py_nb_power, reinterpret_cast<void*>(power_slot<binary_operator>)},
      {Py_nb_inplace_power, reinterpret_cast<void*>(power_slot<in_place_operator>)},
      {Py_tp_richcompare, reinterpret_cast<void*>(compare_slot)},
  };
  add_operator<row("add")>(slots, Py_nb_add, Py_nb_inplace_add);
  add_operator<row("subtract")>(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  add_operator<row("multiply")>(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  add_operator<row("divide")>(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  add_operator<row("floor_divide")>(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_operator<row("remainder")>(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  add_operator<row("matmul")>(slots, Py_nb_matrix_multiply, Py_nb_inplace_matrix_multiply);
  add_operator<row("bitwise_left_shift")>(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  add_operator<row("bitwise_right_shift")>(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  add_operator<row("bitwise_xor")>(slots, Py_nb_xor, Py_nb_inplace_xor);
  add_operator<row("bitwise_and")>(slots, Py_nb_and, Py_nb_inplace_and);
  add_operator<row("bitwise_or")>(slots, Py_nb_or, Py_nb_inplace_or);
  return slots;
}

void bind_elementwise(nb::module_& module) {
  nb::list names;
  for (const Elementwise& operation : table) names.append(operation.name);
  module.attr("ufunc_names") = names;
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {0, nullptr}};
  nb::class_<Elementwise>(module, "Elementwise", nb::type_slots(slots))
      .def(
          "__init__",
          [](Elementwise* self, const char* name) {
            if (row(name) == std::size(table)) throw nb::key_error(name);
            new (self) Elementwise(table[row(name)]);
          },
          nb::sig("def __init__(self, name: str, /) -> None"))
      .def_prop_ro("nin", &Elementwise::arity)
      .def(
          "_apply",
          [](const Elementwise& self, const nb::args& arguments) {
            if (std::cmp_less(arguments.size(), self.arity()))
              throw Error(ErrorKind::Type, "too few arguments");
            return sleeping_at_exit([&] {
              const Caller caller(user_line());
              const Reader reader = reader_for(arguments);
              const auto first = reader.read<Operand>(arguments[0]);
              if (self.binary != nullptr)
                return applied(self.binary, first, reader.read<Operand>(arguments[1]));
              return first.is_scalar() ? wrap_computed(self.unary(first))
                                       : applied(self.unary, first.array());
            });
          },
          nb::sig("def _apply(self, x1: ArrayLike, x2: ArrayLike = ..., /) -> Array"));
}

}  // namespace pellucid::python
