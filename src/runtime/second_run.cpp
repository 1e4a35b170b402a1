#include "runtime/second_run.hpp"

#include <algorithm>
#include <map>

#include "core/attention.hpp"
#include "runtime/execution.hpp"
#include "support/text.hpp"

namespace pellucid::runtime {
namespace {

/// By value, for the attentions that gave any.
std::map<int, std::uint64_t> signs_in(const FaultLog::Entry& entry) {
  const blame::CheckedPlan& plan = *entry.run.plan;
  std::map<int, std::uint64_t> signs;
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    if (!plan.records[step].has_signs) continue;
    for (const blame::Recorded& part : entry.parts) {
      if (const std::uint64_t given = ~part.words[plan.records[step].first_word])
        signs[plan.items[plan.steps[step].item].value] |= given;
    }
  }
  return signs;
}

bool tells_of_result(std::uint64_t signs) {
  return (signs & static_cast<std::uint64_t>(Sign::InResult)) != 0;
}

std::size_t key_of(const Site& site, std::uint64_t signs) {
  Hasher key;
  for (const char* name : {site.node, site.where.file}) key.add(hash_bytes(name != nullptr ? name : "").low);
  key.add(site.where.line, signs);
  return key.finish().low;
}

std::string untraced(const Site& site, std::string_view reason) {
  return text("the attention that ends at {} met a NaN or an Inf, which could not be traced: {}",
              site.node != nullptr ? printable(site.node) : short_location(site.where), reason);
}

/// The steps whose fused kernels gave a sign.
std::vector<std::size_t> signing_steps(const FaultLog::Entry& entry) {
  std::vector<std::size_t> steps;
  for (const blame::Recorded& part : entry.parts) {
    for (std::size_t step = 0; const auto& [layout, first_word, has_signs] : entry.run.plan->records) {
      if (layout && layout->sign != 0 && part.words[first_word + layout->sign] != passes::blank_word)
        steps.push_back(step);
      ++step;
    }
  }
  return steps;
}

/// Runs `plan` on the inputs of `entry`, and again if its kernels first have to be given their cold paths.
FaultLog::Entry run_again(const FaultLog::Entry& entry, const std::shared_ptr<const Executable>& plan,
                          Engine& engine) {
  const blame::Run& first = entry.run;
  std::vector<Storage> inputs;
  for (const std::shared_ptr<device::Buffer>& buffer : entry.inputs) inputs.push_back({buffer});
  for (const auto& [item, history] : first.given) inputs[first.plan->items[item].value].history = history;
  while (true) {
    Results results(first.graph.size());
    FaultLog::Entry again =
        Execution(engine, plan, first.graph, inputs, Session(plan->options), results, false).finish_apart();
    const std::vector<std::size_t> steps = signing_steps(again);
    if (steps.empty()) return again;
    engine.plans().make_recording(plan, steps);
  }
}

}  // namespace

bool lacks_evidence(const FaultLog::Entry& entry) { return !signing_steps(entry).empty(); }

void gather_evidence(FaultLog::Entry& entry, Engine& engine) {
  try {
    engine.plans().make_recording(entry.plan, signing_steps(entry));
    FaultLog::Entry again = run_again(entry, entry.plan, engine);
    entry.run.plan = entry.plan = std::move(again.plan);
    entry.parts = std::move(again.parts);
  } catch (const Error& error) {
    if (error.error_kind() != ErrorKind::OutOfMemory) throw;
    entry.ledger->add_doubt(
        text("a kernel met a NaN or an Inf, which could not be traced: {}", error.message()));
  }
}

SecondRun::SecondRun(const FaultLog::Entry& entry) {
  if (entry.parts.empty() || entry.run.plan->attentions.empty()) return;
  const std::map<int, std::uint64_t> signs = signs_in(entry);
  for (const graph::MergedAttention& attention : entry.run.plan->attentions) {
    const auto given = signs.find(attention.value);
    if (given == signs.end()) continue;
    if (tells_of_result(given->second)) spoiled_.push_back(attention);
    if (tells_of_result(given->second) || entry.run.nan_check == NanCheck::Strict ||
        entry.ledger->is_new_sign(key_of(entry.run.graph.site(attention.product), given->second)))
      left_apart_.push_back(attention.value);
  }
  if (spoiled_.empty()) return;
  // The second run then speaks for the first, so it has to see all that the first did.
  left_apart_.clear();
  for (const auto& [value, given] : signs) left_apart_.push_back(value);
}

FaultLog::Entry SecondRun::run(const FaultLog::Entry& entry, Engine& engine) const {
  const blame::Run& first = entry.run;
  graph::MergeOptions merging{.left_apart = left_apart_};
  for (const auto& [item, history] : first.results)
    merging.more_outputs.push_back(first.plan->items[item].value);
  FaultLog::Entry second =
      run_again(entry, engine.plans().find_or_build(first.graph, entry.plan->options, merging), engine);
  second.run.replayed_at = first.replayed_at;
  second.run.results.clear();
  return second;
}

void SecondRun::diagnose(const FaultLog::Entry& entry, Engine& engine) const {
  const blame::Run& first = entry.run;
  std::optional<FaultLog::Entry> second;
  try {
    second = run(entry, engine);
  } catch (const Error& error) {
    if (error.error_kind() != ErrorKind::OutOfMemory) throw;
    entry.ledger->add_doubt(untraced(first.graph.site(left_apart_.front()), error.message()));
  }
  if (!second || spoiled_.empty()) blame::diagnose_run(first, entry.parts, *entry.ledger);
  if (!second) return;

  const schedule::Items& items = second->run.plan->items;
  std::vector<std::shared_ptr<blame::History>> products;
  if (!spoiled_.empty()) {
    std::vector<int> item_of(first.graph.size(), -1);
    for (int item = 0; item < std::ssize(items); ++item) {
      // In a plan that works in blocks, the parts and the views of a value have its number too.
      int& found = item_of[items[item].value];
      if (items[item].kept || (items[item].kind != graph::Kind::View && (found < 0 || !items[found].kept)))
        found = item;
    }
    for (const auto& [item, history] : first.results)
      second->run.results.emplace_back(item_of[first.plan->items[item].value], history);
    for (const graph::MergedAttention& attention : spoiled_)
      second->run.results.emplace_back(item_of[attention.product],
                                       products.emplace_back(std::make_shared<blame::History>()));
  }
  blame::diagnose_run(second->run, second->parts, *entry.ledger);
  for (const blame::Recorded& part : second->parts) part.log->close();

  // The two ways add in different orders, so a score at the very edge of its range may overflow in only one.
  for (std::size_t at = 0; at < spoiled_.size(); ++at) {
    if (!products[at]->lineage && !entry.ledger->has_faults())
      entry.ledger->add_doubt(untraced(first.graph.site(spoiled_[at].product), "step by step it has none"));
  }
}

}  // namespace pellucid::runtime
