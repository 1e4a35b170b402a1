// Records Calls. Each decomposition is traced once for a device and a set of operand types.
#include "graph/call.hpp"

#include <bit>

#include "runtime/engine.hpp"
#include "runtime/lazy/shadow.hpp"
#include "runtime/lazy/tracer.hpp"
#include "runtime/planning.hpp"

namespace pellucid::lazy {
namespace {

CallSignature signature_of(const CallKind& kind, const std::vector<Array>& operands, DType dtype,
                           Shape shape) {
  CallSignature signature{kind.id, kind.attributes, {}, dtype, std::move(shape)};
  for (const Array& operand : operands) signature.operands.push_back({operand.dtype(), layout_of(operand)});
  return signature;
}

/// The decomposition as a graph whose inputs are the operands, in order.
graph::Graph graph_of(const Traced& traced) {
  const graph::Graph& graph = traced.graph;
  if (graph.input_count() != std::ssize(traced.parameters)) internal_error("a decomposition holds data");
  graph::Builder builder(graph.size());
  std::vector<int> copies(graph.size());
  for (const Traced::Parameter& parameter : traced.parameters)
    copies[parameter.before] = builder.add(graph[parameter.before], {});
  for (int value = graph.input_count(); value < graph.size(); ++value) {
    std::vector<int> operands;
    for (const int operand : graph.operands_of(value)) operands.push_back(copies[operand]);
    copies[value] = builder.add(graph[value], operands, {}, graph.constants()[value]);
  }
  return std::move(builder).finish({copies[traced.results.front().value]});
}

std::shared_ptr<const Detail> traced_call(const CallKind& kind, const std::vector<Array>& operands) {
  // Whether the steps are another composite's inner ones is for each use to say.
  struct OutsideComposite : Guard {
    ~OutsideComposite() { attribution().composite_depth = depth; }
    int depth = std::exchange(attribution().composite_depth, 0);
  };
  const OutsideComposite outside;
  CallSignature signature;
  FirstCall unused;
  const Traced traced = Tracer::trace(
      [&](const std::vector<Array>& placeholders) {
        const Array result = kind.decomposition(placeholders, kind.attributes);
        signature = signature_of(kind, placeholders, result.dtype(), result.shape());
        // A result that is an operand itself would be no value of the Call's own.
        return std::vector{elements_of(result)->is_input() ? distinct_copy(result) : result};
      },
      operands, OutsideArrays::AreFixed, unused);
  const std::shared_ptr<const Detail> accepted = offer(signature, traced.device);
  if (!accepted) return graph::detail_of({std::move(signature), false, 0, graph_of(traced)});
  graph::Call call = *accepted->call;
  // An ordering is exact, and its decomposition is slow.
  if (info(kind.id).family != Family::Ordering) call.explanation = graph_of(traced);
  return graph::detail_of(std::move(call));
}

Array record_call(std::shared_ptr<const Detail> detail, std::vector<NodeRef> inputs, const Device& device) {
  NodeRef node = new_node(Kind::Call, detail->call->signature.dtype, detail->call->signature.shape);
  node->recipe.detail = std::move(detail);
  node->inputs = std::move(inputs);
  return wrap(record(std::move(node), device), device);
}

}  // namespace

std::shared_ptr<const Detail> offer(CallSignature signature, const Device& device) {
  return runtime::offer_to(device.engine().backend(), std::move(signature));
}

bool is_in_memory(const Array& x) {
  const NodeRef node = cell_of(x).value.load();
  const auto held = x.device().engine().lock();  // Another thread may be storing it.
  return node->is_input() || (node->recipe.call() != nullptr && !node->recipe.call()->decomposition);
}

Array call(const CallKind& kind, const std::vector<Array>& operands, const std::optional<LibraryForm>& form) {
  const Device& device = operands.front().device();
  for (const Array& operand : operands) {
    check_same_device(operands.front(), operand);
    if (operand.size() == 0) return kind.decomposition(operands, kind.attributes);
  }
  std::vector<NodeRef> inputs;
  if (form) {
    if (auto accepted = offer(signature_of(kind, form->operands, form->dtype, form->shape), device)) {
      for (const Array& operand : form->operands) inputs.push_back(cell_of(operand).value.load());
      return record_call(std::move(accepted), std::move(inputs), device);
    }
  }

  Hasher hasher;
  hasher.add(kind.id, reinterpret_cast<std::uintptr_t>(kind.decomposition), kind.attributes.size());
  for (const double attribute : kind.attributes) hasher.add(std::bit_cast<std::uint64_t>(attribute));
  for (const Array& operand : operands) {
    hasher.add(operand.dtype());
    hasher.add_list(operand.shape());
    inputs.push_back(use_elements(operand));
  }
  const Hash key = hasher.finish();
  const auto held = device.engine().lock();
  std::shared_ptr<const Detail> detail = device.engine().calls().find(key);
  if (!detail) device.engine().calls().add(key, detail = traced_call(kind, operands));
  return record_call(std::move(detail), std::move(inputs), device);
}

}  // namespace pellucid::lazy
