// GLSL for Vulkan: arguments, memory and threads. A buffer is a 64-bit address, so its size has no limit, and
// a vector is an array in registers.
#include <algorithm>

#include "compiler/codegen/glsl_printer.hpp"
#include "support/text.hpp"

namespace pellucid::codegen {

using ir::Instruction;
using ir::none;
using ir::Op;
using ir::Value;
using Space = ir::Buffer::Space;

namespace {

bool has_float64(const ir::Kernel& kernel) {
  return std::ranges::count(kernel.scalars, float64) > 0 ||
         std::ranges::count(kernel.buffers, float64, &ir::Buffer::dtype) > 0 ||
         std::ranges::any_of(kernel.code, [](const Instruction& each) { return each.type.dtype == float64; });
}

}  // namespace

std::string GlslPrinter::type_definitions() const {
  std::string definitions = "#define f32 float\n#define f64 double";
  for (const int width : {8, 16, 32, 64})
    definitions += text("\n#define i{0} int{0}_t\n#define u{0} uint{0}_t", width);
  return definitions;
}

bool GlslPrinter::is_packed(Value value) const {
  return value != none && dtype_of(value) == float16 && kernel_[value].type.lanes > 1;
}

std::string GlslPrinter::lane_of(Value value, std::string_view lane) {
  if (!is_packed(value)) return Printer::lane_of(value, lane);
  return text("u16({0}[{1} / 2] >> {1} % 2 * 16)", name(value), lane);
}

void GlslPrinter::assign_lane(Value value, std::string_view lane, const std::string& expression) {
  if (!is_packed(value)) return Printer::assign_lane(value, lane, expression);
  line(text("{0}[{1} / 2] = {0}[{1} / 2] & (0xffff0000u >> {1} % 2 * 16) | u32({2}) << {1} % 2 * 16;",
            name(value), lane, expression));
}

std::string GlslPrinter::declare_vector(Value value) {
  if (is_packed(value))
    return text("u32 {}[] = {{{}}}", name(value), join(std::vector<std::string>(lanes_ / 2, "0u"), ", "));
  return text("{} {}[{}]", value_type(dtype_of(value)), name(value), lanes_);
}

DType GlslPrinter::stored_dtype(std::uint64_t buffer) const {
  const ir::Buffer& memory = kernel_.buffers[buffer];
  const auto is_atomic = [&](const Instruction& each) {
    return each.op == Op::Atomic && each.immediate == buffer;
  };
  const bool as_bits = memory.space == Space::Shared && is_floating(memory.dtype) &&
                       std::ranges::any_of(kernel_.code, is_atomic);
  return as_bits ? unsigned_like(memory.dtype) : memory.dtype;
}

void GlslPrinter::declare_buffer(std::size_t number) {
  const ir::Buffer& buffer = kernel_.buffers[number];
  if (buffer.space == Space::Global) return;
  if (buffer.space != Space::Table)
    return line(text("{}{} b{}[{}];", buffer.space == Space::Shared ? "shared " : "",
                     type_name(stored_dtype(number)), number, buffer.size));
  std::vector<std::string> entries;
  entries.reserve(buffer.contents.size());
  for (const std::uint32_t entry : buffer.contents) entries.push_back(spell_constant(entry, buffer.dtype));
  line(text("const {} b{}[{}] = {{{}}};", type_name(buffer.dtype), number, buffer.size, join(entries, ", ")));
}

void GlslPrinter::read_arguments() {
  int position = ScratchWord;
  const auto next_word = [&] {
    const int at = position++;
    return at < target_.push_words ? text("words[{}]", at) : pointee("u32", 4, text("scratch + {}", 4 * at));
  };
  const auto next = [&](bool wide) {
    const std::string low = next_word();
    return wide ? text("packUint2x32(uvec2({}, {}))", low, next_word()) : low;
  };
  line(text("u64 scratch = {};", next(true)));
  for (std::size_t number = 0; number < kernel_.buffers.size(); ++number) {
    if (kernel_.buffers[number].space == Space::Global) line(text("u64 b{} = {};", number, next(true)));
  }
  for (std::size_t number = 0; number < kernel_.scalars.size(); ++number) {
    const DType dtype = kernel_.scalars[number];
    const std::string bits = next(size_of(dtype) == 8);
    line(text("{} p{} = {};", value_type(dtype), number,
              dtype == bool_ ? text("({} & 255u) != 0u", bits) : bitcast(bits, unsigned_like(dtype), dtype)));
  }
}

void GlslPrinter::open_kernel() {
  require("launch",
          text("layout(local_size_x = {}) in;\nlayout(push_constant) uniform Launch {{ u32 words[{}]; }};",
               kernel_.group_size, target_.push_words));
  if (target_.software_float64 && has_float64(kernel_)) require_software_float64();
  for (std::size_t number = 0; number < kernel_.buffers.size(); ++number) declare_buffer(number);
  line(text("// {}", symbol_mark));
  open("void main()");
  read_arguments();
  if (target_.most_loop_turns > 0) line("i32 turns = 0;");
}

void GlslPrinter::close_kernel() {
  if (target_.most_loop_turns > 0)
    line(text("if (turns >= {}) {} = 1u;", target_.most_loop_turns, pointee("u32", 4, "scratch")));
  close();
}

std::string GlslPrinter::pointee(const std::string& type, std::size_t bytes, const std::string& address) {
  const auto orders_memory = [](const Instruction& each) {
    return each.op == Op::Barrier && each.has(ir::Fetches);
  };
  require(
      type + "_at",
      text(
          "layout(buffer_reference, std430, buffer_reference_align = {0}) {2}buffer {1}_at {{ {1} value; }};",
          bytes, type, std::ranges::any_of(kernel_.code, orders_memory) ? "coherent " : ""));
  return text("{}_at({}).value", type, address);
}

std::string GlslPrinter::address_of(std::uint64_t buffer, const std::string& index) const {
  return text("b{} + u64(i64({}) * {})", buffer, index, size_of(kernel_.buffers[buffer].dtype));
}

std::string GlslPrinter::element(std::uint64_t buffer, const std::string& index) {
  const ir::Buffer& memory = kernel_.buffers[buffer];
  if (memory.space != Space::Global) return text("b{}[i32({})]", buffer, index);
  return pointee(type_name(memory.dtype), size_of(memory.dtype), address_of(buffer, index));
}

void GlslPrinter::print_access(Value value, const Instruction& access) {
  const auto [index, stride, count, stored] = access.operands;
  const DType dtype = kernel_.buffers[access.immediate].dtype;
  const DType kept_as = stored_dtype(access.immediate);
  const bool vector = access.type.lanes > 1;
  const std::string place =
      element(access.immediate, vector && stride != none
                                    ? text("{} + {} * {}", name(index), lane_offset(), name(stride))
                                    : lane_of(index, "l"));
  const std::string guard = vector && count != none ? text("if ({} < {}) ", lane_offset(), name(count)) : "";
  if (vector) open_lane_loop();
  if (access.op == Op::Store) {
    line(text("{}{} = {};", guard, place,
              kept_as == dtype ? text("{}({})", type_name(dtype), lane_of(stored, "l"))
                               : bitcast(name(stored), dtype, kept_as)));
  } else {
    if (!guard.empty()) assign_lane(value, "l", value_type(dtype) + "(0)");
    open(guard);
    assign_lane(value, "l",
                kept_as == dtype ? text("{}({})", value_type(dtype), place) : bitcast(place, kept_as, dtype));
    close();
  }
  if (vector) close();
}

void GlslPrinter::print_aligned_access(Value value, const Instruction& access) {
  const Value count = access.operands[2];
  if (access.op == Op::Load && count != none && kernel_.run_spacing != 0 && !is_packed(value)) {
    open_lane_loop();
    assign_lane(value, "l", value_type(access.type.dtype) + "(0)");
    close();
  }
  for (int first = 0; first < lanes_; first += run_lanes()) {
    open_if_whole_run(count, first);
    print_run(value, access, first);
    close();
  }
  if (count == none || kernel_.run_spacing != 0) return;
  open("else");
  print_access(value, access);
  close();
}

/// Adjacent float16 lanes that are not aligned are shifted into place from the words around them.
void GlslPrinter::print_shifted_load(Value value, const Instruction& access) {
  const int words = lanes_ / 2;
  open_if_whole_run(access.operands[2], 0);
  line(text("u64 p = {}; u32 odd = u32(p) & 2u, t[{}]; p -= odd;",
            address_of(access.immediate, name(access.operands[0])), words + 1));
  line(text("[[unroll]] for (int l = 0; l < {}; ++l) t[l] = {};", words, pointee("u32", 4, "p + 4 * l")));
  line(text("t[{}] = odd != 0u ? u32({}) : 0u;", words, pointee("u16", 2, text("p + {}", 4 * words))));
  line(text("[[unroll]] for (int l = 0; l < {}; ++l) {}[l] = odd != 0u ? t[l] >> 16 | t[l + 1] << 16 : t[l];",
            words, name(value)));
  close();
  if (access.operands[2] == none) return;
  open("else");
  print_access(value, access);
  close();
}

/// Moves whole 32-bit words, since a driver may split a vector of smaller types.
void GlslPrinter::print_run(Value value, const Instruction& access, int first) {
  const auto [index, stride, count, stored] = access.operands;
  const DType dtype = access.type.dtype;
  const DType bits = unsigned_like(dtype);
  const int size = static_cast<int>(size_of(dtype));
  const int words = run_lanes() * size / 4;
  const std::string type = words == 1 ? "u32" : text("uvec{}", words);
  const std::string place =
      pointee(type, 4 * words,
              text("{} + {}", address_of(access.immediate, name(index)), kernel_.offset_of(first) * size));
  line(text("{} pack = {};", type, access.op == Op::Load ? place : type + "(0)"));
  for (int lane = first; lane < first + run_lanes(); ++lane) {
    const std::string word =
        "pack." + std::string(std::string_view("xyzw").substr((lane - first) * size / 4, size == 8 ? 2 : 1));
    const int shift = lane * size % 4 * 8;
    if (dtype == float16) {
      const std::string pair = text("{}[{}]", name(access.op == Op::Load ? value : stored), lane / 2);
      if (shift == 0)
        line(access.op == Op::Load ? text("{} = {};", pair, word) : text("{} = {};", word, pair));
    } else if (access.op == Op::Load) {
      const std::string raw =
          size == 8 ? text("packUint2x32({})", word) : text("{}({} >> {})", type_name(bits), word, shift);
      assign_lane(value, std::to_string(lane), bitcast(raw, bits, dtype));
    } else {
      const std::string raw = bitcast(lane_of(stored, std::to_string(lane)), dtype, bits);
      line(size == 8 ? text("{} = unpackUint2x32({});", word, raw)
                     : text("{} |= u32({}) << {};", word, raw, shift));
    }
  }
  if (access.op == Op::Store) line(place + " = pack;");
}

void GlslPrinter::print_atomic(Value value, const Instruction& instruction) {
  if (instruction.has(ir::Aligned) && target_.ballots) return print_pooled_or(instruction);
  const DType dtype = instruction.type.dtype;
  const std::string index = name(instruction.operands[0]);
  const std::string operand = name(instruction.operands[1]);
  const Value expected = instruction.operands[2];
  if (const char* native = atomic_name(instruction); native != nullptr && is_integer(dtype)) {
    return define(value, text("atomic{}({}, {})", native, element(instruction.immediate, index), operand));
  }
  if (instruction.primitive == Primitive::Select && is_integer(dtype)) {
    const std::string place = element(instruction.immediate, index);
    const Value expected = instruction.operands[2];
    return define(value, expected == none
                             ? text("atomicExchange({}, {})", place, operand)
                             : text("atomicCompSwap({}, {}, {})", place, name(expected), operand));
  }
  const bool shared = kernel_.buffers[instruction.immediate].space == Space::Shared;
  // A loop of attempts takes time as the square of the threads that compete.
  if (!shared && instruction.primitive == Primitive::Add && (target_.atomic_adds & 8 * size_of(dtype)) != 0)
    return define(value, text("atomicAdd({}, {})", element(instruction.immediate, index), operand));
  const DType word = shared ? stored_dtype(instruction.immediate) : unsigned_like(dtype);
  const std::string place =
      shared ? element(instruction.immediate, index)
             : pointee(type_name(word), size_of(word), address_of(instruction.immediate, index));
  define(value, "");
  open(text("for ({} seen = {}, old = ~seen; seen != old;)", type_name(word), place));
  line("old = seen;");
  line(text("{} a = {}, b = {}, c = {};", type_name(dtype), bitcast("old", word, dtype), operand,
            expected == none ? operand : name(expected)));
  line(text("{} r = {}; {} = a;", type_name(dtype), atomic_result(instruction), name(value)));
  line(text("seen = atomicCompSwap({}, old, {});", place, bitcast("r", dtype, word)));
  if (target_.most_loop_turns > 0) line("++turns;");
  close();
}

void GlslPrinter::print_subgroup_reduction(Value value, const Instruction& instruction) {
  const DType dtype = instruction.type.dtype;
  const std::string type = value_type(dtype);
  const bool picks =
      instruction.primitive == Primitive::Minimum || instruction.primitive == Primitive::Maximum;
  define(value, name(instruction.operands[0]));
  for (std::uint64_t distance = instruction.immediate / 2; distance > 0; distance /= 2) {
    const auto shuffle = [&](const std::string& word) {
      return text("subgroupShuffleXor({}, {}u)", word, distance);
    };
    const std::string other =
        size_of(dtype) == 8
            ? bitcast(text("packUint2x32({})",
                           shuffle(text("unpackUint2x32({})", bitcast(name(value), dtype, uint64)))),
                      uint64, dtype)
        : size_of(dtype) == 4 ? shuffle(name(value))
                              : text("{}({})", type, shuffle(text("i32({})", name(value))));
    open("");
    line(text("{} a = {}, b = {};", type, name(value), other));
    // The minimum of 0 and -0 depends on their order, so both threads of a pair put the lower one first.
    if (picks && is_floating(dtype))
      line(text("if ((gl_LocalInvocationID.x & {}u) != 0u) {{ a = b; b = {}; }}", distance, name(value)));
    line(text("{} = {};", name(value), spell(instruction.primitive, dtype, "a", "b")));
    close();
  }
}

void GlslPrinter::print_paired(Value value, const Instruction& instruction) {
  const auto pair = [&](int position) {
    return text("unpackFloat2x16({}[l])", name(instruction.operands[position]));
  };
  // A product is written as a sum with -0, so that it cannot be contracted with another.
  const auto hidden = [](unsigned bits) {
    return text("unpackFloat2x16(words[{}] | {:#x}u)", int{ZeroWord}, bits);
  };
  const std::string result =
      instruction.primitive == Primitive::Multiply
          ? text("fma({}, {}, {})", pair(0), pair(1), hidden(0x80008000))
          : text("{} {} {}", pair(0), info(instruction.primitive).ring_operator, pair(1));
  define(value, "");
  line(text("[[unroll]] for (int l = 0; l < {}; ++l) {}[l] = packFloat2x16({});", lanes_ / 2, name(value),
            result));
}

bool GlslPrinter::print_by_pairs(Value value, const Instruction& instruction) {
  const Value from = instruction.operands[0];
  const bool casts =
      instruction.op == Op::Apply && instruction.primitive == Primitive::Cast && target_.native_float16;
  std::string statement;
  if (instruction.op == Op::Splat && is_packed(value)) {
    statement = text("{}[l] = u32({}) * 0x10001u;", name(value), name(from));
  } else if (casts && is_packed(value)) {
    // As in `convert_float16`, the rounding is hidden from the driver.
    statement = text("{0}[l] = packFloat2x16(f16vec2(vec2({1}[2 * l], {1}[2 * l + 1]))) ^ words[{2}];",
                     name(value), name(from), int{ZeroWord});
  } else if (casts && is_packed(from)) {
    statement =
        text("{{ vec2 pair = vec2(unpackFloat2x16({1}[l])); {0}[2 * l] = pair.x; {0}[2 * l + 1] = pair.y; }}",
             name(value), name(from));
  } else {
    return false;
  }
  define(value, "");
  line(text("[[unroll]] for (int l = 0; l < {}; ++l) {}", lanes_ / 2, statement));
  return true;
}

void GlslPrinter::print_probe(Value value, const Instruction& instruction) {
  const Value probed = instruction.operands[1];
  const ir::Type type = kernel_[probed].type;
  const DType wide = promote_types(type.dtype, float32);
  const auto repeat = [&](int turns, const std::string& step) {
    line(text("[[unroll]] for (int l = 0; l < {}; ++l) {} = {};", turns, name(value), step));
  };
  define(value, name(instruction.operands[0]));
  if (is_packed(probed) && target_.native_float16) {
    return repeat(
        lanes_ / 2,
        text("packFloat2x16(fma(unpackFloat2x16({}[l]), unpackFloat2x16(words[{}]), unpackFloat2x16({})))",
             name(probed), int{ZeroWord}, name(value)));
  }
  const std::string lane = spell_cast(lane_of(probed, "l"), type.dtype, wide);
  repeat(type.lanes,
         is_half(type.dtype)
             ? text("{} | floatBitsToUint({} * {})", name(value), lane, hidden_zero(wide))
             : text("{}({}, {}, {})", target_.arithmetic(wide).fuses ? "fma" : maths("multiply_add", wide),
                    lane, hidden_zero(wide), name(value)));
}

void GlslPrinter::print_loop(Value value, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  // The driver makes one turn of each loop inside, even in a branch that no thread takes.
  const auto loops =
      std::ranges::count(&kernel_[value], &kernel_[end_of_block(kernel_, value)], Op::For, &Instruction::op);
  line("++turns;");
  open(text("for ({0} {1} = {2}; {1} < {3}; {1} += {4}, turns += {5})", type_name(instruction.type.dtype),
            name(value), name(operands[0]), name(operands[1]), name(operands[2]), loops));
}

bool GlslPrinter::print_natively(Value value, const Instruction& instruction) {
  const DType dtype = instruction.type.dtype;
  const bool paired = dtype == float16 && target_.native_float16 && instruction.type.lanes > 1;
  switch (instruction.op) {
    case Op::GroupId:
      define(value, text("{}(gl_WorkGroupID.x + words[{}])", type_name(dtype), int{FirstGroupWord}));
      return true;
    case Op::ThreadId: define(value, type_name(dtype) + "(gl_LocalInvocationID.x)"); return true;
    case Op::Barrier:
      line(instruction.has(ir::Fetches) ? "groupMemoryBarrier(); barrier();" : "barrier();");
      return true;
    case Op::If:
      open(text("{}if ({})", instruction.has(ir::Unlikely) ? "[[dont_flatten]] " : "",
                name(instruction.operands[0])));
      return true;
    case Op::For:
      if (target_.most_loop_turns > 0) print_loop(value, instruction);
      return target_.most_loop_turns > 0;
    case Op::Atomic: print_atomic(value, instruction); return true;
    case Op::ReduceSubgroup: print_subgroup_reduction(value, instruction); return true;
    case Op::Lane:
      // A subscript that is not a constant would move the whole vector from registers to memory.
      define(value, lane_of(instruction.operands[0], "0"));
      open_lane_loop();
      line(text("if (l == {}) {} = {};", name(instruction.operands[1]), name(value),
                lane_of(instruction.operands[0], "l")));
      close();
      return true;
    case Op::Probe: print_probe(value, instruction); return true;
    case Op::MultiplyAdd: {
      const auto& operands = instruction.operands;
      const std::string function = target_.arithmetic(dtype).fuses ? "fma" : maths("fused", dtype);
      define(value,
             text("{}({}, {}, {})", function, name(operands[0]), name(operands[1]), name(operands[2])));
      return true;
    }
    case Op::Splat: return print_by_pairs(value, instruction);
    case Op::Apply:
      if (!paired || info(instruction.primitive).ring_operator == 0)
        return print_by_pairs(value, instruction);
      print_paired(value, instruction);
      return true;
    case Op::Load: define(value, ""); [[fallthrough]];
    case Op::Store: {
      const std::size_t bytes = run_lanes() * size_of(dtype);
      if (instruction.has(ir::Fetches)) {
        print_fresh_load(value, instruction);
      } else if (instruction.has(ir::Aligned) && instruction.type.lanes > 1 && bytes >= 4 && bytes <= 16) {
        print_aligned_access(value, instruction);
      } else if (instruction.op == Op::Load && is_packed(value) && has_unit_stride(instruction) &&
                 kernel_.run_spacing == 0) {
        print_shifted_load(value, instruction);
      } else {
        print_access(value, instruction);
      }
      return true;
    }
    default: return false;
  }
}

std::vector<bool> wide_arguments(const ir::Kernel& kernel) {
  std::vector<bool> wide(std::ranges::count(kernel.buffers, Space::Global, &ir::Buffer::space), true);
  for (const DType dtype : kernel.scalars) wide.push_back(size_of(dtype) == 8);
  return wide;
}

Source to_glsl(const ir::Kernel& kernel, const GlslTarget& target) {
  Source source = GlslPrinter(kernel, target).print();
  std::string header = "#version 460\n";
  for (const char* extension :
       {"EXT_shader_explicit_arithmetic_types", "EXT_buffer_reference", "EXT_shader_atomic_int64",
        "EXT_control_flow_attributes", "KHR_shader_subgroup_shuffle"}) {
    header += text("#extension GL_{} : require\n", extension);
  }
  if (target.ballots) header += "#extension GL_KHR_shader_subgroup_ballot : require\n";
  if (target.atomic_adds != 0) header += "#extension GL_EXT_shader_atomic_float : require\n";
  source.text.insert(0, header);
  return source;
}

}  // namespace pellucid::codegen
