// The fast path of nan-check. NaN and Inf propagate, so a value is tested only where it could vanish with its
// birth unrecorded, or where it reaches a sink.
#include <algorithm>
#include <limits>
#include <map>

#include "compiler/passes/float_rules.hpp"
#include "compiler/passes/nonfinite.hpp"

namespace pellucid::passes {
namespace {

using ir::none;
using ir::Value;

/// What a value might hold that no test so far would have noticed.
struct Untested {
  bool birth = false;     ///< A NaN or an Inf whose birth has not been recorded.
  bool carried = false;   ///< One from any origin but a constant.
  bool constant = false;  ///< A constant. An Inf there is intended, and stays off the cold path where it can.
  /// A tested value that is finite or masked, whose -Inf this one may have inherited.
  int mask = -1;
};

class FastTest {
 public:
  FastTest(Rewriter& rewriter, const TrackedElement& element, const Capabilities& capabilities)
      : rewriter_(rewriter),
        build_(rewriter.build),
        element_(element),
        capabilities_(capabilities),
        follows_masks_(std::ranges::any_of(rewriter.old.code, [](const ir::Instruction& instruction) {
          return instruction.op == ir::Op::Escape && instruction.operands[1] != none;
        })) {}

  Value emit(const std::function<void(Value)>& reach) {
    const FloatRecords& records = element_.floats;
    untested_.resize(records.values.size());
    std::vector<bool> passed_on(records.values.size(), false);
    for (std::size_t number = 0; number < records.values.size(); ++number) {
      reach(element_.definitions[number]);
      follow(static_cast<int>(number));
      for (const int operand : records.values[number].operands) {
        if (operand >= 0) passed_on[operand] = true;
      }
    }
    reach(element_.end - 1);
    for (std::size_t number = 0; number < records.sinks.size(); ++number) test_sink(number);
    // What is left goes only into questions, such as isnan, or is loaded only to be watched.
    for (std::size_t number = 0; number < records.values.size(); ++number) {
      if (untested_[number].birth && !passed_on[number]) probe(static_cast<int>(number));
    }
    for (const auto& [type, flag] : flags_) condition_ = build_.either(condition_, is_raised(flag));
    return condition_;
  }

 private:
  const ir::Instruction& definition(int number) const { return rewriter_.old[element_.definitions[number]]; }
  Value value_of(int number) const { return rewriter_(element_.definitions[number]); }

  Value is_raised(Value flag) {
    if (build_.type_of(flag).dtype != uint32) return build_.apply(Primitive::IsNan, flag);
    return build_.negate(
        build_.equals(build_.apply(Primitive::And, flag, build_.like(flag, ir::paired_nan_bits)), 0));
  }

  /// A GPU folds all lanes into one flag, since registers are what it lacks.
  void probe_value(Value value) {
    const bool paired = capabilities_.paired_halves && build_.is_vector(value);
    if (is_half(build_.type_of(value).dtype) && !paired) value = build_.cast(value, float32);
    const DType dtype = build_.type_of(value).dtype;
    const ir::Type type = {is_half(dtype) ? uint32 : dtype,
                           capabilities_.is_gpu() ? 1 : build_.type_of(value).lanes};
    Value& flag = flags_.try_emplace({dtype, type.lanes}, none).first->second;
    if (flag == none) {
      flag = build_.constant(0, type.dtype);
      if (type.lanes > 1) flag = build_.splat(flag);
    }
    flag = build_.append({ir::Op::Probe, type, {flag, value, none, none}});
  }

  Value is_minus_inf(Value value) { return build_.equals(value, -std::numeric_limits<double>::infinity()); }

  /// `value`, with zero where it has kept the -Inf of `mask`.
  Value without_mask(Value value, int mask) {
    if (mask < 0) return value;
    return build_.select(build_.both(is_minus_inf(value_of(mask)), is_minus_inf(value)),
                         build_.like(value, 0), value);
  }

  void probe(int number) {
    probe_value(without_mask(value_of(number), untested_[number].mask));
    untested_[number] = {.mask = untested_[number].mask};
  }

  void add_condition(Value condition) {
    condition_ = build_.either(
        condition_, capabilities_.is_gpu() ? build_.reduce_lanes(Primitive::Or, condition) : condition);
  }

  void test_for_nan(int number) { add_condition(build_.apply(Primitive::IsNan, value_of(number))); }

  void follow(int number) {
    const TrackedValue& tracked = element_.floats.values[number];
    if (!is_floating(tracked.dtype) || tracked.kind == TrackedValue::Kind::Placed) return;
    const ir::Instruction& instruction = definition(number);
    Untested& result = untested_[number];
    result.constant = tracked.kind == TrackedValue::Kind::Constant;
    result.carried = tracked.is_input();
    if (tracked.kind == TrackedValue::Kind::Computed && !test_added_mask(number)) follow_operands(number);
    if (instruction.has(ir::Watched)) {
      result.carried = true;
      result.birth = result.birth || !instruction.has(ir::Inner);
    }
  }

  bool could_be_mask(int number) const {
    const TrackedValue& tracked = element_.floats.values[number];
    if (tracked.kind == TrackedValue::Kind::Loaded) return !definition(number).has(ir::Watched);
    // As exporters make one from bools.
    if (tracked.kind == TrackedValue::Kind::Computed && tracked.primitive == Primitive::Select) {
      return std::ranges::all_of(tracked.operands, [&](int operand) {
        return operand >= 0 && element_.floats.values[operand].kind == TrackedValue::Kind::Constant;
      });
    }
    return tracked.kind == TrackedValue::Kind::Computed && tracked.primitive == Primitive::Cast &&
           tracked.operands[0] >= 0 && !can_give_birth(rewriter_.old, definition(number)) &&
           could_be_mask(tracked.operands[0]);
  }

  /// For `x + mask` on its way into a softmax, tests x where the mask is -Inf, and the sum elsewhere.
  bool test_added_mask(int number) {
    const TrackedValue& tracked = element_.floats.values[number];
    if (!follows_masks_ || tracked.primitive != Primitive::Add || definition(number).has(ir::Inner))
      return false;
    auto [other, mask] = tracked.operands;
    if (!could_be_mask(mask)) std::swap(other, mask);
    if (!could_be_mask(mask)) return false;
    const Value tested = build_.select(is_minus_inf(value_of(mask)), value_of(other), value_of(number));
    probe_value(without_mask(tested, untested_[other].mask));
    untested_[number] = {.mask = number};
    return true;
  }

  /// A mask passes through the arithmetic that scales or shifts scores. Elsewhere it is like any other Inf.
  void pass_mask(const TrackedValue& tracked, int position, Untested& result) {
    using enum Primitive;
    const Primitive primitive = tracked.primitive;
    const bool commutes = primitive == Add || primitive == Multiply;
    const bool keeps =
        commutes || (position == 0 && (primitive == Subtract || primitive == Divide || primitive == Cast));
    if (!keeps || result.mask >= 0) {
      result.carried = true;
      return;
    }
    result.mask = untested_[tracked.operands[position]].mask;
    // The mask would hide a -Inf that was born in the other operand.
    if (const int other = tracked.operands[1 - position]; other >= 0 && untested_[other].birth) probe(other);
  }

  void follow_operands(int number) {
    const TrackedValue& tracked = element_.floats.values[number];
    const ir::Instruction& instruction = definition(number);
    Untested& result = untested_[number];
    const bool selects = tracked.primitive == Primitive::Select;
    const bool inner = instruction.has(ir::Inner);
    for (int position = 0; position < 2; ++position) {
      const int operand = tracked.operands[position];
      if (operand < 0) continue;
      // Births inside a composite are not events, so those from outside are tested on the way in.
      const bool absorbs = ((info(tracked.primitive).absorbs >> (position + (selects ? 1 : 0))) & 1) != 0;
      if (untested_[operand].birth && (absorbs || inner)) probe(operand);
      if (untested_[operand].mask >= 0) pass_mask(tracked, position, result);
      result.birth = result.birth || untested_[operand].birth;
      result.carried = result.carried || untested_[operand].carried;
      result.constant = result.constant || untested_[operand].constant;
    }
    if (can_give_birth(rewriter_.old, instruction)) {
      result.carried = true;
      result.birth = result.birth || !inner;
    }
    if (!selects || !result.constant || !result.carried) return;
    test_past_mask(tracked, instruction, result);
    if (follows_masks_) result.mask = number;
  }

  /// For `where(keep, x, -inf)`, tests the elements of x that are kept, so that the mask costs nothing.
  void test_past_mask(const TrackedValue& tracked, const ir::Instruction& instruction, Untested& result) {
    std::array<Value, 2> sides{};
    for (int position = 0; position < 2; ++position) {
      const int operand = tracked.operands[position];
      sides[position] = untested_[operand].carried || untested_[operand].mask >= 0
                            ? value_of(operand)
                            : build_.constant(0, tracked.dtype);
    }
    probe_value(build_.select(rewriter_(instruction.operands[0]), sides[0], sides[1]));
    result.carried = false;
  }

  /// A mask's -Inf becomes a row's maximum only if the lanes that begin the row are all masked too.
  void test_for_masked_row(int number, Value leads) {
    const bool all_active = rewriter_.old[element_.begin].operands[2] == none;
    const Value peak = all_active && capabilities_.is_gpu()
                           ? build_.reduce_lanes(Primitive::Maximum, value_of(number))
                           : build_.lane(value_of(number), build_.constant(0, int32));
    add_condition(build_.both(leads, is_minus_inf(peak)));
  }

  void test_sink(std::size_t number) {
    const Sink& sink = element_.floats.sinks[number];
    const ir::Instruction& instruction = rewriter_.old[element_.sink_instructions[number]];
    const Untested untested = untested_[sink.value];
    if (sink.kind == Sink::Kind::Watch) return;
    // A sum or a library product would seem to have overflowed if it did not know of an Inf that is intended.
    const bool records_constants = sink.kind == Sink::Kind::Store || instruction.has(ir::Watched);
    const bool added_mask =
        untested.mask >= 0 && element_.floats.values[untested.mask].primitive == Primitive::Add;
    const Value leads = sink.kind == Sink::Kind::Escape ? instruction.operands[1] : none;
    if (added_mask && leads != none) test_for_masked_row(sink.value, rewriter_(leads));
    if (untested.mask >= 0 && leads == none && !sink.only_nan && (added_mask || records_constants)) {
      probe_value(value_of(sink.value));
      untested_[sink.value] = {};
    } else if (sink.only_nan && !untested.birth) {
      if (untested.carried) test_for_nan(sink.value);
    } else if (untested.birth || untested.carried || (untested.constant && records_constants)) {
      probe(sink.value);
    } else if (untested.constant) {
      test_for_nan(sink.value);
    }
  }

  Rewriter& rewriter_;
  ir::Builder& build_;
  const TrackedElement& element_;
  const Capabilities& capabilities_;
  /// The kernel takes the maximum of each row, as a softmax does, so -Inf is likely to be a mask.
  bool follows_masks_;
  std::vector<Untested> untested_;
  std::map<std::pair<DType, int>, Value> flags_;
  Value condition_ = none;
};

}  // namespace

Value emit_fast_test(Rewriter& rewriter, const TrackedElement& element, const Capabilities& capabilities,
                     const std::function<void(Value)>& reach) {
  return FastTest(rewriter, element, capabilities).emit(reach);
}

}  // namespace pellucid::passes
