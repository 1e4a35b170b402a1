// Exposes a C++ function to the package's Python code, with positional arguments and the user's line.
#pragma once

#include <tuple>

#include "order.hpp"
#include "signature.hpp"

namespace pellucid::python {

enum class Call : std::uint8_t {
  Records,
  Makes,     ///< Records a new array, whose axes get the order that they have in NumPy.
  Computes,  ///< Makes, and a 0-d result is a number.
  Waits,     ///< May run kernels, so it lets go of the GIL.
};

template <class Parameter>
auto argument(const Reader& reader, const nb::args& arguments, std::size_t position, Location where) {
  using Value = std::remove_cvref_t<Parameter>;
  if constexpr (std::is_same_v<Value, Location>) {
    return where;
  } else {
    if (position >= arguments.size()) throw Error(ErrorKind::Type, "too few arguments");
    return reader.read<Value>(arguments[position]);
  }
}

template <Call Kind, class Result, class... Parameters, std::size_t... Positions>
nb::object invoke(const char* name, Result (*function)(Parameters...), const nb::args& arguments,
                  std::index_sequence<Positions...> /*positions*/) {
  const Location where = user_line();
  const Caller caller(where);
  [[maybe_unused]] const Reader reader = reader_for(arguments);
  const std::tuple<std::remove_cvref_t<Parameters>...> values{
      argument<Parameters>(reader, arguments, Positions, where)...};
  const auto run = [&] {
    std::optional<ReleasedGil> released;
    if (Kind == Call::Waits) released.emplace();
    return function(std::get<Positions>(values)...);
  };
  if constexpr (std::is_void_v<Result>) {
    run();
    return nb::none();
  } else if constexpr (Kind == Call::Makes || Kind == Call::Computes) {
    Array result = run();
    if (result.ndim() > 1 && !(is_in_order(result) && (is_in_order(std::get<Positions>(values)) && ...)))
      result = ordered_by_rule(std::move(result), name, arguments);
    return Kind == Call::Computes ? wrap_computed(std::move(result)) : to_python(std::move(result));
  } else {
    return to_python(run());
  }
}

/// `parameters` names them, as in "x, axes". Their annotations follow from their C++ types.
template <Call Kind = Call::Records, class Result, class... Parameters>
void define(nb::module_& module, const char* name, Result (*function)(Parameters...),
            std::string_view parameters = "") {
  const std::string signature = "def " + (name + signature_of(function, parameters).positional);
  module.def(
      name,
      [name, function](const nb::args& arguments) {
        return sleeping_at_exit([&] {
          return invoke<Kind>(name, function, arguments, std::index_sequence_for<Parameters...>{});
        });
      },
      nb::sig(signature.c_str()));
}

/// Makes `pellucid.<name>` of a function that needs no Python of its own. `parameters` is as in a `def`, such
/// as "x, /, axis=-1". The export, the signature and the stub all follow; see `pellucid._array.bound`.
template <Call Kind = Call::Records, class Result, class... Parameters>
void publish(nb::module_& module, const char* name, Result (*function)(Parameters...),
             std::string_view parameters, const char* doc = "") {
  define<Kind>(module, name, function, parameters);
  const Signature signature = signature_of(function, parameters);
  module.attr("published")
      .attr("append")(nb::make_tuple(name, signature.declared.c_str(), signature.names.c_str(), doc));
}

/// For a function that converts its own arguments. `signature` is as in a `def`, from the name to the result.
template <class Scope, class Function, class... Extras>
void declare(Scope& scope, const std::string& signature, Function function, const Extras&... extras) {
  const std::string name = signature.substr(0, signature.find('('));
  scope.def(name.c_str(), function, extras..., nb::sig(("def " + signature).c_str()));
}

/// The body of a type slot, which reports errors by returning null.
template <class Action>
PyObject* in_slot(Action action) noexcept {
  try {
    const Caller caller(user_line());
    UncheckedWork::note();
    return sleeping_at_exit(action).release().ptr();
  } catch (...) {
    raise_in_python();
    return nullptr;
  }
}

/// The slots of Python's arithmetic and comparison operators.
std::vector<PyType_Slot> operator_slots();

}  // namespace pellucid::python
