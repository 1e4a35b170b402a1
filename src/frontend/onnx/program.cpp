#include "frontend/onnx/program.hpp"

#include <algorithm>
#include <cstring>
#include <set>
#include <unordered_map>
#include <utility>

#include "frontend/io/errors.hpp"
#include "frontend/io/tensor.hpp"
#include "frontend/onnx/class_names.hpp"
#include "frontend/onnx/guarded_casts.hpp"
#include "frontend/onnx/narrow_slots.hpp"
#include "frontend/onnx/normalize.hpp"
#include "frontend/onnx/order.hpp"
#include "frontend/onnx/packed.hpp"
#include "frontend/onnx/support.hpp"
#include "frontend/onnx/traits.hpp"

namespace pellucid::onnx {
namespace {

HostTensor copy_of(const void* data, DType dtype, Shape shape) {
  const io::FreshTensor copy(dtype, std::move(shape));
  if (copy.tensor.nbytes() > 0) std::memcpy(copy.bytes, data, copy.tensor.nbytes());
  return copy.tensor;
}

HostTensor value_of_constant(const Node& node) {
  if (node.attributes.size() != 1)
    io::malformed(text("the Constant {} must have one value", io::quote(node.name)));
  const Attribute& value = node.attributes[0];
  switch (value.kind) {
    case AttributeKind::Float: return copy_of(&value.real, float32, {});
    case AttributeKind::Int: return copy_of(&value.integer, int64, {});
    case AttributeKind::Floats: return copy_of(value.reals.data(), float32, {std::ssize(value.reals)});
    case AttributeKind::Ints: return copy_of(value.integers.data(), int64, {std::ssize(value.integers)});
    default: return value.tensor.value;
  }
}

class Linker {
 public:
  Linker(const Device& device, const std::map<std::string, std::int64_t>& opsets)
      : program_{device}, opsets_(opsets) {}

  Program link(Graph graph) {
    Body main = link_graph(graph, nullptr);
    program_.narrow.resize(program_.names.size());
    for (std::size_t input = 0; input < graph.inputs.size(); ++input) {
      const Slot slot = main.inputs[input];
      program_.inputs.push_back({graph.inputs[input].info, slot, weights_.contains(slot)});
      program_.narrow[slot] = graph.inputs[input].narrow;
    }
    std::set<Slot> listed;
    for (std::size_t output = 0; output < graph.outputs.size(); ++output) {
      const Slot slot = main.outputs[output];
      if (listed.insert(slot).second) program_.outputs.push_back({graph.outputs[output].info, slot});
    }
    for (const ValueInfo& value : graph.value_infos) {
      const auto& shape = value.info.shape;
      if (shape && !shape->empty() && shape->back().extent)
        program_.declared_widths[value.info.name] = *shape->back().extent;
    }
    program_.steps = std::move(main.steps);
    load_weights();
    follow_narrow_types(program_);
    find_guarded_casts(program_);
    program_.unfolded = weights_to_keep_packed(program_);
    return std::move(program_);
  }

 private:
  /// A graph that is being linked.
  struct Level {
    std::unordered_map<std::string, Slot> slots;
    std::set<Slot>* captured = nullptr;
  };

  /// Takes the nodes and weights out of `graph`. Adds the outer values that it reads to `captured`.
  Body link_graph(Graph& graph, std::set<Slot>* captured) {
    hoist_constants(graph);
    levels_.push_back({{}, captured});
    for (Tensor& weight : std::exchange(graph.initializers, {})) {
      const Slot slot = define(weight.name);
      weights_.emplace(slot, std::move(weight));
    }
    // A body may run again, and needs its weights then.
    const Slot first_temporary = captured != nullptr ? program_.names.size() : 0;
    Body body;
    for (const ValueInfo& input : graph.inputs) {
      const auto found = levels_.back().slots.find(input.info.name);
      const bool has_default = found != levels_.back().slots.end() && weights_.contains(found->second);
      body.inputs.push_back(has_default ? found->second : define(input.info.name));
    }
    for (Node& node : std::exchange(graph.nodes, {})) body.steps.push_back(step_for(std::move(node)));
    const Slot end = program_.names.size();
    for (Step& step : body.steps) connect(step);
    for (const ValueInfo& output : graph.outputs) body.outputs.push_back(slot_of(output.info.name, nullptr));
    order_steps(body, first_temporary, end);
    levels_.pop_back();
    return body;
  }

  Slot define(const std::string& name) {
    if (!levels_.back().slots.emplace(name, program_.names.size()).second) {
      io::malformed(text("the value {} is defined twice", io::quote(name)));
    }
    program_.names.push_back(name);
    used_.push_back(false);
    return program_.names.size() - 1;
  }

  /// Without a `reader`, for the list of outputs.
  Slot slot_of(const std::string& name, const Node* reader) {
    for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
      const auto found = level->slots.find(name);
      if (found == level->slots.end()) continue;
      for (auto inner = levels_.rbegin(); inner != level; ++inner) inner->captured->insert(found->second);
      used_[found->second] = true;
      return found->second;
    }
    io::malformed(text("{} needs {}, which nothing defines",
                       reader != nullptr ? "node " + io::quote(reader->name) : "the list of outputs",
                       io::quote(name)));
  }

  Step step_for(Node node) {
    Step step;
    step.opset = node.opset != 0 ? node.opset : opsets_.at(node.domain);
    step.row = registry().find(qualified_type(node), step.opset);
    step.type = intern(node.op_type);
    step.id = traits_of(node).id;
    step.name = intern(node.name);
    step.origin = provenance_of(node);
    for (const std::string& name : node.outputs)
      step.outputs.push_back(name.empty() ? no_slot : define(name));
    for (Attribute& attribute : node.attributes) {
      HostTensor& tensor = attribute.tensor.value;
      if (attribute.kind == AttributeKind::Tensor) tensor = copy_of(tensor.data, tensor.dtype, tensor.shape);
    }
    step.node = std::move(node);
    return step;
  }

  void connect(Step& step) {
    for (const std::string& name : step.node.inputs)
      step.inputs.push_back(name.empty() ? no_slot : slot_of(name, &step.node));
    std::set<Slot> captured;
    for (Attribute& attribute : step.node.attributes) {
      for (Graph& graph : attribute.graphs)
        step.bodies.emplace_back(link_graph(graph, &captured)).attribute = attribute.name;
    }
    step.captured.assign(captured.begin(), captured.end());
  }

  void load_weights() {
    program_.weights.resize(program_.names.size());
    std::set<std::weak_ptr<const void>, std::owner_less<>> files;
    for (const auto& [slot, weight] : weights_) {
      if (!used_[slot]) continue;
      program_.narrow[slot] = narrow_element_type(weight.element_type);
      // An input may take the place of its default, and is never packed.
      const bool is_packed =
          stays_packed(weight) && std::ranges::count(program_.inputs, slot, &Port::slot) == 0;
      if (is_packed) program_.packed[slot] = weight.narrow_shape;
      const HostTensor held = is_packed             ? weight.value
                              : lists_names(weight) ? positions_of_names(weight)
                                                    : elements_of(weight);
      program_.weights[slot] = Value::weight(held, program_.device, weight.name, weight.is_external);
      if (weight.is_external) files.insert(weight.value.owner);
    }
    program_.mapped_files.assign(files.begin(), files.end());
  }

  Program program_;
  const std::map<std::string, std::int64_t>& opsets_;
  std::vector<Level> levels_;  ///< Outermost first.
  std::map<Slot, Tensor> weights_;
  std::vector<bool> used_;  ///< By slot.
};

}  // namespace

const NarrowType* narrow_type_of(const Program& program, const std::string& name) {
  const auto found = std::ranges::find(program.names, name);
  return found == program.names.end() ? nullptr : program.narrow[found - program.names.begin()];
}

void hoist_constants(Graph& graph) {
  const auto is_constant = [](const Node& node) { return qualified_type(node) == "Constant"; };
  for (const Node& node : graph.nodes) {
    if (!is_constant(node)) continue;
    const HostTensor value = value_of_constant(node);
    const Tensor& given = node.attributes[0].tensor;
    const bool is_narrow = node.attributes[0].kind == AttributeKind::Tensor &&
                           narrow_element_type(given.element_type) != nullptr;
    graph.initializers.push_back({node.outputs[0],
                                  is_narrow ? given.element_type : element_type_of(value.dtype), value, false,
                                  given.narrow_shape});
  }
  std::erase_if(graph.nodes, is_constant);
}

Program link(ModelFile model, const Device& device) {
  normalize(model);
  require_supported(model);
  return Linker(device, model.opsets).link(std::move(model.graph));
}

}  // namespace pellucid::onnx
