#include "blame/fused_launch.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "compiler/passes/float_rules.hpp"

namespace pellucid::blame {
namespace {

/// The first element of a row that passes a test, which all later ones pass too.
std::int64_t first_in_row(const schedule::Rows& rows, std::int64_t row,
                          const std::function<bool(std::int64_t)>& passes) {
  std::int64_t low = 0;
  for (std::int64_t high = rows.length() - 1; low < high;) {
    const std::int64_t middle = std::midpoint(low, high);
    passes(rows.element_of(row, middle)) ? high = middle : low = middle + 1;
  }
  return rows.element_of(row, low);
}

}  // namespace
namespace {

using passes::Sink;
using passes::TrackedValue;
using schedule::Term;

/// To look at an element and find nothing takes a fraction of a step.
constexpr std::int64_t misses_in_a_step = 8;

}  // namespace

const FusedLaunch::Outlet* FusedLaunch::outlet(int term) const {
  const auto found = std::ranges::find_if(outlets_, [&](const Outlet& each) {
    return each.sink->site == term &&
           (each.sink->kind == Sink::Kind::Store || each.sink->kind == Sink::Kind::Escape);
  });
  return found == outlets_.end() || found->summary.empty() ? nullptr : &*found;
}

std::vector<int> FusedLaunch::inputs() const {
  std::vector<int> items;
  for (const auto& [item, lineage] : inputs_) items.push_back(item);
  return items;
}

Place FusedLaunch::place_of(int block, int site, std::int64_t key) const {
  return places_.at(kernel_.expression.terms[site].item, kernel_.element(site, block, key));
}

const Lineage* FusedLaunch::input(int site) const {
  const auto found = inputs_.find(kernel_.expression.terms[site].item);
  return found == inputs_.end() ? nullptr : found->second.get();
}

std::int64_t FusedLaunch::row_of(int block, std::int64_t key) const {
  const schedule::Rows& rows = kernel_.expression.rows;
  if (!kernel_.keys_are_rows[block]) return rows.row_of(key);
  return rows.walks_along() ? key / kernel_.expression.parts : key % rows.count();
}

bool FusedLaunch::is_total(int site) const {
  return kernel_.expression.terms[site].kind == Term::Kind::Accumulate;
}

bool FusedLaunch::has_unlisted(const Outlet& outlet) const {
  return evidence_->has_lost_patterns() ||
         std::ranges::any_of(evidence_->patterns(), [&](const Pattern& pattern) {
           return pattern.block == outlet.block && pattern.rest != Pattern::Rest::None &&
                  pattern[outlet.sink->value] != ValueClass::Finite;
         });
}

std::array<int, 2> FusedLaunch::parents_of(const Lane& lane, int value) const {
  const Pattern& pattern = *lane.pattern;
  const TrackedValue& result = tracked(lane, value);
  if (result.kind != TrackedValue::Kind::Computed) return {-1, -1};
  // The condition of a select is kept just before it, as the number of the operand that is chosen.
  if (result.primitive == Primitive::Select)
    return {result.operands[pattern[value - 1] == ValueClass::Finite ? 0 : 1], -1};
  std::array<int, 2> parents = result.operands;
  for (int& parent : parents) {
    if (!passes::inherits(result.primitive, pattern[value], pattern[parent])) parent = -1;
  }
  return parents;
}

Causes FusedLaunch::constant(const Lane& lane, int value) const {
  const ValueClass result = (*lane.pattern)[value];
  const Place place = places_.at(kernel_.expression.terms[tracked(lane, value).site].item, 0);
  return Causes(Trail::given(place, result, "a constant", result != ValueClass::Nan));
}

Causes FusedLaunch::unseen(int site, std::int64_t element, ValueClass value) const {
  return Causes(Trail::unseen(places_.at(kernel_.expression.terms[site].item, element), value));
}

Causes FusedLaunch::computed(const Lane& lane, int value,
                             const std::function<const Causes&(int)>& causes_of) const {
  const Pattern& pattern = *lane.pattern;
  BadOperands operands;
  for (const int parent : parents_of(lane, value)) {
    if (parent >= 0) operands.add(pattern[parent], causes_of(parent));
  }
  const Place place = place_of(pattern.block, tracked(lane, value).site, lane.key);
  if (!pattern.has_event(evidence_->floats(pattern.block), value))
    return inherit(operands, place, pattern[value]);
  return give_birth(operands.infs, place, pattern[value], evidence_->operands_of(lane, value));
}

Causes FusedLaunch::follow(Walk& walk, const Lane& lane, int target, Grounds grounds) const {
  const Pattern& pattern = *lane.pattern;
  std::map<int, Causes> found = {{target, {}}};
  for (auto value = found.rbegin(); value != found.rend(); ++value) {
    for (const int parent : parents_of(lane, value->first)) {
      if (parent >= 0) found.try_emplace(parent);
    }
  }
  walk.spend(std::ssize(found));

  // An Inf is a cause only where it meets a NaN's, so with one on the way none of those can be left out.
  const bool has_only_nans =
      std::ranges::all_of(found, [&](const auto& entry) { return pattern[entry.first] == ValueClass::Nan; });
  Causes nans;
  for (auto& [value, causes] : found) {
    const TrackedValue& step = tracked(lane, value);
    if (step.kind == TrackedValue::Kind::Computed) {
      causes = computed(lane, value, [&](int parent) -> const Causes& { return found.at(parent); });
    } else if (step.kind == TrackedValue::Kind::Constant) {
      causes = constant(lane, value);
    } else {
      // A NaN stays one, so a second way to the same births adds nothing. A stencil has very many.
      const Lineage* source = step.kind == TrackedValue::Kind::Loaded ? input(step.site) : nullptr;
      if (has_only_nans && source != nullptr && nans.can_harm() &&
          nans.covers(source->summary[ValueClass::Nan]))
        continue;
      causes = step.kind == TrackedValue::Kind::Loaded ? loaded(walk, lane, value, grounds)
                                                       : imported(walk, lane, value, grounds);
      if (causes.empty()) return {};
      if (has_only_nans) nans.add(causes);
    }
  }
  return std::move(found.at(target));
}

Causes FusedLaunch::loaded(Walk& walk, const Lane& lane, int value, Grounds grounds) const {
  const TrackedValue& load = tracked(lane, value);
  const ValueClass result = (*lane.pattern)[value];
  const Lineage* source = input(load.site);
  const bool is_known = grounds == Grounds::Seen;
  std::int64_t element = kernel_.element(load.site, lane.pattern->block, lane.key);
  Causes causes;
  if (const std::vector<double> position =
          load.has_events() ? evidence_->operands_of(lane, value) : std::vector<double>();
      load.has_events() && position.empty()) {
    if (source != nullptr) causes = source->summary[result];
  } else {
    if (load.has_events()) element = static_cast<std::int64_t>(position[0]);
    causes = walk.ask(source, {element, result, is_known});
  }
  const bool may_be_unseen = is_known || (source == nullptr && lane.pattern->rest != Pattern::Rest::Settled);
  return causes.empty() && may_be_unseen ? unseen(load.site, element, result).as_guesses(!is_known) : causes;
}

Causes FusedLaunch::imported(Walk& walk, const Lane& lane, int value, Grounds grounds) const {
  const int block = lane.pattern->block;
  const int site = tracked(lane, value).site;
  const ValueClass result = (*lane.pattern)[value];
  const bool is_known = grounds == Grounds::Seen;
  const Outlet* source = outlet(site);
  const Place place = place_of(block, site, lane.key);
  const auto from_constant = [&] {
    return is_known ? Causes(Trail::given(place, result, "a constant", true)) : Causes();
  };

  if (!is_total(site)) {
    const std::int64_t row = kernel_.keys_are_rows[block] ? lane.key : row_of(block, lane.key);
    const Causes causes =
        source == nullptr ? Causes()
                          : walk.remember(source, row, 2 * static_cast<int>(result) + (is_known ? 1 : 0),
                                          [&] { return explain(walk, *source, {row, result, is_known}); });
    return causes.empty() ? from_constant() : causes;
  }

  const schedule::Item& total = places_.item(kernel_.expression.terms[site].item);
  const bool gives_birth = info(total.primitive).gives_birth;
  const std::int64_t last_key =
      total.kind == schedule::Kind::Scan ? lane.key : std::numeric_limits<std::int64_t>::max();
  BadOperands operands;
  int signs = 0;
  for (const ValueClass member : bad_classes) {
    if (source == nullptr || !passes::inherits(total.primitive, result, member)) continue;
    const Causes causes = members(walk, *source, row_of(block, lane.key), last_key, member);
    operands.add(member, causes);
    if (member != ValueClass::Nan && !causes.empty()) ++signs;
  }
  if (operands.empty() && !(gives_birth && is_known)) return from_constant();
  if (!gives_birth) return inherit(operands, place, result);
  if (total.kind == schedule::Kind::Scan && operands.empty()) {
    const auto has_overflowed = [&](std::int64_t key) {
      const std::optional<Lane> other = evidence_->find(block, key);
      return key >= lane.key || (other && (*other->pattern)[value] == result);
    };
    const std::int64_t first = first_in_row(kernel_.expression.rows, row_of(block, lane.key), has_overflowed);
    return accumulate(operands, place_of(block, site, first), result, false);
  }
  const Causes causes = accumulate(operands, place, result, total.primitive == Primitive::Add && signs == 2);
  return is_known || !operands.nans.empty() ? causes : causes.as_guesses();
}

Causes FusedLaunch::members(Walk& walk, const Outlet& outlet, std::int64_t row, std::int64_t last_key,
                            ValueClass value) const {
  const Causes& candidates = outlet.summary[value];
  if (candidates.empty()) return {};
  const schedule::Rows& rows = kernel_.expression.rows;
  const auto find = [&] {
    Causes causes;
    const auto is_enough = [&] { return causes.has_certain() && causes.covers(candidates); };
    const auto add_listed = [&] {
      for (const auto& [own_row, lane] :
           std::ranges::equal_range(by_row(), row, {}, &Index::value_type::first)) {
        if (lane.pattern->block != outlet.block || lane.key > last_key ||
            (*lane.pattern)[outlet.sink->value] != value)
          continue;
        causes.add(follow(walk, lane, outlet.sink->value, Grounds::Seen));
        if (is_enough() || walk.is_spent()) return;
      }
    };
    // Which elements have entries depends on the threads, so a row that is short enough is searched in order.
    constexpr std::int64_t longest_in_order = 1 << 16;
    const bool searches = has_unlisted(outlet);
    if (!searches || rows.length() > longest_in_order) add_listed();
    for (std::int64_t at = 0; searches && at < rows.length() && !is_enough() && !walk.is_spent(); ++at) {
      const std::int64_t key = rows.element_of(row, at);
      if (key > last_key) break;
      causes.add(explain(walk, outlet, {key, value, false}));
      walk.spend(at % misses_in_a_step == 0 ? 1 : 0);
    }
    if (walk.is_spent() && !is_enough()) causes.add(candidates);
    return causes;
  };
  return last_key < rows.size() ? find() : walk.remember(&outlet, row, static_cast<int>(value), find);
}

Causes FusedLaunch::explain(Walk& walk, const Outlet& outlet, const Question& question) const {
  const int target = outlet.sink->value;
  if (const std::optional<Lane> lane = evidence_->find(outlet.block, question.element))
    return (*lane->pattern)[target] == question.value ? follow(walk, *lane, target, Grounds::Seen) : Causes();

  const Causes& candidates = outlet.summary[question.value];
  Causes causes;
  for (const Pattern& pattern : evidence_->patterns()) {
    const bool is_possible = pattern.rest != Pattern::Rest::None && pattern.rest != Pattern::Rest::Mapped;
    if (!is_possible || pattern.block != outlet.block || pattern[target] != question.value) continue;
    const Causes found = follow(walk, {&pattern, question.element}, target, Grounds::Inferred);
    // Nothing says where a constant was chosen.
    const bool is_guess =
        pattern.rest == Pattern::Rest::Lost || (!question.is_known && !has_bad_input(pattern));
    causes.add(is_guess ? found.as_guesses() : found);
    if (causes.has_certain() && causes.covers(candidates)) return causes;
  }
  if (evidence_->has_lost_patterns() && !causes.has_certain()) causes.add(candidates);
  return causes;
}

bool FusedLaunch::has_bad_input(const Pattern& pattern) const {
  const std::vector<TrackedValue>& values = evidence_->floats(pattern.block).values;
  for (int value = 0; value < std::ssize(values); ++value) {
    if (values[value].is_input() && pattern[value] != ValueClass::Finite) return true;
  }
  return false;
}

bool FusedLaunch::list(const Outlet& outlet, std::vector<std::int64_t>& keys, std::size_t most) const {
  const auto add = [&](const Lane& lane) {
    keys.push_back(lane.key);
    return keys.size() <= most;
  };
  return !evidence_->has_lost_patterns() &&
         std::ranges::all_of(evidence_->patterns(), [&](const Pattern& pattern) {
           if (pattern.block != outlet.block || pattern[outlet.sink->value] == ValueClass::Finite)
             return true;
           return (pattern.rest == Pattern::Rest::None || pattern.rest == Pattern::Rest::Mapped) &&
                  evidence_->for_each_lane(pattern, add);
         });
}

const FusedLaunch::Index& FusedLaunch::by_row() const {
  std::call_once(has_rows_, [&] {
    for (int block = 0; block < std::ssize(kernel_.keys_are_rows); ++block) {
      for (const Lane& lane : evidence_->listed(block)) by_row_.emplace_back(row_of(block, lane.key), lane);
    }
    std::ranges::stable_sort(by_row_, {}, &Index::value_type::first);
  });
  return by_row_;
}

const FusedLaunch::Index& FusedLaunch::by_position() const {
  std::call_once(has_positions_, [&] {
    for (const Lane& lane : evidence_->listed(0)) {
      for (int value = 0; value < std::ssize(evidence_->floats(0).values); ++value) {
        if (tracked(lane, value).kind != TrackedValue::Kind::Placed ||
            (*lane.pattern)[value] == ValueClass::Finite)
          continue;
        const auto position = static_cast<std::int64_t>(evidence_->operands_of(lane, value)[0]);
        if (position >= 0) by_position_.emplace_back(position, lane);
        break;
      }
    }
    std::ranges::stable_sort(by_position_, {}, &Index::value_type::first);
  });
  return by_position_;
}

std::vector<Lane> FusedLaunch::scattered_to(std::int64_t position) const {
  std::vector<Lane> lanes;
  for (const auto& entry : std::ranges::equal_range(by_position(), position, {}, &Index::value_type::first))
    lanes.push_back(entry.second);
  return lanes;
}

bool FusedLaunch::knows_positions() const {
  return !evidence_->has_lost_patterns() &&
         std::ranges::all_of(evidence_->patterns(),
                             [](const Pattern& pattern) { return pattern.rest == Pattern::Rest::None; });
}

bool FusedLaunch::list_positions(std::vector<std::int64_t>& positions, std::size_t most) const {
  if (!knows_positions() || positions.size() + by_position().size() > most) return false;
  for (const auto& entry : by_position()) positions.push_back(entry.first);
  return true;
}

}  // namespace pellucid::blame
