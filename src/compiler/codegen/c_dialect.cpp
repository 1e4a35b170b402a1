// GNU C for the CPU. Vectors are written out with the vector extensions and not left to the vectoriser, so
// that which routine computes an element never depends on the compiler. No header is included: they would
// take longer to compile than the kernel.
#include "compiler/codegen/c_integers.hpp"
#include "core/site.hpp"
#include "support/text.hpp"

namespace pellucid::codegen {
namespace {

using ir::Instruction;
using ir::none;
using ir::Op;
using ir::Value;

class CPrinter : public IntegerPrinter {
 public:
  CPrinter(const ir::Kernel& kernel, const CTarget& target, Part part)
      : IntegerPrinter(kernel, part), target_(target) {
    if (lanes_ > 1 && (kernel.group_size != 1 || !target.avx2))
      internal_error("a kernel does not fit the CPU");
  }

 private:
  void open_kernel() override {
    open(signature());
    int argument = 0;
    for (std::size_t number = 0; number < kernel_.buffers.size(); ++number) {
      const ir::Buffer& buffer = kernel_.buffers[number];
      const std::string type = type_name(buffer.dtype);
      line(buffer.space != ir::Buffer::Space::Global
               ? declare_array(number)
               : text("{0}* b{1} = ({0}*)arguments[{2}];", type, number, argument++));
    }
    for (std::size_t number = 0; number < kernel_.scalars.size(); ++number) {
      line(text("{0} p{1} = *(const {0}*)&arguments[{2}];", type_name(kernel_.scalars[number]), number,
                argument++));
    }
    if (!prints_kernel()) return;
    open("for (i64 group = first_group; group < end_group; ++group)");
    open_threads();
  }

  void close_kernel() override {
    if (prints_kernel()) {
      close_threads();
      close();
    }
    close();
  }

  std::string_view helper_prefix() const override { return "static inline"; }
  std::string_view subroutine_prefix() const override { return "static __attribute__((noinline, noclone))"; }
  std::string_view unroll_pragma(bool unroll) const override {
    return unroll ? "#pragma GCC unroll 8" : "#pragma GCC unroll 1";
  }

  std::string declare_vector(Value value) override {
    return vector_type(dtype_of(value)) + " " + name(value);
  }

  bool is_mask(Value value) const {
    return value != none && kernel_[value].type == ir::Type{bool_, lanes_} && lanes_ > 1;
  }

  std::string lane_of(Value value, std::string_view lane) override {
    return is_mask(value) ? text("({}[{}] & 1)", name(value), lane) : Printer::lane_of(value, lane);
  }

  void assign_lane(Value value, std::string_view lane, const std::string& expression) override {
    Printer::assign_lane(value, lane, is_mask(value) ? "-(" + expression + ")" : expression);
  }

  std::string bitcast(const std::string& value, DType from, DType to) override {
    return text("((union {{ {} from; {} to; }}){{{}}}).to", type_name(from), type_name(to), value);
  }

  /// A helper that is one instruction, for operands that fill a register or its lower part.
  std::string assembly(const std::string& mnemonic, const std::string& immediate, const std::string& from,
                       const std::string& to, const std::string& value) {
    const std::string function = text("{}{}_{}_{}", mnemonic, immediate, from, to);
    require(function, text("static inline {0} {1}({2} x) {{ {0} r; __asm__(\"{3} {4}%1, %0\" : \"=x\"(r) : "
                           "\"x\"(x)); return r; }}",
                           to, function, from, mnemonic, immediate.empty() ? "" : "$" + immediate + ", "));
    return text("{}({})", function, value);
  }

  /// The vector `value`, cut or repeated to another number of lanes.
  static std::string resize(const std::string& value, int from, int to) {
    if (from == to) return value;
    std::string shuffle = text("__builtin_shufflevector({0}, {0}", value);
    for (int lane = 0; lane < to; ++lane) shuffle += text(", {}", lane);
    return shuffle + ")";
  }

  std::string convert_float16_vector(const std::string& value, bool widen, int lanes) {
    const std::string halves = vector_type(float16, 8);
    const std::string floats = vector_type(float32, lanes);
    if (widen) return assembly("vcvtph2ps", "", halves, floats, resize(value, lanes, 8));
    return resize(assembly("vcvtps2ph", "0", floats, halves, value), 8, lanes);
  }

  std::string convert_float16(const std::string& value, bool widen) override {
    if (target_.avx2) {
      const std::string vector =
          text("({}){{{}}}", widen ? vector_type(float16, 8) : vector_type(float32, 8), value);
      return convert_float16_vector(vector, widen, 8) + "[0]";
    }
    const std::string function =
        widen ? helper("from_float16", float32, "u16 x", "return " + half_bitcast("x", true) + ";")
              : helper("to_float16", float16, "f32 x", "return " + half_bitcast("x", false) + ";");
    return text("{}({})", function, value);
  }

  static std::string half_bitcast(const char* value, bool from_bits) {
    return from_bits ? text("((union {{ u16 bits; _Float16 half; }}){{{}}}).half", value)
                     : text("((union {{ _Float16 half; u16 bits; }}){{(_Float16){}}}).bits", value);
  }

  bool is_in_libmvec(Primitive primitive) const {
    using enum Primitive;
    if (!target_.libmvec || !info(primitive).approximate) return false;
    return !target_.old_libmvec || primitive == Exp || primitive == Log || primitive == Power ||
           primitive == Sin || primitive == Cos;
  }

  /// Always the routine for a full register, since those of other widths need not give the same bits.
  std::string call_libmvec(const PrimitiveInfo& function, DType dtype, const std::string& a,
                           const std::string& b) {
    const int width = register_bytes / static_cast<int>(size_of(dtype));
    const std::string type = vector_type(dtype, width);
    const bool binary = function.arity == 2;
    const std::string symbol =
        text("_ZGVdN{}{}_{}{}", width, binary ? "vv" : "v", function.name, dtype == float32 ? "f" : "");
    require(symbol, text("{0} {1}({0}{2}) __attribute__((const, nothrow));", type, symbol,
                         binary ? ", " + type : ""));
    if (function.name != "exp") return text("{}({}{})", symbol, a, binary ? ", " + b : "");
    // A lane that underflows sends the routine to scalar code, and a masked softmax is full of them.
    const std::string mask = vector_type(signed_like(size_of(dtype)), width);
    require("exp_" + type, text("static inline {0} exp_{0}({0} x) {{ {1} keep = ~(x < {2}); return "
                                "({0})(keep & ({1}){3}(({0})(keep & ({1})x))); }}",
                                type, mask, dtype == float32 ? -105 : -746, symbol));
    return text("exp_{}({})", type, a);
  }

  std::string call_libm(Primitive primitive, DType dtype, const std::string& a,
                        const std::string& b) override {
    const PrimitiveInfo& function = info(primitive);
    if (target_.avx2 && is_in_libmvec(primitive)) {
      const int width = register_bytes / static_cast<int>(size_of(dtype));
      return call_libmvec(function, dtype, splat(a, dtype, width), b.empty() ? b : splat(b, dtype, width)) +
             "[0]";
    }
    return text("__builtin_{}{}({}{})", function.name, dtype == float32 ? "f" : "", a,
                b.empty() ? "" : ", " + b);
  }

  std::string to_mask(const std::string& comparison, DType compared) {
    return convert_vector(comparison, signed_like(size_of(compared)), mask_dtype());
  }

  /// `mask` has lanes as wide as `dtype`'s.
  std::string blend(const std::string& mask, const std::string& a, const std::string& b, DType dtype) {
    const std::string bits = vector_type(signed_like(size_of(dtype == bool_ ? mask_dtype() : dtype)));
    return text("({0})((({1}){2} & ({1})({4})) | (({1}){3} & ~({1})({4})))", vector_type(dtype), bits, a, b,
                mask);
  }

  /// A reduction waits for each in turn, so they are as few instructions as can be.
  std::string extreme(Primitive primitive, DType dtype, const std::string& a, const std::string& b) {
    const bool is_least = primitive == Primitive::Minimum;
    const std::string type = vector_type(dtype);
    const std::string stem = is_least ? "min" : "max";
    const std::string function = text("{}_{}", stem, type);
    std::string body = text("return {};", blend(text("a {} b", is_least ? '<' : '>'), "a", "b", dtype));
    if (is_floating(dtype)) {
      // The instruction gives `b` if either is NaN.
      body = text(R"({0} r; __asm__("v{1}{2} %2, %1, %0" : "=x"(r) : "x"(a), "x"(b)); )"
                  R"(__asm__("vblendv{2} %2, %1, %0, %0" : "+x"(r) : "x"(a), "x"(a != a)); return r;)",
                  type, stem, dtype == float32 ? "ps" : "pd");
    } else if (size_of(dtype) <= 4 && size_of(dtype) * lanes_ >= register_bytes / 2) {
      const std::string mnemonic =
          text("vp{}{}{}", stem, is_signed_integer(dtype) ? 's' : 'u', suffix_of(dtype));
      return text("{}({}, {})", binary_instruction(mnemonic, type), a, b);
    }
    require(function, text("static inline {0} {1}({0} a, {0} b) {{ {2} }}", type, function, body));
    return text("{}({}, {})", function, a, b);
  }

  /// Folds the upper half of the lanes onto the lower until one is left, as `Printer` does one at a time.
  void print_lane_extreme(Value value, const Instruction& instruction) {
    const DType dtype = instruction.type.dtype;
    std::string lanes = name(instruction.operands[0]);
    for (int half = lanes_ / 2; half > 0; half /= 2) {
      std::string upper = text("__builtin_shufflevector({0}, {0}", lanes);
      for (int lane = 0; lane < lanes_; ++lane) upper += text(", {}", lane ^ half);
      const std::string folded = text("{}_{}", name(value), half);
      line(text("{} {} = {};", vector_type(dtype), folded,
                extreme(instruction.primitive, dtype, lanes, upper + ")")));
      lanes = folded;
    }
    define(value, lanes + "[0]");
  }

  /// By one instruction if every lane fits in 32 bits, as indices do.
  std::string truncate(const std::string& a, DType from, DType to) {
    if (!is_signed_integer(to) || size_of(to) < 4) return "";
    const std::string type = vector_type(from);
    const std::string result = vector_type(to);
    const std::string function = text("{}_to_{}", type, result);
    const std::string fits = to_mask("(x > -2e9f) & (x < 2e9f)", from);
    const std::string quick =
        convert_vector(text("__builtin_convertvector(x, {})", vector_type(int32)), int32, to);
    const std::string each = spell_cast("x[l]", from, to);
    require(
        function,
        text(
            "static __attribute__((noinline)) {0} saturate_{1}({2} x) {{ {0} r; for (int l = 0; l < {3}; "
            "++l) "
            "r[l] = {4}; return r; }}\n"
            "static inline {0} {1}({2} x) {{ return __builtin_expect(__builtin_ia32_movmskps256(({5}){6}) == "
            "255, 1) ? {7} : saturate_{1}(x); }}",
            result, function, type, lanes_, each, vector_type(float32, 8), fits, quick));
    return text("{}({})", function, a);
  }

  std::string vector_cast(const std::string& a, DType from, DType to) {
    if (from == float16 || to == float16) return convert_float16_vector(a, from == float16, lanes_);
    const std::string words = vector_type(uint32);
    if (from == bfloat16)
      return text("({})({} << 16)", vector_type(float32), convert_vector(a, uint16, uint32));
    if (to == bfloat16) {
      const std::string rounded = text("((({0}){1} + 0x7fff + (({0}){1} >> 16 & 1)) >> 16)", words, a);
      return convert_vector(blend(text("{0} != {0}", a), splat("0x7fff", uint32, lanes_), rounded, uint32),
                            uint32, uint16);
    }
    if (to == bool_) return to_mask(a + " != 0", from);
    if (from == bool_ && is_floating(to))
      return convert_vector(convert_vector("-" + a, mask_dtype(), int32), int32, to);
    if (from == bool_) return convert_vector("-" + a, mask_dtype(), to);
    return is_floating(from) && !is_floating(to) ? truncate(a, from, to) : convert_vector(a, from, to);
  }

  std::string vector_function(Primitive primitive, DType dtype, const std::string& a, const std::string& b) {
    using enum Primitive;
    const std::string type = vector_type(dtype);
    const std::string suffix = dtype == float32 ? "ps" : "pd";
    const std::string bits = vector_type(unsigned_like(dtype));
    switch (primitive) {
      case Divide: return text("{} / {}", a, b);
      case Abs: return text("({})(({}){} << 1 >> 1)", type, bits, a);
      case Sqrt: return assembly("vsqrt" + suffix, "", type, type, a);
      case Rint: return assembly("vround" + suffix, "8", type, type, a);
      case Floor: return assembly("vround" + suffix, "9", type, type, a);
      case Ceil: return assembly("vround" + suffix, "10", type, type, a);
      case Trunc: return assembly("vround" + suffix, "11", type, type, a);
      case IsNan: return to_mask(text("{0} != {0}", a), dtype);
      case IsFinite: return to_mask(text("{0} - {0} == 0", a), dtype);
      default: break;
    }
    if (!is_in_libmvec(primitive)) return "";
    const int width = register_bytes / static_cast<int>(size_of(dtype));
    return resize(call_libmvec(info(primitive), dtype, resize(a, lanes_, width), resize(b, lanes_, width)),
                  width, lanes_);
  }

  /// `a < b ? a : b` and `b < a ? a : b` are one instruction each for floats.
  std::string pick_by_order(const Instruction& select) {
    const auto [condition, a, b, unused] = select.operands;
    const Instruction& test = kernel_[condition];
    const bool is_least = test.operands[0] == a && test.operands[1] == b;
    const bool is_greatest = test.operands[0] == b && test.operands[1] == a;
    if (!is_c_float(select.type.dtype) || test.op != Op::Apply || test.primitive != Primitive::Less ||
        !(is_least || is_greatest))
      return "";
    const std::string mnemonic =
        text("v{}{}", is_least ? "min" : "max", select.type.dtype == float32 ? "ps" : "pd");
    return text("{}({}, {})", binary_instruction(mnemonic, vector_type(select.type.dtype)), name(a), name(b));
  }

  /// If a mask is true in the first so many lanes, as at the end of a row: how many.
  Value leading_lanes(Value mask) const {
    const auto is_constant = [&](Value value, std::uint64_t bits) {
      return kernel_[value].op == Op::Constant && kernel_[value].immediate == bits;
    };
    if (kernel_[mask].op != Op::Apply || kernel_[mask].primitive != Primitive::Less) return none;
    const Instruction& lane = kernel_[kernel_[mask].operands[0]];
    const Instruction& limit = kernel_[kernel_[mask].operands[1]];
    const bool numbers_lanes =
        lane.op == Op::Ramp && is_constant(lane.operands[0], 0) && is_constant(lane.operands[1], 1);
    if (!numbers_lanes || limit.op != Op::Splat || !prints_kernel()) return none;
    return limit.operands[0];
  }

  /// An expression for all lanes at once, or "" if there is none.
  std::string vector_expression(const Instruction& instruction) {
    using enum Primitive;
    const DType dtype = dtype_of(instruction.operands[0]);
    const DType result = instruction.type.dtype;
    const std::string a = name(instruction.operands[0]);
    const std::string b = name(instruction.operands[1]);
    const auto infix = [&](const char* sign) { return text("{} {} {}", a, sign, b); };
    const auto compare = [&](const char* sign, const std::string& of_masks) {
      return dtype == bool_ ? of_masks : to_mask(infix(sign), dtype);
    };
    switch (instruction.primitive) {
      case Add: return infix("+");
      case Subtract: return infix("-");
      case Multiply: return infix("*");
      case Negate: return "-" + a;
      case Minimum:
      case Maximum: return extreme(instruction.primitive, dtype, a, b);
      case And: return infix("&");
      case Or: return infix("|");
      case Xor: return infix("^");
      case Not: return "~" + a;
      case ShiftLeft:
      case ShiftRight: return shift(instruction);
      case MultiplyHigh: return multiply_high(dtype, a, b);
      case Equal: return compare("==", "~" + infix("^"));
      case NotEqual: return compare("!=", infix("^"));
      case Less: return compare("<", "~" + infix("&"));
      case LessEqual: return compare("<=", "~" + infix("|"));
      case Abs:
        if (is_floating(dtype)) return vector_function(Abs, dtype, a, b);
        return is_signed_integer(dtype) ? extreme(Maximum, dtype, a, "-" + a) : a;
      case Select: {
        if (std::string picked = pick_by_order(instruction); !picked.empty()) return picked;
        const std::string mask =
            result == bool_ ? a : convert_vector(a, mask_dtype(), signed_like(size_of(result)));
        const std::string blended = blend(mask, b, name(instruction.operands[2]), result);
        const Value count = leading_lanes(instruction.operands[0]);
        return count == none
                   ? blended
                   : text("__builtin_expect({} >= {}, 1) ? {} : {}", name(count), lanes_, b, blended);
      }
      case Cast: return vector_cast(a, dtype, result);
      case Bitcast: return text("({}){}", vector_type(result), a);
      default: return is_floating(dtype) ? vector_function(instruction.primitive, dtype, a, b) : "";
    }
  }

  /// `total + value * 0` as one instruction, for which gcc and clang 22 have no built-in in common.
  std::string probe(const std::string& total, const std::string& value, DType dtype) {
    const std::string type = vector_type(dtype);
    require("probe_" + type,
            text("static inline {0} probe_{0}({0} a, {0} b) {{ __asm__(\"vfmadd231{1} %2, %1, %0\" : "
                 "\"+x\"(a) : \"x\"(b), \"x\"(({0}){{0}})); return a; }}",
                 type, dtype == float32 ? "ps" : "pd"));
    return text("probe_{}({}, {})", type, total, value);
  }

  /// The expression that defines a value, if this dialect has its own.
  std::string native_expression(const Instruction& instruction) {
    const DType dtype = instruction.type.dtype;
    const std::string a = name(instruction.operands[0]);
    const std::string b = name(instruction.operands[1]);
    if (instruction.op == Op::GroupId) return "group";
    if (instruction.op == Op::ThreadId) return kernel_.group_size == 1 ? "0" : "thread";
    if (instruction.op == Op::ReduceLanes) return count_lanes(instruction);
    if (instruction.type.lanes == 1) return "";
    switch (instruction.op) {
      case Op::Apply: return vector_expression(instruction);
      case Op::Splat: return splat(dtype == bool_ ? "-" + a : a, dtype, lanes_);
      case Op::Ramp: return text("({0}){1} + {2} * ({0}){3}", type_name(dtype), a, lane_numbers(dtype), b);
      case Op::Probe: return probe(a, b, dtype);
      case Op::Variable:
      case Op::Get: return a;
      default: return "";
    }
  }

  bool print_natively(Value value, const Instruction& instruction) override {
    const Op op = instruction.op;
    if (print_meeting(value, instruction)) return true;
    if (op == Op::Atomic) {
      print_atomic(value, instruction);
    } else if (op == Op::ReduceLanes && instruction.type.dtype != bool_ &&
               (instruction.primitive == Primitive::Minimum || instruction.primitive == Primitive::Maximum)) {
      print_lane_extreme(value, instruction);
    } else if (op == Op::Set) {
      line(text("{} = {};", name(instruction.operands[0]), name(instruction.operands[1])));
    } else if (op == Op::Load && instruction.type.lanes > 1) {
      print_vector_load(value, instruction);
    } else if (op == Op::Store && has_unit_stride(instruction)) {
      print_dense_store(instruction);
    } else if (const std::string expression = native_expression(instruction); !expression.empty()) {
      define(value, expression);
    } else {
      return false;
    }
    return true;
  }

  CTarget target_;
};

}  // namespace

Source to_c(const ir::Kernel& kernel, const CTarget& target) {
  using Part = CPrinter::Part;
  Source source =
      CPrinter(kernel.group_size == 1 ? kernel : with_invariants_first(kernel), target, Part::Kernel).print();
  if (CPrinter::has_cold_paths(kernel))
    source.cold_paths = std::make_shared<const Source>(CPrinter(kernel, target, Part::ColdPaths).print());
  return source;
}

}  // namespace pellucid::codegen
