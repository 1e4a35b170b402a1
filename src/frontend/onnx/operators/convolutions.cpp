// Convolution, its transpose and its relatives.
#include "frontend/onnx/operators/windows.hpp"
#include "pellucid/pellucid.hpp"

namespace pellucid::onnx {
namespace {

/// Shares out the padding that keeps a size, or that gives the size asked for.
std::pair<std::int64_t, std::int64_t> halves_of(std::int64_t total, bool more_after) {
  const std::int64_t half = total / 2;
  return more_after ? std::pair(half, total - half) : std::pair(total - half, half);
}

Shape list_for_axes(const Call& call, std::string_view name, std::size_t count, std::int64_t fallback) {
  constexpr std::int64_t largest = std::int64_t{1} << 30;
  Shape list = call.list(name).value_or(Shape());
  if (list.empty()) list.assign(count, fallback);
  const auto is_sound = [&](std::int64_t each) { return each >= fallback && each <= largest; };
  if (list.size() != count || !std::ranges::all_of(list, is_sound))
    fail(ErrorKind::Value,
         text("{} must be {} numbers of at least {}, not {}", name, count, fallback, to_string(list)));
  return list;
}

Shape kernel_of(const Call& call, const Value& x, const Value& weight) {
  Shape size = spatial_extents(weight);
  if (x.rank() != weight.rank() || call.list("kernel_shape").value_or(size) != size)
    fail(ErrorKind::Value,
         text("the weight {} does not fit {} and the kernel's shape", weight.type_text(), x.type_text()));
  return size;
}

Outputs transposed_convolution(const Call& call) {
  const Shape extents = spatial_extents(call.value(0));
  const Shape size = kernel_of(call, call.value(0), call.value(1));
  Stepping stepping = listed_stepping(call, size.size());
  const Shape extra = list_for_axes(call, "output_padding", size.size(), 0);
  Shape wanted = call.list("output_shape").value_or(Shape());
  if (wanted.size() == size.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty() && (wanted.size() != size.size() || std::ranges::min(wanted) < 0))
    fail(ErrorKind::Value,
         text("the output shape {} does not fit {}", to_string(wanted), call.value(0).type_text()));
  const std::string_view rule = call.choice("auto_pad", "NOTSET");
  for (std::size_t axis = 0; axis < size.size(); ++axis) {
    if (!wanted.empty() || rule.starts_with("SAME")) {
      const std::int64_t whole = (extents[axis] - 1) * stepping.strides[axis] +
                                 (size[axis] - 1) * stepping.dilations[axis] + 1 + extra[axis];
      const std::int64_t total =
          whole - (wanted.empty() ? extents[axis] * stepping.strides[axis] : wanted[axis]);
      stepping.pads[axis] = halves_of(total, rule == "SAME_UPPER" || total < 0);
    }
    stepping.pads[axis].second -= extra[axis];
  }
  return conv_transpose(call.array(0), call.array(1), call.optional_array(2), stepping,
                        call.attribute("group", 1));
}

Outputs columns_to_image(const Call& call) {
  const Value& x = call.value(0);
  const Shape extents = call.integers(1);
  const Shape size = call.integers(2);
  const Stepping stepping = listed_stepping(call, size.size());
  if (x.rank() != 3 || size.empty() || size.size() != extents.size() || std::ranges::min(size) < 1 ||
      std::ranges::max(size) > x.shape()[1])
    fail(ErrorKind::Value, text("{} is not the columns of blocks of {} in an image of {}", x.type_text(),
                                to_string(size), to_string(extents)));
  const int rank = static_cast<int>(size.size());
  const Shape windows = sliding_windows(zeros(extents, x.dtype(), call.device()), size, stepping).shape();
  Shape shape = {x.shape()[0], -1};
  shape.insert(shape.end(), size.begin(), size.end());
  shape.insert(shape.end(), windows.begin(), windows.begin() + rank);
  return sum_windows(
      moveaxis(reshape(x.array(), shape), axes_from(2, rank + 2), axes_from(rank + 2, 2 * rank + 2)), extents,
      stepping);
}

Outputs causal_convolution(const Call& call) {
  const Value& x = call.value(0);
  const Value& weight = call.value(1);
  const std::int64_t dilation = call.attribute("dilation", 1);
  if (x.rank() != 3 || weight.rank() != 3 || dilation < 1 ||
      dilation > max_elements / std::max<std::int64_t>(weight.shape()[2], 1))
    fail(ErrorKind::Value,
         text("cannot apply {} to {} with a dilation of {}", weight.type_text(), x.type_text(), dilation));
  const Shape history = {x.shape()[0], x.shape()[1], (weight.shape()[2] - 1) * dilation};
  const Value whole = concat(
      {call.has(3) ? call.shaped(3, history) : zeros(history, x.dtype(), call.device()), x.array()}, 2);
  const Array output = x.size() == 0 ? x.array() : rounded_once(x.dtype(), [&] {
    const Array plain = conv(widened(whole.array()), widened(weight.array()), call.optional_array(2),
                             {{}, {dilation}}, x.shape()[1]);
    return call.choice("activation", "none") == "none" ? plain : silu(plain);
  });
  return std::vector<Value>{output, whole.sliced(2, x.shape()[2], history[2])};
}

}  // namespace

Shape spatial_extents(const Value& image) {
  if (image.rank() < 3)
    fail(ErrorKind::Value,
         text("expected a batch, channels and further axes, but this is {}", image.type_text()));
  return {image.shape().begin() + 2, image.shape().end()};
}

Stepping listed_stepping(const Call& call, std::size_t rank) {
  Stepping stepping{list_for_axes(call, "strides", rank, 1), list_for_axes(call, "dilations", rank, 1)};
  const Shape pads = call.choice("auto_pad", "NOTSET") == "NOTSET" ? list_for_axes(call, "pads", 2 * rank, 0)
                                                                   : Shape(2 * rank);
  for (std::size_t axis = 0; axis < rank; ++axis) stepping.pads.emplace_back(pads[axis], pads[rank + axis]);
  return stepping;
}

Stepping stepping_of(const Call& call, const Shape& extents, const Shape& size) {
  if (size.size() != extents.size() || std::ranges::min(size) < 1 || std::ranges::max(size) > 1 << 30)
    fail(ErrorKind::Value,
         text("a window of {} does not suit an image of {}", to_string(size), to_string(extents)));
  Stepping stepping = listed_stepping(call, size.size());
  const std::string_view rule = call.choice("auto_pad", "NOTSET");
  for (std::size_t axis = 0; rule.starts_with("SAME") && axis < size.size(); ++axis) {
    const std::int64_t stride = stepping.strides[axis];
    const std::int64_t needed =
        (extents[axis] - 1) / stride * stride + (size[axis] - 1) * stepping.dilations[axis] + 1;
    stepping.pads[axis] = halves_of(std::max<std::int64_t>(needed - extents[axis], 0), rule == "SAME_UPPER");
  }
  return stepping;
}

Operator& with_window_attributes(Operator& row) {
  return row.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"})
      .list("dilations")
      .list("pads")
      .list("strides")
      .list("kernel_shape");
}

Stepping convolution_stepping(const Call& call, const Array& x, const Array& weight) {
  return stepping_of(call, spatial_extents(x), kernel_of(call, x, weight));
}

Array convolved(const Call& call, const Array& x, const Array& weight, const Array& bias) {
  return conv(x, weight, bias, convolution_stepping(call, x, weight), call.attribute("group", 1));
}

void add_convolutions(Registry& table) {
  const auto add = [&table](const char* name, Operator::Run run) -> Operator& {
    return with_window_attributes(table.add(name, 1, std::move(run)))
        .inputs(2, 3)
        .same_dtype()
        .floats()
        .integer("group");
  };
  add("Conv",
      [](const Call& call) { return convolved(call, call.array(0), call.array(1), call.optional_array(2)); });
  add("ConvTranspose", transposed_convolution).list("output_padding").list("output_shape");
  table.add("Col2Im", 18, columns_to_image).inputs(3).list("dilations").list("pads").list("strides");
  table.add("CausalConvWithState", 27, causal_convolution)
      .inputs(2, 4)
      .outputs(2)
      .same_dtype()
      .floats()
      .integer("dilation")
      .choice("activation", {"none", "silu", "swish"});
}

}  // namespace pellucid::onnx
