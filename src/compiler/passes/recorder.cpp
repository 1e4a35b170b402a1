#include "compiler/passes/recorder.hpp"

#include <algorithm>

namespace pellucid::passes {

using ir::none;
using ir::Value;

int Recorder::reserve(int words) {
  if (layout_.words == 0) {
    layout_.words = 1;
    records_ = build_.add_buffer({uint64});
    log_ = build_.add_buffer({uint64});
  }
  layout_.words += words;
  return layout_.words - words;
}

RecordSet Recorder::reserve(std::vector<DType> payload, int slots) {
  const int first = reserve(slots * layout_.words_for(payload));
  return {first, slots, std::move(payload)};
}

void Recorder::reserve_patterns() {
  if (layout_.patterns != 0) return;
  layout_.patterns = reserve(PatternTable::words);
  map_words_ = build_.add_parameter(uint32);
}

void Recorder::enter_lane(Value lane, const ir::Instruction& element) {
  const auto [first_key, key_step, count, unused] = element.operands;
  Value key = first_key;
  if (has_lanes(element)) {
    const Value offset = build_.offset_of(lane);
    if (count != none) {
      build_.begin_if(build_.apply(Primitive::LessEqual, build_.cast(count, int32), offset));
      build_.statement(ir::Op::Break);
      build_.end();
    }
    key = build_.add(key, build_.multiply(build_.cast(offset, build_.type_of(key).dtype), key_step));
  }
  act_for(key);
}

void Recorder::act_for(Value key) {
  key_ = build_.bits_of(key);
  shifted_key_ = build_.with(Primitive::ShiftLeft, build_.cast(key_, uint64), layout_.payload_bits);
}

void Recorder::for_each_lane_if(Value condition, const ir::Instruction& element,
                                const std::function<void(Value)>& body) {
  build_.begin_if(build_.reduce_lanes(Primitive::Or, condition), ir::Unlikely);
  Value lane = build_.constant(0, int32);
  if (has_lanes(element))
    lane = build_.begin_for(lane, build_.like(lane, build_.lanes()), build_.like(lane, 1), ir::Unlikely);
  enter_lane(lane, element);
  body(lane);
  if (has_lanes(element)) build_.end();
  build_.end();
}

void Recorder::visit_lanes(const ir::Instruction& element, const std::function<void(Value)>& body) {
  using enum Primitive;
  const Value zero = build_.constant(0, int32);
  const Value one = build_.constant(1, int32);
  visits_several_ = has_lanes(element);
  const Value most_visits = build_.constant(visits_several_ ? 2 * build_.lanes() : 2, int32);
  next_visit_ = build_.variable(zero);
  waiting_bits_ = build_.variable(build_.constant(0, uint32));
  waiting_place_ = build_.variable(build_.constant(0, uint32));
  build_.begin_for(zero, one, zero, ir::Unlikely);
  const Value visit = build_.get(next_visit_);
  build_.begin_if(build_.apply(Equal, visit, most_visits));
  build_.statement(ir::Op::Break);
  build_.end();
  build_.set(next_visit_, build_.add(build_.apply(Or, visit, one), one));
  second_visit_ = build_.equals(build_.apply(And, visit, one), 1);
  const Value lane = build_.apply(ShiftRight, visit, one);
  enter_lane(lane, element);
  body(lane);
  build_.end();
  build_.begin_if(has_waiting_bits());
  write_waiting_bits(true);
  build_.end();
}

void Recorder::visit_again() {
  const Value next = build_.get(next_visit_);
  build_.set(next_visit_, build_.subtract(next, build_.like(next, 1)));
}

Value Recorder::read(Value position, bool is_fresh) {
  return build_.mark(build_.load(records_, {position}), ir::no_site, is_fresh ? ir::Fetches : 0);
}

Value Recorder::header(EvidenceLog::Word which) {
  return build_.cast(build_.mark(build_.load(log_, {position_of(which)}), ir::no_site, ir::Fetches), uint32);
}

Value Recorder::would_win(Value word) {
  const Value payload_mask = build_.constant((std::uint64_t{1} << layout_.payload_bits) - 1, uint64);
  return build_.less(build_.apply(Primitive::Or, shifted_key_, payload_mask), word);
}

Value Recorder::is_due(Value position, const std::function<Value(Value)>& test) {
  const Value passes = test(read(position));
  if (build_.kernel().group_size == 1) return passes;
  const Value due = build_.variable(passes);
  build_.begin_if(build_.both(passes, build_.with(Primitive::NotEqual, build_.thread_id(uint32), 0)));
  build_.set(due, test(read(position, true)));
  build_.end();
  return build_.get(due);
}

void Recorder::write(Value position, Value value) {
  const Value bits = build_.bits_of(value);
  for (int word = 0; word < layout_.words_for(build_.type_of(value).dtype); ++word) {
    Value part = word == 0 ? bits : build_.with(Primitive::ShiftRight, bits, word * layout_.payload_bits);
    part = build_.cast(build_.cast(part, layout_.payload_bits == 32 ? uint32 : uint16), uint64);
    const Value keyed = build_.apply(Primitive::Or, shifted_key_, part);
    build_.atomic(Primitive::Minimum, records_, build_.add(position, build_.like(position, word)), keyed);
  }
}

RecordSet Recorder::record(int slots, Value slot, const std::vector<Value>& payload) {
  std::vector<DType> dtypes(payload.size());
  std::ranges::transform(payload, dtypes.begin(), [&](Value value) { return build_.type_of(value).dtype; });
  RecordSet set = reserve(dtypes, slots);
  record(set, slot, payload);
  return set;
}

void Recorder::record(const RecordSet& set, Value slot, const std::vector<Value>& payload) {
  const Value stride = build_.constant(layout_.words_for(set.payload), int32);
  const Value offset = build_.multiply(build_.cast(slot, int32), stride);
  const Value position = build_.add(offset, build_.constant(set.first, int32));
  build_.begin_if(would_win(read(position)));
  for (int written = 0; const Value value : payload) {
    write(build_.add(position, build_.like(position, written)), value);
    written += layout_.words_for(build_.type_of(value).dtype);
  }
  raise_alarm();
  build_.end();
}

void Recorder::raise_alarm() {
  const Value first = build_.constant(0, int32);
  const Value cleared = build_.constant(0, uint64);
  build_.begin_if(is_due(first, [&](Value held) { return build_.less(cleared, held); }));
  for (const int buffer : {records_, log_}) build_.atomic(Primitive::Minimum, buffer, first, cleared);
  build_.end();
}

void Recorder::give_sign(int position) {
  const Value sign = build_.constant(position, int32);
  build_.begin_if(build_.less(word(0), read(sign, true)));
  build_.atomic(Primitive::Minimum, records_, sign, word(0));
  for (const int buffer : {records_, log_})
    build_.atomic(Primitive::Minimum, buffer, build_.constant(0, int32), word(0));
  build_.end();
}

void Recorder::write_key(Value position) {
  build_.atomic(Primitive::Minimum, records_, position, shifted_key_);
}

void Recorder::clear(Value position) {
  build_.begin_if(is_due(position, [&](Value held) { return build_.less(word(0), held); }));
  build_.atomic(Primitive::Minimum, records_, position, word(0));
  build_.end();
}

Value Recorder::fetch(Primitive combine, int buffer, Value position, Value value) {
  return build_.mark(build_.atomic(combine, buffer, position, value), ir::no_site, ir::Fetches);
}

Value Recorder::claim(Value position, Value value) {
  const Value blank = word(blank_word);
  const Value held = build_.variable(read(position, true));
  build_.begin_if(build_.apply(Primitive::Equal, build_.get(held), blank), ir::Unlikely);
  const Value before = build_.append({ir::Op::Atomic,
                                      {uint64},
                                      {position, value, blank, none},
                                      static_cast<std::uint64_t>(records_),
                                      Primitive::Select,
                                      ir::Fetches});
  build_.set(held, build_.select(build_.apply(Primitive::Equal, before, blank), value, before));
  build_.end();
  return build_.get(held);
}

void Recorder::append(const Entry& entry, const std::function<void(Value)>& fill) {
  using enum Primitive;
  const auto drawn = [&](Value tickets) { return build_.with(Add, build_.cast(tickets, uint32), 1); };
  build_.begin_if(build_.apply(LessEqual, drawn(read(entry.tickets, true)), entry.quota));
  const Value ticket = drawn(fetch(Add, records_, entry.tickets, word(1)));
  const Value words = build_.with(Add, entry.words, 1);
  const Value end = header(EvidenceLog::EntriesEnd);
  const Value limit =
      build_.select(entry.is_needed, end, build_.with(Divide, end, EvidenceLog::spare_divisor));
  const auto fits = [&](Value first) { return build_.apply(LessEqual, build_.add(first, words), limit); };
  build_.begin_if(build_.both(build_.less(ticket, entry.quota), fits(header(EvidenceLog::NextEntry))));
  const Value first =
      build_.cast(fetch(Add, log_, position_of(EvidenceLog::NextEntry), build_.cast(words, uint64)), uint32);
  build_.begin_if(fits(first));
  const Value link = build_.with(And, fetch(Select, records_, entry.last_entry, build_.cast(first, uint64)),
                                 EvidenceLog::no_link);
  build_.store(
      log_, {first},
      build_.apply(Or, build_.with(ShiftLeft, build_.cast(key_, uint64), EvidenceLog::link_bits), link));
  fill(build_.with(Add, first, 1));
  build_.end();
  build_.end();
  build_.end();
}

void Recorder::take_bitmap(Value first_map, Value map, Value words, Value is_needed,
                           const std::function<void(Value)>& use) {
  using enum Primitive;
  // Launches run one after another, so no thread waits: the first to come says where the bitmaps begin, and
  // only then does anyone move the mark for the next launch.
  const Value first = claim(first_map, build_.cast(header(EvidenceLog::NextMap), uint64));
  const Value end = build_.add(
      first, build_.multiply(build_.cast(build_.with(Add, map, 1), uint64), build_.cast(words, uint64)));
  const Value limit =
      build_.select(is_needed, position_of(EvidenceLog::MapsEnd), position_of(EvidenceLog::SpareMapsEnd));
  build_.begin_if(build_.apply(LessEqual, end, build_.load(log_, {limit})));
  build_.begin_if(build_.less(header(EvidenceLog::NextMap), build_.cast(end, uint32)), ir::Unlikely);
  build_.atomic(Maximum, log_, position_of(EvidenceLog::NextMap), end);
  build_.end();
  use(build_.subtract(build_.cast(end, uint32), words));
  build_.end();
}

void Recorder::set_bit(Value bitmap) {
  using enum Primitive;
  const Value position = build_.add(bitmap, build_.cast(build_.with(ShiftRight, key_, 6), uint32));
  build_.atomic(Or, log_, position,
                build_.apply(ShiftLeft, word(1), build_.cast(build_.with(And, key_, 63), uint64)));
}

void Recorder::set_bit_soon(Value map) {
  using enum Primitive;
  const Value key = build_.cast(key_, uint32);
  const Value place = build_.add(build_.multiply(map, build_.with(ShiftLeft, map_words(), 1)),
                                 build_.with(ShiftRight, key, 5));
  if (visits_several_) {
    build_.begin_if(
        build_.both(has_waiting_bits(), build_.apply(NotEqual, place, build_.get(waiting_place_))),
        ir::Unlikely);
    write_waiting_bits(false);
    build_.set(waiting_bits_, build_.like(key, 0));
    build_.end();
  }
  build_.set(waiting_place_, place);
  const Value bit = build_.apply(ShiftLeft, build_.like(key, 1), build_.with(And, key, 31));
  build_.set(waiting_bits_, build_.apply(Or, build_.get(waiting_bits_), bit));
}

Value Recorder::has_waiting_bits() { return build_.with(Primitive::NotEqual, build_.get(waiting_bits_), 0); }

Value Recorder::first_map() {
  // Fresh reads of one word by every thread would queue up, and a stale copy of this one can only be blank.
  const Value position = build_.constant(layout_.patterns + PatternTable::FirstMap, uint32);
  const Value first = build_.variable(build_.cast(read(position), uint32));
  build_.begin_if(build_.equals(build_.get(first), static_cast<std::uint32_t>(blank_word)), ir::Unlikely);
  build_.set(first, build_.cast(read(position, true), uint32));
  // This changes nothing but the multiprocessor's copy. See `is_due`.
  build_.begin_if(build_.equals(build_.thread_id(uint32), 0));
  build_.atomic(Primitive::Minimum, records_, position, word(blank_word));
  build_.end();
  build_.end();
  return build_.get(first);
}

void Recorder::write_waiting_bits(bool with_neighbours) {
  using enum Primitive;
  const Value place = build_.get(waiting_place_);
  const Value position = build_.add(first_map(), build_.with(ShiftRight, place, 1));
  const Value shift = build_.cast(build_.with(ShiftLeft, build_.with(And, place, 1), 5), uint64);
  const Value bits = build_.apply(ShiftLeft, build_.cast(build_.get(waiting_bits_), uint64), shift);
  build_.mark(build_.atomic(Or, log_, position, bits), ir::no_site, with_neighbours ? ir::Aligned : 0);
}

Value Recorder::has_born_inf() { return build_.with(Primitive::NotEqual, header(EvidenceLog::BornInf), 0); }

void Recorder::note_born_inf() {
  build_.begin_if(build_.negate(has_born_inf()));
  build_.atomic(Primitive::Maximum, log_, position_of(EvidenceLog::BornInf), word(1));
  build_.end();
}

}  // namespace pellucid::passes
