#include "rerun/snapshot.hpp"

#include <unordered_map>

#include "graph/window.hpp"
#include "runtime/engine.hpp"
#include "runtime/observers.hpp"

namespace pellucid::rerun {

using graph::NodeRef;

Snapshot::Recording::Recording() { graph::current_recording() = next_operation(); }

Snapshot::Recording::~Recording() {
  graph::current_recording() = 0;
  runtime::recorded_observations().clear();
}

Snapshot::Snapshot(const Work& work) {
  const std::vector<NamedArray> results = work();
  runtime::recorded_observations().clear();
  if (results.empty()) fail(ErrorKind::Value, "the second call gave no outputs");
  device_ = results.front().array.device();
  held_ = runtime::engine_of(*device_).lock();

  std::vector<NodeRef> wanted;
  for (const auto& [name, array] : results) {
    if (array.device() != *device_ || array.size() == 0) continue;
    wanted.push_back(graph::elements_of(array));
    outputs_.push_back({name, 0, array.shape()});
  }
  const schedule::Capture capture(wanted);
  std::unordered_map<const graph::Node*, int> entry_of;
  entries_.resize(capture.entries.size());
  for (int number = 0; number < size(); ++number) {
    const schedule::Capture::Entry& entry = capture.entries[number];
    entry_of.emplace(entry.node, number);
    const std::span<const int> inputs = capture.inputs_of(entry);
    entries_[number].inputs.assign(inputs.begin(), inputs.end());
    for (std::size_t k = 0; k < inputs.size(); ++k) entries_[inputs[k]].node = entry.node->inputs[k];
  }
  for (std::size_t k = 0; k < wanted.size(); ++k) {
    outputs_[k].entry = entry_of.at(wanted[k].get());
    entries_[outputs_[k].entry].node = wanted[k];
  }
}

Marks Snapshot::blamed_by(const Finding& finding) const {
  const auto same = [](const char* own, const std::string& other) {
    return other == (own != nullptr ? own : "");
  };
  Marks marks;
  for (const auto& [node, inputs] : entries_) {
    const Site& site = node->site;
    marks.push_back(!inputs.empty() && site.where.line == finding.line && same(site.node, finding.node) &&
                    same(site.op, finding.op) && same(site.where.file, finding.file));
  }
  return marks;
}

Marks Snapshot::downstream_of(Marks marks) const {
  for (int entry = 0; entry < size(); ++entry) {
    for (const int input : entries_[entry].inputs) marks[entry] = marks[entry] || marks[input];
  }
  return marks;
}

Marks Snapshot::upstream_of(int entry) const {
  Marks marks(entries_.size(), false);
  for (marks[entry] = true; entry >= 0; --entry) {
    for (const int input : entries_[entry].inputs) marks[input] = marks[input] || marks[entry];
  }
  return marks;
}

NodeRef Snapshot::copy(int entry, DType dtype, std::vector<NodeRef> inputs) const {
  const graph::Node& original = node(entry);
  if (schedule::is_leaf(original.recipe.kind)) return entries_[entry].node;
  NodeRef made = graph::new_node(original.recipe.kind, dtype, original.shape);
  made->recipe = original.recipe;
  made->site = original.site;
  made->bits = original.bits;
  made->inputs = std::move(inputs);
  return graph::record(std::move(made), *device_);
}

NodeRef Snapshot::apply(Primitive primitive, DType dtype, std::vector<NodeRef> operands) const {
  NodeRef made = graph::new_node(graph::Kind::Apply, dtype, operands.back()->shape);
  made->recipe.primitive = primitive;
  made->inputs = std::move(operands);
  return graph::record(std::move(made), *device_);
}

NodeRef Snapshot::cast(const NodeRef& node, DType dtype) const {
  return node->dtype == dtype ? node : apply(Primitive::Cast, dtype, {node});
}

NodeRef Snapshot::constant(Scalar value, DType dtype, const Shape& shape) const {
  return graph::elements_of(graph::constant(value, dtype, shape, *device_));
}

std::vector<double> Snapshot::read(std::vector<Array> numbers) const {
  std::vector<NodeRef> wanted;
  wanted.reserve(numbers.size());
  for (const Array& number : numbers) wanted.push_back(graph::elements_of(number));
  numbers.clear();
  if (wanted.empty()) return {};

  runtime::Engine& engine = runtime::engine_of(*device_);
  Options unchecked;
  unchecked.assert_level = AssertLevel::None;
  const schedule::Capture capture(wanted);
  const auto executable = engine.plans().find_or_build(capture, unchecked);
  const std::vector<graph::Storage> stored = engine.run(executable, runtime::Bindings(capture, *executable));

  std::unordered_map<const graph::Node*, double> value_of;
  for (std::size_t position = 0; position < stored.size(); ++position) {
    if (!capture.entries[position].wanted) continue;
    const graph::Node* made = capture.entries[position].node;
    Bits bits = 0;
    engine.backend().download(&bits, stored[position].buffer->address(), size_of(made->dtype));
    value_of[made] = Scalar::load(&bits, made->dtype).as<double>();
  }
  std::vector<double> values;
  values.reserve(wanted.size());
  for (const NodeRef& made : wanted) values.push_back(value_of.at(made.get()));
  return values;
}

}  // namespace pellucid::rerun
