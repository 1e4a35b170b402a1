#include "onnx/program.hpp"

#include <algorithm>
#include <cstring>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "base/log.hpp"
#include "io/errors.hpp"
#include "io/tensor.hpp"
#include "onnx/provenance.hpp"
#include "onnx/support.hpp"

namespace pellucid::onnx {
namespace {

/// A node without a name takes that of its first output. Later nodes of one name become "name#2" and so on.
void name_nodes(std::vector<Node>& nodes) {
  std::unordered_set<std::string> given;
  for (const Node& node : nodes) given.insert(node.name);
  std::unordered_map<std::string, int> uses;
  for (Node& node : nodes) {
    const bool unnamed = node.name.empty();
    if (unnamed) node.name = node.outputs.empty() || node.outputs[0].empty() ? node.op_type : node.outputs[0];
    int& count = uses[node.name];
    const bool taken = unnamed ? !given.insert(node.name).second : count++ > 0;
    if (!taken) continue;
    std::string numbered;
    int number = std::max(count, 2);
    do {
      numbered = text("{}#{}", node.name, number++);
    } while (!given.insert(numbered).second);
    node.name = numbered;
  }
}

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

/// Constant nodes become weights, so that they are uploaded once and not on every run.
void hoist_constants(Graph& graph) {
  const auto is_constant = [](const Node& node) { return qualified_type(node) == "Constant"; };
  for (const Node& node : graph.nodes) {
    if (is_constant(node)) graph.initializers.push_back({node.outputs[0], 0, value_of_constant(node)});
  }
  std::erase_if(graph.nodes, is_constant);
}

class Linker {
 public:
  explicit Linker(const Device& device) : program_{device} {}

  Program link(ModelFile model) {
    Graph& graph = model.graph;
    for (const Tensor& weight : graph.initializers) define(weight.name);
    for (const ValueInfo& input : graph.inputs) add_input(input.info, graph.initializers.size());
    for (Node& node : graph.nodes) add_step(std::move(node), model.opsets);
    for (Step& step : program_.steps) {
      for (const std::string& name : step.node.inputs) {
        step.inputs.push_back(name.empty() ? no_slot : slot_of(name, "node " + io::quote(step.node.name)));
      }
    }
    for (const ValueInfo& output : graph.outputs) {
      const Slot slot = slot_of(output.info.name, "the list of outputs");
      if (std::ranges::count(program_.outputs, slot, &Port::slot) == 0)
        program_.outputs.push_back({output.info, slot});
    }
    sort_steps();
    const std::vector<bool> used = find_last_uses();
    program_.weights.resize(program_.names.size());
    for (Slot slot = 0; slot < graph.initializers.size(); ++slot) {
      const Tensor& weight = graph.initializers[slot];
      if (used[slot]) program_.weights[slot] = Value::weight(weight.value, program_.device, weight.name);
    }
    return std::move(program_);
  }

 private:
  Slot define(const std::string& name) {
    if (!slots_.emplace(name, program_.names.size()).second) {
      io::malformed(text("the value {} is defined twice", io::quote(name)));
    }
    program_.names.push_back(name);
    return program_.names.size() - 1;
  }

  Slot slot_of(const std::string& name, const std::string& reader) const {
    const auto found = slots_.find(name);
    if (found == slots_.end())
      io::malformed(text("{} needs {}, which nothing defines", reader, io::quote(name)));
    return found->second;
  }

  void add_input(const TensorInfo& info, std::size_t weight_count) {
    const auto found = slots_.find(info.name);
    const bool has_default = found != slots_.end() && found->second < weight_count;
    program_.inputs.push_back({info, has_default ? found->second : define(info.name), has_default});
  }

  void add_step(Node node, const std::map<std::string, std::int64_t>& opsets) {
    Step step;
    step.opset = opsets.at(node.domain);
    step.row = registry().find(qualified_type(node), step.opset);
    step.type = intern(node.op_type);
    step.name = intern(node.name);
    step.where = source_of(node);
    for (const std::string& name : node.outputs)
      step.outputs.push_back(name.empty() ? no_slot : define(name));
    for (Attribute& attribute : node.attributes) {
      HostTensor& tensor = attribute.tensor.value;
      if (attribute.kind == AttributeKind::Tensor) tensor = copy_of(tensor.data, tensor.dtype, tensor.shape);
    }
    step.node = std::move(node);
    program_.steps.push_back(std::move(step));
  }

  /// Keeps the file's order wherever that works, since reports follow it.
  void sort_steps() {
    std::vector<Step>& steps = program_.steps;
    std::vector<std::size_t> producer(program_.names.size(), steps.size());
    for (std::size_t index = 0; index < steps.size(); ++index) {
      for (const Slot slot : steps[index].outputs) {
        if (slot != no_slot) producer[slot] = index;
      }
    }
    std::vector<std::vector<std::size_t>> sources(steps.size());
    std::vector<std::vector<std::size_t>> readers(steps.size());
    std::vector<std::size_t> waiting(steps.size());
    std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
    for (std::size_t index = 0; index < steps.size(); ++index) {
      for (const Slot slot : steps[index].inputs) {
        if (slot == no_slot || producer[slot] == steps.size()) continue;
        sources[index].push_back(producer[slot]);
        readers[producer[slot]].push_back(index);
      }
      waiting[index] = sources[index].size();
      if (waiting[index] == 0) ready.push(index);
    }
    std::vector<Step> sorted;
    sorted.reserve(steps.size());
    while (!ready.empty()) {
      const std::size_t index = ready.top();
      ready.pop();
      sorted.push_back(std::move(steps[index]));
      for (const std::size_t reader : readers[index]) {
        if (--waiting[reader] == 0) ready.push(reader);
      }
    }
    if (sorted.size() < steps.size()) refuse_cycle(sources, waiting);
    steps = std::move(sorted);
  }

  /// Each step that still waits has a source that does, so following them must come round.
  [[noreturn]] void refuse_cycle(const std::vector<std::vector<std::size_t>>& sources,
                                 const std::vector<std::size_t>& waiting) const {
    const auto waits = [&](std::size_t index) { return waiting[index] > 0; };
    std::size_t index = 0;
    while (!waits(index)) ++index;
    for (std::vector<bool> seen(waiting.size()); !seen[index];
         index = *std::ranges::find_if(sources[index], waits)) {
      seen[index] = true;
    }
    io::malformed(text("the graph has a cycle: node {} depends on its own output",
                       io::quote(program_.steps[index].name)));
  }

  /// Fills in `dead_after`, and tells which slots are used at all.
  std::vector<bool> find_last_uses() {
    std::vector<bool> used(program_.names.size());
    for (const Port& output : program_.outputs) used[output.slot] = true;
    for (auto step = program_.steps.rbegin(); step != program_.steps.rend(); ++step) {
      for (const std::vector<Slot>* slots : {&step->outputs, &step->inputs}) {
        for (const Slot slot : *slots) {
          if (slot == no_slot || used[slot]) continue;
          used[slot] = true;
          step->dead_after.push_back(slot);
        }
      }
    }
    return used;
  }

  Program program_;
  std::unordered_map<std::string, Slot> slots_;
};

}  // namespace

Program link(ModelFile model, const Device& device) {
  name_nodes(model.graph.nodes);
  require_supported(model);
  if (const auto standard = model.opsets.find("");
      standard != model.opsets.end() && standard->second > newest_opset) {
    log(LogLevel::Warning,
        text("the model's opset, {}, is newer than Pellucid; its operators run as in opset {}",
             standard->second, newest_opset));
  }
  hoist_constants(model.graph);
  return Linker(device).link(std::move(model));
}

}  // namespace pellucid::onnx
