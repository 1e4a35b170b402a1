// What the body of a kernel is written in. The body runs once on the host for each signature, and records
// what every thread is to do; so a C++ `if` or `for` is decided then, and `if_`, `for_` and `while_` on the
// device.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "pellucid/location.hpp"
#include "pellucid/scalar.hpp"
#include "pellucid/shape.hpp"

namespace pellucid::kernel {

class Element;
class Tracer;
class Variable;

/// Stands for something that a trace has recorded.
struct Handle {
  std::uint64_t trace = 0;
  int number = -1;
  DType dtype = float32;
};

/// A number that each thread computes. It cannot be assigned to; a `Var` can.
class Value {
 public:
  explicit Value(Handle handle) : handle_(handle) {}
  Value(const Value&) = default;
  Value(Element&& element);
  Value(const Variable& variable);
  Value& operator=(const Value&) = delete;
  ~Value() = default;

  DType dtype() const { return handle_.dtype; }
  const Handle& handle() const { return handle_; }

 private:
  Handle handle_;
};

/// A value or a plain number, and the line that passed it.
struct Input {
  std::optional<Handle> value;
  Scalar number;
  Location where;

  Input(const Value& given, Location here = {}) : value(given.handle()), where(here) {}
  Input(Element&& element, Location here = {}) : Input(Value(std::move(element)), here) {}
  Input(const Variable& variable, Location here = {}) : Input(Value(variable), here) {}
  Input(Scalar given, Location here = {}) : number(given), where(here) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Input(T given, Location here = {}) : number(given), where(here) {}
};

/// Any function below, or operator, by its name in docs/kernels.md. A plain number takes the dtype of the
/// value beside it, and an integer beside a float takes the float's.
Value apply(std::string_view name, const std::vector<Input>& operands);
/// The dtype that they would share in an operation.
DType common_dtype(const std::vector<Input>& operands);
/// Floats become integers by truncating and saturating.
Value cast(const Input& x, DType dtype);
template <class T>
Value cast(const Input& x) {
  return cast(x, dtype_of<T>());
}

/// A thread's own variable. What is assigned to it is converted to its dtype.
class Variable {
 public:
  /// It is 0 until it is first assigned to.
  explicit Variable(DType dtype);
  Variable(DType dtype, const Input& initial) : Variable(dtype) { assign(initial); }
  Variable(const Variable& other) : Variable(other.dtype(), other) {}
  ~Variable() = default;

  DType dtype() const { return handle_.dtype; }
  const Handle& handle() const { return handle_; }
  void assign(const Input& value) const;
  // NOLINTBEGIN(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment): they are
  // statements.
  void operator=(const Input& value) const { assign(value); }
  void operator=(const Variable& other) const { assign(other); }
  // NOLINTEND(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment)

 private:
  Handle handle_;
};

/// Also the type of a parameter that is a number.
template <class T>
class Var : public Variable {
 public:
  using Type = T;
  Var(const Input& initial) : Variable(dtype_of<T>(), initial) {}
  template <class Initial>
    requires(std::is_constructible_v<Input, Initial> && !std::is_same_v<std::decay_t<Initial>, Input>)
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a copy is made in the same way.
  Var(Initial&& initial, Location where = {}) : Var(Input(std::forward<Initial>(initial), where)) {}
  using Variable::operator=;
};

/// What stands between the brackets: `a[i]` or `a[{i, j}]`. A negative index is out of bounds.
struct Indices {
  std::vector<Input> entries;
  Location where;

  template <class One>
    requires std::is_constructible_v<Input, One>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): no `Input` can be made from `Indices`.
  Indices(One&& index, Location here = {}) : entries{Input(std::forward<One>(index), here)}, where(here) {}
  Indices(std::initializer_list<Input> list, Location here = {}) : entries(list), where(here) {}
  Indices(std::vector<Input> list, Location here = {}) : entries(std::move(list)), where(here) {}
};

/// One element of an array. It is usable only within its expression: write `Value v = a[i]`, not `auto`.
class Element {
 public:
  Element(Handle array, Indices indices) : array_(array), indices_(std::move(indices)) {}
  Element(const Element&) = delete;
  ~Element() = default;

  Value load() const;
  void store(const Input& value) const;
  /// `name` is "add", "min", "max", "and", "or", "xor", "exchange" or "compare_exchange", whose operands are
  /// the expected value and the new one. Gives what was there.
  Value atomic(std::string_view name, const std::vector<Input>& operands) const;
  // NOLINTBEGIN(misc-unconventional-assign-operator, performance-noexcept-move-constructor): they are
  // statements.
  void operator=(const Input& value) && { store(value); }
  void operator=(Element&& other) && { store(other.load()); }
  // NOLINTEND(misc-unconventional-assign-operator, performance-noexcept-move-constructor)

 private:
  Handle array_;
  Indices indices_;
};

/// An array that is a parameter, or that is in shared or local memory.
class Memory {
 public:
  explicit Memory(Handle handle) : handle_(handle) {}

  DType dtype() const { return handle_.dtype; }
  int ndim() const;
  Value extent(int axis = 0, Location where = {}) const;
  Value size() const;
  Element operator[](Indices indices) const { return {handle_, std::move(indices)}; }

 private:
  Handle handle_;
};

/// The type of a parameter that is an array or a view.
template <class T, int Rank = 1>
struct Buffer : Memory {
  using Type = T;
  static constexpr int rank = Rank;
  explicit Buffer(const Memory& memory) : Memory(memory) {}
};

/// One for each group, or with `local_array` for each thread. Nothing has written it. Reports call it `name`.
Memory shared_array(const Shape& shape, DType dtype, std::string_view name = "shared", Location where = {});
Memory local_array(const Shape& shape, DType dtype, std::string_view name = "local", Location where = {});

// The thread's place. Axes are in the order of an array's, so neighbouring threads differ in the last.
Value global_index(int axis = 0, Location where = {});
Value local_index(int axis = 0, Location where = {});
Value group_index(int axis = 0, Location where = {});
/// The threads that the launch asked for, and the groups that they make.
Value global_size(int axis = 0, Location where = {});
Value group_count(int axis = 0, Location where = {});
// These are known while the body is traced.
Shape group_shape();
int subgroup_size();

/// The threads of a group meet, and see each other's writes. In a kernel that has barriers, shared arrays or
/// subgroup reductions, the last groups run whole, with threads past the end of the grid.
void barrier(Location where = {});

using Block = std::function<void()>;
void if_(const Input& condition, const Block& then, const Block& otherwise = {});
/// As Python's `range`.
void for_(const Input& start, const Input& stop, const Input& step, const std::function<void(Value)>& body);
inline void for_(const Input& start, const Input& stop, const std::function<void(Value)>& body) {
  for_(start, stop, Input(1, start.where), body);
}
void while_(const std::function<Value()>& condition, const Block& body);
void break_(Location where = {});

/// A format, and the line that passed it.
struct Format {
  std::string_view pattern;
  Location where;

  Format(const char* given, Location here = {}) : pattern(given), where(here) {}
  Format(std::string_view given, Location here = {}) : pattern(given), where(here) {}
};
enum class Message : std::uint8_t { Print, Printf, Assert, DebugAssert };
/// What the four functions below share. An assertion's first operand is its condition.
void record_message(Message kind, const Format& format, const std::vector<Input>& operands);

template <class... Arguments>
void kernel_print(const Format& format, Arguments&&... arguments) {
  record_message(Message::Print, format, {Input(std::forward<Arguments>(arguments), format.where)...});
}
template <class... Arguments>
void kernel_printf(const Format& format, Arguments&&... arguments) {
  record_message(Message::Printf, format, {Input(std::forward<Arguments>(arguments), format.where)...});
}
/// A thread that fails goes on.
template <class... Arguments>
void kernel_assert(const Input& condition, std::string_view format = "", Arguments&&... arguments) {
  record_message(Message::Assert, {format, condition.where},
                 {condition, Input(std::forward<Arguments>(arguments), condition.where)...});
}
/// Only under `assert-level=all` or `warn`.
template <class... Arguments>
void debug_assert(const Input& condition, std::string_view format = "", Arguments&&... arguments) {
  record_message(Message::DebugAssert, {format, condition.where},
                 {condition, Input(std::forward<Arguments>(arguments), condition.where)...});
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are operators.
// On integers `/` and `%` are C's. `&&` and `||` evaluate both sides.
#define PELLUCID_BINARY(function, name) \
  inline Value function(const Input& a, const Input& b) { return apply(name, {a, b}); }
#define PELLUCID_UPDATE(sign, update, name)                        \
  PELLUCID_BINARY(operator sign, name)                             \
  inline void operator update(const Variable& a, const Input& b) { \
    a.assign(apply(name, {{a, b.where}, b}));                      \
  }                                                                \
  inline void operator update(Element&& a, const Input& b) { a.store(apply(name, {{a.load(), b.where}, b})); }
#define PELLUCID_UNARY(function) \
  inline Value function(const Input& x) { return apply(#function, {x}); }
#define PELLUCID_ATOMIC(function, name) \
  inline Value function(Element&& element, const Input& value) { return element.atomic(name, {value}); }
// clang-format off
PELLUCID_UPDATE(+, +=, "add") PELLUCID_UPDATE(-, -=, "subtract") PELLUCID_UPDATE(*, *=, "multiply")
PELLUCID_UPDATE(/, /=, "quotient") PELLUCID_UPDATE(%, %=, "fmod") PELLUCID_UPDATE(&, &=, "bitwise_and")
PELLUCID_UPDATE(|, |=, "bitwise_or") PELLUCID_UPDATE(^, ^=, "bitwise_xor")
PELLUCID_UPDATE(<<, <<=, "bitwise_left_shift") PELLUCID_UPDATE(>>, >>=, "bitwise_right_shift")
PELLUCID_BINARY(operator==, "equal") PELLUCID_BINARY(operator!=, "not_equal") PELLUCID_BINARY(operator<, "less")
PELLUCID_BINARY(operator<=, "less_equal") PELLUCID_BINARY(operator>, "greater")
PELLUCID_BINARY(operator>=, "greater_equal") PELLUCID_BINARY(operator&&, "logical_and")
PELLUCID_BINARY(operator||, "logical_or") PELLUCID_BINARY(minimum, "minimum") PELLUCID_BINARY(maximum, "maximum")
PELLUCID_BINARY(pow, "pow") PELLUCID_BINARY(atan2, "atan2") PELLUCID_BINARY(hypot, "hypot")
PELLUCID_BINARY(copysign, "copysign") PELLUCID_BINARY(floor_divide, "floor_divide")
PELLUCID_BINARY(remainder, "remainder")
PELLUCID_UNARY(abs) PELLUCID_UNARY(sqrt) PELLUCID_UNARY(exp) PELLUCID_UNARY(expm1) PELLUCID_UNARY(log)
PELLUCID_UNARY(log1p) PELLUCID_UNARY(log2) PELLUCID_UNARY(log10) PELLUCID_UNARY(sin) PELLUCID_UNARY(cos)
PELLUCID_UNARY(tan) PELLUCID_UNARY(asin) PELLUCID_UNARY(acos) PELLUCID_UNARY(atan) PELLUCID_UNARY(sinh)
PELLUCID_UNARY(cosh) PELLUCID_UNARY(tanh) PELLUCID_UNARY(asinh) PELLUCID_UNARY(acosh) PELLUCID_UNARY(atanh)
PELLUCID_UNARY(erf) PELLUCID_UNARY(floor) PELLUCID_UNARY(ceil) PELLUCID_UNARY(trunc) PELLUCID_UNARY(rint)
PELLUCID_UNARY(isnan) PELLUCID_UNARY(isinf) PELLUCID_UNARY(isfinite)
// Over each run of `subgroup_size()` threads, all of which must take part.
PELLUCID_UNARY(subgroup_sum) PELLUCID_UNARY(subgroup_min) PELLUCID_UNARY(subgroup_max)
PELLUCID_ATOMIC(atomic_add, "add") PELLUCID_ATOMIC(atomic_min, "min") PELLUCID_ATOMIC(atomic_max, "max")
PELLUCID_ATOMIC(atomic_and, "and") PELLUCID_ATOMIC(atomic_or, "or") PELLUCID_ATOMIC(atomic_xor, "xor")
PELLUCID_ATOMIC(atomic_exchange, "exchange")
#undef PELLUCID_ATOMIC
#undef PELLUCID_UNARY
#undef PELLUCID_UPDATE
#undef PELLUCID_BINARY
// NOLINTEND(bugprone-macro-parentheses)

inline Value operator-(const Input& x) { return apply("negative", {x}); }
// clang-format on
inline Value operator~(const Input& x) { return apply("bitwise_invert", {x}); }
inline Value operator!(const Input& x) { return apply("logical_not", {x}); }
inline Value where(const Input& condition, const Input& a, const Input& b) {
  return apply("where", {condition, a, b});
}
/// `a * b + c`, rounded once. Nothing else is ever contracted.
inline Value fma(const Input& a, const Input& b, const Input& c) { return apply("fma", {a, b, c}); }
inline Value atomic_compare_exchange(Element&& element, const Input& expected, const Input& value) {
  return element.atomic("compare_exchange", {expected, value});
}

}  // namespace pellucid::kernel
