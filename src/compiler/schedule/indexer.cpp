#include "compiler/schedule/indexer.hpp"

#include <algorithm>
#include <bit>

namespace pellucid::schedule {
namespace {

using ir::none;
using ir::Value;

/// What one group does on a CPU: enough to pay for finding its place, and little enough to balance the cores.
constexpr std::int64_t elements_per_group = 8192;

}  // namespace

Indexer::Indexer(ir::Builder& build, FusedKernel& kernel, const Loops& loops,
                 const Capabilities& capabilities)
    : build_(build),
      kernel_(kernel),
      expression_(kernel.expression),
      loops_(loops),
      capabilities_(capabilities),
      coordinates_(loops.shape.size(), none) {}

Value Indexer::argument(std::int64_t value, DType dtype) {
  kernel_.scalars.push_back({to_bits(value, dtype)});
  return build_.parameter(build_.add_parameter(dtype));
}

Indexer::Division Indexer::divide(Value value, std::int64_t divisor) {
  const Value by = argument(divisor);
  Value quotient = none;
  if (loops_.index_dtype == int32) {
    const ir::Reciprocal reciprocal(divisor);
    const Value multiplier = argument(reciprocal.multiplier, uint32);
    quotient = build_.divide_by_reciprocal(value, multiplier, argument(reciprocal.shift, uint32));
  } else {
    quotient = build_.apply(Primitive::Divide, value, by);
  }
  return {quotient, build_.subtract(value, build_.multiply(quotient, by))};
}

Indexer::Range Indexer::share(Value which, std::int64_t each, std::int64_t total) {
  if (which == none) return {constant(0), argument(total)};
  const Value length = argument(each);
  const Value first = build_.multiply(which, length);
  return {first, smaller(build_.add(first, length), argument(total))};
}

Value Indexer::global_thread() {
  const Value first =
      build_.multiply(build_.group_id(loops_.index_dtype), constant(build_.kernel().group_size));
  return build_.add(first, build_.thread_id(loops_.index_dtype));
}

void Indexer::set_coordinates(Value number, std::size_t first_axis, std::size_t end_axis) {
  for (std::size_t axis = end_axis - 1; axis > first_axis; --axis) {
    const Division division =
        divide(number, divide_up(loops_.shape[axis], axis == loops_.tile_axis ? loops_.tile_lines : 1));
    coordinates_[axis] = division.remainder;
    number = division.quotient;
  }
  coordinates_[first_axis] = number;
}

void Indexer::with_lanes_from(Value start, const Body& body) {
  Value most = constant(loops_.lanes);
  // The skew is an argument even if it is 0, so that a new offset compiles nothing.
  if (capabilities_.is_gpu() && loops_.lane_spacing == 1 && loops_.has_tail) {
    const Value skewed = build_.subtract(start, argument(loops_.skew));
    start = build_.apply(Primitive::Maximum, skewed, constant(0));
    most = build_.add(most, build_.subtract(skewed, start));
  }
  coordinates_[loops_.lane_axis] = start;
  // In a sweep, a branch would keep the loads of several turns from being in flight together.
  const bool skips_if_idle = loops_.has_tail && loops_.lane_spacing > 1 && !loops_.along;
  if (loops_.has_tail) {
    Value left = build_.subtract(argument(loops_.inner_extent()), start);
    if (skips_if_idle) build_.begin_if(build_.less(constant(0), left));
    if (loops_.lane_spacing > 1) {
      left = build_.apply(Primitive::ShiftRight, build_.add(left, constant(loops_.lane_spacing - 1)),
                          constant(std::countr_zero(static_cast<unsigned>(loops_.lane_spacing))));
    }
    count_ = smaller(left, most);
  }
  body();
  if (skips_if_idle) build_.end();
  count_ = none;
}

void Indexer::with_pack(Value pack, std::size_t first_axis, const Body& body) {
  if (first_axis < loops_.lane_axis) {
    const Division line = divide(pack, loops_.packs_per_line());
    set_coordinates(line.quotient, first_axis, loops_.lane_axis);
    pack = line.remainder;
  }
  if (loops_.lane_spacing == 1) return with_lanes_from(build_.multiply(pack, constant(loops_.lanes)), body);
  const Value within = build_.apply(Primitive::And, pack, constant(loops_.lane_spacing - 1));
  with_lanes_from(build_.add(build_.multiply(build_.subtract(pack, within), constant(loops_.lanes)), within),
                  body);
}

void Indexer::sweep_lines(Range packs, std::size_t first_axis, const Body& body) {
  const bool several_lines = first_axis < loops_.lane_axis;
  if (several_lines) {
    const Value length = argument(loops_.packs_per_line());
    const Value first_line = build_.apply(Primitive::Divide, packs.first, length);
    const Value end_line =
        build_.apply(Primitive::Divide, build_.add(packs.end, build_.subtract(length, constant(1))), length);
    const Value line = build_.begin_for(first_line, end_line, constant(1));
    set_coordinates(line, first_axis, loops_.lane_axis);
    const Value before = build_.multiply(line, length);
    packs = {build_.apply(Primitive::Maximum, build_.subtract(packs.first, before), constant(0)),
             smaller(build_.subtract(packs.end, before), length)};
  }
  const Value lanes = constant(loops_.lanes);
  const Value first = build_.multiply(packs.first, lanes);
  with_lanes_from(build_.begin_for(first, build_.multiply(packs.end, lanes), lanes), body);
  build_.end();
  if (several_lines) build_.end();
}

void Indexer::for_each_row_along(const Body& body) {
  const std::int64_t teams = expression_.rows.count() * expression_.parts;
  Value team = none;
  if (capabilities_.is_gpu()) {
    // A team that needs barriers is a whole group, so that all of its threads take the same branches.
    int& group_size = build_.kernel().group_size;
    if (loops_.team_size > capabilities_.subgroup_size || loops_.team_scans) group_size = loops_.team_size;
    kernel_.groups = divide_up(teams * loops_.team_size, group_size);
    const Value thread = global_thread();
    thread_ = build_.apply(Primitive::And, thread, constant(loops_.team_size - 1));
    team = build_.apply(Primitive::ShiftRight, thread,
                        constant(std::countr_zero(static_cast<unsigned>(loops_.team_size))));
    build_.begin_if(build_.less(team, argument(teams)));
  } else {
    const std::int64_t each = divide_up(elements_per_group * expression_.parts, expression_.rows.length());
    kernel_.groups = divide_up(teams, each);
    const Range range = share(build_.group_id(loops_.index_dtype), each, teams);
    team = build_.begin_for(range.first, range.end, constant(1));
  }
  if (expression_.parts > 1) {
    const Division division = divide(team, expression_.parts);
    team = division.quotient;
    part_ = division.remainder;
  }
  set_coordinates(team, 0, loops_.row_axes);
  if (loops_.run_lanes != 0 && loops_.has_tail)
    held_count_ = build_.subtract(argument(loops_.inner_extent()),
                                  build_.multiply(thread_, constant(loops_.run_lanes)));
  body();
  build_.end();
}

void Indexer::for_each_row_across(const Body& body) {
  const std::int64_t packs = expression_.rows.count() / loops_.inner_extent() * loops_.packs_per_line();
  const auto take_part = [&](Value number, std::int64_t each_part) {
    if (expression_.parts == 1) return number;
    const Division division = divide(number, each_part);
    part_ = division.quotient;
    return division.remainder;
  };
  if (loops_.pools_scatter) {
    constexpr std::int64_t most_groups = 1024;
    constexpr std::int64_t fewest_turns = 16;
    const int threads = build_.kernel().group_size;
    kernel_.groups = std::min(divide_up(packs, threads * fewest_turns), most_groups);
    with_pack(build_.begin_for(global_thread(), argument(packs), argument(kernel_.groups * threads)), 0,
              body);
    return build_.end();
  }
  if (capabilities_.is_gpu()) {
    kernel_.groups = divide_up(packs * expression_.parts, build_.kernel().group_size);
    const Value thread = global_thread();
    build_.begin_if(build_.less(thread, argument(packs * expression_.parts)));
    with_pack(take_part(thread, packs), 0, body);
    build_.end();
    return;
  }
  // Several packs side by side use whole cache lines, however long the rows are.
  const std::int64_t each = std::max<std::int64_t>(
      expression_.rows.length() > 1 ? 32 : 1,
      elements_per_group * expression_.parts / (expression_.rows.length() * loops_.lanes));
  const std::int64_t groups = divide_up(packs, each);
  kernel_.groups = groups * expression_.parts;
  sweep_lines(share(take_part(build_.group_id(loops_.index_dtype), groups), each, packs), 0, body);
}

/// A group takes one tile: `tile_lines` lines, and some packs of each.
void Indexer::for_each_tile(const Body& body) {
  constexpr int packs_on_cpu = 64;
  const std::size_t axis = loops_.tile_axis.value_or(0);
  const int lines = loops_.tile_lines;
  const int packs = capabilities_.is_gpu() ? capabilities_.group_size / lines : packs_on_cpu;
  const std::int64_t across = divide_up(loops_.packs_per_line(), packs);
  kernel_.groups = expression_.rows.count() / loops_.inner_extent() / loops_.shape[axis] *
                   divide_up(loops_.shape[axis], lines) * across;
  const Division tile = divide(build_.group_id(loops_.index_dtype), across);
  set_coordinates(tile.quotient, 0, loops_.lane_axis);
  if (!capabilities_.is_gpu()) {
    const Range its_packs = share(tile.remainder, packs, loops_.packs_per_line());
    const Range its_lines = share(coordinates_[axis], lines, loops_.shape[axis]);
    const Value pack = build_.begin_for(its_packs.first, its_packs.end, constant(1));
    coordinates_[axis] = build_.begin_for(its_lines.first, its_lines.end, constant(1));
    with_pack(pack, loops_.lane_axis, body);
    build_.end();
    return build_.end();
  }
  // A subgroup covers a patch, so that its accesses use whole sectors both ways.
  const int near = loops_.lanes == 1 ? 8 : 4;
  const Value thread = build_.thread_id(loops_.index_dtype);
  const auto field = [&](int unit, int count) {
    const Value shift = constant(std::countr_zero(static_cast<unsigned>(unit)));
    return build_.apply(Primitive::And, build_.apply(Primitive::ShiftRight, thread, shift),
                        constant(count - 1));
  };
  const Value within =
      build_.add(build_.multiply(field(near * lines, packs / near), constant(near)), field(1, near));
  const Value pack = build_.add(build_.multiply(tile.remainder, constant(packs)), within);
  coordinates_[axis] = build_.add(build_.multiply(coordinates_[axis], constant(lines)), field(near, lines));
  const Value has_pack = build_.less(pack, argument(loops_.packs_per_line()));
  build_.begin_if(build_.both(has_pack, build_.less(coordinates_[axis], argument(loops_.shape[axis]))));
  with_pack(pack, loops_.lane_axis, body);
  build_.end();
}

void Indexer::for_each_row(const Body& body) {
  ir::Kernel& code = build_.kernel();
  code.group_size = capabilities_.group_size;
  code.run_lanes = std::max(loops_.run_lanes, 1);
  code.run_spacing = loops_.run_lanes * loops_.team_size;
  if (loops_.tile_axis) return for_each_tile(body);
  loops_.along ? for_each_row_along(body) : for_each_row_across(body);
}

void Indexer::for_each_in_row(const Body& body) {
  const std::size_t first_axis = loops_.row_axes;
  const std::int64_t length = expression_.rows.length();
  if (first_axis == loops_.shape.size()) return body();
  if (loops_.run_lanes != 0) {
    coordinates_[first_axis] = build_.multiply(thread_, constant(loops_.run_lanes));
    count_ = held_count_;
    body();
    count_ = none;
  } else if (loops_.along) {
    const std::int64_t packs = length / loops_.inner_extent() * loops_.packs_per_line();
    const std::int64_t unit = capabilities_.subgroup_size;
    const std::int64_t each = loops_.scans ? expression_.rows.scanned_part(capabilities_) / loops_.lanes
                                           : divide_up(packs, expression_.parts * unit) * unit;
    const Range range = share(part_, each, packs);
    if (loops_.team_scans) {
      const Value turn = build_.begin_for(range.first, range.end, constant(loops_.team_size));
      with_pack(build_.add(turn, thread_), first_axis, body);
      build_.end();
    } else if (capabilities_.is_gpu()) {
      const Value first = build_.add(range.first, thread_);
      with_pack(build_.begin_for(first, range.end, constant(loops_.team_size)), first_axis, body);
      build_.end();
    } else {
      sweep_lines(range, first_axis, body);
    }
  } else {
    const Range range = share(
        part_,
        loops_.scans ? expression_.rows.scanned_part(capabilities_) : divide_up(length, expression_.parts),
        length);
    set_coordinates(build_.begin_for(range.first, range.end, constant(1)), first_axis, loops_.shape.size());
    body();
    build_.end();
  }
  std::fill(coordinates_.begin() + static_cast<std::ptrdiff_t>(first_axis), coordinates_.end(), none);
}

Value Indexer::parameter(int& number, std::int64_t value) {
  if (number >= 0) return build_.parameter(number);
  number = static_cast<int>(kernel_.scalars.size());
  return argument(value);
}

ir::Access Indexer::strided_access(const Layout& layout, int* offset) {
  std::vector<int>& strides =
      stride_parameters_.try_emplace(layout.strides, layout.strides.size(), -1).first->second;
  const std::size_t lane_axis = loops_.lane_axis;
  const std::int64_t inner = layout.strides[lane_axis];
  const bool outer_moves =
      std::count(layout.strides.begin(), layout.strides.end(), 0) + (inner != 0 ? 1 : 0) <
      static_cast<std::ptrdiff_t>(layout.strides.size());
  Value index = constant(0);
  for (std::size_t axis = 0; outer_moves && axis < layout.strides.size(); ++axis) {
    if (axis == lane_axis || coordinates_[axis] == none) continue;
    index = build_.add(index,
                       build_.multiply(coordinates_[axis], parameter(strides[axis], layout.strides[axis])));
  }
  if (offset != nullptr) index = build_.add(index, parameter(*offset, layout.offset));
  if (inner == 0) return {index};
  const Value stride = inner == 1 ? constant(1) : parameter(strides[lane_axis], inner);
  return {build_.add(index, build_.multiply(coordinates_[lane_axis], stride)),
          build_.multiply(stride, constant(loops_.lane_spacing)), count_};
}

ir::Access Indexer::access(int map) {
  if (const std::optional<Placement>& placement = loops_.strided[map]) {
    ir::Access result = placed(*placement, map > IndexMap::each_row ? &map_parameters_[map] : nullptr);
    result.aligned = result.stride != none && loops_.aligned[map];
    if (map == IndexMap::each_row && part_ != none) {
      // The results of a split reduction are [rows, parts] along a row, and [parts, rows] across.
      result.index =
          loops_.along ? build_.add(build_.multiply(result.index, argument(expression_.parts)), part_)
                       : build_.add(build_.multiply(part_, argument(expression_.rows.count())), result.index);
      result.aligned = result.aligned && expression_.rows.count() % loops_.lanes == 0;
    }
    return result;
  }
  if (expression_.maps[map].extension != nullptr) return {extended_position(map), none, count_};
  const Layout step = expression_.maps[map].step->coalesced();
  Value rest = position(expression_.maps[map].parent);
  Value index = argument(step.offset);
  for (std::size_t axis = step.shape.size(); axis-- > 0;) {
    const Division division = axis == 0 ? Division{none, rest} : divide(rest, step.shape[axis]);
    index = build_.add(index, build_.multiply(division.remainder, argument(step.strides[axis])));
    rest = division.quotient;
  }
  return {index, none, count_};
}

ir::Access Indexer::end_of_earlier_part(int steps_for_each_part) {
  ir::Access place = placed(*loops_.strided[IndexMap::each_row], nullptr);
  const Value steps = build_.multiply(part_, constant(steps_for_each_part));
  const Value earlier = build_.with(Primitive::Maximum, build_.with(Primitive::Subtract, steps, 1), 0);
  place.index = build_.add(place.index, build_.multiply(earlier, argument(expression_.rows.count())));
  return place;
}

Value Indexer::position(int map, DType dtype) {
  const ir::Access place = access(map);
  const Value first = build_.cast(place.index, dtype);
  return place.stride == none ? first : build_.ramp(first, build_.cast(place.stride, dtype));
}

}  // namespace pellucid::schedule
