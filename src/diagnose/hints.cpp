#include "diagnose/hints.hpp"

namespace pellucid::diagnose {
namespace {

std::string overflow_hint(const Finding& birth, std::optional<Primitive> primitive) {
  const std::string keep = birth.node.empty() ? "compute this step in float32" : "keep this node in float32";
  if (primitive == Primitive::Exp) return "subtract the maximum first, or use a stable form of the function";
  if (!is_half(birth.dtype))
    return "look for a value that grows from step to step, such as with too large a time step";
  if (birth.op == "MatMul" || birth.op == "matmul" || birth.op == "Gemm")
    return "scale before the product, or " + keep;
  if (birth.op == "Cast" || birth.op == "astype")
    return "clip before the cast, or use a constant that the narrow type holds";
  return "scale the operands down, or " + keep;
}

}  // namespace

std::string hint_for(const Finding& birth, std::optional<Primitive> primitive) {
  if (birth.overflowed) return overflow_hint(birth, primitive);
  if (birth.op == "Softmax" || birth.op == "softmax")
    return "leave at least one element of each row unmasked";
  if (!primitive) return "";
  switch (*primitive) {
    case Primitive::Divide:
      if (birth.operands.size() < 2 || birth.operands[1] != 0) return "";
      return is_half(birth.dtype) ? "guard the divisor; an epsilon below 6e-8 is zero in float16"
                                  : "guard the divisor against zero";
    case Primitive::Sqrt: return "clamp the operand at zero, if only rounding made it negative";
    case Primitive::Log:
    case Primitive::Log2:
    case Primitive::Log10: return "clamp the operand above zero, or select around it with where";
    case Primitive::Asin:
    case Primitive::Acos: return "clip the operand to [-1, 1]";
    default: return "";
  }
}

}  // namespace pellucid::diagnose
