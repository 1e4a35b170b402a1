// CUDA C++ for NVRTC. A vector is an array in registers. Halves go through PTX, since cuda_fp16.h may be
// absent.
#include "compiler/codegen/printer.hpp"
#include "support/text.hpp"

namespace pellucid::codegen {
namespace {

using ir::Instruction;
using ir::none;
using ir::Op;
using ir::Value;

constexpr int warp_size = 32;

class CudaPrinter : public Printer {
 public:
  using Printer::Printer;

 private:
  void open_kernel() override {
    std::vector<std::string> parameters;
    std::vector<std::string> arrays;
    for (std::size_t number = 0; number < kernel_.buffers.size(); ++number) {
      const ir::Buffer& buffer = kernel_.buffers[number];
      if (buffer.space == ir::Buffer::Space::Global) {
        parameters.push_back(text("{}* b{}", type_name(buffer.dtype), number));
      } else {
        arrays.push_back((buffer.space == ir::Buffer::Space::Shared ? "__shared__ " : "") +
                         declare_array(number));
      }
    }
    for (std::size_t number = 0; number < kernel_.scalars.size(); ++number) {
      parameters.push_back(text("{} p{}", type_name(kernel_.scalars[number]), number));
    }
    open(text("extern \"C\" __global__ void __launch_bounds__({}) {}({})", kernel_.group_size, symbol_mark,
              join(parameters, ", ")));
    for (const std::string& declaration : arrays) line(declaration);
  }

  void close_kernel() override { close(); }
  std::string_view helper_prefix() const override { return "static __device__ __forceinline__"; }
  std::string_view subroutine_prefix() const override { return "static __device__ __noinline__"; }
  std::string_view unroll_pragma(bool unroll) const override {
    return unroll ? "#pragma unroll" : "#pragma unroll 1";
  }

  /// Lanes of 16 bits wait in pairs, or the fast path would keep them apart too.
  bool parks_in_pairs(Value value) const {
    return size_of(dtype_of(value)) == 2 && kernel_[value].type.lanes % 2 == 0;
  }

  void park(const std::vector<Value>& live) override {
    for (const Value value : live) {
      const bool paired = parks_in_pairs(value);
      const int parts = kernel_[value].type.lanes / (paired ? 2 : 1);
      const std::string place = text("parked{}[l]", value);
      line(text("volatile {} parked{}[{}];", type_name(paired ? uint32 : dtype_of(value)), value, parts));
      print_unrolled(parts,
                     paired ? text("{{ u32 w; {}; {} = w; }}",
                                   packing(lane_of(value, "2 * l"), lane_of(value, "2 * l + 1"), "w"), place)
                            : text("{} = {}", place, lane_of(value, "l")));
    }
  }

  void unpark(const std::vector<Value>& live) override {
    for (const Value value : live) {
      const bool paired = parks_in_pairs(value);
      const std::string place = text("parked{}[l]", value);
      print_unrolled(kernel_[value].type.lanes / (paired ? 2 : 1),
                     paired ? unpacking(lane_of(value, "2 * l"), lane_of(value, "2 * l + 1"), place)
                            : text("{} = {}", lane_of(value, "l"), place));
    }
  }

  std::string declare_vector(Value value) override {
    return text("{} {}[{}]", dtype_of(value) == bool_ ? "bool" : type_name(dtype_of(value)), name(value),
                lanes_);
  }

  std::string bitcast(const std::string& value, DType from, DType to) override {
    if (from == to) return value;
    const char* function = from == float32   ? "__float_as_uint"
                           : from == float64 ? "__double_as_longlong"
                           : to == float32   ? "__uint_as_float"
                                             : "__longlong_as_double";
    return text("({}){}({})", type_name(to), function, value);
  }

  std::string convert_float16(const std::string& value, bool widen) override {
    const std::string function =
        widen ? helper("from_float16", float32, "u16 x",
                       R"(f32 r; asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"(x)); return r;)")
              : helper("to_float16", float16, "f32 x",
                       R"(u16 r; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(r) : "f"(x)); return r;)");
    return text("{}({})", function, value);
  }

  std::string call_libm(Primitive function, DType dtype, const std::string& a,
                        const std::string& b) override {
    return text("{}{}({}{})", info(function).name, dtype == float32 ? "f" : "", a, b.empty() ? "" : ", " + b);
  }

  std::string combine(Primitive primitive, DType dtype, const std::string& a, const std::string& b) override {
    if (dtype != float32 || (primitive != Primitive::Minimum && primitive != Primitive::Maximum))
      return spell(primitive, dtype, a, b);
    const std::string extreme = primitive == Primitive::Minimum ? "min" : "max";
    constexpr auto body = R"(
#if __CUDA_ARCH__ >= 800
  asm("{0}.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); return a;
#else
  return a != a || b != b ? a + b : f{0}f(a, b);
#endif
)";
    return text("{}({}, {})", helper(extreme + "_or_nan", dtype, "f32 a, f32 b", text(body, extreme)), a, b);
  }

  /// Arithmetic on pairs of halves. Every form is one fused multiply-add, which all devices that pair halves
  /// have for both types; multiplying by 1 or adding -0 is exact.
  void print_paired(Value value, const Instruction& instruction) {
    const bool brain = instruction.type.dtype == bfloat16;
    const std::string function = brain ? "fma_bfloat16" : "fma_float16";
    constexpr auto definition = R"({} void {}(u16* r, u16 a0, u16 a1, u16 b0, u16 b1, u16 c0, u16 c1) {{
  asm("{{ .reg .b32 a, b, c; mov.b32 a, {{%2, %3}}; mov.b32 b, {{%4, %5}}; mov.b32 c, {{%6, %7}};"
      "fma.rn.{}f16x2 a, a, b, c; mov.b32 {{%0, %1}}, a; }}"
      : "=h"(r[0]), "=h"(r[1]) : "h"(a0), "h"(a1), "h"(b0), "h"(b1), "h"(c0), "h"(c1));
}})";
    require(function, text(definition, helper_prefix(), function, brain ? "b" : ""));
    const auto pair = [&](int position) {
      return text("{0}[l], {0}[l + 1]", name(instruction.operands[position]));
    };
    const auto both = [](unsigned bits) { return text("{0:#x}, {0:#x}", bits); };
    const unsigned one = brain ? 0x3f80 : 0x3c00;
    constexpr unsigned sign = 0x8000;
    std::vector<std::string> arguments = {pair(1), both(one), pair(0)};
    if (instruction.primitive == Primitive::Subtract) {
      arguments[1] = both(sign | one);
    } else if (instruction.primitive == Primitive::Multiply) {
      arguments = {pair(0), pair(1), both(sign)};
    }
    define(value, "");
    line(std::string(unroll_pragma(true)));
    line(text("for (int l = 0; l < {}; l += 2) {}({} + l, {});", lanes_, function, name(value),
              join(arguments, ", ")));
  }

  std::string pack_type(DType dtype, int lanes) {
    std::string pack = text("{}x{}", type_name(dtype), lanes);
    require(pack, text("struct __align__({}) {} {{ {} lane[{}]; }};",
                       std::min<std::size_t>(16, lanes * size_of(dtype)), pack, type_name(dtype), lanes));
    return pack;
  }

  /// Lanes of 16 bits move as 32-bit words, which keeps them paired in registers.
  void print_aligned_access(Value value, const Instruction& access) {
    const auto [index, stride, count, stored] = access.operands;
    const bool paired = size_of(access.type.dtype) == 2;
    const int parts = paired ? run_lanes() / 2 : run_lanes();
    const std::string pack = pack_type(paired ? uint32 : access.type.dtype, parts);
    const bool may_be_short = count != none && kernel_.run_spacing == 0;
    if (access.op == Op::Load) define(value, "");
    for (int first = 0; first < lanes_; first += run_lanes()) {
      const std::string place =
          text("*({}*)(b{} + {} + {})", pack, access.immediate, name(index), kernel_.offset_of(first));
      const auto lane = [&, vector = name(access.op == Op::Load ? value : stored)](const char* within) {
        return text("{}[{} + {}]", vector, first, within);
      };
      open("");
      line(pack + " w = {};");
      if (access.op == Op::Store) {
        print_unrolled(parts,
                       paired ? packing(lane("2 * l"), lane("2 * l + 1")) : "w.lane[l] = " + lane("l"));
      }
      open_if_whole_run(count, first);
      line(access.op == Op::Load ? text("w = {};", place) : place + " = w;");
      close();
      if (may_be_short) print_short_run(access, paired);
      if (access.op == Op::Load)
        print_unrolled(parts,
                       paired ? unpacking(lane("2 * l"), lane("2 * l + 1")) : lane("l") + " = w.lane[l]");
      close();
    }
  }

  void print_unrolled(int turns, const std::string& statement) {
    line(std::string(unroll_pragma(true)));
    line(text("for (int l = 0; l < {}; ++l) {};", turns, statement));
  }

  static std::string packing(const std::string& low, const std::string& high,
                             std::string_view word = "w.lane[l]") {
    return text(R"(asm("mov.b32 %0, {{%1, %2}};" : "=r"({}) : "h"({}), "h"({})))", word, low, high);
  }

  static std::string unpacking(const std::string& low, const std::string& high,
                               std::string_view word = "w.lane[l]") {
    return text(R"(asm("mov.b32 {{%0, %1}}, %2;" : "=h"({}), "=h"({}) : "r"({})))", low, high, word);
  }

  /// The other branch of an access that moves the pack `w`.
  void print_short_run(const Instruction& access, bool paired) {
    const std::string lanes = text("(b{} + {})", access.immediate, name(access.operands[0]));
    const std::string count = name(access.operands[2]);
    open("else");
    if (access.op == Op::Store) {
      access_each_lane(none, access);
    } else if (paired) {
      print_unrolled(lanes_ / 2, text("w.lane[l] = (2 * l < {0} ? (u16){1}[2 * l] : 0) | (u32)(2 * l + 1 < "
                                      "{0} ? (u16){1}[2 * l + 1] : 0) << 16",
                                      count, lanes));
    } else {
      print_unrolled(lanes_, text("if (l < {}) w.lane[l] = {}[l]", count, lanes));
    }
    close();
  }

  /// Adjacent 16-bit lanes that are not aligned are shifted into place from the words around them.
  void print_shifted_load(Value value, const Instruction& access) {
    const auto [index, stride, count, unused] = access.operands;
    const int words = lanes_ / 2;
    define(value, "");
    open("");
    line(text("const u16* p = (const u16*)b{} + {}; {} w;", access.immediate, name(index),
              pack_type(uint32, words)));
    open_if_whole_run(count, 0);
    line(text("const u32 odd = (u32)(u64)p & 2; const u32* q = (const u32*)((u64)p - odd); u32 t[{}];",
              words + 1));
    print_unrolled(words, "t[l] = q[l]");
    line(text("t[{0}] = odd ? *(const u16*)(q + {0}) : 0;", words));
    print_unrolled(words, "w.lane[l] = __funnelshift_r(t[l], t[l + 1], 8 * odd)");
    close();
    if (count != none) print_short_run(access, true);
    print_unrolled(words, unpacking(name(value) + "[2 * l]", name(value) + "[2 * l + 1]"));
    close();
  }

  /// It is an instruction only from sm_60 on.
  std::string float64_atomic_add() {
    return helper("atomic_sum_f64", float64, "f64* p, f64 b", R"(
#if __CUDA_ARCH__ >= 600
  return atomicAdd(p, b);
#else
  u64 seen = *(u64*)p, old;
  do {
    old = seen;
    seen = atomicCAS((u64*)p, old, (u64)__double_as_longlong(__longlong_as_double(old) + b));
  } while (seen != old);
  return __longlong_as_double(old);
#endif
)");
  }

  /// Of two neighbours that are both here for the same word, the lower takes the other's bits.
  void print_pooled_or(const Instruction& instruction) {
    constexpr auto definition = R"({} void pooled_or(u64* words, u32 place, u64 bits) {{
  const u32 here = __activemask();
  #pragma unroll
  for (u32 distance = 1; distance < {}; distance *= 2) {{
    const u32 other_place = __shfl_xor_sync(here, place, distance);
    const u64 other_bits = __shfl_xor_sync(here, bits, distance);
    if ((here >> ((threadIdx.x ^ distance) & 31) & 1) != 0 && other_place == place)
      bits = threadIdx.x & distance ? 0 : bits | other_bits;
  }}
  if (bits != 0) atomicOr(words + place, bits);
}})";
    require("pooled_or", text(definition, helper_prefix(), pooling_threads));
    line(text("pooled_or({}, {}, {});", buffer_name(instruction.immediate), name(instruction.operands[0]),
              name(instruction.operands[1])));
  }

  void print_atomic(Value value, const Instruction& instruction) {
    if (instruction.has(ir::Aligned)) return print_pooled_or(instruction);
    const DType dtype = instruction.type.dtype;
    const Primitive combine = instruction.primitive;
    const std::string place =
        text("{} + {}", buffer_name(instruction.immediate), name(instruction.operands[0]));
    const std::string operand = name(instruction.operands[1]);
    const Value expected = instruction.operands[2];
    const DType word = unsigned_like(dtype);
    if (const char* native = atomic_name(instruction);
        native != nullptr && (is_integer(dtype) || combine == Primitive::Add)) {
      if (dtype == float64) return define(value, text("{}({}, {})", float64_atomic_add(), place, operand));
      const bool orders = combine == Primitive::Minimum || combine == Primitive::Maximum;
      return define(value, text("atomic{0}(({1}*)({2}), ({1}){3})", native,
                                type_name(is_floating(dtype) || orders ? dtype : word), place, operand));
    }
    // A loop of attempts would take time as the square of the threads that compete.
    if (combine == Primitive::Select && is_integer(dtype)) {
      const std::string type = type_name(word);
      return define(value, expected == none ? text("atomicExch(({0}*)({1}), ({0}){2})", type, place, operand)
                                            : text("atomicCAS(({0}*)({1}), ({0}){2}, ({0}){3})", type, place,
                                                   name(expected), operand));
    }
    const std::string function =
        text("atomic_{}{}_{}", info(combine).name, expected == none ? "" : "_if", type_name(dtype));
    constexpr auto definition = R"({0} {2} {1}({2}* p, {2} b, {2} c) {{
  {3} seen = *({3}*)p, old;
  {2} a;
  do {{ old = seen; a = {4}; {2} r = {5}; seen = atomicCAS(({3}*)p, old, {6}); }} while (seen != old);
  return a;
}})";
    require(function, text(definition, helper_prefix(), function, type_name(dtype), type_name(word),
                           spell_bitcast("old", word, dtype), atomic_result(instruction),
                           spell_bitcast("r", dtype, word)));
    define(value,
           text("{}({}, {}, {})", function, place, operand, expected == none ? operand : name(expected)));
  }

  void print_subgroup_reduction(Value value, const Instruction& instruction) {
    const auto width = static_cast<int>(instruction.immediate);
    const DType dtype = instruction.type.dtype;
    define(value, name(instruction.operands[0]));
    line(std::string(unroll_pragma(true)));
    open(text("for (int distance = {}; distance > 0; distance /= 2)", width / 2));
    // A mask for each team would make them take turns, and every thread that has not ended comes here.
    line(text("{} other = __shfl_xor_sync(~0u, {}, distance);", type_name(dtype), name(value)));
    // The minimum of 0 and -0 may depend on their order, so both threads of a pair put the lower one first.
    line(text("{0} a = threadIdx.x & distance ? other : {1}, b = threadIdx.x & distance ? {1} : other;",
              type_name(dtype), name(value)));
    line(text("{} = {};", name(value),
              instruction.primitive == Primitive::Minimum || instruction.primitive == Primitive::Maximum
                  ? combine(instruction.primitive, dtype, "a", "b")
                  : spell(instruction.primitive, dtype, name(value), "other")));
    close();
  }

  /// A subscript that is not a constant would move the whole vector from registers to memory.
  void print_lane(Value value, const Instruction& instruction) {
    const std::string vector = name(instruction.operands[0]);
    define(value, vector + "[0]");
    for (int lane = 1; lane < lanes_; ++lane) {
      line(
          text("if ({} == {}) {} = {}[{}];", name(instruction.operands[1]), lane, name(value), vector, lane));
    }
  }

  void print_probe(Value value, const Instruction& instruction) {
    const Value probed = instruction.operands[1];
    const ir::Type type = kernel_[probed].type;
    define(value, name(instruction.operands[0]));
    if (!is_half(type.dtype)) {
      return print_unrolled(
          type.lanes, text("{0} = fma{1}({2}, ({3})0, {0})", name(value), type.dtype == float32 ? "f" : "",
                           lane_of(probed, "l"), type_name(type.dtype)));
    }
    constexpr auto body =
        R"(asm("{{ .reg .b32 a; mov.b32 a, {{%1, %2}}; fma.rn.{}f16x2 %0, a, %3, %0; }}" : "+r"(flag) : "h"(low), "h"(high), "r"(0)); return flag;)";
    const std::string function =
        helper(text("probe_{}", name_of(type.dtype)), uint32, "u32 flag, u16 low, u16 high",
               text(body, type.dtype == bfloat16 ? "b" : ""));
    print_unrolled(lanes_ / 2,
                   text("{0} = {1}({0}, {2}[2 * l], {2}[2 * l + 1])", name(value), function, name(probed)));
  }

  /// Narrows two lanes with one instruction.
  void print_paired_narrowing(Value value, const Instruction& instruction) {
    const std::string function = text("narrow_to_{}", name_of(instruction.type.dtype));
    constexpr auto definition = R"({0} void {1}(u16* r, f32 low, f32 high) {{
#if __CUDA_ARCH__ >= 800
  asm("{{ .reg .b32 a; cvt.rn.{2}f16x2.f32 a, %3, %2; mov.b32 {{%0, %1}}, a; }}" : "=h"(r[0]), "=h"(r[1]) : "f"(low), "f"(high));
#else
  r[0] = {3}; r[1] = {4};
#endif
}})";
    const DType dtype = instruction.type.dtype;
    const std::string low = spell_cast("low", float32, dtype);
    require(function, text(definition, helper_prefix(), function, dtype == bfloat16 ? "b" : "", low,
                           spell_cast("high", float32, dtype)));
    define(value, "");
    print_unrolled(lanes_ / 2, text("{0}({1} + 2 * l, {2}[2 * l], {2}[2 * l + 1])", function, name(value),
                                    name(instruction.operands[0])));
  }

  bool print_natively(Value value, const Instruction& instruction) override {
    const bool halves = is_half(instruction.type.dtype);
    switch (instruction.op) {
      case Op::GroupId: define(value, "blockIdx.x"); return true;
      case Op::ThreadId: define(value, "threadIdx.x"); return true;
      case Op::Barrier: line("__syncthreads();"); return true;
      case Op::Atomic: print_atomic(value, instruction); return true;
      case Op::MultiplyAdd: {
        const auto operand = [&](int position) { return lane_of(instruction.operands[position], "l"); };
        const std::string fused = text("fma{}({}, {}, {})", instruction.type.dtype == float32 ? "f" : "",
                                       operand(0), operand(1), operand(2));
        define(value, instruction.type.lanes == 1 ? fused : "");
        if (instruction.type.lanes > 1) print_unrolled(lanes_, lane_of(value, "l") + " = " + fused);
        return true;
      }
      case Op::ReduceSubgroup: print_subgroup_reduction(value, instruction); return true;
      case Op::Lane: print_lane(value, instruction); return true;
      case Op::Probe: print_probe(value, instruction); return true;
      case Op::Apply:
        if (halves && info(instruction.primitive).ring_operator != 0) {
          print_paired(value, instruction);
          return true;
        }
        if (!halves || instruction.primitive != Primitive::Cast || instruction.type.lanes % 2 != 0)
          return false;
        print_paired_narrowing(value, instruction);
        return true;
      case Op::Load:
      case Op::Store:
        if (instruction.has(ir::Fetches)) {
          define(value, text("((volatile {}*){})[{}]", type_name(instruction.type.dtype),
                             buffer_name(instruction.immediate), name(instruction.operands[0])));
          return true;
        }
        if (instruction.has(ir::Aligned)) {
          print_aligned_access(value, instruction);
          return true;
        }
        if (instruction.op == Op::Store || size_of(instruction.type.dtype) != 2 ||
            !has_unit_stride(instruction) || kernel_.run_spacing != 0)
          return false;
        print_shifted_load(value, instruction);
        return true;
      default: return false;
    }
  }
};

}  // namespace

Source to_cuda(const ir::Kernel& kernel) { return CudaPrinter(kernel).print(); }

}  // namespace pellucid::codegen
