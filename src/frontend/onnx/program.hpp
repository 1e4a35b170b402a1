// A model made ready to run: nodes in an order that works, names turned into slots, weights on the device.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/operation.hpp"
#include "frontend/onnx/provenance.hpp"
#include "frontend/onnx/registry.hpp"

namespace pellucid::onnx {

/// The place of one named value. `no_slot` stands for an optional input or output that is left out.
/// The values of all the graphs in a model are numbered together.
using Slot = std::size_t;
inline constexpr Slot no_slot = static_cast<Slot>(-1);

struct Body;

struct Step {
  /// The condition of the Where that alone uses a Cast's elements, as guarded_casts.hpp says.
  struct Guard {
    Slot condition = no_slot;
    bool is_chosen_if = true;
  };

  Node node;  ///< Its graphs keep only what they declare; their nodes are in `bodies`.
  const Operator* row = nullptr;
  std::int64_t opset = 0;
  const char* type = nullptr;  ///< Interned, like `name`.
  const char* name = nullptr;
  OperationId id = {};
  Provenance origin;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<Body> bodies;
  std::vector<Slot> captured;    ///< Values from outside that its bodies read.
  std::vector<Slot> dead_after;  ///< Values of its own graph that no later step reads.
  Guard guard;
};

/// A graph that is an attribute, such as a branch of If.
struct Body {
  std::string attribute;
  std::vector<Step> steps;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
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
  std::vector<std::string> names;         ///< By slot.
  std::vector<Value> weights;             ///< By slot; undefined where an input or a step gives the value.
  std::vector<const NarrowType*> narrow;  ///< By slot; null for a value that has the dtype of its array.
  std::map<Slot, Shape> packed;  ///< The weights that are the bytes of a narrow type, with their true shapes.
  /// Weights whose readers unpack them in each run, where folding would keep them at full width.
  std::vector<Slot> unfolded;
  /// By name: the extent of the last axis of an inner value, where the file declares one.
  std::map<std::string, std::int64_t> declared_widths;
  /// Files of external data that the device reads in place.
  std::vector<std::weak_ptr<const void>> mapped_files;
};

/// The narrow type of the value of that name, or null.
const NarrowType* narrow_type_of(const Program& program, const std::string& name);

/// Calls `visit` on each step, and then on those of its bodies.
template <class Visit>
void for_each_step(const std::vector<Step>& steps, const Visit& visit) {
  for (const Step& step : steps) {
    visit(step);
    for (const Body& body : step.bodies) for_each_step(body.steps, visit);
  }
}

/// Constant nodes become weights, so that they are uploaded once and not on every run.
void hoist_constants(Graph& graph);

/// Refuses unsupported models, cycles, and names that are undefined or defined twice. The result no longer
/// refers to the model's own file, which may then change.
Program link(ModelFile model, const Device& device);

}  // namespace pellucid::onnx
