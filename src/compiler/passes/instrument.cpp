// Puts the checks into each element, between its last computation and its first store.
#include <algorithm>

#include "compiler/passes/float_rules.hpp"
#include "compiler/passes/integer_ranges.hpp"
#include "compiler/passes/nonfinite.hpp"
#include "compiler/passes/passes.hpp"

namespace pellucid::passes {
namespace {

using ir::none;
using ir::Op;
using ir::Value;

/// With a test for masks, or halves that are loaded one by one, a sweep has no registers for a second turn.
bool crowds_registers(const ir::Instruction& instruction) {
  if (instruction.op == Op::Escape) return instruction.operands[1] != none;
  return instruction.op == Op::Load && is_half(instruction.type.dtype) && instruction.type.lanes > 1 &&
         !instruction.has(ir::Aligned);
}

class Instrumenter {
 public:
  Instrumenter(ir::Kernel& kernel, const Checks& checks, const Capabilities& capabilities)
      : rewriter_(kernel),
        recorder_(rewriter_.build, layout_),
        checks_(checks),
        capabilities_(capabilities),
        may_sweep_twice_(checks.nonfinite && capabilities.is_gpu() &&
                         std::ranges::none_of(rewriter_.old.code, crowds_registers)) {}

  RecordLayout run() {
    for (Value value = 0; value < rewriter_.old.size(); ++value) {
      if (rewriter_.old[value].op == Op::Element) {
        value = rewrite_element(value);
      } else if (const Value last = end_of_plain_sweep(value); last != none) {
        sweep_twice(value, last);
        value = last;
      } else {
        rewriter_.keep(value);
      }
    }
    return layout_;
  }

 private:
  /// If this begins a loop on a GPU that only folds one element into totals at each turn, gives its end.
  Value end_of_plain_sweep(Value opening) const {
    const ir::Kernel& old = rewriter_.old;
    if (old[opening].op != Op::For || !may_sweep_twice_) return none;
    const Value end = end_of_block(old, opening);
    const auto count = [&](Op op) {
      return std::ranges::count(&old[opening], &old[end], op, &ir::Instruction::op);
    };
    return count(Op::Element) == 1 && count(Op::Store) + count(Op::Atomic) == 0 ? end : none;
  }

  /// A cold path would keep the loads of one turn from starting before the last turn has ended. So the loop
  /// only raises a flag, and a thread that has raised it goes round again to leave evidence.
  void sweep_twice(Value opening, Value end) {
    ir::Builder& build = rewriter_.build;
    const ir::Kernel& old = rewriter_.old;
    const Value flag = build.variable(build.constant(false, bool_));
    Value begin = opening;
    for (; old[begin].op != Op::Element; ++begin) rewriter_.keep(begin);
    TrackedElement element = element_at(begin);
    const Value suspect = compute_and_test(element);
    check_integers(element);
    if (suspect != none)
      build.set(flag, build.either(build.get(flag), build.reduce_lanes(Primitive::Or, suspect)));
    for (Value value = element.end + 1; value <= end; ++value) rewriter_.keep(value);
    if (suspect == none) return finish(element, none);
    if (checks_.only_signs) return finish(element, build.get(flag));

    build.begin_if(build.get(flag), ir::Unlikely);
    rewriter_.keep(opening);
    build.mark(rewriter_(opening), old[opening].site, ir::Unlikely);
    for (Value value = opening + 1; value < begin; ++value) rewriter_.keep(value);
    finish(element, compute_and_test(element));
    for (Value value = element.end + 1; value <= end; ++value) {
      if (old[value].op == Op::End) build.end();
    }
    build.end();
  }

  /// Gives the last position that it has dealt with.
  Value rewrite_element(Value begin) {
    TrackedElement element = element_at(begin);
    const Value suspect = compute_and_test(element);
    check_integers(element);
    const Value last = fold_addends(element.end);
    finish(element, suspect);
    return last;
  }

  TrackedElement element_at(Value begin) {
    const ir::Kernel& old = rewriter_.old;
    TrackedElement element;
    element.number = static_cast<int>(layout_.elements.size());
    element.begin = begin;
    if (old[old[begin].operands[0]].type.dtype == int64) layout_.payload_bits = 16;
    element.end = begin + 1;
    while (old[element.end].op != Op::EndElement) ++element.end;
    if (checks_.nonfinite) track_floats(old, element);
    return element;
  }

  /// Gives the condition for its cold path, if it needs one.
  Value compute_and_test(const TrackedElement& element) {
    reached_ = element.begin;
    const Value suspect = checks_.nonfinite ? emit_fast_test(rewriter_, element, capabilities_,
                                                             [&](Value last) { compute_up_to(last); })
                                            : none;
    compute_up_to(element.end - 1);
    return suspect;
  }

  void check_integers(TrackedElement& element) {
    element.index_checks = check_indices(element);
    if (checks_.nonfinite) element.range_checks = check_ranges(element);
  }

  /// Emits the cold path and the stores.
  void finish(TrackedElement& element, Value suspect) {
    if (suspect == none) {
      element.floats = {};
    } else if (checks_.only_signs) {
      give_sign(suspect);
    } else {
      record_floats(element, suspect);
    }
    for (Value value = element.begin; value < element.end; ++value) {
      if (rewriter_.old[value].op == Op::Store) rewriter_.keep(value);
    }
    // NOLINTNEXTLINE(cppcoreguidelines-slicing): the rest is about the old code.
    layout_.elements.push_back(element);
  }

  /// Emits what follows an element as far as that only folds its values into totals, so that they are not
  /// live across the cold path. Gives the last position that it has dealt with.
  Value fold_addends(Value end) {
    Value last = end;
    for (Value value = end + 1; value < rewriter_.old.size(); ++value) {
      const Op op = rewriter_.old[value].op;
      if (!is_pure(op) && op != Op::Get && op != Op::Set) break;
      if (op == Op::Set || op == Op::ReduceLanes) last = value;
    }
    for (Value value = end + 1; value <= last; ++value) rewriter_.keep(value);
    return last;
  }

  /// Emits what has not yet been emitted of an element's code, but for its stores.
  void compute_up_to(Value last) {
    while (reached_ < last) {
      const ir::Instruction instruction = rewriter_.translate(++reached_);
      if (instruction.op == Op::CheckIndex) {
        rewriter_.replace(reached_,
                          emit_index_test(rewriter_.build, instruction.operands[0], instruction.operands[1]));
      } else if (instruction.op != Op::Store && instruction.op != Op::Escape) {
        rewriter_.keep(reached_);
      }
    }
  }

  std::vector<IndexCheck> check_indices(const TrackedElement& element) {
    ir::Builder& build = rewriter_.build;
    std::vector<IndexCheck> checks;
    for (Value value = element.begin; value < element.end; ++value) {
      const ir::Instruction& instruction = rewriter_.old[value];
      const bool wanted = checks_.indices || checks_.negative_indices || instruction.has(ir::Watched);
      if (instruction.op != Op::CheckIndex || !wanted) continue;
      const auto same_site = [&](const IndexCheck& check) { return check.site == instruction.site; };
      const auto axis = static_cast<int>(std::ranges::count_if(checks, same_site));
      Value bad = build.negate(rewriter_(value));
      if (checks_.negative_indices) {
        const Value given = rewriter_(instruction.operands[0]);
        bad = build.apply(Primitive::Or, bad, build.less(given, build.like(given, 0)));
      }
      recorder_.for_each_lane_if(bad, rewriter_.translate(element.begin), [&](Value lane) {
        build.begin_if(build.lane(bad, lane));
        const Value index = build.cast(build.lane(rewriter_(instruction.operands[0]), lane), int64);
        checks.push_back({instruction.site, axis, recorder_.record(1, build.constant(0, int32), {index})});
        build.end();
      });
    }
    return checks;
  }

  std::vector<RangeCheck> check_ranges(const TrackedElement& element) {
    ir::Builder& build = rewriter_.build;
    std::vector<RangeCheck> checks;
    for (Value value = element.begin; value < element.end; ++value) {
      const Value bad = emit_range_test(rewriter_, value);
      if (bad == none) continue;
      const ir::Instruction instruction = rewriter_.translate(value);
      std::vector<Value> kept = {instruction.operands[0], instruction.operands[1], rewriter_(value)};
      std::erase(kept, none);
      RangeCheck& check = checks.emplace_back(RangeCheck{instruction.site});
      std::vector<DType> payload;
      for (const Value each : kept) {
        const DType dtype = check.operand_dtypes.emplace_back(build.type_of(each).dtype);
        payload.push_back(recorded_dtype(dtype, size_of(dtype)));
      }
      check.operand_dtypes.pop_back();
      check.records = recorder_.reserve(payload, 1);

      // Healthy work may wrap everywhere, so a pack that cannot have the lowest element leaves at once.
      const ir::Instruction lanes = rewriter_.translate(element.begin);
      const Value first_word = build.constant(check.records.first, int32);
      build.begin_if(build.reduce_lanes(Primitive::Or, bad), ir::Unlikely);
      recorder_.act_for(lanes.operands[0]);
      recorder_.for_each_lane_if(recorder_.would_win(recorder_.read(first_word)), lanes, [&](Value lane) {
        build.begin_if(build.lane(bad, lane));
        for (std::size_t at = 0; at < kept.size(); ++at)
          kept[at] = build.cast(build.lane(kept[at], lane), payload[at]);
        recorder_.record(check.records, build.constant(0, int32), kept);
        build.end();
      });
      build.end();
    }
    return checks;
  }

  void give_sign(Value suspect) {
    ir::Builder& build = rewriter_.build;
    if (layout_.sign == 0) layout_.sign = recorder_.reserve(1);
    build.begin_if(build.reduce_lanes(Primitive::Or, suspect), ir::Unlikely);
    recorder_.give_sign(layout_.sign);
    build.end();
  }

  void record_floats(TrackedElement& element, Value suspect) {
    ir::Builder& build = rewriter_.build;
    recorder_.reserve_patterns();
    element.first_piece = recorder_.reserve(PatternTable::slots * element.pieces());
    for (std::size_t number = 0; number < element.floats.values.size(); ++number) {
      const ir::Instruction& instruction = rewriter_.old[element.definitions[number]];
      TrackedValue& value = element.floats.values[number];
      if (value.kind == TrackedValue::Kind::Computed && !instruction.has(ir::Inner) &&
          can_give_birth(rewriter_.old, instruction)) {
        value.records = recorder_.reserve(std::vector(3, element.operand_word), birth_slots);
      }
    }
    build.begin_if(build.reduce_lanes(Primitive::Or, suspect), ir::Unlikely | ir::Watched);
    const Value is_needed = emit_flood_test(rewriter_, recorder_, element);
    if (is_needed != none) build.begin_if(is_needed);
    recorder_.visit_lanes(rewriter_.translate(element.begin), [&](Value lane) {
      // A GPU's lanes wait for their neighbours anyway, and it has no registers to spare for the flags.
      const bool skips = !capabilities_.is_gpu();
      if (skips) build.begin_if(build.lane(suspect, lane));
      emit_cold_path(rewriter_, recorder_, element, lane);
      if (skips) build.end();
    });
    if (is_needed != none) build.end();
    build.end();
  }

  Rewriter rewriter_;
  RecordLayout layout_;
  Recorder recorder_;
  const Checks& checks_;
  const Capabilities& capabilities_;
  bool may_sweep_twice_;
  Value reached_ = 0;
};

}  // namespace

Value emit_index_test(ir::Builder& build, Value index, Value limit) {
  return build.both(build.less(index, limit),
                    build.apply(Primitive::LessEqual, build.apply(Primitive::Negate, limit), index));
}

RecordLayout instrument(ir::Kernel& kernel, const Checks& checks, const Capabilities& capabilities) {
  return Instrumenter(kernel, checks, capabilities).run();
}

}  // namespace pellucid::passes
