#include "graph/call.hpp"

#include <bit>

namespace pellucid::graph {
namespace {

/// Adds `value`, which is `source[number]` with the flags that it is to have, and gives its new number.
int add_inlined(Builder& builder, const Graph& source, int number, const Value& value,
                std::vector<int> operands, const Site& site, bool explains) {
  const Call* const call = value.call();
  if (call == nullptr || !(call->decomposition || (explains && call->explanation)))
    return builder.add(value, operands, site, source.constants()[number]);
  const Graph& body = call->decomposition ? *call->decomposition : *call->explanation;
  std::vector<int> made = std::move(operands);
  for (int step = body.input_count(); step < body.size(); ++step) {
    Value inner = body[step];
    const bool is_result = step == body.outputs().front();
    inner.held = is_result && value.held;
    inner.ran_before = is_result && value.ran_before;
    // A result before the last is a divisor, which is watched in any composite.
    if (value.role == Role::Inner && (is_result || inner.role != Role::Result)) inner.role = Role::Inner;
    std::vector<int> own_operands;
    for (const int operand : body.operands_of(step)) own_operands.push_back(made[operand]);
    made.push_back(add_inlined(builder, body, step, inner, std::move(own_operands), site, explains));
  }
  return made[body.outputs().front()];
}

Inlined with_calls_inlined(const Graph& graph, bool explains) {
  Builder builder(graph.size());
  std::vector<int> origin;
  std::vector<int> result;
  const auto results_of = [&result](std::span<const int> values) {
    std::vector<int> found;
    for (const int value : values) found.push_back(result[value]);
    return found;
  };
  for (int value = 0; value < graph.size(); ++value) {
    result.push_back(add_inlined(builder, graph, value, graph[value], results_of(graph.operands_of(value)),
                                 graph.site(value), explains));
    origin.resize(builder.size(), value);
  }
  return {std::move(builder).finish(results_of(graph.outputs())), std::move(origin), std::move(result)};
}

}  // namespace

std::shared_ptr<const Detail> detail_of(Call call) {
  const CallSignature& signature = call.signature;
  Hasher hasher;
  hasher.add(signature.id, signature.dtype, signature.attributes.size());
  for (const double attribute : signature.attributes) hasher.add(std::bit_cast<std::uint64_t>(attribute));
  for (const auto& [dtype, layout] : signature.operands) {
    hasher.add(dtype, layout.offset);
    hasher.add_list(layout.shape);
    hasher.add_list(layout.strides);
  }
  if (call.decomposition) {
    hasher.add(call.decomposition->key().low, call.decomposition->key().high);
    hasher.add_list(call.decomposition->constants());
  }
  call.key = hasher.finish();
  return std::make_shared<const Detail>(Detail{.call = std::make_shared<const Call>(std::move(call))});
}

Inlined inline_calls(const Graph& graph) { return with_calls_inlined(graph, false); }
Inlined explain_calls(const Graph& graph) { return with_calls_inlined(graph, true); }

}  // namespace pellucid::graph
