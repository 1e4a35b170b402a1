#include "compiler/codegen/c_integers.hpp"

#include "support/text.hpp"

namespace pellucid::codegen {

std::string IntegerPrinter::lane_numbers(DType dtype) {
  std::string numbers = "0";
  for (int lane = 1; lane < lanes_; ++lane) numbers += text(", {}", lane);
  return text("({}){{{}}}", vector_type(dtype), numbers);
}

std::string IntegerPrinter::shift(const ir::Instruction& instruction) {
  const DType dtype = instruction.type.dtype;
  const std::string type = vector_type(dtype);
  const std::string a = name(instruction.operands[0]);
  const std::string b = name(instruction.operands[1]);
  const std::size_t width = size_of(dtype) * 8;
  const bool goes_left = instruction.primitive == Primitive::ShiftLeft;
  const bool keeps_sign = !goes_left && is_signed_integer(dtype);
  const char* const sign = goes_left ? "<<" : ">>";
  // Narrow lanes can only be shifted all by one count.
  if (kernel_[instruction.operands[1]].op == ir::Op::Splat) {
    const std::string fits = text("({}){}[0] < {}", type_name(unsigned_like(dtype)), b, width);
    if (keeps_sign) return text("{} >> ({})({} ? {}[0] : {})", a, type_name(dtype), fits, b, width - 1);
    return text("({0} {1} ({2})({3}[0] & {4})) & ({2})-({5})", a, sign, type_name(dtype), b, width - 1, fits);
  }
  const std::string fits = text("({})(({}){} < {})", type, vector_type(unsigned_like(dtype)), b, width);
  if (keeps_sign) return text("{} >> (({} | ~{}) & {})", a, b, fits, width - 1);
  return text("({} {} ({} & {})) & {}", a, sign, b, width - 1, fits);
}

std::string IntegerPrinter::multiply_high(DType dtype, const std::string& a, const std::string& b) {
  const std::size_t bytes = size_of(dtype) * lanes_;
  if (bytes < register_bytes / 2) return "";
  const std::string type = vector_type(dtype);
  const std::string wide = vector_type(uint64, static_cast<int>(bytes / 8));
  if (dtype == uint16) return text("{}({}, {})", binary_instruction("vpmulhuw", type), a, b);
  // It multiplies the lower halves of 64-bit lanes.
  const std::string product = binary_instruction("vpmuludq", wide);
  const std::string body =
      dtype == uint32
          ? text("return ({1})({0}(a, b) >> 32 | {0}(a >> 32, b >> 32) >> 32 << 32);", product, type)
          : text(
                "{1} middle = {0}(a >> 32, b) + ({0}(a, b) >> 32); return {0}(a >> 32, b >> 32) + "
                "(middle >> 32) + ({0}(a, b >> 32) + (middle & 0xffffffff) >> 32);",
                product, type);
  require("mulhi_" + type, text("static inline {0} mulhi_{0}({1} a, {1} b) {{ {2} }}", type, wide, body));
  return text("mulhi_{0}(({1}){2}, ({1}){3})", type, wide, a, b);
}

std::string IntegerPrinter::mask_bits(ir::Value mask) {
  const std::string type = vector_type(bool_);
  require("bits_" + type, text(R"(static inline u32 bits_{0}({0} m) {{ u32 r; )"
                               R"(__asm__("vpmovmskb %1, %0" : "=r"(r) : "x"(m)); return r; }})",
                               type));
  return text("bits_{}({})", type, name(mask));
}

std::string IntegerPrinter::count_lanes(const ir::Instruction& instruction) {
  const ir::Value lanes = instruction.operands[0];
  if (instruction.type.dtype == bool_) {
    if (instruction.primitive == Primitive::And) return mask_bits(lanes) + " == 0xffffffff";
    if (instruction.primitive != Primitive::Or) return "";
    if (size_of(mask_dtype()) < 4) return mask_bits(lanes) + " != 0";
    return text("__builtin_ia32_movmskps256(({}){}) != 0", vector_type(float32, 8), name(lanes));
  }
  const ir::Instruction& cast = kernel_[lanes];
  if (instruction.primitive != Primitive::Add || !is_integer(instruction.type.dtype) ||
      cast.op != ir::Op::Apply || cast.primitive != Primitive::Cast || !prints_kernel())
    return "";
  const ir::Value narrow = cast.operands[0];
  if (dtype_of(narrow) == bool_)
    return text("(u32)__builtin_popcount({}) / {}", mask_bits(narrow), size_of(mask_dtype()));
  if (dtype_of(narrow) != uint8 || lanes_ < register_bytes / 2) return "";
  const std::string type = vector_type(uint8);
  require("sum_" + type, text(R"(static inline u64 sum_{0}({0} x) {{ {1} r; )"
                              R"(__asm__("vpsadbw %2, %1, %0" : "=x"(r) : "x"(x), "x"(({0}){{0}})); {2} }})",
                              type, vector_type(uint64, lanes_ / 8),
                              lanes_ == register_bytes
                                  ? "r += __builtin_shufflevector(r, r, 2, 3, 0, 1); return r[0] + r[1];"
                                  : "return r[0] + r[1];"));
  return text("sum_{}({})", type, name(narrow));
}

}  // namespace pellucid::codegen
