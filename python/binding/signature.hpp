// The Python annotations of C++ types, from which a function's signature, and so its stub, is put together.
#pragma once

#include "binding.hpp"

namespace pellucid::python {

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <class... Arguments, template <class...> class Template>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

/// What `Reader` takes for a `T`. The aliases are those of `pellucid._array.types`.
template <class T>
std::string taken_as() {
  if constexpr (is_one_of<T, Array, Operand>) return "ArrayLike";
  if constexpr (is_one_of<T, NamedArray>) return "tuple[str, ArrayLike]";
  if constexpr (is_one_of<T, Scalar>) return "Number";
  if constexpr (is_one_of<T, DType>) return "DTypeLike";
  if constexpr (is_one_of<T, Device>) return "DeviceLike";
  if constexpr (is_one_of<T, Axes>) return "Axes";
  if constexpr (is_one_of<T, Shape, std::vector<int>>) return "ShapeLike";
  if constexpr (is_one_of<T, std::string>) return "StrOrPath";
  if constexpr (is_one_of<T, std::string_view>) return "str";
  if constexpr (is_one_of<T, bool>) return "bool";
  if constexpr (is_one_of<T, double>) return "float";
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) return "int";
  if constexpr (is_a<T, std::optional>) return taken_as<typename T::value_type>() + " | None";
  if constexpr (is_a<T, std::vector>) return "Iterable[" + taken_as<typename T::value_type>() + "]";
  if constexpr (is_a<T, std::pair>)
    return "tuple[" + taken_as<typename T::first_type>() + ", " + taken_as<typename T::second_type>() + "]";
  return "Any";
}

/// What `to_python` gives for a `T`.
template <class T>
std::string given_as() {
  if constexpr (std::is_void_v<T>) return "None";
  if constexpr (is_one_of<T, Array>) return "Array";
  if constexpr (is_one_of<T, NamedArray>) return "tuple[str, Array]";
  if constexpr (is_one_of<T, TopK>) return "tuple[Array, Array]";
  if constexpr (is_one_of<T, UniqueCounts>) return "tuple[Array, Array]";
  if constexpr (is_one_of<T, Unique>) return "tuple[Array, Array, Array, Array]";
  if constexpr (is_one_of<T, Scalar>) return "bool | int | float";
  if constexpr (is_one_of<T, DType>) return "numpy.dtype[Any]";
  if constexpr (is_one_of<T, std::string, FaultKind>) return "str";
  if constexpr (is_one_of<T, bool>) return "bool";
  if constexpr (is_one_of<T, double>) return "float";
  if constexpr (std::is_integral_v<T>) return "int";
  if constexpr (is_a<T, std::optional>) return given_as<typename T::value_type>() + " | None";
  if constexpr (is_a<T, std::vector>) return "tuple[" + given_as<typename T::value_type>() + ", ...]";
  if constexpr (is_bound<T> || is_one_of<T, Finding, Report>)
    return nb::cast<const char*>(nb::type<T>().attr("__name__"));
  return "Any";
}

/// A function's parameters and result, spelled in Python.
struct Signature {
  /// `parameters` is a list such as "x, /, axis=-1", with a name for each of `types`.
  Signature(std::string_view parameters, const std::vector<std::string>& types, const std::string& result);

  std::string declared;    ///< "(x: ArrayLike, /, axis: Axes = -1) -> Array"
  std::string positional;  ///< "(x: ArrayLike, axis: Axes, /) -> Array"
  std::string names;       ///< "x, axis"
};

/// A `Location` is no parameter in Python, where it is the caller's line.
template <class Result, class... Parameters>
Signature signature_of(Result (* /*function*/)(Parameters...), std::string_view parameters) {
  std::vector<std::string> types;
  [[maybe_unused]] const auto add = [&]<class T>(std::type_identity<T>) {
    if constexpr (!std::is_same_v<T, Location>) types.push_back(taken_as<T>());
  };
  (add(std::type_identity<std::remove_cvref_t<Parameters>>{}), ...);
  return {parameters, types, given_as<Result>()};
}

}  // namespace pellucid::python
