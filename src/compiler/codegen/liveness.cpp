#include "compiler/codegen/liveness.hpp"

#include <algorithm>

namespace pellucid::codegen {
namespace {

using ir::Op;
using ir::Value;

std::vector<bool> uniform_values(const ir::Kernel& kernel, Value end) {
  std::vector<bool> uniform(end, false);
  for (Value value = 0; value < end; ++value) {
    const ir::Instruction& instruction = kernel[value];
    uniform[value] =
        is_pure(instruction.op) && instruction.op != Op::ThreadId && instruction.op != Op::GroupId &&
        std::ranges::all_of(instruction.operands,
                            [&](Value operand) { return operand == ir::none || uniform[operand]; });
  }
  return uniform;
}

}  // namespace

std::vector<Value> live_across(const ir::Kernel& kernel, Value opening) {
  std::vector<bool> is_live(opening, false);
  const auto note_uses = [&](Value first, Value end, Value defined_before) {
    for (Value user = first; user < end; ++user) {
      for (const Value operand : kernel[user].operands) {
        if (operand != ir::none && operand < defined_before) is_live[operand] = true;
      }
    }
  };
  std::vector<Value> enclosing;
  for (Value value = 0; value < opening; ++value) {
    if (opens_block(kernel[value].op)) enclosing.push_back(value);
    if (kernel[value].op == Op::End) enclosing.pop_back();
  }

  const Value closing = end_of_block(kernel, opening);
  Value next = closing + 1;
  for (; !enclosing.empty(); enclosing.pop_back()) {
    const Value block = enclosing.back();
    note_uses(next, end_of_branch(kernel, next), opening);
    next = end_of_block(kernel, block) + 1;
    if (kernel[block].op != Op::For) continue;
    note_uses(block + 1, next, block);
    const auto [start, end, step, unused] = kernel[block].operands;
    is_live[block] = kernel[step].op != Op::Constant || kernel[step].immediate != 0;
    is_live[end] = is_live[step] = true;
  }
  note_uses(next, kernel.size(), opening);

  for (Value value = opening; value < closing; ++value) {
    if (kernel[value].op == Op::Set && kernel[value].operands[0] < opening)
      is_live[kernel[value].operands[0]] = false;
  }

  const std::vector<bool> uniform = uniform_values(kernel, opening);
  std::vector<Value> live;
  for (Value value = 0; value < opening; ++value) {
    if (is_live[value] && !uniform[value]) live.push_back(value);
  }
  return live;
}

}  // namespace pellucid::codegen
