#include "graph/merging.hpp"

#include <algorithm>
#include <map>

#include "graph/attention_pattern.hpp"
#include "graph/passes.hpp"

namespace pellucid::graph {
namespace {

/// A product of halves that stays wide until a row of halves has been added, and is then rounded, all in one
/// operation. A library's epilogue rounds no sooner, so it cannot serve a program that does.
std::optional<Candidate> biased_product_at(const Graph& graph, const Uses& uses, int product) {
  CallSignature signature = graph[product].call()->signature;
  const DType dtype = signature.operands[0].dtype;
  const int sum = uses.only_user(product);
  if (signature.dtype == dtype || sum < 0 || !graph[sum].applies(Primitive::Add) ||
      graph[sum].role != Role::Inner)
    return std::nullopt;
  const int rounded = uses.only_user(sum);
  if (rounded < 0 || !graph[rounded].applies(Primitive::Cast) || graph[rounded].dtype != dtype ||
      graph[rounded].shape.empty())
    return std::nullopt;

  const std::int64_t columns = signature.operands[1].layout.shape[2];
  int bias = graph.operands_of(sum)[graph.operands_of(sum)[0] == product ? 1 : 0];
  std::optional<Layout> layout = Layout::row_major({element_count(signature.shape) / columns, columns});
  for (; layout && graph[bias].dtype != dtype; bias = graph.operands_of(bias)[0]) {
    if (graph[bias].kind == Kind::View) {
      layout = compose(graph[bias].detail->layout, *layout);
    } else if (!graph[bias].applies(Primitive::Cast) || graph[bias].dtype != float32) {
      return std::nullopt;
    }
  }
  if (!layout || layout->strides != Strides{layout->shape[0] > 1 ? 0 : layout->strides[0], 1})
    return std::nullopt;
  signature.id = OperationId::BiasedMatmul;
  signature.attributes = {};
  signature.operands.push_back({dtype, {{columns}, {1}, layout->offset}});
  signature.dtype = dtype;
  signature.shape = graph[rounded].shape;
  const std::span<const int> factors = graph.operands_of(product);
  return Candidate{rounded, std::move(signature), {factors[0], factors[1], bias}};
}

/// Whether a second run would find what the first did, and change nothing that the program sees.
bool can_run_again(const Graph& graph) {
  for (int value = graph.input_count(); value < graph.size(); ++value) {
    if (graph[value].kind == Kind::Launch) return false;
    if (!graph[value].succeeds_base()) continue;
    const Value& base = graph[graph.operands_of(value)[0]];
    if (base.kind == Kind::Input && !base.held) return false;
  }
  return true;
}

struct Replacement {
  std::shared_ptr<const Detail> detail;
  std::vector<int> operands;
};

Graph with_replacements(const Graph& graph, const Uses& uses, const std::map<int, Replacement>& replacements,
                        bool keeps_inputs, std::vector<int> outputs) {
  const auto operands_of = [&](int value) {
    const auto found = replacements.find(value);
    return found == replacements.end() ? graph.operands_of(value) : std::span(found->second.operands);
  };
  Marks is_needed(graph.size());
  for (const int output : outputs) is_needed[output] = true;
  for (int value = graph.size(); value-- > 0;) {
    is_needed[value] =
        is_needed[value] || uses.is_seen(value) || uses.count(value) == 0 || value < graph.input_count();
    for (const int operand : operands_of(value)) is_needed[operand] = is_needed[operand] || is_needed[value];
  }
  Builder builder(graph.size());
  for (int number = 0; number < graph.size(); ++number) {
    Value value = graph[number];
    if (!is_needed[number]) {
      builder.add({{Kind::Constant}, value.dtype}, {});
      continue;
    }
    value.held = value.held || (keeps_inputs && value.kind == Kind::Input);
    if (const auto found = replacements.find(number); found != replacements.end()) {
      value.kind = Kind::Call;
      value.detail = found->second.detail;
    }
    builder.add(std::move(value), operands_of(number), graph.site(number), graph.constants()[number]);
  }
  return std::move(builder).finish(std::move(outputs));
}

}  // namespace

Merged merge_calls(const Graph& graph, const Offer& offer, const MergeOptions& options) {
  Merged merged{graph};
  std::vector<int> products;
  for (int value = graph.input_count(); value < graph.size(); ++value) {
    if (is_library_product(graph[value]) && is_half(graph[value].call()->signature.operands[0].dtype))
      products.push_back(value);
  }
  if (products.empty()) return merged;

  const Uses uses(graph);
  const bool is_repeatable = can_run_again(graph);
  std::map<int, Replacement> replacements;
  const auto accept = [&](std::optional<Candidate>& found) {
    const std::shared_ptr<const Detail> detail = found ? offer(std::move(found->signature)) : nullptr;
    return detail &&
           replacements.emplace(found->value, Replacement{detail, std::move(found->operands)}).second;
  };
  for (const int product : products) {
    std::optional<Candidate> found = biased_product_at(graph, uses, product);
    if (accept(found) || !is_repeatable) continue;
    Assumptions assumptions;
    found = attention_ending_at(graph, uses, product, assumptions);
    if (found && std::ranges::count(options.left_apart, found->value) > 0) continue;
    const bool is_accepted = accept(found);
    if (is_accepted) merged.attentions.push_back({found->value, product});
    // What the device declines, it declines whatever the constants.
    if (is_accepted || !found)
      merged.assumptions.insert(merged.assumptions.end(), assumptions.begin(), assumptions.end());
  }
  if (replacements.empty() && options.left_apart.empty()) return merged;
  std::vector<int> outputs = graph.outputs();
  outputs.insert(outputs.end(), options.more_outputs.begin(), options.more_outputs.end());
  const bool has_attention = !merged.attentions.empty() || !options.left_apart.empty();
  merged.graph =
      with_replacements(graph, uses, replacements, options.keeps_inputs && has_attention, std::move(outputs));
  return merged;
}

}  // namespace pellucid::graph
