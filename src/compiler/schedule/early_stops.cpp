#include "compiler/schedule/early_stops.hpp"

#include <algorithm>

namespace pellucid::schedule {
namespace {

/// On a shorter line, a branch that cannot be predicted costs more than it saves.
constexpr std::int64_t shortest_left_early = 256;

bool has_checks(const Items& items, const Expression& expression, bool checks_floats) {
  return std::ranges::any_of(expression.terms, [&](const Term& term) {
    if (term.kind == Term::Kind::Gather || term.kind == Term::Kind::Require) return true;
    const DType dtype = items[term.item].dtype;
    const bool may_wrap =
        term.kind == Term::Kind::Apply && dtype != bool_ && items[term.item].role != graph::Role::Inner;
    return checks_floats && !term.per_row && (is_floating(dtype) || may_wrap);
  });
}

/// The second half of an argmax, which looks only at values that the first half has checked.
bool finds_first(const Items& items, const Expression& expression, const Loops& loops, const Term& sum) {
  const Term& choice = expression.terms[sum.operands[0]];
  const Item& item = items[choice.item];
  if (items[sum.item].primitive != Primitive::Minimum || choice.kind != Term::Kind::Apply ||
      !item.applies(Primitive::Select) || item.role != graph::Role::Inner)
    return false;
  const Term& position = expression.terms[choice.operands[1]];
  const std::optional<Placement>& map = loops.strided[position.map];
  return position.kind == Term::Kind::Iota && map && map->shifts.empty() && loops.inner_stride(*map) > 0 &&
         expression.terms[choice.operands[2]].kind == Term::Kind::Constant;
}

}  // namespace

EarlyStop early_stop_of(const Items& items, const Expression& expression, const Loops& loops, int sum,
                        bool checks_floats) {
  if (!loops.along || loops.inner_extent() < shortest_left_early) return EarlyStop::Never;
  const Term& term = expression.terms[sum];
  if (finds_first(items, expression, loops, term)) return EarlyStop::AtPosition;
  const Item& item = items[term.item];
  if (item.dtype != bool_ || has_checks(items, expression, checks_floats)) return EarlyStop::Never;
  return item.primitive == Primitive::Or ? EarlyStop::AtTrue : EarlyStop::AtFalse;
}

}  // namespace pellucid::schedule
