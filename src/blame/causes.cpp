#include "blame/causes.hpp"

#include <algorithm>

namespace pellucid::blame {
namespace {

/// More than a report shows. The youngest go first, so the verdict and the root cause do not depend on it.
constexpr std::size_t most_causes = 24;

bool is_intended(const Trail& trail) { return trail.birth().intended; }

bool stands_for(const Trail& trail, const Trail& other) {
  if (is_intended(trail) || is_intended(other)) return is_intended(trail) && is_intended(other);
  return trail.birth().origin == other.birth().origin && trail.birth().age <= other.birth().age &&
         (trail.can_harm() || !other.can_harm());
}

bool replaces(const Trail& trail, const Trail& other) {
  return stands_for(trail, other) && (other.is_guess || !trail.is_guess);
}

}  // namespace

void Causes::add(const Trail& trail) {
  if (std::ranges::any_of(trails_, [&](const Trail& known) { return replaces(known, trail); })) return;
  std::erase_if(trails_, [&](const Trail& known) { return replaces(trail, known); });
  const auto age = [](const Trail& each) { return is_intended(each) ? Age() : each.birth().age; };
  trails_.insert(std::ranges::upper_bound(trails_, age(trail), {}, age), trail);
  if (trails_.size() <= most_causes) return;
  // Data that has only been moved is the oldest of all, but must not crowd out what can harm.
  const auto is_idle = [](const Trail& each) { return !is_intended(each) && !each.can_harm(); };
  const bool drops_idle = std::ranges::count_if(trails_, is_idle) > std::ssize(trails_) / 2;
  const auto youngest = std::find_if(trails_.rbegin(), trails_.rend(), [&](const Trail& each) {
    return drops_idle ? is_idle(each) : each.can_harm();
  });
  trails_.erase(std::next(youngest).base());
}

void Causes::add(const Causes& others) {
  if (empty()) {
    trails_ = others.trails_;
    return;
  }
  for (const Trail& trail : others) add(trail);
}

bool Causes::is_all_intended() const { return std::ranges::all_of(trails_, is_intended); }
bool Causes::can_harm() const { return std::ranges::any_of(trails_, &Trail::can_harm); }
bool Causes::has_certain() const { return !std::ranges::all_of(trails_, &Trail::is_guess); }

bool Causes::covers(const Causes& candidates) const {
  return !empty() && std::ranges::all_of(candidates, [&](const Trail& candidate) {
    return is_intended(candidate) ||
           std::ranges::any_of(trails_, [&](const Trail& known) { return stands_for(known, candidate); });
  });
}

Causes Causes::through(const Place& place, ValueClass result) const {
  Causes passed = *this;
  for (Trail& trail : passed.trails_) trail.pass(place, result);
  return passed;
}

Causes Causes::computed() const {
  Causes marked = *this;
  for (Trail& trail : marked.trails_) trail.note_computed();
  return marked;
}

Causes Causes::as_guesses(bool is_guess) const {
  Causes marked = *this;
  for (Trail& trail : marked.trails_) {
    trail.was_guess = trail.was_guess || trail.is_guess;
    trail.is_guess = is_guess;
  }
  return marked;
}

void Summary::add(const Summary& other) {
  for (const ValueClass value : bad_classes) add(value, other[value]);
}

bool Summary::empty() const { return std::ranges::all_of(by_class_, &Causes::empty); }

bool Summary::can_harm() const { return std::ranges::any_of(by_class_, &Causes::can_harm); }

Causes meet(const BadOperands& operands, ValueClass result) {
  if (result != ValueClass::Nan) return operands.infs;
  Causes causes = operands.nans;
  // The Infs did not make it a NaN, but to mend the NaN's cause would not be enough.
  if (!causes.is_all_intended()) {
    for (const Trail& inf : operands.infs) {
      if (!is_intended(inf)) causes.add(inf);
    }
  }
  return causes;
}

Causes inherit(const BadOperands& operands, const Place& place, ValueClass result) {
  return meet(operands, result).through(place, result);
}

Causes give_birth(const Causes& infs, const Place& place, ValueClass result, std::vector<double> operands) {
  Causes harmful;
  bool may_be_born_here = true;
  if (result == ValueClass::Nan && !place.site->allows_nonfinite) {
    for (const Trail& inf : infs) {
      if (!is_intended(inf)) harmful.add(inf);
    }
    may_be_born_here = harmful.empty() || (!harmful.has_certain() && std::ranges::any_of(infs, is_intended));
  }
  Causes causes = harmful.through(place, result);
  if (!may_be_born_here) return causes;
  Trail birth = Trail::born(place, result, std::move(operands));
  birth.is_guess = !harmful.empty();
  causes.add(birth);
  return causes;
}

Causes accumulate(const BadOperands& operands, const Place& place, ValueClass result, bool cancels) {
  std::vector<double> recorded;
  if (cancels && result == ValueClass::Nan)
    recorded = {example_of(ValueClass::PlusInf), example_of(ValueClass::MinusInf)};
  const Causes& equals = result == ValueClass::Nan ? operands.nans : operands.infs;
  if (equals.empty()) return give_birth(operands.infs, place, result, std::move(recorded));
  Causes causes = inherit(operands, place, result);
  if (!equals.has_certain() && (result != ValueClass::Nan || !operands.infs.empty()))
    causes.add(give_birth(operands.infs, place, result, std::move(recorded)).as_guesses());
  return causes;
}

Causes may_inherit(const BadOperands& operands, const Place& place, ValueClass result) {
  Causes causes = inherit(operands, place, result);
  if (result == ValueClass::Nan && !operands.infs.empty())
    causes.add(give_birth(operands.infs, place, result));
  return causes;
}

}  // namespace pellucid::blame
