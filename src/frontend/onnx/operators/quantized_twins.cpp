// What ONNX Runtime's quantiser and optimiser put in the place of a float operator. Each dequantises its
// operands and runs that operator, and most quantise the result.
#include "frontend/onnx/operators/quantization.hpp"
#include "frontend/onnx/operators/windows.hpp"
#include "pellucid/pellucid.hpp"

namespace pellucid::onnx {
namespace {

/// The version whose pools and reductions take their settings as attributes, as these nodes give them.
constexpr std::int64_t twin_opset = 17;

/// Runs the operator `type` with the node's attributes. An operand that is undefined is left out.
Outputs run_as(const Call& call, const std::string& type, const std::vector<Array>& operands,
               std::int64_t opset = twin_opset) {
  std::vector<Value> values(operands.size());
  std::vector<const Value*> inputs(operands.size());
  for (std::size_t input = 0; input < operands.size(); ++input) {
    if (operands[input].defined()) inputs[input] = &(values[input] = operands[input]);
  }
  const Operator* row = registry().find(type, opset);
  if (row == nullptr) fail(ErrorKind::Value, text("there is no {} in opset {}", type, opset));
  return (*row)(Call(call.node(), opset, call.device(), std::move(inputs), call.runner()));
}

Array result_of(const Call& call, const std::string& type, const std::vector<Array>& operands,
                std::int64_t opset = twin_opset) {
  return run_as(call, type, operands, opset).values[0].array();
}

/// With one scale and zero point, or one for each element of the last axis.
Array dequantized(const Call& call, std::size_t input, std::size_t scale, std::size_t zero_point) {
  const Array codes = centred_bytes(call, input, zero_point);
  return codes * broadcast_to(float_parameter(call, scale), codes.shape());
}

/// Most operators have the scale and the zero point just after the codes.
Array dequantized(const Call& call, std::size_t input) {
  return dequantized(call, input, input + 1, input + 2);
}

/// The zero point follows the scale. Without one, the codes have the dtype of the first input.
Array codes_of_result(const Call& call, const Array& result, std::size_t scale) {
  const Array zero_point =
      call.has(scale + 1) ? call.single(scale + 1).array() : zeros({}, call.dtype(), call.device());
  if (zero_point.dtype() != int8 && zero_point.dtype() != uint8) {
    fail(ErrorKind::Type,
         text("the result's zero point must be int8 or uint8, but is {}", name_of(zero_point.dtype())));
  }
  return quantized(result / widened(call.single(scale).array()), zero_point);
}

Operator::Run twin_of_one(const char* type) {
  return [type](const Call& call) {
    return codes_of_result(call, result_of(call, type, {dequantized(call, 0)}), 3);
  };
}

Operator::Run twin_of_two(const char* type) {
  return [type](const Call& call) {
    return codes_of_result(call, result_of(call, type, {dequantized(call, 0), dequantized(call, 3)}), 6);
  };
}

/// Gives `steps` an image with its channels first, and gives their result the image's own layout.
Array with_channels_first(bool are_last, const Array& image,
                          const std::function<Array(const Array&)>& steps) {
  spatial_extents(image);
  return are_last ? moveaxis(steps(moveaxis(image, -1, 1)), 1, -1) : steps(image);
}

Operator::Run twin_of_pool(const char* type) {
  return [type](const Call& call) {
    const auto pool = [&](const Array& x) { return result_of(call, type, {x}); };
    return codes_of_result(call, with_channels_first(call.flag("channels_last"), dequantized(call, 0), pool),
                           3);
  };
}

Outputs max_pool_with_channels_last(const Call& call) {
  return with_channels_first(true, call.array(0),
                             [&](const Array& x) { return result_of(call, "MaxPool", {x}); });
}

Outputs convolution_in_any_layout(const Call& call) {
  std::vector<Array> operands;
  operands.reserve(call.input_count());
  for (std::size_t input = 0; input < call.input_count(); ++input)
    operands.push_back(call.optional_array(input));
  return with_channels_first(call.flag("channels_last"), call.array(0), [&](const Array& x) {
    operands[0] = x;
    return result_of(call, "QLinearConv", operands);
  });
}

/// Before opset 13 a softmax runs over all the axes from its own on. This node's default is the last in both.
Outputs quantized_softmax(const Call& call) {
  const Array x = dequantized(call, 0);
  const int axis = call.axis(-1);
  const bool is_flat = call.attribute("opset", 0) < 13;
  return codes_of_result(call, softmax(x, is_flat ? axes_from(axis, x.ndim()) : std::vector{axis}), 3);
}

Outputs quantized_concat(const Call& call) {
  if (call.input_count() % 3 != 2)
    fail(ErrorKind::Value, "each of its parts needs codes, a scale and a zero point");
  std::vector<Array> parts;
  for (std::size_t input = 2; input < call.input_count(); input += 3)
    parts.push_back(dequantized(call, input));
  return codes_of_result(call, result_of(call, "Concat", parts), 0);
}

Outputs quantized_where(const Call& call) {
  return codes_of_result(
      call, result_of(call, "Where", {call.array(0), dequantized(call, 1), dequantized(call, 4)}), 7);
}

/// The bias is in the units of the integers' product. Without a scale for it, the result is float32.
Outputs quantized_product(const Call& call) {
  const auto matrix = [&](std::size_t input, std::string_view transposed) {
    if (call.value(input).rank() != 2)
      fail(ErrorKind::Value,
           text("input {} must be a matrix, but is {}", input, call.value(input).type_text()));
    const Array codes = call.flag(transposed) ? matrix_transpose(call.array(input)) : call.array(input);
    const Array centre = broadcast_to(astype(float_parameter(call, input + 2), int32), codes.shape());
    return astype(codes, int32) - centre;
  };
  Array total = byte_matmul(matrix(0, "transA"), matrix(3, "transB"));
  if (call.has(6)) total = total + broadcast_to(call.array(6), total.shape());
  const Array scale = float_parameter(call, 1) * float_parameter(call, 4) * call.real("alpha", 1);
  const Array product = astype(total, float32) * broadcast_to(scale, total.shape());
  return call.has(7) ? codes_of_result(call, product, 7) : product;
}

Outputs quantized_attention(const Call& call) {
  const DType dtype = call.value(2).dtype();
  return run_as(call, "com.microsoft.Attention",
                {astype(dequantized(call, 0, 3, 6), dtype), astype(dequantized(call, 1, 4, 7), dtype),
                 call.array(2), call.optional_array(5), call.optional_array(8)});
}

/// Inputs 2 to 6 are three tables and the norm's two weights. Five scales and five zero points follow the
/// mask.
Outputs quantized_embedding(const Call& call) {
  std::vector<Array> operands = {call.array(0), call.optional_array(1)};
  for (std::size_t input = 2; input < 7; ++input) {
    const bool is_unused = input == 4 && !call.has(1);
    operands.push_back(is_unused ? Array() : dequantized(call, input, input + 6, input + 11));
  }
  operands.push_back(call.optional_array(7));
  return run_as(call, "com.microsoft.EmbedLayerNormalization", operands);
}

}  // namespace

void add_quantized_twins(Registry& table) {
  const auto add = [&table](const char* name, Operator::Run run) -> Operator& {
    return table.add(text("com.microsoft.{}", name), 1, std::move(run));
  };
  add("QLinearAdd", twin_of_two("Add")).inputs(7, 8).same_dtype({0, 2, 3, 5, 7});
  add("QLinearMul", twin_of_two("Mul")).inputs(7, 8).same_dtype({0, 2, 3, 5, 7});
  add("QLinearLeakyRelu", twin_of_one("LeakyRelu")).inputs(4, 5).real("alpha");
  add("QLinearSigmoid", twin_of_one("Sigmoid")).inputs(4, 5);
  add("QLinearSoftmax", quantized_softmax).inputs(5).integer("axis").integer("opset").required();
  add("QLinearConcat", quantized_concat).inputs(5, Operator::any_number).integer("axis").required();
  add("QLinearWhere", quantized_where).inputs(9);
  add("QLinearGlobalAveragePool", twin_of_pool("GlobalAveragePool")).inputs(5).integer("channels_last");
  with_window_attributes(add("QLinearAveragePool", twin_of_pool("AveragePool")))
      .required()
      .inputs(4, 5)
      .integer("ceil_mode")
      .integer("channels_last")
      .integer("count_include_pad");
  with_window_attributes(add("NhwcMaxPool", max_pool_with_channels_last)).required().integer("ceil_mode");
  with_window_attributes(add("QLinearConv", convolution_in_any_layout))
      .inputs(8, 9)
      .integer("group")
      .integer("channels_last");
  add("QGemm", quantized_product).inputs(6, 9).real("alpha").integer("transA").integer("transB");
  add("QAttention", quantized_attention)
      .inputs(5, 9)
      .outputs(2)
      .real("scale")
      .real("mask_filter_value")
      .integer("unidirectional")
      .only_default("do_rotary", 0)
      .only_default("past_present_share_buffer", 0)
      .integer("num_heads")
      .required();
  add("QEmbedLayerNormalization", quantized_embedding)
      .inputs(18)
      .outputs(2)
      .real("epsilon")
      .integer("mask_index_type");
}

}  // namespace pellucid::onnx
