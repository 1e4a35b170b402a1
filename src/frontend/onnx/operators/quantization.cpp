// Linear quantisation, products of its integers, and packing them into bits.
#include "frontend/onnx/operators/quantization.hpp"

#include <bit>

#include "frontend/onnx/operators/narrowing.hpp"
#include "frontend/onnx/operators/windows.hpp"
#include "pellucid/pellucid.hpp"

namespace pellucid::onnx {
namespace {

/// A scale or a zero point, shaped to broadcast against `x`: one value, one along `axis`, or one for each
/// block.
Array parameter_for(const Call& call, std::size_t input, const Array& x, std::int64_t given_axis) {
  const Array& values = call.array(input);
  const std::int64_t block = call.attribute("block_size", 0);
  if (block < 0) fail(ErrorKind::Value, text("block_size cannot be {}", block));
  if (values.size() == 1) return reshape(values, {});
  if (block == 0 && values.ndim() != 1) return values;
  const int axis = checked_axis(given_axis, x.ndim());
  if (block == 0) return expand_dims(call.shaped(input, {x.shape()[axis]}), axes_from(1, x.ndim() - axis));
  Shape blocks = x.shape();
  blocks[axis] = count_of_blocks(blocks[axis], block);
  if (values.shape() != blocks) {
    fail(ErrorKind::Value,
         text("for {} with a block_size of {} along axis {}, input {} must be {}, but is {}",
              to_string(x.shape()), block, axis, input, to_string(blocks), to_string(values.shape())));
  }
  return for_each_element(values, axis, block, x.shape()[axis]);
}

/// The input less its zero point, if it has one.
Array centred(const Call& call, std::size_t input, std::size_t zero_point, std::int64_t axis) {
  const DType dtype = is_floating(call.value(input).dtype()) ? float32 : int32;
  const Array x = astype(call.array(input), dtype);
  return call.has(zero_point) ? x - astype(parameter_for(call, zero_point, x, axis), dtype) : x;
}

Outputs quantize(const Call& call) {
  const std::int64_t axis = call.attribute("axis", 1);
  const Array scale = parameter_for(call, 1, call.array(0), axis);
  const DType precision = dtype_of_element_type(call.attribute("precision", 0))
                              .value_or(is_floating(scale.dtype()) ? scale.dtype() : float32);
  const DType dtype = dtype_of_element_type(call.attribute("output_dtype", 0)).value_or(uint8);
  const NarrowType* narrow = call.runner().narrow_output(0);
  const Array zero_point =
      call.has(2) ? parameter_for(call, 2, call.array(0), axis) : zeros({}, dtype, call.device());
  if (call.has(2) && narrow != call.runner().narrow_input(2))
    fail(ErrorKind::Type, "output_dtype must be the type of the zero point");
  const Array scaled = astype(call.array(0), precision) / astype(scale, precision);
  if (narrow == nullptr) return quantized(scaled, zero_point);
  if (narrow->is_float()) return narrowed(call, call.has(2) ? widened(scaled) + zero_point : scaled, *narrow);
  return astype(clip(round(widened(scaled)) + astype(zero_point, float32), narrow->lowest, narrow->largest),
                narrow->holder);
}

Outputs dequantize(const Call& call) {
  const std::int64_t axis = call.attribute("axis", 1);
  return rounded_once(
      dtype_of_element_type(call.attribute("output_dtype", 0)).value_or(call.value(1).dtype()), [&] {
        return astype(centred(call, 0, 2, axis), float32) *
               widened(parameter_for(call, 1, call.array(0), axis));
      });
}

Outputs quantize_dynamically(const Call& call) {
  const Array& x = call.array(0);
  const DynamicRange range(x);
  // The codes fit, and a processor has no vector instruction that saturates a float to a byte.
  return std::vector<Value>{astype(astype(range.centred(x) + range.zero_point, int32), uint8), range.scale,
                            astype(range.zero_point, uint8)};
}

Array integer_convolution(const Call& call, const Array& x, const Array& weight) {
  return byte_conv(x, weight, convolution_stepping(call, x, weight), call.attribute("group", 1));
}

/// For the two operators whose inputs are (a, its scale and zero point, b, likewise, the result's likewise).
Array requantized(const Call& call, const Array& total, int axis_of_a, int axis_of_b) {
  const auto scale = [&](std::size_t input, int axis) {
    return widened(parameter_for(call, input, total, axis));
  };
  return quantized(astype(total, float32) * (scale(1, axis_of_a) * scale(4, axis_of_b) / scale(6, axis_of_a)),
                   parameter_for(call, 7, total, axis_of_a));
}

Outputs quantized_convolution(const Call& call) {
  Array total = integer_convolution(call, centred(call, 0, 2, 1), centred(call, 3, 5, 0));
  if (call.has(8)) total = total + parameter_for(call, 8, total, 1);
  return requantized(call, total, 1, 1);
}

/// How Pack and Unpack lay codes out: groups of digits make numbers, whose bits are joined.
struct Packing {
  explicit Packing(const Call& call) : digits(call.attribute("group_size", 1)) {
    const std::int64_t bits = call.attribute("bits", 0);
    radix = bits >= 1 && bits <= 8 ? std::int64_t{1} << bits : call.attribute("radix", 0);
    std::int64_t power = 1;
    for (std::int64_t digit = 0; digit < digits || powers.empty(); ++digit) {
      powers.push_back(power);
      if (radix < 2 || radix > 256 || digits < 1 || __builtin_mul_overflow(power, radix, &power))
        fail(ErrorKind::Value, text("cannot pack groups of {} codes in base {}", digits, radix));
    }
    width = std::bit_width(static_cast<std::uint64_t>(power - 1));
  }

  std::int64_t digits;
  std::int64_t radix = 0;
  std::int64_t width = 0;
  std::vector<std::int64_t> powers;
};

/// The last axis, cut or padded with zeros to `count` runs of `length`.
Array in_runs(const Array& x, std::int64_t count, std::int64_t length) {
  PadWidths widths(x.shape().size());
  widths.back().second = std::max<std::int64_t>(count * length - x.shape().back(), 0);
  Shape shape = x.shape();
  shape.back() = count;
  shape.push_back(length);
  return reshape(pad(x, widths)[{ellipsis, Slice{0, count * length}}], shape);
}

Array run_together(const Array& x) {
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  shape.back() *= x.shape().back();
  return reshape(x, shape);
}

/// Regroups numbers of `from` bits along the last axis into `count` numbers of `to` bits.
Array regrouped(const Call& call, const Array& x, std::int64_t from, std::int64_t to, std::int64_t count) {
  const Array bits = run_together((expand_dims(x, -1) >> call.positions(from, 0)) & 1);
  return sum(in_runs(bits, count, to) << call.positions(to, 0), -1);
}

Outputs pack_codes(const Call& call) {
  const Packing packing(call);
  const DType word = dtype_of_element_type(call.attribute("output_type", 0)).value_or(uint8);
  const auto word_bits = static_cast<std::int64_t>(8 * size_of(word));
  const Array codes = moveaxis(astype(call.array(0), int64), call.axis(-1), -1);
  const std::int64_t groups = (codes.shape().back() + packing.digits - 1) / packing.digits;
  const Array numbers = sum(
      in_runs(codes, groups, packing.digits) * array(packing.powers, {packing.digits}, call.device()), -1);
  return moveaxis(astype(regrouped(call, numbers, packing.width, word_bits,
                                   (groups * packing.width + word_bits - 1) / word_bits),
                         word),
                  -1, call.axis(-1));
}

Outputs unpack_codes(const Call& call) {
  const Packing packing(call);
  const std::int64_t count = call.integer(1);
  if (count < 0 || count > max_elements) fail(ErrorKind::Value, text("cannot unpack {} codes", count));
  const Array words = moveaxis(astype(call.array(0), int64), call.axis(-1), -1);
  const Array numbers = regrouped(call, words, static_cast<std::int64_t>(8 * size_of(call.dtype())),
                                  packing.width, (count + packing.digits - 1) / packing.digits);
  const Array codes =
      floor_divide(expand_dims(numbers, -1), array(packing.powers, {packing.digits}, call.device())) %
      packing.radix;
  return moveaxis(astype(run_together(codes)[{ellipsis, Slice{0, count}}], uint8), -1, call.axis(-1));
}

}  // namespace

std::int64_t count_of_blocks(std::int64_t extent, std::int64_t block) {
  return extent / block + (extent % block != 0 ? 1 : 0);
}

Array for_each_element(const Array& values, int axis, std::int64_t block, std::int64_t extent) {
  return Value(repeat(values, std::min(block, extent), axis)).sliced(axis, 0, extent).array();
}

Array quantized(const Array& scaled, const Array& zero_point) {
  constexpr double beyond = 1e6;
  const DType dtype = zero_point.dtype();
  const Array centre = astype(zero_point, float32);
  const Array shifted = round(widened(scaled)) + centre;
  if (size_of(dtype) >= 4) return astype(shifted, dtype);
  // The cast makes a note of what saturates. But where zero is the lowest code, that is the work of a Relu,
  // which quantisers leave out.
  const int lowest = is_signed_integer(dtype) ? -(1 << (8 * size_of(dtype) - 1)) : 0;
  return astype(clip(shifted, where(zero_point == lowest, centre, -beyond), beyond), dtype);
}

Array float_parameter(const Call& call, std::size_t input) {
  return astype(call.value(input).size() == 1 ? call.single(input).array() : call.array(input), float32);
}

Array centred_bytes(const Call& call, std::size_t input, std::size_t zero_point) {
  const Value& codes = call.value(input);
  if (codes.dtype() != int8 && codes.dtype() != uint8)
    fail(ErrorKind::Type, text("input {} must be int8 or uint8, but is {}", input, codes.type_text()));
  const Array x = astype(codes.array(), float32);
  return call.has(zero_point) ? x - broadcast_to(float_parameter(call, zero_point), x.shape()) : x;
}

DynamicRange::DynamicRange(const Array& x) {
  const Array low = x.size() == 0 ? zeros({}, float32, x.device()) : minimum(min(x), 0);
  const Array high = x.size() == 0 ? low : maximum(max(x), 0);
  scale = where(high == low, 1, (high - low) / 255);
  zero_point = round(clip(-low / scale, 0, 255));
}

Array DynamicRange::centred(const Array& x) const {
  return clip(round(x / scale) + zero_point, 0, 255) - zero_point;
}

void add_quantization(Registry& table) {
  const auto add_linear = [&table](const std::string& name, std::int64_t since,
                                   Operator::Run run) -> Operator& {
    return table.add(name, since, std::move(run))
        .inputs(2, 3)
        .integer("axis")
        .integer("block_size")
        .element_type("output_dtype");
  };
  // ONNX Runtime's quantiser writes its own pair for types that the model's opset lacks.
  for (const auto& [domain, since] : {std::pair<std::string, int>("", 10), {"com.microsoft.", 1}}) {
    add_linear(domain + "QuantizeLinear", since, quantize)
        .or_narrow()
        .integer("saturate")
        .element_type("precision");
    add_linear(domain + "DequantizeLinear", since, dequantize);
  }
  table.add("DynamicQuantizeLinear", 11, quantize_dynamically).outputs(3).floats();
  table
      .add("MatMulInteger", 10,
           [](const Call& call) { return byte_matmul(centred(call, 0, 2, -2), centred(call, 1, 3, -1)); })
      .inputs(2, 4);
  table
      .add("QLinearMatMul", 10,
           [](const Call& call) {
             return requantized(call, byte_matmul(centred(call, 0, 2, -2), centred(call, 3, 5, -1)), -2, -1);
           })
      .inputs(8);
  const auto add_convolution = [&table](const char* name, Operator::Run run) -> Operator& {
    return with_window_attributes(table.add(name, 10, std::move(run))).integer("group");
  };
  add_convolution("ConvInteger", [](const Call& call) {
    return integer_convolution(call, centred(call, 0, 2, 1), centred(call, 1, 3, 0));
  }).inputs(2, 4);
  add_convolution("QLinearConv", quantized_convolution).inputs(8, 9);
  const auto add_packing = [&table](const char* name, Operator::Run run) -> Operator& {
    return table.add(name, 29, std::move(run))
        .integer("axis")
        .integer("bits")
        .integer("group_size")
        .integer("radix");
  };
  add_packing("Pack", pack_codes).element_type("output_type");
  add_packing("Unpack", unpack_codes).inputs(2);
}

}  // namespace pellucid::onnx
