#include "compiler/schedule/teams.hpp"

#include <algorithm>

#include "compiler/schedule/rewrites.hpp"

namespace pellucid::schedule {

using ir::Op;
using ir::Value;

Value Team::total(Value own, int subgroup_size) const {
  const int width = std::min(size, subgroup_size);
  own = build.reduce_subgroup(combine, own, width);
  const int subgroups = size / width;
  if (subgroups == 1) return own;
  const int shared = build.add_buffer({build.type_of(own).dtype, ir::Buffer::Space::Shared, subgroups});
  build.begin_if(build.equals(build.with(Primitive::And, thread, width - 1), 0));
  build.store(shared, {build.with(Primitive::Divide, thread, width)}, own);
  build.end();
  build.statement(Op::Barrier);
  const Value slot = build.with(Primitive::And, thread, subgroups - 1);
  return build.reduce_subgroup(combine, build.load(shared, {slot}), subgroups);
}

namespace {

/// The running totals of one thread's lanes.
std::vector<Value> along_lanes(ir::Builder& build, Primitive combine, Value lanes) {
  std::vector<Value> own;
  for (int lane = 0; lane < build.lanes(); ++lane) {
    const Value next = build.lane(lanes, build.constant(lane, int32));
    own.push_back(lane == 0 ? next : build.apply(combine, own.back(), next));
  }
  return own;
}

Value as_vector(ir::Builder& build, const std::vector<Value>& scalars) {
  const Value number = build.ramp(build.constant(0, int32), build.constant(1, int32));
  Value vector = build.splat(scalars.front());
  for (int lane = 1; lane < build.lanes(); ++lane)
    vector = build.select(build.equals(number, lane), scalars[lane], vector);
  return vector;
}

}  // namespace

Value Team::running_totals(Value lanes, Value carry) const {
  const std::vector<Value> own = along_lanes(build, combine, lanes);
  const DType dtype = build.type_of(lanes).dtype;

  // Each step has its own places, so one barrier is enough for it.
  int shared = -1;
  const auto publish = [&](Value value) {
    shared = build.add_buffer({build.type_of(value).dtype, ir::Buffer::Space::Shared, size});
    build.store(shared, {thread}, value);
    build.statement(Op::Barrier);
  };
  const auto earlier_by = [&](int distance) {
    const Value other = build.with(Primitive::Subtract, thread, distance);
    return build.select(build.with(Primitive::Less, other, 0), identity,
                        build.load(shared, {build.with(Primitive::Maximum, other, 0)}));
  };
  Value up_to_here = own.back();
  for (int reach = 1; reach < size; reach *= 4) {
    publish(up_to_here);
    for (int distance = reach; distance < std::min(4 * reach, size); distance += reach)
      up_to_here = build.apply(combine, earlier_by(distance), up_to_here);
  }
  const bool may_overflow = combine == Primitive::Add && is_floating(dtype);
  std::vector<Value> scaled;
  int shares = -1;
  if (may_overflow) {
    // Between two barriers, since the last turn's are read until the first.
    scaled = along_lanes(build, combine, build.with(Primitive::Multiply, lanes, overflow_scale));
    shares = build.add_buffer({dtype, ir::Buffer::Space::Shared, size});
    build.store(shares, {thread}, scaled.back());
  }
  publish(up_to_here);
  const Value start = build.get(carry);
  const Value end = build.apply(combine, start, build.load(shared, {build.like(thread, size - 1)}));
  build.set(carry, end);
  const Value totals =
      build.apply(combine, build.apply(combine, start, earlier_by(1)), as_vector(build, own));
  if (!may_overflow) return totals;

  // The sum of some neighbours may overflow though no running total does. Whatever is not finite is therefore
  // found again from terms that are scaled down, which only a thread that has such a total has to do.
  const auto is_finite = [&](Value value) { return build.apply(Primitive::IsFinite, value); };
  const auto mended = [&](Value plain, Value small) {
    return build.select(is_finite(plain), plain, build.with(Primitive::Multiply, small, 1 / overflow_scale));
  };
  const Value result = build.variable(totals);
  const Value is_sound = build.both(build.reduce_lanes(Primitive::And, is_finite(totals)), is_finite(end));
  build.begin_if(build.negate(build.either(is_sound, build.apply(Primitive::IsNan, start))), ir::Unlikely);
  const Value sum = build.variable(build.with(Primitive::Multiply, start, overflow_scale));
  const Value before = build.variable(identity);
  const Value other =
      build.begin_for(build.like(thread, 0), build.like(thread, size), build.like(thread, 1), ir::Unlikely);
  build.set(before,
            build.select(build.apply(Primitive::Equal, other, thread), build.get(sum), build.get(before)));
  build.set(sum, build.apply(combine, build.get(sum), build.load(shares, {other})));
  build.end();
  build.set(result, mended(totals, build.apply(combine, build.get(before), as_vector(build, scaled))));
  build.set(carry, mended(end, build.get(sum)));
  build.end();
  return build.get(result);
}

}  // namespace pellucid::schedule
