// From a kernel's expression to IR. A row is swept once for each stage of its reductions; what is stored for
// each element is stored in the last sweep, so a result may take the place of an input.
#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "compiler/schedule/fused_kernel.hpp"
#include "compiler/schedule/indexer.hpp"
#include "compiler/schedule/teams.hpp"

namespace pellucid::schedule {
namespace {

using ir::none;
using ir::Op;
using ir::Value;

class Lowering {
 public:
  Lowering(const Items& items, FusedKernel& kernel, const Loops& loops, ir::Kernel& code,
           const Capabilities& capabilities, bool watch_libraries)
      : items_(items),
        kernel_(kernel),
        terms_(kernel.expression.terms),
        loops_(loops),
        capabilities_(capabilities),
        watch_libraries_(watch_libraries),
        build_(code, loops.lanes),
        indexer_(build_, kernel, loops, capabilities),
        values_(terms_.size(), none),
        in_bounds_(terms_.size(), none),
        parameters_(terms_.size(), -1) {}

  void run() {
    // Buffers in global memory are the first arguments, so they are declared before any shared one.
    for (const Term& term : terms_) {
      const Item& item = items_[term.item];
      if (term.kind == Term::Kind::Load || term.kind == Term::Kind::Store) declare_buffer(term.item);
      if (term.kind == Term::Kind::Accumulate && item.inputs.size() > 1) declare_buffer(item.inputs[1]);
    }
    if (loops_.pools_scatter) return emit_pooled_scatter(kernel_.expression.results.front());
    indexer_.for_each_row([&] { emit_row(); });
  }

 private:
  void emit_pooled_scatter(int number) {
    const Item& item = item_of(number);
    // Sizes come in steps, so that few kernels serve all.
    const auto size = static_cast<int>(std::bit_ceil(std::max<std::uint64_t>(item.size(), 1024)));
    pool_ = build_.add_buffer({item.dtype, ir::Buffer::Space::Shared, size});
    const Value places = indexer_.argument(item.size(), int32);
    const auto begin_places = [&] {
      return build_.begin_for(build_.thread_id(int32), places,
                              build_.constant(capabilities_.group_size, int32));
    };
    const bool adds_floats = item.primitive == Primitive::Add && is_floating(item.dtype);
    const Value nothing = adds_floats ? build_.constant(-0.0, item.dtype) : identity(number);
    build_.store(pool_, {begin_places()}, nothing);
    build_.end();
    build_.statement(Op::Barrier);
    indexer_.for_each_row([&] { emit_row(); });
    build_.statement(Op::Barrier);
    const Value place = begin_places();
    build_.atomic(item.primitive, buffers_.at(terms_[number].item), place, build_.load(pool_, {place}));
    build_.end();
  }

  void declare_buffer(int item) {
    if (!buffers_.try_emplace(item, kernel_.buffers.size()).second) return;
    build_.add_buffer({items_[item].dtype});
    kernel_.buffers.push_back(item);
  }

  template <class Predicate>
  std::vector<int> terms_where(Predicate predicate) const {
    std::vector<int> chosen;
    for (std::size_t number = 0; number < terms_.size(); ++number) {
      if (predicate(terms_[number])) chosen.push_back(static_cast<int>(number));
    }
    return chosen;
  }

  void emit_row() {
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

  void begin_element(bool per_row) {
    const ir::Access key = indexer_.access(per_row ? IndexMap::each_row : IndexMap::each_element);
    const DType dtype = loops_.wide_keys ? int64 : int32;
    const Value first = build_.cast(key.index, dtype);
    element_ = build_.statement(Op::Element, first,
                                key.stride == none ? none : build_.cast(key.stride, dtype), key.count);
    kernel_.keys_are_rows.push_back(per_row);
  }

  void end_element() {
    build_.statement(Op::EndElement);
    for (std::size_t number = 0; number < terms_.size(); ++number) {
      if (!terms_[number].per_row) values_[number] = none;
    }
  }

  void emit_once_per_row(int stage, bool sweep_follows) {
    const std::vector<int> due =
        terms_where([&](const Term& term) { return term.per_row && term.stage == stage; });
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

  void emit_sweep(int stage, const std::vector<int>& results) {
    const std::vector<int> sums = terms_where([&](const Term& term) {
      return term.kind == Term::Kind::Accumulate && term.stage == (term.per_row ? stage + 1 : stage);
    });
    const bool scans = !sums.empty() && !terms_[sums.front()].per_row;
    std::vector<Value> totals;
    totals.reserve(sums.size());
    const bool held = loops_.run_lanes != 0;
    // A GPU has no registers to spare for a total in each lane.
    const bool folds_lanes = capabilities_.is_gpu() && loops_.along;
    for (const int sum : sums) {
      const Value start = scans ? start_of_scan(sum) : identity(sum);
      totals.push_back(
          held ? none : build_.variable(folds_lanes || loops_.team_scans ? start : build_.splat(start)));
    }
    indexer_.for_each_in_row([&] {
      const auto takes_peak = [&](int sum) {
        return loops_.along && kernel_.expression.parts == 1 &&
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
      if (!scans && !results.empty() && scatters(results.front())) return emit_scatter(results.front());
      if (!scans) emit_results(results);
      end_element();
      Value running = none;
      for (std::size_t k = 0; k < sums.size(); ++k) {
        const Value addend = active_or_identity(sums[k], addends[k]);
        if (held)
          totals[k] = build_.splat(addend);
        else if (loops_.team_scans)
          running = team_for(sums[k]).running_totals(addend, totals[k]);
        else
          fold_into(totals[k], item_of(sums[k]).primitive, addend);
      }
      if (!scans) return;
      values_[sums.front()] =
          mark_total(running != none ? running : build_.get(totals.front()), sums.front());
      begin_element(false);
      emit_results(results);
      end_element();
    });
    for (std::size_t k = 0; !scans && k < sums.size(); ++k) {
      const Value total = held ? totals[k] : build_.get(totals[k]);
      values_[sums[k]] = mark_total(loops_.along ? combine_across_team(sums[k], total) : total, sums[k]);
    }
  }

  void fold_into(Value total, Primitive combine, Value addend) {
    if (!build_.is_vector(total)) addend = build_.reduce_lanes(combine, build_.splat(addend));
    build_.set(total, build_.apply(combine, build_.get(total), addend));
  }

  /// The checks do not see this load: to them a split scan is like any other.
  Value start_of_scan(int sum) {
    if (item_of(sum).parts == 1) return identity(sum);
    const Value earlier = build_.load(buffers_.at(item_of(sum).inputs[1]), indexer_.end_of_earlier_part());
    return build_.select(build_.equals(indexer_.part(), 0), identity(sum), earlier);
  }

  /// A short pack is a branch around each load, which the compiler will not move a load across. Issuing them
  /// all first keeps them in flight together, as long as their values fit in registers.
  void load_early() {
    constexpr std::size_t most_lanes_in_flight = 48;
    const std::vector<int> loads =
        terms_where([](const Term& term) { return term.kind == Term::Kind::Load && term.via < 0; });
    if (loads.size() * loops_.lanes > most_lanes_in_flight) return;
    for (const int load : loads) evaluate(load);
  }

  const Item& item_of(int number) const { return items_[terms_[number].item]; }
  /// A term of a scatter's item may also be a load of what that scatter made.
  bool scatters(int number) const {
    return terms_[number].kind == Term::Kind::Store && item_of(number).kind == Kind::Scatter;
  }
  bool gives_birth(int sum) const { return info(item_of(sum).primitive).gives_birth; }
  Value identity(int sum) {
    return build_.constant_bits(identity_of(item_of(sum).primitive, item_of(sum).dtype), item_of(sum).dtype);
  }

  std::uint8_t flags_of(int number) const {
    const graph::Role role = item_of(number).role;
    return role == graph::Role::Inner ? ir::Inner : role == graph::Role::Result ? ir::Watched : 0;
  }

  Value mark_total(Value total, int sum) {
    const bool watched = gives_birth(sum) && item_of(sum).role != graph::Role::Inner;
    return build_.mark(total, sum, watched ? ir::Watched : 0);
  }

  Value active_or_identity(int sum, Value addend) {
    if (const Value count = indexer_.active_lanes(); loops_.along && count != none) {
      const DType dtype =
          loops_.lanes * sizeof(std::int64_t) <= static_cast<std::size_t>(capabilities_.vector_bytes)
              ? loops_.index_dtype
              : int32;
      const Value lane = build_.ramp(build_.constant(0, dtype), build_.constant(1, dtype));
      addend = build_.select(build_.less(lane, build_.cast(count, dtype)), addend, identity(sum));
    }
    return addend;
  }

  Team team_for(int sum) {
    return {build_, item_of(sum).primitive, identity(sum), indexer_.thread(), loops_.team_size};
  }

  Value combine_across_team(int sum, Value total) {
    const Primitive combine = item_of(sum).primitive;
    total = build_.reduce_lanes(combine, total);
    // A sum starts from +0, which matters if all that it adds is -0.
    if (loops_.run_lanes != 0 && combine == Primitive::Add)
      total = build_.apply(combine, identity(sum), total);
    return team_for(sum).total(total, capabilities_.subgroup_size);
  }

  /// Everything is computed before anything is stored.
  void emit_results(const std::vector<int>& results) {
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

  /// Closes the element, since the store is conditional.
  void emit_scatter(int number) {
    const Term& term = terms_[number];
    const Item& item = items_[term.item];
    const Value value = evaluate(term.operands[0]);
    const ir::Access place = indexed_access(number, number, 1);
    const Value places = place.stride == none ? place.index : build_.ramp(place.index, place.stride);
    if (watch_libraries_ && is_floating(item.dtype)) {
      const Value position =
          build_.select(in_bounds_[number], build_.cast(places, int64), build_.constant(-1, int64));
      build_.mark(build_.statement(Op::Escape, value, none, position), number,
                  item.detail->combines ? ir::Watched : 0);
      build_.statement(Op::Escape, build_.load(buffers_.at(term.item), place), none, position);
    }
    end_element();
    const int buffer = buffers_.at(term.item);
    kernel_.in_order = true;
    for (int lane = 0; lane < loops_.lanes; ++lane) {
      const auto own = [&](Value each) { return build_.lane(each, build_.constant(lane, int32)); };
      const Value count = indexer_.active_lanes();
      const Value is_active = count == none ? none : build_.less(build_.like(count, lane), count);
      build_.begin_if(build_.both(is_active, own(in_bounds_[number])));
      const ir::Access at = {own(places)};
      if (!item.detail->combines) {
        build_.store(buffer, at, own(value));
      } else if (capabilities_.is_gpu()) {
        build_.atomic(item.primitive, loops_.pools_scatter ? pool_ : buffer, at.index, own(value));
      } else {
        build_.store(buffer, at, build_.apply(item.primitive, build_.load(buffer, at), own(value)));
      }
      build_.end();
    }
  }

  /// Adds the indices among a term's operands to its map. A bad index counts as 0, and clears
  /// `in_bounds_[owner]`.
  ir::Access indexed_access(int number, int owner, std::size_t first_index) {
    const Term& term = terms_[number];
    const std::vector<graph::Detail::Axis>& axes = item_of(owner).detail->axes;
    ir::Access place = indexer_.access(term.map);
    place.index = build_.cast(place.index, loops_.index_dtype);
    place.straight = none;
    Value shift = build_.constant(0, loops_.index_dtype);
    in_bounds_[owner] = none;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      Value index = evaluate(term.operands[first_index + axis]);
      if (build_.type_of(index).dtype == uint64) {  // So that a huge one does not pass for a negative one.
        index = build_.apply(Primitive::Minimum, index,
                             build_.like(index, std::numeric_limits<std::int64_t>::max()));
      }
      index = build_.cast(index, int64);
      const Value extent = indexer_.argument(axes[axis].extent, int64);
      const Value valid = build_.mark(check_index(index, extent), owner);
      const Value zero = build_.constant(0, int64);
      index = build_.select(valid, build_.select(build_.less(index, zero), build_.add(index, extent), index),
                            zero);
      shift = build_.add(shift, build_.multiply(build_.cast(index, loops_.index_dtype),
                                                indexer_.argument(axes[axis].stride)));
      in_bounds_[owner] = build_.both(in_bounds_[owner], valid);
    }
    if (build_.is_vector(shift))
      place = {build_.ramp(place.index, place.stride), none, indexer_.active_lanes()};
    place.index = build_.add(place.index, shift);
    return place;
  }

  Value check_index(Value index, Value extent) {
    if (build_.is_vector(index)) extent = build_.splat(extent);
    return build_.append({Op::CheckIndex, {bool_, build_.type_of(index).lanes}, {index, extent, none, none}});
  }

  Value evaluate(int number) {
    if (values_[number] == none) values_[number] = compute(number);
    return values_[number];
  }

  Value compute(int number) {
    const Term& term = terms_[number];
    const Item& item = items_[term.item];
    switch (term.kind) {
      case Term::Kind::Constant:
        if (parameters_[number] < 0) {
          parameters_[number] = build_.add_parameter(item.dtype);
          kernel_.scalars.push_back({0, term.item});
        }
        return build_.mark(build_.parameter(parameters_[number]), number);
      case Term::Kind::Iota:
        return build_.cast(indexer_.position(term.map, item.dtype == int32 ? int32 : loops_.index_dtype),
                           item.dtype);
      case Term::Kind::Inside: return indexer_.is_inside(term.map);
      case Term::Kind::Load: {
        const ir::Access place =
            term.via < 0 ? indexer_.access(term.map) : indexed_access(number, term.via, 0);
        const Value loaded = build_.load(buffers_.at(term.item), place);
        if (loops_.run_lanes != 0) build_.mark(loaded, number, ir::Unchanging);
        build_.mark(loaded, number, watch_libraries_ && item.is_opaque() ? ir::Watched : 0);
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

  const Items& items_;
  FusedKernel& kernel_;
  const std::vector<Term>& terms_;
  const Loops& loops_;
  const Capabilities& capabilities_;
  bool watch_libraries_;
  ir::Builder build_;
  Indexer indexer_;

  std::map<int, int> buffers_;    ///< By item.
  std::vector<Value> values_;     ///< By term: in the open element, or for the row.
  std::vector<Value> in_bounds_;  ///< By term, for gathers and scatters.
  std::vector<int> parameters_;   ///< By term, for constants.
  Value element_ = none;
  int pool_ = -1;  ///< The buffer in which a group pools a scatter.
};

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
                  bool watch_libraries) {
  FusedKernel kernel(items, group);
  const Loops loops(items, kernel.expression, capabilities);
  auto code = std::make_shared<ir::Kernel>();
  Lowering(items, kernel, loops, *code, capabilities, watch_libraries).run();
  kernel.fingerprint = ir::fingerprint(*code);
  kernel.code = std::move(code);
  kernel.work = group.rows.size() * static_cast<std::int64_t>(kernel.expression.terms.size());
  kernel.read_in_step = read_in_step(kernel.expression, loops);
  return kernel;
}

}  // namespace pellucid::schedule
