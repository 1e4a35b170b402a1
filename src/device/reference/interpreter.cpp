#include "device/reference/interpreter.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <vector>

#include "base/scalar_math.hpp"
#include "base/site.hpp"
#include "ir/ir.hpp"

namespace pellucid::device {

using ir::Instruction;
using ir::none;
using ir::Op;
using ir::Value;

struct InterpretedProgram::Code {
  ir::Kernel kernel;
  int lanes = 1;
  /// For an If, its Else or End; for an Else or a For, its End; for an End or a Break, what it closes.
  std::vector<Value> partner;
};

namespace {

/// Each thread of a group runs until it must meet the others. Then the next one has its turn.
struct Thread {
  int id = 0;
  Value next = 0;
  std::vector<Bits> registers;  ///< `lanes` for each instruction.
};

template <class Word>
void combine_atomically(std::byte* address, const Instruction& instruction, Bits value) {
  const std::atomic_ref<Word> word(*reinterpret_cast<Word*>(address));
  Word old = word.load(std::memory_order_relaxed);
  while (!word.compare_exchange_weak(
      old, static_cast<Word>(evaluate(instruction.primitive, instruction.type.dtype, old, value)))) {
  }
}

class Machine {
 public:
  Machine(const InterpretedProgram::Code& code, const std::uint64_t* arguments)
      : kernel_(code.kernel), partner_(code.partner), lanes_(code.lanes), threads_(code.kernel.group_size) {
    for (const ir::Buffer& buffer : kernel_.buffers) {
      if (buffer.space == ir::Buffer::Space::Global) {
        buffers_.push_back(reinterpret_cast<std::byte*>(*arguments++));  // NOLINT(performance-no-int-to-ptr)
        continue;
      }
      const std::size_t copies = buffer.space == ir::Buffer::Space::Private ? threads_.size() : 1;
      buffers_.push_back(owned_.emplace_back(copies * buffer.size * size_of(buffer.dtype)).data());
      std::ranges::copy(std::as_bytes(std::span(buffer.contents)), buffers_.back());
    }
    scalars_ = arguments;
    for (std::size_t id = 0; id < threads_.size(); ++id) {
      threads_[id].id = static_cast<int>(id);
      threads_[id].registers.resize(kernel_.code.size() * lanes_);
    }
  }

  void run_group(std::int64_t group) {
    group_ = group;
    for (Thread& thread : threads_) thread.next = 0;
    do {
      for (Thread& thread : threads_) run_until_meeting(thread);
    } while (release_subgroups() || release_barrier());
  }

 private:
  Bits& at(Thread& thread, Value value, int lane = 0) const {
    return thread.registers[static_cast<std::size_t>(value) * lanes_ + lane];
  }
  std::int64_t integer(Thread& thread, Value value, int lane = 0) const {
    return integer_value(at(thread, value, lane), kernel_[value].type.dtype);
  }
  bool waits_at(const Thread& thread, Op op) const {
    return thread.next < kernel_.size() && kernel_[thread.next].op == op;
  }

  void run_until_meeting(Thread& thread) {
    while (thread.next < kernel_.size()) {
      const Instruction& instruction = kernel_[thread.next];
      if (instruction.op == Op::Barrier || instruction.op == Op::ReduceSubgroup) return;
      thread.next = step(thread, thread.next, instruction);
    }
  }

  /// Combines in the order of a butterfly of shuffles, which gives every thread the same bits.
  bool release_subgroups() {
    bool released = false;
    for (std::size_t first = 0; first < threads_.size(); ++first) {
      if (!waits_at(threads_[first], Op::ReduceSubgroup)) continue;
      const Value self = threads_[first].next;
      const Instruction& instruction = kernel_[self];
      std::vector<Bits> values;
      for (std::size_t id = first; id < first + instruction.immediate; ++id) {
        if (first % instruction.immediate != 0 || threads_[id].next != self) {
          internal_error("not all threads of a subgroup reach its reduction");
        }
        values.push_back(at(threads_[id], instruction.operands[0]));
      }
      const Bits total = fold(instruction, values);
      for (std::size_t id = first; id < first + instruction.immediate; ++id) {
        at(threads_[id], self) = total;
        ++threads_[id].next;
      }
      first += instruction.immediate - 1;
      released = true;
    }
    return released;
  }

  bool release_barrier() {
    const auto waits = [&](const Thread& thread) { return waits_at(thread, Op::Barrier); };
    if (std::none_of(threads_.begin(), threads_.end(), waits)) return false;
    const Value barrier = threads_[0].next;
    for (Thread& thread : threads_) {
      if (thread.next++ != barrier) internal_error("not all threads of a group reach its barrier");
    }
    return true;
  }

  static Bits fold(const Instruction& instruction, std::vector<Bits>& values) {
    for (std::size_t count = values.size(); count > 1; count = (count + 1) / 2) {
      const std::size_t half = (count + 1) / 2;
      for (std::size_t i = 0; i + half < count; ++i) {
        values[i] = evaluate(instruction.primitive, instruction.type.dtype, values[i], values[i + half]);
      }
    }
    return values[0];
  }

  /// Gives the instruction to run next.
  Value step(Thread& thread, Value self, const Instruction& instruction) {
    const auto& operands = instruction.operands;
    switch (instruction.op) {
      case Op::If: return at(thread, operands[0]) != 0 ? self + 1 : partner_[self] + 1;
      case Op::Else: return partner_[self] + 1;
      case Op::Break: return partner_[partner_[self]] + 1;
      case Op::For: at(thread, self) = at(thread, operands[0]); return enter_loop(thread, self);
      case Op::End: {
        const Value opener = partner_[self];
        const Instruction& loop = kernel_[opener];
        if (loop.op != Op::For) break;
        at(thread, opener) =
            evaluate(Primitive::Add, loop.type.dtype, at(thread, opener), at(thread, loop.operands[2]));
        return enter_loop(thread, opener);
      }
      case Op::Set: std::copy_n(&at(thread, operands[1]), lanes_, &at(thread, operands[0])); break;
      case Op::Load:
      case Op::Store: access(thread, self, instruction); break;
      case Op::Atomic: atomic(thread, instruction); break;
      default:
        for (int lane = 0; lane < instruction.type.lanes; ++lane) {
          at(thread, self, lane) = compute(thread, instruction, lane);
        }
    }
    return self + 1;
  }

  Value enter_loop(Thread& thread, Value loop) const {
    return integer(thread, loop) < integer(thread, kernel_[loop].operands[1]) ? loop + 1 : partner_[loop] + 1;
  }

  std::byte* address(const Thread& thread, const Instruction& instruction, std::int64_t index) const {
    const ir::Buffer& buffer = kernel_.buffers[instruction.immediate];
    if (buffer.size != 0 && (index < 0 || index >= buffer.size))
      internal_error("a kernel overran its own array");
    if (buffer.space == ir::Buffer::Space::Private) index += std::int64_t{thread.id} * buffer.size;
    return buffers_[instruction.immediate] +
           index * static_cast<std::int64_t>(size_of(instruction.type.dtype));
  }

  void access(Thread& thread, Value self, const Instruction& instruction) const {
    const auto [index, stride, count, value] = instruction.operands;
    const DType dtype = instruction.type.dtype;
    const auto is_active = [&, limit = count](int lane) {
      return limit == none || kernel_.offset_of(lane) < integer(thread, limit);
    };
    const int run = kernel_.run_spacing == 0 ? instruction.type.lanes : kernel_.run_lanes;
    if (instruction.has(ir::Aligned) && is_active(run - 1) && integer(thread, index) % run != 0)
      internal_error("an access that is marked as aligned is not");
    for (int lane = 0; lane < instruction.type.lanes; ++lane) {
      if (!is_active(lane)) {
        at(thread, self, lane) = 0;
        continue;
      }
      std::byte* place = address(
          thread, instruction,
          stride == none ? integer(thread, index, lane)
                         : integer(thread, index) + kernel_.offset_of(lane) * integer(thread, stride));
      if (instruction.op == Op::Load) {
        at(thread, self, lane) = load_bits(place, dtype);
      } else {
        store_bits(place, dtype, at(thread, value, lane));
      }
    }
  }

  void atomic(Thread& thread, const Instruction& instruction) const {
    std::byte* place = address(thread, instruction, integer(thread, instruction.operands[0]));
    const Bits value = at(thread, instruction.operands[1]);
    switch (size_of(instruction.type.dtype)) {
      case 4: return combine_atomically<std::uint32_t>(place, instruction, value);
      case 8: return combine_atomically<std::uint64_t>(place, instruction, value);
      default: internal_error("atomics need 32 or 64 bits");
    }
  }

  Bits apply(Thread& thread, const Instruction& instruction, int lane) const {
    const auto& operands = instruction.operands;
    const Bits a = at(thread, operands[0], lane);
    const DType dtype = kernel_[operands[0]].type.dtype;
    switch (instruction.primitive) {
      case Primitive::Select: return at(thread, operands[a != 0 ? 1 : 2], lane);
      case Primitive::Cast: return convert(a, dtype, instruction.type.dtype);
      case Primitive::Bitcast: return a;
      default:
        return evaluate(instruction.primitive, dtype, a,
                        operands[1] == none ? 0 : at(thread, operands[1], lane));
    }
  }

  Bits probe(Thread& thread, const Instruction& instruction, int first_lane) const {
    const Value value = instruction.operands[1];
    const ir::Type type = kernel_[value].type;
    Bits flag = at(thread, instruction.operands[0], first_lane);
    for (int lane = first_lane; lane < first_lane + type.lanes / instruction.type.lanes; ++lane) {
      const Bits zero_or_nan = evaluate(Primitive::Multiply, type.dtype, at(thread, value, lane), 0);
      flag = instruction.type.dtype == uint32 ? flag | zero_or_nan
                                              : evaluate(Primitive::Add, type.dtype, flag, zero_or_nan);
    }
    return flag;
  }

  Bits compute(Thread& thread, const Instruction& instruction, int lane) const {
    const auto& operands = instruction.operands;
    const DType dtype = instruction.type.dtype;
    switch (instruction.op) {
      case Op::Constant: return instruction.immediate;
      case Op::Parameter: return load_bits(&scalars_[instruction.immediate], dtype);
      case Op::GroupId: return static_cast<Bits>(group_);
      case Op::ThreadId: return static_cast<Bits>(thread.id);
      case Op::Apply: return apply(thread, instruction, lane);
      case Op::Probe: return probe(thread, instruction, lane);
      case Op::MultiplyAdd:
        return evaluate(Primitive::Add, dtype, at(thread, operands[2], lane),
                        evaluate(Primitive::Multiply, dtype, at(thread, operands[0], lane),
                                 at(thread, operands[1], lane)));
      case Op::Splat: return at(thread, operands[0]);
      case Op::Ramp:
        return to_bits(integer(thread, operands[0]) + kernel_.offset_of(lane) * integer(thread, operands[1]),
                       dtype);
      case Op::Lane: return at(thread, operands[0], static_cast<int>(integer(thread, operands[1])));
      case Op::ReduceLanes: {
        std::vector<Bits> values(&at(thread, operands[0]), &at(thread, operands[0]) + lanes_);
        return fold(instruction, values);
      }
      case Op::Variable:
      case Op::Get: return at(thread, operands[0], lane);
      default: internal_error("a mark for the checks reached the interpreter");
    }
  }

  const ir::Kernel& kernel_;
  const std::vector<Value>& partner_;
  int lanes_;
  std::vector<Thread> threads_;
  std::vector<std::byte*> buffers_;
  std::vector<std::vector<std::byte>> owned_;
  const std::uint64_t* scalars_ = nullptr;
  std::int64_t group_ = 0;
};

std::vector<Value> match_blocks(const ir::Kernel& kernel) {
  std::vector<Value> partner(kernel.code.size(), none);
  std::vector<Value> open;
  for (Value value = 0; value < kernel.size(); ++value) {
    const Op op = kernel[value].op;
    if (op == Op::Else || op == Op::End) {
      partner[open.back()] = value;
      partner[value] = open.back();
      open.pop_back();
    }
    if (op == Op::If || op == Op::Else || op == Op::For) open.push_back(value);
    if (op == Op::Break) {
      partner[value] =
          *std::find_if(open.rbegin(), open.rend(), [&](Value v) { return kernel[v].op == Op::For; });
    }
  }
  return partner;
}

}  // namespace

InterpretedProgram::InterpretedProgram(const ir::Kernel& kernel)
    : code_(std::make_unique<Code>(Code{kernel, kernel.lanes(), match_blocks(kernel)})) {}

InterpretedProgram::~InterpretedProgram() = default;

void InterpretedProgram::run(const std::uint64_t* arguments, std::int64_t first, std::int64_t end) const {
  Machine machine(*code_, arguments);
  for (std::int64_t group = first; group < end; ++group) machine.run_group(group);
}

}  // namespace pellucid::device
