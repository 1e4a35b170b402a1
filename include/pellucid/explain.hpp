// What evaluating some arrays would launch and hold. Nothing here compiles or runs anything.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/array.hpp"

namespace pellucid {

/// One of the user's lines, or one ONNX node, and the operations that a kernel takes from it.
struct Statement {
  std::string file;
  int line = 0;
  std::string node;
  std::vector<std::string> ops;
  std::string source;  ///< The line's text, if the file can be read.
};

/// An array in memory, as one kernel reads or writes it.
struct KernelArray {
  std::string name;    ///< In the kernel's expression: "in0", "out0".
  std::string buffer;  ///< In the plan: "data0" is there already, and "t0" is made by a step.
  DType dtype = float32;
  Shape shape;
  Shape parent_shape;  ///< Differs from `shape` for a slice, a transpose or a broadcast.
  std::int64_t offset = 0;
};

/// Why an array passes through memory on its way to a kernel.
struct Boundary {
  std::string buffer;
  int from_kernel = 0;
  std::string reason;
};

/// One launch.
struct KernelExplanation {
  int number = 0;  ///< Counted from 1, as in a fault's report.
  /// "map", "row", "split reduction", "scan", "scatter", "check", "library" or "user".
  std::string kind;
  std::string label;
  std::vector<Statement> statements;
  std::vector<std::string> expression;  ///< One assignment to a line.
  std::vector<KernelArray> inputs;
  std::vector<KernelArray> outputs;
  std::vector<std::string> scalars;    ///< By value.
  std::vector<std::string> arguments;  ///< In the order in which they are passed.
  std::int64_t groups = 0;
  int group_size = 0;
  int lanes = 0;
  std::int64_t bytes_moved = 0;  ///< If each element that is used is read or written once.
  std::vector<Boundary> boundaries;
  /// What the device's compiler is given, or the IR where there is none. Empty for a library's product.
  std::string code;

  std::string text() const;
};

/// One step of a plan, and what it does to memory.
struct LifetimeStep {
  std::string label;
  std::vector<std::string> makes;
  std::vector<std::string> frees;  ///< What it is the last to use.
  std::int64_t live_bytes = 0;     ///< Of the values that are in memory while it runs.
  int kernel = 0;                  ///< Its number, if it is a launch.
};

struct Lifetimes {
  std::vector<LifetimeStep> steps;
  std::int64_t new_bytes = 0;   ///< What running the plan allocates.
  std::int64_t peak_bytes = 0;  ///< That, and the data that it starts from.

  std::string text() const;
};

struct Explanation {
  std::string device;
  std::vector<KernelExplanation> kernels;
  Lifetimes lifetimes;

  /// The kernels.
  std::string text() const;
  /// One JSON object, in format 1, with the lifetimes too.
  std::string json() const;
};

/// The plan that `eval(arrays)` would run now. The arrays are on one device.
Explanation explain(const std::vector<Array>& arrays);
inline Lifetimes show_lifetimes(const std::vector<Array>& arrays) { return explain(arrays).lifetimes; }

/// A stand-in for "cpu", "cuda" or "reference", present or not. It plans as that device would, has no memory,
/// and refuses to run anything.
Device planning_device(std::string_view name);
/// An array with no elements behind it, on `planning_device(device)`.
Array placeholder(const Shape& shape, DType dtype, std::string_view device, Location where = {});

}  // namespace pellucid
