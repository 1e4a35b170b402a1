#include "passes/recorder.hpp"

namespace pellucid::passes {

using ir::none;
using ir::Value;

int Recorder::reserve(int words) {
  if (layout_.words == 0) {
    layout_.words = 1;
    records_ = build_.add_buffer(uint64);
    alarm_ = build_.add_buffer(uint64);
  }
  layout_.words += words;
  return layout_.words - words;
}

void Recorder::for_each_lane_if(Value condition, const ir::Instruction& element,
                                const std::function<void(Value)>& body) {
  const auto [first_key, key_step, count, unused] = element.operands;
  const bool vector = key_step != none && build_.lanes() > 1;
  build_.begin_if(build_.reduce_lanes(Primitive::Or, condition), ir::Unlikely);
  Value lane = build_.constant(0, int32);
  Value key = first_key;
  if (vector) {
    const Value end = count != none ? build_.cast(count, int32) : build_.constant(build_.lanes(), int32);
    lane = build_.begin_for(lane, end, build_.constant(1, int32), ir::Unlikely);
    key = build_.add(key, build_.multiply(build_.cast(lane, build_.type_of(key).dtype), key_step));
  }
  shifted_key_ = build_.apply(Primitive::ShiftLeft, build_.cast(key, uint64),
                              build_.constant(layout_.payload_bits, uint64));
  if (vector) build_.begin_if(build_.lane(condition, lane));
  body(lane);
  for (int block = 0; block < (vector ? 2 : 0); ++block) build_.end();
  build_.end();
}

void Recorder::write(Value condition, Value position, const std::function<Pieces()>& payload) {
  const int bits = layout_.payload_bits;
  const Value mask = build_.constant((std::uint64_t{1} << bits) - 1, uint64);
  build_.begin_if(condition);
  const Value holder = build_.load(records_, {position});
  build_.begin_if(build_.less(build_.apply(Primitive::Or, shifted_key_, mask), holder), ir::Unlikely);
  int word = 0;
  for (const Value piece : payload()) {
    for (int shift = 0; shift < 32; shift += bits) {
      Value part = build_.cast(piece, uint64);
      if (bits < 32) {
        part = build_.apply(Primitive::And,
                            build_.apply(Primitive::ShiftRight, part, build_.like(part, shift)), mask);
      }
      build_.atomic(Primitive::Minimum, records_, build_.add(position, build_.like(position, word++)),
                    build_.apply(Primitive::Or, shifted_key_, part));
    }
  }
  const Value first = build_.constant(0, int32);
  build_.atomic(Primitive::Minimum, records_, first, build_.constant(0, uint64));
  build_.atomic(Primitive::Minimum, alarm_, first, build_.constant(0, uint64));
  build_.end();
  build_.end();
}

void Recorder::add_number(Pieces& pieces, Value number) {
  pieces.push_back(build_.cast(number, uint32));
  pieces.push_back(build_.cast(build_.apply(Primitive::ShiftRight, number, build_.like(number, 32)), uint32));
}

}  // namespace pellucid::passes
