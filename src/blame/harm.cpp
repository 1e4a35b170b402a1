#include "blame/harm.hpp"

#include <algorithm>

#include "support/location.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace pellucid::blame {
namespace {

/// While the verdict is open, a search may take as long as there are elements to look at. After that it looks
/// only for older causes, and for further ones if another harm has been reported already.
constexpr std::int64_t steps_for_each_element = 256;
constexpr std::int64_t steps_for_verdict = 1 << 22;
constexpr std::int64_t steps_for_root_cause = 1 << 18;
constexpr std::int64_t steps_for_more = 1 << 15;

}  // namespace

HarmSearch::HarmSearch(Ledger& ledger, const Causes& candidates, std::int64_t elements)
    : ledger_(ledger),
      walk_(steps_for_verdict + steps_for_each_element * elements),
      steps_for_root_cause_(steps_for_root_cause + 16 * elements) {
  for (const Trail& trail : candidates) {
    if (trail.can_harm()) harmful_.add(trail);
  }
  walk_.reported = ledger.harms();
  if (std::ranges::all_of(candidates, &Trail::can_harm)) walk_.limit_to(steps_for_root_cause_);
  if (harmful_.empty() || walk_.reported.empty()) return;
  const bool may_be_older = harmful_.begin()->birth().age < walk_.reported.begin()->birth().age;
  walk_.limit_to(may_be_older ? steps_for_root_cause_ : steps_for_more);
}

void HarmSearch::judge(const Causes& causes, const Describe& harm) {
  if (causes.empty()) return;
  walk_.spend(1);
  const bool is_unanimous = std::ranges::all_of(causes, &Trail::can_harm);
  for (const Trail& trail : causes) {
    if (!trail.can_harm()) continue;
    if (trail.is_guess) {
      guesses_.add(trail);
    } else {
      oldest_certain_ = std::min(oldest_certain_.value_or(trail.birth().age), trail.birth().age);
      if (!ledger_.harms().covers(Causes(trail))) ledger_.add_harm(trail, harm());
    }
    if (trail.is_guess && !is_unanimous) continue;
    is_fault_ = true;
    walk_.reported.add(trail);
    walk_.limit_to(walk_.reported.begin()->birth().age <= harmful_.begin()->birth().age
                       ? steps_for_root_cause
                       : steps_for_root_cause_);
  }
}

void HarmSearch::finish(bool is_whole, const Describe& harm) {
  if (!is_whole && !is_answered() && !is_fault_) guesses_.add(harmful_);
  if (guesses_.empty()) return;
  if (!is_fault_) {
    const Finding suspect = guesses_.begin()->finding("");
    const std::string line = short_location({suspect.file.c_str(), suspect.line});
    const std::string reason =
        text("{}{}, and too many NaNs and Infs lay beside it to tell whether it came to this: {}",
             suspect.headline(), suspect.file.empty() ? "" : " at " + line, harm());
    // Nothing is raised, so the program may never ask for a report.
    if (!ledger_.has_doubt()) log(LogLevel::Warning, reason);
    return ledger_.add_doubt(reason);
  }
  // A guess at something younger than a certain cause would add little.
  for (const Trail& trail : guesses_) {
    if (!oldest_certain_ || trail.birth().age < *oldest_certain_) ledger_.add_harm(trail, harm());
  }
}

std::string decision_at(const Place& place) {
  const Finding decision = finding_at(place);
  const std::string where =
      decision.node.empty() ? short_location(place.site->where) : printable(decision.node);
  return text("decides {} {}{} ({})", printable(decision.op), decision.in_kernel ? "in thread " : "",
              to_string(decision.index), where);
}

}  // namespace pellucid::blame
