// Users' own kernels: written once, and launched among lazy operations on any device.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "pellucid/array.hpp"
#include "pellucid/kernel_language.hpp"

namespace pellucid {

/// The threads of a launch along up to three axes: `n`, `{rows, columns}`, or `Grid({rows, columns}, {16,
/// 16})` to choose the shape of a group too.
struct Grid {
  Shape threads;
  Shape group;  ///< If empty, 256 threads.
  Location where;

  Grid(std::int64_t count, Location here = {}) : threads{count}, where(here) {}
  Grid(std::initializer_list<std::int64_t> extents, Location here = {}) : threads(extents), where(here) {}
  Grid(Shape extents, Shape group_extents, Location here = {})
      : threads(std::move(extents)), group(std::move(group_extents)), where(here) {}
};

namespace kernel {

/// An array, or a number and the dtype that it is to have.
struct Argument {
  Array array;
  Scalar number = {};
  DType dtype = float32;
};

/// Any dtype or rank that is left out is the argument's own.
struct Parameter {
  std::string name;
  std::optional<bool> is_array = std::nullopt;
  std::optional<DType> dtype = std::nullopt;
  std::optional<int> rank = std::nullopt;
};

using Traced = std::variant<Value, Memory>;
using Body = std::function<void(const std::vector<Traced>&)>;

/// A kernel's traces, one for each signature, without its body. For bindings; C++ programs use `Kernel`.
class Definition {
 public:
  Definition(const std::string& name, std::vector<Parameter> parameters);
  /// Calls `body` if the signature is new.
  void launch(const Body& body, const Grid& grid, std::vector<Argument> arguments) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace kernel

class Kernel {
 public:
  /// The parameters of `body` are `kernel::Buffer<T, Rank>` and `kernel::Var<T>`. Reports use `names` for
  /// them.
  template <class Function>
  Kernel(const std::string& name, const std::vector<std::string>& names, Function body)
      : Kernel(name, names, std::function(std::move(body))) {}
  template <class Function>
  Kernel(const std::string& name, Function body) : Kernel(name, {}, std::move(body)) {}

  template <class... Parameters>
  Kernel(const std::string& name, const std::vector<std::string>& names,
         std::function<void(Parameters...)> body)
      : definition_(name, named({describe<std::decay_t<Parameters>>()...}, names)),
        body_([body = std::move(body)](const std::vector<kernel::Traced>& traced) {
          [&]<std::size_t... At>(std::index_sequence<At...>) {
            body(typed<std::decay_t<Parameters>>(traced[At])...);
          }(std::index_sequence_for<Parameters...>());
        }) {}

  /// Records a launch. It runs no later than the next work on its device, and a fault is raised at a wait.
  template <class... Arguments>
  void launch(const Grid& grid, const Arguments&... arguments) const {
    definition_.launch(body_, grid, {argument(arguments)...});
  }

 private:
  template <class T>
  static kernel::Parameter describe() {
    if constexpr (std::is_base_of_v<kernel::Memory, T>) {
      return {{}, true, dtype_of<typename T::Type>(), T::rank};
    } else {
      return {{}, false, dtype_of<typename T::Type>()};
    }
  }
  template <class T>
  static T typed(const kernel::Traced& traced) {
    return T(
        std::get<std::conditional_t<std::is_base_of_v<kernel::Memory, T>, kernel::Memory, kernel::Value>>(
            traced));
  }
  static std::vector<kernel::Parameter> named(std::vector<kernel::Parameter> parameters,
                                              const std::vector<std::string>& names);
  static kernel::Argument argument(const Array& array) { return {array, {}, array.dtype()}; }
  static kernel::Argument argument(Scalar number) { return {Array(), number, number.dtype()}; }

  kernel::Definition definition_;
  kernel::Body body_;
};

struct KernelOutput {
  std::vector<std::string> lines;  ///< By launch, then by thread, then in the order of printing.
  std::int64_t dropped = 0;        ///< Lines for which there was no room.
};
/// What kernels have printed. Runs what is pending and waits, but raises no fault.
KernelOutput kernel_output();
void clear_kernel_output();

}  // namespace pellucid
