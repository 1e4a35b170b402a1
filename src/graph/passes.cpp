#include "graph/passes.hpp"

namespace pellucid::graph {
namespace {

/// A folded temporary lives as long as its recording, and there is one recording for each signature.
constexpr std::size_t largest_folded_temporary = std::size_t{4} << 20;

Marks marks_of(const Graph& graph, const std::vector<int>& values) {
  Marks marks(graph.size());
  for (const int value : values) marks[value] = true;
  return marks;
}

bool is_worth_storing(const Graph& graph, int number, bool is_output) {
  const Value& value = graph[number];
  if (graph.operands_of(number).empty() || value.kind == Kind::View) return false;
  const auto count = static_cast<std::size_t>(element_count(value.shape));
  const bool is_scalar_arithmetic = count == 1 && value.kind == Kind::Apply;
  return is_output || (!is_scalar_arithmetic && count * size_of(value.dtype) <= largest_folded_temporary);
}

/// A kernel does that for nothing as it loads, and a library wants a bias of halves as it is.
bool widens_input(const Graph& graph, int value) {
  if (!graph[value].applies(Primitive::Cast) || graph[value].dtype != float32) return false;
  const Value& source = graph[graph.operands_of(value)[0]];
  return source.kind == Kind::Input && is_half(source.dtype);
}

}  // namespace

Marks downstream_of(const Graph& graph, Marks marks) {
  for (int value = 0; value < graph.size(); ++value) {
    for (const int operand : graph.operands_of(value)) marks[value] = marks[value] || marks[operand];
  }
  return marks;
}

Marks upstream_of(const Graph& graph, const std::vector<int>& values) {
  Marks marks = marks_of(graph, values);
  for (int value = graph.size(); value-- > 0;) {
    for (const int operand : graph.operands_of(value)) marks[operand] = marks[operand] || marks[value];
  }
  return marks;
}

int beneath_casts(const Graph& graph, int value) {
  while (graph[value].kind == Kind::View || graph[value].applies(Primitive::Cast))
    value = graph.operands_of(value)[0];
  return value;
}

std::optional<double> constant_beneath(const Graph& graph, int value) {
  const int constant = beneath_casts(graph, value);
  if (graph[constant].kind != Kind::Constant || !is_floating(graph[constant].dtype)) return std::nullopt;
  return real_value(graph.constants()[constant], graph[constant].dtype);
}

Graph sliced(const Graph& graph, const std::vector<int>& outputs) {
  const Marks needed = upstream_of(graph, outputs);
  Builder builder(graph.size());
  std::vector<int> copies(graph.size());
  const auto copies_of = [&](std::span<const int> values) {
    std::vector<int> found;
    for (const int value : values) found.push_back(copies[value]);
    return found;
  };
  for (int number = 0; number < graph.size(); ++number) {
    Value value = graph[number];
    value.held = value.kind == Kind::Input;
    value.ran_before = false;
    if (needed[number] || value.held) {
      copies[number] = builder.add(std::move(value), copies_of(graph.operands_of(number)), graph.site(number),
                                   graph.constants()[number]);
    }
  }
  return std::move(builder).finish(copies_of(outputs));
}

std::vector<int> constant_parts(const Graph& graph, Marks varying) {
  // A user's kernel has effects, so it belongs to every run.
  for (int value = 0; value < graph.size(); ++value)
    varying[value] = varying[value] || graph[value].kind == Kind::Claim || graph[value].kind == Kind::Launch;
  varying = downstream_of(graph, std::move(varying));

  const Marks is_output = marks_of(graph, graph.outputs());
  Marks needed = is_output;
  Marks overwritten(graph.size());
  Marks is_called_for = is_output;  // Perhaps through views.
  std::vector<int> parts;
  for (int value = graph.size(); value-- > 0;) {
    if (!needed[value]) continue;
    // Each run would have to copy a stored value before it writes into it.
    if (!varying[value] && !overwritten[value] && is_worth_storing(graph, value, is_output[value]) &&
        (is_called_for[value] || !widens_input(graph, value))) {
      parts.push_back(value);
      continue;
    }
    const std::span<const int> operands = graph.operands_of(value);
    const bool calls =
        graph[value].kind == Kind::Call || (graph[value].kind == Kind::View && is_called_for[value]);
    for (const int operand : operands) {
      needed[operand] = true;
      is_called_for[operand] = is_called_for[operand] || calls;
    }
    if (graph[value].is_write()) overwritten[operands[0]] = !is_output[operands[0]];
  }
  return parts;
}

}  // namespace pellucid::graph
