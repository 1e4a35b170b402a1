#include "analysis/rerun/snapshot.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "analysis/rerun/kernels.hpp"
#include "analysis/rerun/steps.hpp"
#include "graph/call.hpp"
#include "runtime/lazy/capture.hpp"
#include "runtime/lazy/tracer.hpp"
#include "runtime/transfer.hpp"
#include "support/text.hpp"

namespace pellucid::rerun {
namespace {

using graph::Kind;
using runtime::Tape;

Device busiest_device(const Tape& tape) {
  if (!tape.loss().empty()) throw Error(ErrorKind::Unsupported, tape.loss());
  if (tape.runs().empty()) return tape.data().empty() ? Device() : device_of(tape.data().front().engine);
  const auto size = [](const Tape::Run& run) { return run.graph.size(); };
  return device_of(std::ranges::max_element(tape.runs(), {}, size)->engine);
}

/// A value of a run as `device` is to compute it again.
int add_again(graph::Builder& build, const Graph& run, int number, const std::vector<int>& operands,
              const Device& device, bool is_foreign) {
  graph::Value value = run[number];
  // Two copies of the graph must not differ by what happens to lie in memory.
  if (value.kind == Kind::Uninitialized && element_count(value.shape) > 0) value.kind = Kind::Constant;
  if (value.kind == Kind::Launch) {
    if (is_foreign && value.detail->launch->kernel->whole_groups)
      throw Error(ErrorKind::Unsupported,
                  "the work runs a kernel whose threads cooperate on a second device");
    value.detail = without_prints(value.detail);
  }
  if (value.kind == Kind::Call && is_foreign)
    return add_call(build, value, operands, run.site(number), device);
  return build.add(std::move(value), operands, run.site(number), run.constants()[number]);
}

}  // namespace

Device device_of(const runtime::Engine* engine) {
  for (const Device& device : runtime::open_devices()) {
    if (&device.engine() == engine) return device;
  }
  throw Error(ErrorKind::Device, "a device that the work used has been closed");
}

Snapshot::Snapshot(const Tape& tape) : device_(busiest_device(tape)), graph_(join(tape)) {}

Graph Snapshot::join(const Tape& tape) {
  graph::Builder build(tape.data().size());
  for (const Tape::Data& data : tape.data()) {
    data_.push_back(
        runtime::array_over(data.storage, data.dtype, data.shape, device_of(data.engine)).to(device_));
    folded_from_.push_back(data.storage.folded_from);
    build.add({{Kind::Input}, data.dtype, data.shape}, {});
  }
  std::vector<std::vector<int>> joined;  // By run and value.
  const auto value_of = [&](Tape::Source source) {
    return source.run == Tape::Source::no_run ? source.value : joined[source.run][source.value];
  };
  for (const Tape::Run& run : tape.runs()) {
    const graph::Inlined inlined = explain_calls(run.graph);
    std::vector<int> made;
    for (const Tape::Source source : run.inputs) made.push_back(value_of(source));
    for (int value = inlined.graph.input_count(); value < inlined.graph.size(); ++value) {
      std::vector<int> operands;
      for (const int operand : inlined.graph.operands_of(value)) operands.push_back(made[operand]);
      made.push_back(
          add_again(build, inlined.graph, value, operands, device_, run.engine != &device_.engine()));
    }
    joined.emplace_back();
    for (const int result : inlined.result) joined.back().push_back(made[result]);
  }

  std::set<std::tuple<int, std::int64_t, std::int64_t, Way>> seen;
  for (std::size_t number = 0; number < tape.exits().size(); ++number) {
    const Tape::Exit& exit = tape.exits()[number];
    const int whole = value_of(exit.source);
    Layout layout = Layout::row_major(exit.shape);
    layout.offset = exit.offset;
    if (layout.size() == 0 || !seen.emplace(whole, exit.offset, layout.size(), exit.way).second) continue;
    outputs_.push_back({exit.what, exit.way, add_view(build, whole, std::move(layout)), number});
  }
  return std::move(build).finish(values_of(outputs_));
}

Marks Snapshot::blamed_by(const Finding& finding) const {
  Marks marks;
  for (int value = 0; value < graph_.size(); ++value) {
    const std::span<const int> operands = graph_.operands_of(value);
    if (!finding.in_kernel) {
      const Site& site = graph_.site(value);
      marks.push_back(!operands.empty() && is_born_at(finding, site.op, site.where) &&
                      finding.node == (site.node != nullptr ? site.node : ""));
    } else if (graph_[value].kind == Kind::Launch) {
      marks.push_back(!sites_of(finding, *graph_[value].detail->launch->kernel).empty());
    } else {
      marks.push_back(graph_[value].kind == Kind::Claim && operands.size() == 2 && marks[operands[1]]);
    }
  }
  return marks;
}

std::optional<double> Snapshot::constant_in(int value) const {
  const int source = beneath_casts(graph_, value);
  return source < graph_.input_count() ? folded_from_[source] : constant_beneath(graph_, source);
}

std::vector<Array> Snapshot::record(const Graph& copy) const {
  std::vector<Array> outputs = lazy::instantiate(sliced(copy, copy.outputs()), data_, device_);
  for (Array& output : outputs) output = lazy::view(output, Layout::row_major({output.size()}));
  return outputs;
}

std::vector<double> Snapshot::read(const std::function<std::vector<Array>()>& numbers) const {
  lazy::FirstCall unused;
  const lazy::Traced traced = lazy::Tracer::trace(
      [&](const std::vector<Array>& /*none*/) { return numbers(); }, {}, OutsideArrays::AreFixed, unused);
  if (traced.results.empty()) return {};
  runtime::Engine& engine = device_.engine();
  const auto held = engine.lock();
  const runtime::Results stored =
      engine.run(traced.graph, traced.data, runtime::Session({.assert_level = AssertLevel::None}));
  engine.complete(stored.all());
  std::vector<double> values;
  for (const lazy::Traced::Result& result : traced.results) {
    const DType dtype = traced.graph[result.value].dtype;
    std::vector<std::byte> bytes(element_count(result.shape) * size_of(dtype));
    engine.backend().download(bytes.data(), stored[result.value].buffer->address(), bytes.size());
    for (std::size_t first = 0; first < bytes.size(); first += size_of(dtype))
      values.push_back(Scalar::load(&bytes[first], dtype).as<double>());
  }
  return values;
}

std::vector<int> values_of(const std::vector<Snapshot::Output>& outputs) {
  std::vector<int> values;
  values.reserve(outputs.size());
  for (const Snapshot::Output& output : outputs) values.push_back(output.value);
  return values;
}

bool is_result(const Graph& graph, int number) {
  const graph::Value& value = graph[number];
  const bool prepares = value.kind == Kind::View || value.kind == Kind::Launch ||
                        (value.kind == Kind::Claim && graph.operands_of(number).size() == 1);
  return !prepares && value.role != graph::Role::Inner;
}

std::vector<int> results_among(const Graph& graph, const Marks& marks) {
  std::vector<int> results;
  for (int number = 0; number < graph.size(); ++number) {
    if (!marks[number] || !is_result(graph, number)) continue;
    if (!results.empty() && graph.site(results.back()).operation == graph.site(number).operation)
      results.pop_back();
    results.push_back(number);
  }
  return results;
}

Marks affected_by(const Graph& graph, Marks marks) {
  marks = downstream_of(graph, std::move(marks));
  for (int value = 0; value < graph.size(); ++value) {
    if (!marks[value] || graph[value].kind != Kind::Launch) continue;
    for (const graph::Launch::Buffer& buffer : graph[value].detail->launch->buffers) {
      if (buffer.written) marks[graph.operands_of(value)[buffer.input]] = true;
    }
  }
  return marks;
}

std::int64_t element_at(const Shape& index, const Shape& shape) {
  std::int64_t element = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) element = element * shape[axis] + index[axis];
  return element;
}

}  // namespace pellucid::rerun
