// The cold path of nan-check. It evaluates one lane again, before the stores, and follows each bad value's
// origin alongside it. A sink keeps a record per origin, so a harmless birth never hides a harmful one.
#include <map>

#include "passes/nonfinite.hpp"

namespace pellucid::passes {
namespace {

using ir::Instruction;
using ir::none;
using ir::Op;
using ir::Value;

// A blame is an int32: 0 for a finite value, else a rank above `origin * variants + variant`. Where two bad
// operands meet, the greater blame passes on, so the ranks go from the likeliest to be intended to the least.
constexpr int rank_shift = 20;
constexpr int slot_mask = (1 << rank_shift) - 1;
constexpr int constant_rank = 1;
constexpr int minus_inf_rank = 2;
constexpr int plus_inf_rank = 3;
constexpr int born_inf_rank = 4;
constexpr int nan_rank = 8;

struct Facts {
  Value real = none;  ///< The value, as a float32 or a float64.
  Value finite = none;
  Value nan = none;
  Value value_class = none;
  Value blame = none;
};

class ColdPath {
 public:
  ColdPath(Rewriter& rewriter, Recorder& recorder, const TrackedElement& element, Value lane)
      : rewriter_(rewriter), build_(rewriter.build), recorder_(recorder), element_(element), lane_(lane) {}

  void emit() {
    for (std::size_t number = 0; number < element_.definitions.size(); ++number)
      examine(static_cast<int>(number));
    for (std::size_t number = 0; number < element_.records.sinks.size(); ++number) record_sink(number);
  }

 private:
  Value integer(int value) { return build_.constant(value, int32); }

  /// This lane of an old value. Vectors are computed again, so the fast path need not keep them alive.
  Value scalar(Value value) {
    if (value == none) return none;
    const Instruction& instruction = rewriter_.old[value];
    if (instruction.type.lanes == 1) return rewriter_(value);
    if (const auto known = scalars_.find(value); known != scalars_.end()) return known->second;
    return scalars_[value] = recompute(value, instruction);
  }

  Value step_to_lane(Value start, Value step) {
    if (step == none) return scalar(start);
    return build_.add(scalar(start),
                      build_.multiply(build_.cast(lane_, rewriter_.old[step].type.dtype), scalar(step)));
  }

  Value recompute(Value value, const Instruction& instruction) {
    const auto& operands = instruction.operands;
    if (instruction.op == Op::Splat) return scalar(operands[0]);
    if (instruction.op == Op::Ramp) return step_to_lane(operands[0], operands[1]);
    if (value < element_.begin) return build_.lane(rewriter_(value), lane_);
    if (instruction.op == Op::Load) {
      return build_.load(static_cast<int>(instruction.immediate), {step_to_lane(operands[0], operands[1])});
    }
    Instruction copy = instruction;
    copy.type.lanes = 1;
    for (Value& operand : copy.operands) operand = scalar(operand);
    return copy.op == Op::CheckIndex ? emit_index_test(build_, copy.operands[0], copy.operands[1])
                                     : build_.append(copy);
  }

  void examine(int number) {
    const TrackedValue& tracked = element_.records.values[number];
    Facts facts;
    facts.real = build_.cast(scalar(element_.definitions[number]), std::max(tracked.dtype, float32));
    facts.finite = build_.apply(Primitive::IsFinite, facts.real);
    facts.nan = build_.apply(Primitive::IsNan, facts.real);
    const Value negative = build_.less(facts.real, build_.like(facts.real, 0));
    const auto by_class = [&](int plus_inf, int minus_inf, int nan) {
      const Value infinite = build_.select(negative, integer(minus_inf), integer(plus_inf));
      return build_.select(facts.finite, integer(0), build_.select(facts.nan, integer(nan), infinite));
    };
    const auto own_blame = [&](int plus_rank, int minus_rank) {
      const int slot = number * Sink::variants;
      return by_class(plus_rank << rank_shift | slot, minus_rank << rank_shift | (slot + 1),
                      nan_rank << rank_shift | (slot + 2));
    };
    facts.value_class = by_class(1, 2, 3);
    switch (tracked.kind) {
      case TrackedValue::Kind::Constant: facts.blame = own_blame(constant_rank, constant_rank); break;
      case TrackedValue::Kind::Computed:
        facts.blame = pass_blame(number, facts, own_blame(born_inf_rank, born_inf_rank));
        break;
      default: facts.blame = own_blame(plus_inf_rank, minus_inf_rank);
    }
    facts_.push_back(facts);
  }

  Value pass_blame(int number, const Facts& result, Value own) {
    const TrackedValue& tracked = element_.records.values[number];
    const Instruction& instruction = rewriter_.old[element_.definitions[number]];
    const auto [first, second] = tracked.operands;
    if (first < 0) {
      record_birth(tracked, result, build_.negate(result.finite));
      return own;
    }
    const Facts a = facts_[first];
    const Facts b = facts_[second < 0 ? first : second];
    if (tracked.primitive == Primitive::Select)
      return build_.select(scalar(instruction.operands[0]), a.blame, b.blame);
    Value inherited = second < 0 ? a.blame : build_.apply(Primitive::Maximum, a.blame, b.blame);
    if (tracked.primitive == Primitive::Minimum || tracked.primitive == Primitive::Maximum) {
      const Value chosen =
          build_.select(build_.apply(Primitive::Equal, result.real, a.real), a.blame, b.blame);
      return build_.select(result.nan, inherited, chosen);
    }
    if (can_give_birth(rewriter_.old, instruction)) {
      const Value from_finite = build_.equals(inherited, 0);
      const Value new_nan = build_.both(result.nan, build_.less(inherited, integer(nan_rank << rank_shift)));
      record_birth(tracked, result,
                   build_.either(new_nan, build_.both(from_finite, build_.negate(result.finite))));
      const Value turned =
          build_.apply(Primitive::Or, inherited, integer(nan_rank << rank_shift | Sink::turned));
      inherited = build_.select(from_finite, own, build_.select(new_nan, turned, inherited));
    }
    return build_.select(result.finite, integer(0), inherited);
  }

  /// One of the two numbers that a record keeps about an origin.
  Value number_about(int origin, int position) {
    const TrackedValue& tracked = element_.records.values[origin];
    const Instruction& instruction = rewriter_.old[element_.definitions[origin]];
    if (tracked.kind == TrackedValue::Kind::Loaded && position == 0) {
      return build_.cast(step_to_lane(instruction.operands[0], instruction.operands[1]), uint64);
    }
    if (tracked.kind != TrackedValue::Kind::Computed || !can_give_birth(rewriter_.old, instruction))
      return none;
    const Value operand = scalar(instruction.operands[position]);
    return operand == none ? none : build_.convert(Primitive::Bitcast, build_.cast(operand, float64), uint64);
  }

  void record_birth(const TrackedValue& tracked, const Facts& result, Value born) {
    if (tracked.birth_record == 0) return;
    const int number = static_cast<int>(facts_.size());
    recorder_.write(born, integer(tracked.birth_record), [&] {
      Recorder::Pieces pieces = {build_.cast(result.value_class, uint32)};
      for (int position = 0; position < 2; ++position) {
        if (const Value operand = number_about(number, position); operand != none)
          recorder_.add_number(pieces, operand);
      }
      return pieces;
    });
  }

  Recorder::Pieces sink_payload(const Sink& sink, Value slot) {
    constexpr int per_piece = ElementRecords::classes_per_piece;
    Recorder::Pieces pieces(element_.records.class_pieces(), build_.constant(0, uint32));
    for (int number = sink.first_origin; number <= sink.value; ++number) {
      const Value weight = build_.constant(1U << (2 * (number % per_piece)), uint32);
      Value& piece = pieces[number / per_piece];
      piece = build_.add(piece, build_.multiply(build_.cast(facts_[number].value_class, uint32), weight));
    }
    const Value origin = build_.apply(Primitive::Divide, slot, integer(Sink::variants));
    for (int position = 0; position < 2; ++position) {
      Value chosen = build_.constant(0, uint64);
      for (int number = sink.first_origin; number <= sink.value; ++number) {
        const Value candidate = number_about(number, position);
        if (candidate != none) chosen = build_.select(build_.equals(origin, number), candidate, chosen);
      }
      recorder_.add_number(pieces, chosen);
    }
    return pieces;
  }

  void record_sink(std::size_t number) {
    const Sink& sink = element_.records.sinks[number];
    const Facts facts = facts_[sink.value];
    const bool only_nan = sink.kind == Sink::Kind::Decision &&
                          rewriter_.old[element_.sink_instructions[number]].primitive != Primitive::Cast;
    const int words = recorder_.layout().sink_words(element_.records);
    const Value slot = build_.apply(Primitive::And, facts.blame, integer(slot_mask));
    const Value position =
        build_.add(build_.multiply(slot, integer(words)),
                   integer(sink.first_record - sink.first_origin * Sink::variants * words));
    recorder_.write(only_nan ? facts.nan : build_.negate(facts.finite), position,
                    [&] { return sink_payload(sink, slot); });
  }

  Rewriter& rewriter_;
  ir::Builder& build_;
  Recorder& recorder_;
  const TrackedElement& element_;
  Value lane_;
  std::map<Value, Value> scalars_;
  std::vector<Facts> facts_;
};

}  // namespace

void emit_cold_path(Rewriter& rewriter, Recorder& recorder, const TrackedElement& element, Value lane) {
  ColdPath(rewriter, recorder, element, lane).emit();
}

}  // namespace pellucid::passes
