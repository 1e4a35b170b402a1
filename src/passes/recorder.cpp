#include "passes/recorder.hpp"

namespace pellucid::passes {

using ir::none;
using ir::Value;

int Recorder::reserve(int words) {
  if (layout_.words == 0) {
    layout_.words = 1;
    records_ = build_.add_buffer({uint64});
    alarm_ = build_.add_buffer({uint64});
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
  body(lane);
  if (vector) build_.end();
  build_.end();
}

Value Recorder::read(Value position) { return build_.load(records_, {position}); }

Value Recorder::would_win(Value word) {
  const Value payload_mask = build_.constant((std::uint64_t{1} << layout_.payload_bits) - 1, uint64);
  return build_.less(build_.apply(Primitive::Or, shifted_key_, payload_mask), word);
}

void Recorder::write(Value position, Value piece, Value payload) {
  const int words = layout_.words_for(1);
  position = build_.add(position, build_.multiply(piece, build_.like(piece, words)));
  for (int word = 0; word < words; ++word) {
    Value part = payload;
    if (words > 1) {
      part =
          build_.cast(build_.apply(Primitive::ShiftRight, payload, build_.like(payload, 16 * word)), uint16);
    }
    build_.atomic(Primitive::Minimum, records_, build_.add(position, build_.like(position, word)),
                  build_.apply(Primitive::Or, shifted_key_, build_.cast(part, uint64)));
  }
}

void Recorder::raise_alarm() {
  const Value first = build_.constant(0, int32);
  const Value cleared = build_.constant(0, uint64);
  build_.begin_if(build_.less(cleared, read(first)));
  for (const int buffer : {records_, alarm_}) build_.atomic(Primitive::Minimum, buffer, first, cleared);
  build_.end();
}

}  // namespace pellucid::passes
