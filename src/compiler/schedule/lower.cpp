#include <algorithm>
#include <limits>

#include "compiler/schedule/early_stops.hpp"
#include "compiler/schedule/lowering.hpp"
#include "compiler/schedule/rewrites.hpp"

namespace pellucid::schedule {

using ir::none;
using ir::Op;
using ir::Value;

Lowering::Lowering(const Items& items, FusedKernel& kernel, const Loops& loops, ir::Kernel& code,
                   const Capabilities& capabilities, bool checks_floats)
    : items_(items),
      kernel_(kernel),
      terms_(kernel.expression.terms),
      loops_(loops),
      capabilities_(capabilities),
      checks_floats_(checks_floats),
      build_(code, loops.lanes),
      indexer_(build_, kernel, loops, capabilities),
      values_(terms_.size(), none),
      in_bounds_(terms_.size(), none),
      parameters_(terms_.size(), -1) {}

void Lowering::run() {
  // Buffers in global memory are the first arguments, so they are declared before any shared one.
  for (const Term& term : terms_) {
    const Item& item = items_[term.item];
    if (term.kind == Term::Kind::Load || term.kind == Term::Kind::Store) declare_buffer(term.item);
    if (term.kind == Term::Kind::Accumulate && item.inputs.size() > 1) declare_buffer(item.inputs[1]);
  }
  if (loops_.pools_scatter) return emit_pooled_scatter(kernel_.expression.results.front());
  indexer_.for_each_row([&] { emit_row(); });
}

void Lowering::declare_buffer(int item) {
  if (!buffers_.try_emplace(item, kernel_.buffers.size()).second) return;
  build_.add_buffer({items_[item].dtype});
  kernel_.buffers.push_back(item);
}

template <class Predicate>
std::vector<int> Lowering::terms_where(Predicate predicate) const {
  std::vector<int> chosen;
  for (std::size_t number = 0; number < terms_.size(); ++number) {
    if (predicate(terms_[number])) chosen.push_back(static_cast<int>(number));
  }
  return chosen;
}

void Lowering::emit_row() {
  std::vector<int> results;
  int sweeps = 0;
  for (const Term& term : terms_) {
    if (term.kind == Term::Kind::Accumulate) sweeps = std::max(sweeps, term.stage);
  }
  for (const int result : kernel_.expression.results) {
    if (terms_[result].per_row) continue;
    results.push_back(result);
    sweeps = std::max(sweeps, terms_[result].stage + 1);
  }
  for (int stage = 0; stage <= sweeps; ++stage) {
    emit_once_per_row(stage, stage < sweeps);
    if (stage < sweeps) emit_sweep(stage, stage + 1 == sweeps ? results : std::vector<int>());
  }
}

void Lowering::begin_element(bool per_row) {
  const ir::Access key = indexer_.access(per_row ? IndexMap::each_row : IndexMap::each_element);
  const DType dtype = loops_.wide_keys ? int64 : int32;
  const Value first = build_.cast(key.index, dtype);
  element_ = build_.statement(Op::Element, first, key.stride == none ? none : build_.cast(key.stride, dtype),
                              key.count);
  kernel_.keys_are_rows.push_back(per_row);
}

void Lowering::end_element() {
  build_.statement(Op::EndElement);
  for (std::size_t number = 0; number < terms_.size(); ++number) {
    if (!terms_[number].per_row) values_[number] = none;
  }
}

void Lowering::emit_once_per_row(int stage, bool sweep_follows) {
  const std::vector<int> due = terms_where([&](const Term& term) {
    // Totals are stored at the end, where one cold path serves them all.
    const bool waits =
        term.kind == Term::Kind::Store && terms_[term.operands[0]].kind == Term::Kind::Accumulate;
    return term.per_row && (waits ? !sweep_follows : term.stage == stage);
  });
  if (due.empty()) return;
  begin_element(true);
  for (const int number : due) {
    if (terms_[number].kind == Term::Kind::Store) continue;
    const Value value = evaluate(number);
    if (value > element_ && sweep_follows)
      build_.mark(build_.statement(Op::Escape, value), build_.kernel()[value].site);
  }
  emit_results(due);
  end_element();
}

void Lowering::emit_sweep(int stage, const std::vector<int>& results) {
  const std::vector<int> sums = terms_where([&](const Term& term) {
    return term.kind == Term::Kind::Accumulate && term.stage == (term.per_row ? stage + 1 : stage);
  });
  std::vector<Total> totals;
  totals.reserve(sums.size());
  const bool held = loops_.run_lanes != 0;
  for (const int sum : sums) totals.push_back(held ? Total{} : begin_total(sum));
  indexer_.for_each_in_row([&] {
    const auto takes_peak = [&](int sum) {
      return loops_.along && !loops_.scans && kernel_.expression.parts == 1 &&
             item_of(sum).primitive == Primitive::Maximum && is_floating(item_of(sum).dtype);
    };
    const Value leads = std::ranges::any_of(sums, takes_peak) ? indexer_.leads() : none;
    begin_element(false);
    if (capabilities_.is_gpu() && kernel_.expression.rows.length() == 1) load_early();
    std::vector<Value> addends;
    for (const int sum : sums) {
      addends.push_back(evaluate(terms_[sum].operands[0]));
      build_.mark(build_.statement(Op::Escape, addends.back(), takes_peak(sum) ? leads : none), sum,
                  gives_birth(sum) ? ir::Watched : 0);
    }
    if (loops_.scatter != nullptr) return emit_scatter(results.front());
    if (!loops_.scans) emit_results(results);
    end_element();
    Value running = none;
    for (std::size_t k = 0; k < sums.size(); ++k) {
      const Value addend = addends[k] = active_or_identity(sums[k], addends[k]);
      if (held)
        totals[k].value = build_.splat(addend);
      else if (loops_.team_scans)
        running = team_for(sums[k]).running_totals(addend, totals[k].value);
      else
        fold_into(totals[k], item_of(sums[k]).primitive, addend);
    }
    if (sums.size() == 1 && results.empty()) stop_if_settled(sums.front(), addends.front());
    if (!loops_.scans) return;
    values_[sums.front()] =
        mark_total(running != none ? running : build_.get(totals.front().value), sums.front());
    begin_element(false);
    emit_results(results);
    end_element();
  });
  for (std::size_t k = 0; !loops_.scans && k < sums.size(); ++k) {
    Value total = held ? totals[k].value : build_.get(totals[k].value);
    if (totals[k].nans != none)
      total = build_.apply(item_of(sums[k]).primitive, build_.get(totals[k].nans), total);
    values_[sums[k]] = mark_total(loops_.along ? combine_across_team(sums[k], total) : total, sums[k]);
  }
}

Lowering::Total Lowering::begin_total(int sum) {
  const Value start = loops_.scans ? start_of_scan(sum) : identity(sum);
  // A GPU has no registers to spare for a total in each lane.
  if (loops_.along && (capabilities_.is_gpu() || kernel_.expression.tallies(items_, sum)))
    return {build_.variable(start)};
  const bool passes_nans = loops_.along && is_floating(item_of(sum).dtype) && !gives_birth(sum);
  const Value value = build_.variable(build_.splat(start));
  return {value, passes_nans ? build_.variable(build_.splat(start)) : none};
}

void Lowering::fold_into(const Total& total, Primitive combine, Value addend) {
  if (!build_.is_vector(total.value)) addend = build_.reduce_lanes(combine, build_.splat(addend));
  const Value before = build_.get(total.value);
  if (total.nans == none) return build_.set(total.value, build_.apply(combine, before, addend));
  const Value stays =
      combine == Primitive::Minimum ? build_.less(before, addend) : build_.less(addend, before);
  build_.set(total.value, build_.select(stays, before, addend));
  build_.set(total.nans,
             build_.select(build_.apply(Primitive::IsNan, addend), addend, build_.get(total.nans)));
}

/// The checks do not see this load: to them a split scan is like any other.
Value Lowering::start_of_scan(int sum) {
  if (item_of(sum).parts == 1) return identity(sum);
  const Value earlier = build_.load(buffers_.at(item_of(sum).inputs[1]),
                                    indexer_.end_of_earlier_part(steps_for_each_part(item_of(sum))));
  return build_.select(build_.equals(indexer_.part(), 0), identity(sum), earlier);
}

/// A short pack is a branch around each load, which the compiler will not move a load across. Issuing them
/// all first keeps them in flight together, as long as their values fit in registers.
void Lowering::load_early() {
  constexpr std::size_t most_lanes_in_flight = 48;
  const std::vector<int> loads =
      terms_where([](const Term& term) { return term.kind == Term::Kind::Load && term.via < 0; });
  if (loads.size() * loops_.lanes > most_lanes_in_flight) return;
  for (const int load : loads) evaluate(load);
}

Value Lowering::identity(int sum) {
  return build_.constant_bits(identity_of(item_of(sum).primitive, item_of(sum).dtype), item_of(sum).dtype);
}

std::uint8_t Lowering::flags_of(int number) const {
  const graph::Role role = item_of(number).role;
  return role == graph::Role::Inner ? ir::Inner : role == graph::Role::Result ? ir::Watched : 0;
}

Value Lowering::mark_total(Value total, int sum) {
  const bool watched = gives_birth(sum) && item_of(sum).role != graph::Role::Inner;
  return build_.mark(total, sum, watched ? ir::Watched : 0);
}

Value Lowering::active_or_identity(int sum, Value addend) {
  if (const Value count = indexer_.active_lanes(); loops_.along && count != none) {
    const int lane_bytes = capabilities_.vector_bytes / loops_.lanes;
    const DType dtype = lane_bytes >= 8                             ? loops_.index_dtype
                        : lane_bytes >= 4 || capabilities_.is_gpu() ? int32
                        : lane_bytes == 2                           ? int16
                                                                    : int8;
    const Value lane = build_.ramp(build_.constant(0, dtype), build_.constant(1, dtype));
    addend = build_.select(build_.less(lane, build_.cast(count, dtype)), addend,
                           kernel_.expression.tallies(items_, sum) ? build_.like(addend, 0) : identity(sum));
  }
  return build_.cast(addend, item_of(sum).dtype);
}

void Lowering::stop_if_settled(int sum, Value addend) {
  if (capabilities_.is_gpu()) return;
  const EarlyStop stop = early_stop_of(items_, kernel_.expression, loops_, sum, checks_floats_);
  if (stop == EarlyStop::Never) return;
  if (stop == EarlyStop::AtFalse) addend = build_.negate(addend);
  if (stop == EarlyStop::AtPosition)
    addend = build_.less(addend, build_.parameter(parameters_[terms_[terms_[sum].operands[0]].operands[2]]));
  build_.begin_if(build_.reduce_lanes(Primitive::Or, addend));
  build_.statement(Op::Break);
  build_.end();
}

Team Lowering::team_for(int sum) {
  return {build_, item_of(sum).primitive, identity(sum), indexer_.thread(), loops_.team_size};
}

Value Lowering::combine_across_team(int sum, Value total) {
  const Primitive combine = item_of(sum).primitive;
  total = build_.reduce_lanes(combine, total);
  // A sum starts from +0, which matters if all that it adds is -0.
  if (loops_.run_lanes != 0 && combine == Primitive::Add) total = build_.apply(combine, identity(sum), total);
  return team_for(sum).total(total, capabilities_.subgroup_size);
}

void Lowering::emit_results(const std::vector<int>& results) {
  std::vector<std::pair<int, ir::Access>> stores;
  for (const int number : results) {
    const Term& term = terms_[number];
    evaluate(term.kind == Term::Kind::Store ? term.operands[0] : number);
    if (term.kind == Term::Kind::Store) stores.emplace_back(number, indexer_.access(term.map));
  }
  std::vector<Value> stored;
  for (const auto& [number, place] : stores) {
    const Value value = evaluate(terms_[number].operands[0]);
    stored.push_back(place.stride != none || build_.is_vector(place.index) ? build_.splat(value) : value);
  }
  for (std::size_t k = 0; k < stores.size(); ++k) {
    const auto& [number, place] = stores[k];
    build_.mark(build_.store(buffers_.at(terms_[number].item), place, stored[k]), number);
  }
}

ir::Access Lowering::indexed_access(int number, int owner, std::size_t first_index) {
  const Term& term = terms_[number];
  const std::vector<graph::Detail::Axis>& axes = item_of(owner).detail->axes;
  const bool is_narrow = has_narrow_indices(items_, kernel_.expression, loops_, term);
  const DType given = is_narrow ? int32 : int64;
  const DType word = is_narrow ? int32 : loops_.index_dtype;
  ir::Access place = indexer_.access(term.map);
  place.straight = none;
  Value shift = build_.constant(0, word);
  in_bounds_[owner] = none;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    Value index = evaluate(term.operands[first_index + axis]);
    const bool has_sign = !is_unsigned_integer(build_.type_of(index).dtype);
    if (build_.type_of(index).dtype == uint64)  // So that a huge one does not pass for a negative one.
      index = build_.with(Primitive::Minimum, index, std::numeric_limits<std::int64_t>::max());
    index = build_.cast(index, given);
    const Value extent = indexer_.argument(axes[axis].extent, given);
    const Value valid = build_.mark(check_index(index, extent), owner);
    const Value zero = build_.constant(0, given);
    if (has_sign) index = build_.select(build_.less(index, zero), build_.add(index, extent), index);
    index = build_.cast(build_.select(valid, index, zero), word);
    shift = build_.add(shift, build_.multiply(index, indexer_.argument(axes[axis].stride, word)));
    in_bounds_[owner] = build_.both(in_bounds_[owner], valid);
  }
  if (!build_.is_vector(shift)) {
    place.index =
        build_.add(build_.cast(place.index, loops_.index_dtype), build_.cast(shift, loops_.index_dtype));
    return place;
  }
  const Value stride = place.stride == none ? none : build_.cast(place.stride, word);
  return {build_.add(build_.ramp(build_.cast(place.index, word), stride), shift), none,
          indexer_.active_lanes()};
}

Value Lowering::check_index(Value index, Value extent) {
  if (build_.is_vector(index)) extent = build_.splat(extent);
  return build_.append({Op::CheckIndex, {bool_, build_.type_of(index).lanes}, {index, extent, none, none}});
}

Value Lowering::evaluate(int number) {
  if (values_[number] == none) values_[number] = compute(number);
  return values_[number];
}

Value Lowering::compute(int number) {
  const Term& term = terms_[number];
  const Item& item = items_[term.item];
  switch (term.kind) {
    case Term::Kind::Constant:
      if (parameters_[number] < 0) parameters_[number] = add_constant(term.item);
      return build_.mark(build_.parameter(parameters_[number]), number);
    case Term::Kind::Iota:
      return build_.cast(indexer_.position(term.map, item.dtype == int32 ? int32 : loops_.index_dtype),
                         item.dtype);
    case Term::Kind::Inside: return indexer_.is_inside(term.map);
    case Term::Kind::Load: {
      const ir::Access place = term.via < 0 ? indexer_.access(term.map) : indexed_access(number, term.via, 0);
      const Value loaded = build_.load(buffers_.at(term.item), place);
      if (loops_.run_lanes != 0) build_.mark(loaded, number, ir::Unchanging);
      build_.mark(loaded, number, checks_floats_ && item.is_opaque() ? ir::Watched : 0);
      return build_.mark(loaded, number, term.via < 0 ? 0 : ir::Gathered);
    }
    case Term::Kind::Gather: {
      const Value loaded = evaluate(term.operands[0]);
      if (in_bounds_[number] == none) return loaded;
      return build_.mark(build_.select(in_bounds_[number], loaded, build_.like(loaded, 0)), number,
                         flags_of(number));
    }
    case Term::Kind::Require: {
      // An unwritten element is an index of 1 into an axis of 1.
      const Value hole = build_.cast(evaluate(term.operands[1]), int32);
      const Value one = build_.like(hole, 1);
      build_.mark(check_index(hole, one), number, ir::Watched);
      return evaluate(term.operands[0]);
    }
    default: break;
  }
  std::array<Value, 3> operands = {none, none, none};
  for (std::size_t k = 0; k < term.operands.size(); ++k) operands[k] = evaluate(term.operands[k]);
  const bool converts = item.primitive == Primitive::Cast || item.primitive == Primitive::Bitcast;
  const Value result = converts ? build_.convert(item.primitive, operands[0], item.dtype)
                                : build_.apply(item.primitive, operands[0], operands[1], operands[2]);
  return build_.mark(result, number, flags_of(number));
}

int Lowering::add_constant(int item) {
  kernel_.scalars.push_back({0, item});
  return build_.add_parameter(items_[item].dtype);
}

namespace {

std::vector<int> read_in_step(const Expression& expression, const Loops& loops) {
  std::map<int, bool> in_step;
  for (const Term& term : expression.terms) {
    if (term.kind != Term::Kind::Load) continue;
    bool& verdict = in_step.try_emplace(term.item, true).first->second;
    verdict = verdict && term.via < 0 && term.map != IndexMap::each_row && !term.per_row &&
              loops.strided[term.map] == loops.strided[IndexMap::each_element];
  }
  std::vector<int> items;
  for (const auto& [item, verdict] : in_step) {
    if (verdict) items.push_back(item);
  }
  return items;
}

}  // namespace

FusedKernel lower(const Items& items, const Group& group, const Capabilities& capabilities,
                  bool checks_floats) {
  FusedKernel kernel(items, group);
  const Loops loops(items, kernel.expression, capabilities);
  auto code = std::make_shared<ir::Kernel>();
  Lowering(items, kernel, loops, *code, capabilities, checks_floats).run();
  kernel.fingerprint = ir::fingerprint(*code);
  kernel.code = std::move(code);
  kernel.work = group.rows.size() * static_cast<std::int64_t>(kernel.expression.terms.size());
  kernel.read_in_step = read_in_step(kernel.expression, loops);
  return kernel;
}

}  // namespace pellucid::schedule
