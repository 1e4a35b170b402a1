// A scatter writes one lane at a time, since two lanes may have the same place.
#include <algorithm>
#include <bit>

#include "compiler/schedule/lowering.hpp"

namespace pellucid::schedule {

using ir::none;
using ir::Op;
using ir::Value;

void Lowering::emit_scatter(int number) {
  const Term& term = terms_[number];
  const Item& item = items_[term.item];
  const Value value = evaluate(term.operands[0]);
  const ir::Access place = indexed_access(number, number, 1);
  const Value places = place.stride == none ? place.index : build_.ramp(place.index, place.stride);
  if (checks_floats_ && is_floating(item.dtype)) {
    const Value position =
        build_.select(in_bounds_[number], build_.cast(places, int64), build_.constant(-1, int64));
    build_.mark(build_.statement(Op::Escape, value, none, position), number,
                item.detail->combines ? ir::Watched : 0);
    build_.statement(Op::Escape, found_by_scatter(number, place), none, position);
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

void Lowering::emit_pooled_scatter(int number) {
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

/// What the check must know of the element at `place`. Whatever else is combined into an array that began as
/// a constant is checked on its own way there, so that array need not be read.
Value Lowering::found_by_scatter(int number, const ir::Access& place) {
  const Item& item = item_of(number);
  if (item.detail->combines && items_[item.inputs[0]].kind == Kind::Constant)
    return build_.parameter(add_constant(item.inputs[0]));
  return build_.load(buffers_.at(terms_[number].item), place);
}

}  // namespace pellucid::schedule
