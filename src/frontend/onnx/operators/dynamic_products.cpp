// ONNX Runtime's products of bytes that give floats.
#include "frontend/onnx/operators/quantization.hpp"
#include "pellucid/casting.hpp"
#include "pellucid/elementwise.hpp"
#include "pellucid/manipulation.hpp"
#include "pellucid/quantized.hpp"

namespace pellucid::onnx {
namespace {

Array rescaled(const Call& call, const Array& total, const Array& scale, std::size_t bias) {
  const Array product = astype(total, float32) * scale;
  return call.has(bias) ? product + broadcast_to(widened(call.array(bias)), product.shape()) : product;
}

Outputs quantize_and_multiply(const Call& call) {
  return rounded_once(call.dtype(), [&] {
    const Array x = astype(call.array(0), float32);
    const DynamicRange range(x);
    return rescaled(call, byte_matmul(range.centred(x), centred_bytes(call, 1, 3)),
                    range.scale * float_parameter(call, 2), 4);
  });
}

Outputs multiply_to_float(const Call& call) {
  return rounded_once(call.value(2).dtype(), [&] {
    return rescaled(call, byte_matmul(centred_bytes(call, 0, 4), centred_bytes(call, 1, 5)),
                    float_parameter(call, 2) * float_parameter(call, 3), 6);
  });
}

}  // namespace

void add_dynamic_products(Registry& table) {
  table.add("com.microsoft.DynamicQuantizeMatMul", 1, quantize_and_multiply)
      .inputs(3, 5)
      .floats()
      .same_dtype({0, 2, 4});
  table.add("com.microsoft.MatMulIntegerToFloat", 1, multiply_to_float).inputs(4, 7).same_dtype({2, 3, 6});
}

}  // namespace pellucid::onnx
