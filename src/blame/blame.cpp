#include "blame/blame.hpp"

#include <algorithm>

#include "blame/digest.hpp"
#include "compiler/schedule/label.hpp"

namespace pellucid::blame {
namespace {

using schedule::Item;
using schedule::Kind;

/// For a value of a graph, its site and its item.
constexpr std::size_t bytes_for_each_value = 256;

/// A search for a birth among a sum's results goes on to the end, unless there is a worse thing to report.
constexpr std::int64_t steps_for_birth = 1 << 26;
constexpr std::int64_t steps_for_later_birth = 1 << 12;

}  // namespace

Place LaunchPlaces::at(int item, std::int64_t element) const {
  const Item& made = plan->items[item];
  const graph::Part* const part = plan->parts.empty() || !plan->parts[item] ? nullptr : &*plan->parts[item];
  return {&graph.site(made.value),
          part != nullptr ? &part->whole : &made.shape,
          made.dtype,
          part != nullptr ? part->elements.position(element) : element,
          made.role == graph::Role::Inner,
          made.kind == Kind::Apply || made.kind == Kind::Overlay ? std::optional(made.primitive)
          : made.kind == Kind::Gather                            ? std::optional(Primitive::Select)
                                                                 : std::nullopt,
          number,
          count,
          label,
          nullptr,
          ir::no_site,
          replayed_at,
          made.has_channels_moved};
}

Blame::Blame(const Run& run, Ledger& ledger)
    : run_(run),
      items_(run.plan->items),
      ledger_(ledger),
      lineages_(items_.size()),
      sightings_(items_.size()) {
  for (const auto& [item, history] : run.given) lineages_[item] = history->lineage;
}

void Blame::set_lineage(int item, std::shared_ptr<Lineage> lineage, const std::vector<int>& inputs,
                        std::size_t bytes) {
  const std::size_t graph_bytes = run_.graph.size() * bytes_for_each_value;
  for (const int input : inputs) {
    if (!lineages_[input]) continue;
    lineage->depth = std::max(lineage->depth, lineages_[input]->depth + 1);
    // Each run on the way counts once.
    const bool is_from_another = items_[input].kind == Kind::Input && lineages_[input]->depth > 1;
    lineage->weight =
        std::max(lineage->weight, lineages_[input]->weight + (is_from_another ? graph_bytes : 0));
  }
  lineage->weight += bytes;
  lineages_[item] = bounded(std::move(lineage), items_[item].bytes());
}

void Blame::notice(const Trail& trail) {
  const Birth& birth = trail.birth();
  if (birth.intended || birth.inner || birth.is_data || !trail.is_at_birth()) return;
  if (run_.nan_check == NanCheck::Strict) {
    ledger_.add_harm(trail, "");
  } else {
    ledger_.add_note(trail);
  }
}

Causes Blame::with_own_birth(Causes inherited, const Place& example, ValueClass value,
                             const Elements& elements, bool are_all) {
  const auto is_own = [&](const Trail& trail) { return trail.birth().age == example.age(); };
  const bool is_victim = inherited.can_harm();
  if (is_victim && value == ValueClass::Nan && std::ranges::none_of(inherited, is_own)) return inherited;

  Walk walk(is_victim && ledger_.has_faults() ? steps_for_later_birth : steps_for_birth);
  std::optional<Trail> birth;
  elements(walk, [&](const Causes& causes) {
    const auto own =
        std::ranges::find_if(causes, [&](const Trail& trail) { return is_own(trail) && !trail.is_guess; });
    if (own != causes.end()) birth = *own;
    are_all = are_all && (birth || std::ranges::none_of(causes, is_own));
    walk.spend(1);
    return !birth && !walk.is_spent();
  });
  if (birth) {
    notice(*birth);
    inherited.add(*birth);
  } else if (value != ValueClass::Nan && (walk.is_spent() || !are_all)) {
    inherited.add(Trail::born(example, value));
  }
  return inherited;
}

std::vector<Launch> Blame::read_launches(std::span<const Recorded> parts) {
  const CheckedPlan& plan = *run_.plan;
  const auto count = static_cast<int>(std::ranges::count_if(plan.steps, &schedule::Step::launches));
  std::vector<Launch> launches;
  launches.reserve(plan.steps.size());
  for (int number = 0; const schedule::Step& step : plan.steps) {
    const auto& [layout, first_word, has_signs] = plan.records[launches.size()];
    number += step.launches() ? 1 : 0;
    Launch& launch = launches.emplace_back(
        Launch{{run_.plan, run_.graph, run_.replayed_at, number, count}, &step, layout});
    if (step.is_call()) launch.places.label = info(items_[step.item].call()->signature.id).name;
    for (const auto& [words, log] : parts) {
      if (!layout || layout->words == 0 || words[first_word] == passes::blank_word) continue;
      launch.words = std::span(words).subspan(first_word, layout->words);
      launch.log = log.get();
      launch.places.label = schedule::label_of(plan, step, run_.graph.constants());
    }
    if (launch.words.empty() || layout->patterns == 0) continue;

    launch.evidence = std::make_shared<Evidence>(layout, launch.words, *launch.log, step.kernel->keys());
    launch.log->defer(launch.evidence);
    for (int block = 0; block < std::ssize(layout->elements); ++block) {
      const passes::FloatRecords& floats = layout->elements[block].floats;
      for (const passes::Sink& sink : floats.sinks) {
        const passes::TrackedValue& value = floats.values[sink.value];
        if (sink.kind != passes::Sink::Kind::Watch || value.kind != passes::TrackedValue::Kind::Loaded ||
            value.has_events())
          continue;
        sightings_[step.kernel->expression.terms[value.site].item].push_back(
            {launch.evidence, &*step.kernel, block, sink.value});
      }
    }
  }
  return launches;
}

void Blame::follow_steps(std::span<const Recorded> parts) {
  const bool follows_values = run_.nan_check != NanCheck::Off;
  for (const Launch& launch : read_launches(parts)) {
    const schedule::Step& step = *launch.step;
    if (step.kernel && step.kernel->user) {
      if (!launch.words.empty()) follow_user_faults(*this, launch);
      if (follows_values) follow_user_floats(*this, launch);
    } else if (step.kernel) {
      if (follows_values) follow_fused_floats(*this, launch);
      if (!launch.words.empty()) follow_integers(*this, launch);
    } else if (items_[step.item].kind == Kind::Claim) {
      lineages_[step.item] = lineages_[items_[step.item].inputs[0]];
    } else if (step.is_call() && items_[step.item].call()->signature.attention) {
      continue;  // A second run explains it, or else the ledger has a doubt.
    } else if (step.is_call() && items_[step.item].sorts()) {
      follow_sort(*this, launch.places, step.item);
    } else if (step.is_call() && !sightings_[step.item].empty()) {
      follow_product(*this, launch.places, step.item);
    }
  }
  for (const auto& [item, history] : run_.results) history->lineage = lineages_[item];
}

void diagnose_run(const Run& run, std::span<const Recorded> parts, Ledger& ledger) {
  const auto has_lineage = [](const auto& entry) { return entry.second->lineage != nullptr; };
  if (parts.empty() && std::ranges::none_of(run.given, has_lineage)) return;
  Blame(run, ledger).follow_steps(parts);
}

}  // namespace pellucid::blame
