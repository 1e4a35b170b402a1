// The fast path of nan-check. NaN and Inf propagate, so a value is tested only where it could vanish with its
// birth unrecorded, or where it reaches a sink.
#include <map>

#include "passes/nonfinite.hpp"

namespace pellucid::passes {
namespace {

using ir::none;
using ir::Value;

/// What a value might hold that no test so far would have noticed.
struct Untested {
  bool birth = false;     ///< A NaN or an Inf whose birth has not been recorded.
  bool carried = false;   ///< One from any origin but a constant.
  bool constant = false;  ///< A constant. An Inf there is intended, and stays off the cold path where it can.
};

class FastTest {
 public:
  FastTest(Rewriter& rewriter, const TrackedElement& element, const Capabilities& capabilities)
      : rewriter_(rewriter), build_(rewriter.build), element_(element), capabilities_(capabilities) {}

  Value emit() {
    const ElementRecords& records = element_.records;
    untested_.resize(records.values.size());
    std::vector<bool> passed_on(records.values.size(), false);
    for (std::size_t number = 0; number < records.values.size(); ++number) {
      follow(static_cast<int>(number));
      for (const int operand : records.values[number].operands) {
        if (operand >= 0) passed_on[operand] = true;
      }
    }
    for (std::size_t number = 0; number < records.sinks.size(); ++number) test_sink(number);
    // What is left goes only into questions, such as isnan, or is loaded only to be watched.
    for (std::size_t number = 0; number < records.values.size(); ++number) {
      if (untested_[number].birth && !passed_on[number]) probe(static_cast<int>(number));
    }
    for (const auto& [type, flag] : flags_)
      condition_ = build_.either(condition_, build_.apply(Primitive::IsNan, flag));
    return condition_;
  }

 private:
  const ir::Instruction& definition(int number) const { return rewriter_.old[element_.definitions[number]]; }
  Value value_of(int number) const { return rewriter_(element_.definitions[number]); }

  void probe_value(Value value) {
    ir::Type type = build_.type_of(value);
    if (is_half(type.dtype) && !(capabilities_.paired_halves && type.lanes > 1)) {
      value = build_.cast(value, float32);
      type.dtype = float32;
    }
    Value& flag = flags_.try_emplace({type.dtype, type.lanes}, none).first->second;
    if (flag == none) {
      flag = build_.constant(0, type.dtype);
      if (type.lanes > 1) flag = build_.splat(flag);
    }
    flag = build_.append({ir::Op::Probe, type, {flag, value, none, none}});
  }

  void probe(int number) {
    probe_value(value_of(number));
    untested_[number] = {};
  }

  void test_for_nan(int number) {
    condition_ = build_.either(condition_, build_.apply(Primitive::IsNan, value_of(number)));
  }

  void follow(int number) {
    const TrackedValue& tracked = element_.records.values[number];
    if (!is_floating(tracked.dtype)) return;
    const ir::Instruction& instruction = definition(number);
    Untested& result = untested_[number];
    result.constant = tracked.kind == TrackedValue::Kind::Constant;
    result.carried =
        tracked.kind == TrackedValue::Kind::Loaded || tracked.kind == TrackedValue::Kind::Imported;
    if (tracked.kind == TrackedValue::Kind::Computed) follow_operands(tracked, instruction, result);
    if (instruction.has(ir::Watched)) {
      result.carried = true;
      result.birth = result.birth || !instruction.has(ir::Inner);
    }
  }

  void follow_operands(const TrackedValue& tracked, const ir::Instruction& instruction, Untested& result) {
    const bool selects = tracked.primitive == Primitive::Select;
    const bool inner = instruction.has(ir::Inner);
    for (int position = 0; position < 2; ++position) {
      const int operand = tracked.operands[position];
      if (operand < 0) continue;
      // Births inside a composite are not events, so those from outside are tested on the way in.
      const bool absorbs = ((info(tracked.primitive).absorbs >> (position + (selects ? 1 : 0))) & 1) != 0;
      if (untested_[operand].birth && (absorbs || inner)) probe(operand);
      result.birth = result.birth || untested_[operand].birth;
      result.carried = result.carried || untested_[operand].carried;
      result.constant = result.constant || untested_[operand].constant;
    }
    if (can_give_birth(rewriter_.old, instruction)) {
      result.carried = true;
      result.birth = result.birth || !inner;
    }
    if (selects && result.constant && result.carried) test_past_mask(tracked, instruction, result);
  }

  /// For `where(keep, x, -inf)`, tests the elements of x that are kept, so that the mask costs nothing.
  void test_past_mask(const TrackedValue& tracked, const ir::Instruction& instruction, Untested& result) {
    std::array<Value, 2> sides{};
    for (int position = 0; position < 2; ++position) {
      const int operand = tracked.operands[position];
      sides[position] = untested_[operand].carried ? value_of(operand) : build_.constant(0, tracked.dtype);
    }
    probe_value(build_.select(rewriter_(instruction.operands[0]), sides[0], sides[1]));
    result.carried = false;
  }

  void test_sink(std::size_t number) {
    const Sink& sink = element_.records.sinks[number];
    const ir::Instruction& instruction = rewriter_.old[element_.sink_instructions[number]];
    const Untested untested = untested_[sink.value];
    if (sink.kind == Sink::Kind::Watch) return;
    // A sum or a library product would seem to have overflowed if it did not know of an Inf that is intended.
    const bool records_constants = sink.kind == Sink::Kind::Store || instruction.has(ir::Watched);
    if (sink.only_nan && !untested.birth) {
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
  std::vector<Untested> untested_;
  std::map<std::pair<DType, int>, Value> flags_;
  Value condition_ = none;
};

}  // namespace

Value emit_fast_test(Rewriter& rewriter, const TrackedElement& element, const Capabilities& capabilities) {
  return FastTest(rewriter, element, capabilities).emit();
}

}  // namespace pellucid::passes
