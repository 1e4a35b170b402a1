// A model made ready to run: nodes in an order that works, names turned into slots, weights on the device.
#pragma once

#include <string>
#include <vector>

#include "onnx/registry.hpp"

namespace pellucid::onnx {

/// The place of one named value. `no_slot` stands for an optional input or output that is left out.
using Slot = std::size_t;
inline constexpr Slot no_slot = static_cast<Slot>(-1);

struct Step {
  Node node;
  const Operator* row = nullptr;
  std::int64_t opset = 0;
  const char* type = nullptr;  ///< Interned, like `name`.
  const char* name = nullptr;
  Location where = Location::unknown();
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Slot> dead_after;  ///< Values that no later step reads.
};

/// An input or an output of the model.
struct Port {
  TensorInfo info;
  Slot slot = no_slot;
  bool has_default = false;
};

struct Program {
  Device device;
  std::vector<Step> steps;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> names;  ///< By slot.
  std::vector<Value> weights;      ///< By slot; undefined where an input or a step gives the value.
};

/// Refuses unsupported models, cycles, and names that are undefined or defined twice. The result no longer
/// refers to the file, which may then change.
Program link(ModelFile model, const Device& device);

}  // namespace pellucid::onnx
