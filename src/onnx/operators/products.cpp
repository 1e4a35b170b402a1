// Matrix products.
#include "onnx/registry.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/linalg.hpp"
#include "pellucid/manipulation.hpp"

namespace pellucid::onnx {
namespace {

Array gemm_operand(const Call& call, std::size_t input, std::string_view transposed) {
  const Value& operand = call.value(input);
  // From opset 29 the first operand may be a vector, or a batch of them.
  if (operand.rank() != 2 && (input != 0 || call.opset() < 29)) {
    fail(ErrorKind::Value, text("input {} must be a matrix, but is {}", input, operand.type_text()));
  }
  return call.flag(transposed) && operand.rank() > 1 ? matrix_transpose(operand.array()) : operand.array();
}

Array scaled(const Array& x, double factor) { return factor == 1 ? x : x * factor; }

Outputs gemm(const Call& call) {
  const Array a = gemm_operand(call, 0, "transA");
  const Array b = gemm_operand(call, 1, "transB");
  const double alpha = call.real("alpha", 1);
  const double beta = call.real("beta", 1);
  const bool has_bias = call.has(2) && beta != 0;
  if (alpha == 1 && !has_bias) return matmul(a, b);
  return rounded_once(call.dtype(), [&] {
    const Array product = scaled(matmul(widened(a), widened(b)), alpha);
    return has_bias ? product + broadcast_to(scaled(widened(call.array(2)), beta), product.shape()) : product;
  });
}

}  // namespace

void add_products(Registry& table) {
  table.add("Einsum", 12, [](const Call& call) { return einsum(call.choice("equation", ""), call.arrays()); })
      .inputs(1, Operator::any_number)
      .same_dtype()
      .choice("equation", {})
      .required();
  table.add("Gemm", 7, gemm)
      .inputs(2, 3)
      .same_dtype()
      .real("alpha")
      .real("beta")
      .integer("transA")
      .integer("transB");
  table.add("MatMul", 1, [](const Call& call) { return matmul(call.array(0), call.array(1)); })
      .inputs(2)
      .same_dtype();
}

}  // namespace pellucid::onnx
