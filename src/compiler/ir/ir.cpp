#include "compiler/ir/ir.hpp"

#include <algorithm>

namespace pellucid::ir {

int Kernel::lanes() const {
  int widest = 1;
  for (const Instruction& instruction : code) widest = std::max(widest, instruction.type.lanes);
  return widest;
}

bool has_result(Op op) {
  switch (op) {
    case Op::Set:
    case Op::Store:
    case Op::Message:
    case Op::WatchRaces:
    case Op::Barrier:
    case Op::If:
    case Op::Else:
    case Op::Break:
    case Op::End:
    case Op::Element:
    case Op::EndElement:
    case Op::Escape: return false;
    default: return true;
  }
}

bool is_leaf(Op op) {
  return op == Op::Constant || op == Op::Parameter || op == Op::GroupId || op == Op::ThreadId;
}

bool is_pure(Op op) {
  return is_leaf(op) || op == Op::Apply || op == Op::Probe || op == Op::MultiplyAdd || op == Op::Splat ||
         op == Op::Ramp || op == Op::Lane || op == Op::ReduceLanes;
}

Hash fingerprint(const Kernel& kernel) {
  Hasher hasher;
  hasher.add(kernel.group_size, kernel.run_spacing, kernel.run_lanes, kernel.buffers.size());
  for (const Buffer& buffer : kernel.buffers) {
    hasher.add(buffer.dtype, buffer.space, buffer.size);
    hasher.add_list(buffer.contents);
  }
  hasher.add_list(kernel.scalars);
  for (const Instruction& instruction : kernel.code) {
    const auto& [a, b, c, d] = instruction.operands;
    hasher.add(instruction.op, instruction.type.dtype, instruction.type.lanes, a, b, c, d,
               instruction.immediate, instruction.primitive, instruction.flags, instruction.site);
  }
  return hasher.finish();
}

bool opens_block(Op op) { return op == Op::If || op == Op::For; }

Value end_of_branch(const Kernel& kernel, Value position) {
  for (int depth = 0; position < kernel.size(); ++position) {
    const Op op = kernel[position].op;
    if (depth == 0 && (op == Op::Else || op == Op::End)) break;
    depth += opens_block(op) ? 1 : op == Op::End ? -1 : 0;
  }
  return position;
}

Value end_of_block(const Kernel& kernel, Value opening) {
  const Value end = end_of_branch(kernel, opening + 1);
  return kernel[end].op == Op::Else ? end_of_branch(kernel, end + 1) : end;
}

}  // namespace pellucid::ir
