#include "runtime/planning.hpp"

#include <functional>

#include "graph/row_blocks.hpp"

namespace pellucid::runtime {
namespace {

/// Of the scores in one block. A GPU needs more, to keep it busy from one launch to the next.
constexpr std::int64_t block_bytes_on_host = std::int64_t{32} << 20;
constexpr std::int64_t block_bytes_on_gpu = std::int64_t{256} << 20;

void name_original_values(Executable& plan, const graph::Blocked& blocked, const graph::Graph& graph) {
  for (schedule::Item& item : plan.items) {
    const int origin = blocked.origin[item.value];
    const std::optional<graph::Part>& part = blocked.parts[item.value];
    plan.parts.push_back(part && part->elements.size() == item.size() ? part : std::nullopt);
    if (graph[origin].kind == graph::Kind::Call && !item.fixed_constant)
      item.fixed_constant = blocked.graph.constants()[item.value];
    item.value = origin;
  }
}

}  // namespace

std::shared_ptr<const graph::Detail> offer_to(device::Backend& backend, CallSignature signature) {
  const device::Routine routine = backend.routine_for(signature);
  if (!routine.run) return nullptr;
  return graph::detail_of({std::move(signature), routine.is_on_host, routine.scratch_bytes});
}

std::shared_ptr<Executable> make_plan(const graph::Graph& graph, device::Backend& backend,
                                      const Options& options, graph::MergeOptions merging) {
  const graph::Offer offer = std::bind_front(offer_to, std::ref(backend));
  const Capabilities& capabilities = backend.capabilities();
  merging.keeps_inputs = options.nan_check != NanCheck::Off;
  graph::Merged merged = options.fusion ? merge_calls(graph, offer, merging) : graph::Merged{graph};
  const std::optional<graph::Blocked> blocked =
      options.fusion ? in_row_blocks(merged.graph, offer,
                                     capabilities.is_gpu() ? block_bytes_on_gpu : block_bytes_on_host)
                     : std::nullopt;
  auto plan = std::make_shared<Executable>(blocked ? blocked->graph : merged.graph, capabilities,
                                           plan_options(options));
  if (blocked) name_original_values(*plan, *blocked, graph);
  plan->options = options;
  plan->attentions = std::move(merged.attentions);
  plan->assumptions = std::move(merged.assumptions);
  return plan;
}

}  // namespace pellucid::runtime
