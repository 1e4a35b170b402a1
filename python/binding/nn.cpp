// Neural-network operations. One `publish` here is all that a new one needs on the Python side.
#include "define.hpp"

namespace pellucid::python {
namespace {

using Parameter = std::optional<Array>;

Array gelu_by_name(const Operand& x, std::string_view form) {
  if (form != "none" && form != "tanh")
    throw Error(ErrorKind::Value,
                "approximate must be one of 'none', 'tanh', not '" + std::string(form) + "'");
  return gelu(x, form == "tanh" ? GeluForm::Tanh : GeluForm::Exact);
}

Array normalize_layer(const Operand& x, const Parameter& weight, const Parameter& bias, double epsilon,
                      const Axes& axes) {
  return layer_norm(x, weight.value_or(Array()), bias.value_or(Array()), epsilon, axes);
}

/// One number stands for that along every spatial axis.
Shape for_each_axis(const char* name, Shape list, const Operand& image) {
  const int rank = image.is_scalar() ? 0 : image.array().ndim();
  if (rank < 3)
    throw Error(ErrorKind::Value,
                "x needs a batch, channels and spatial axes, but has " + std::to_string(rank) + " axes");
  if (list.size() == 1) list.resize(rank - 2, list.front());
  if (std::ssize(list) != rank - 2)
    throw Error(ErrorKind::Value, std::string(name) + " must be one number, or one for each of " +
                                      std::to_string(rank - 2) + " spatial axes, but is " + to_string(list));
  return list;
}

Stepping stepping_of(const Operand& x, const Shape& stride, const Shape& padding, const Shape& dilation) {
  Stepping stepping{for_each_axis("stride", stride, x), for_each_axis("dilation", dilation, x)};
  for (const std::int64_t width : for_each_axis("padding", padding, x)) {
    if (width < 0)
      throw Error(ErrorKind::Value, "padding cannot be negative, but is " + std::to_string(width));
    stepping.pads.emplace_back(width, width);
  }
  return stepping;
}

Array convolve(const Operand& x, const Array& weight, const Parameter& bias, const Shape& stride,
               const Shape& padding, const Shape& dilation, std::int64_t groups) {
  return conv(x, weight, bias.value_or(Array()), stepping_of(x, stride, padding, dilation), groups);
}

Array convolve_transposed(const Operand& x, const Array& weight, const Parameter& bias, const Shape& stride,
                          const Shape& padding, const Shape& output_padding, std::int64_t groups,
                          const Shape& dilation) {
  Stepping stepping = stepping_of(x, stride, padding, dilation);
  for (std::size_t axis = 0; const std::int64_t extra : for_each_axis("output_padding", output_padding, x)) {
    if (extra < 0)
      throw Error(ErrorKind::Value, "output_padding cannot be negative, but is " + std::to_string(extra));
    stepping.pads[axis++].second -= extra;
  }
  return conv_transpose(x, weight, bias.value_or(Array()), stepping, groups);
}

Array pool_maxima(const Operand& x, const Shape& kernel_size, const std::optional<Shape>& stride,
                  const Shape& padding, const Shape& dilation, bool ceil_mode) {
  const Shape size = for_each_axis("kernel_size", kernel_size, x);
  const Stepping stepping = stepping_of(x, stride.value_or(size), padding, dilation);
  return max_pool(x, size, ceil_mode ? with_last_window(x.array(), size, stepping) : stepping);
}

Array pool_means(const Operand& x, const Shape& kernel_size, const std::optional<Shape>& stride,
                 const Shape& padding, bool ceil_mode, bool count_include_pad) {
  const Shape size = for_each_axis("kernel_size", kernel_size, x);
  const Stepping stepping = stepping_of(x, stride.value_or(size), padding, {1});
  return avg_pool(x, size, ceil_mode ? with_last_window(x.array(), size, stepping) : stepping,
                  count_include_pad ? stepping.pads : PadWidths());
}

}  // namespace

void bind_nn(nb::module_& module) {
  publish(module, "gelu", gelu_by_name, "x, /, approximate='none'", "`approximate` is 'none' or 'tanh'.");
  publish(module, "softmax", softmax, "x, /, axis=-1");
  publish(module, "log_softmax", log_softmax, "x, /, axis=-1");
  publish<Call::Computes>(module, "logsumexp", logsumexp, "x, /, axis=None, keepdims=False");
  publish(module, "layer_norm", normalize_layer, "x, /, weight=None, bias=None, eps=1e-5, axis=-1",
          "Normalises over `axis`, then scales and shifts.");
  publish(
      module, "rms_norm",
      +[](const Operand& x, const Parameter& weight, double epsilon, const Axes& axes) {
        return rms_norm(x, weight.value_or(Array()), epsilon, axes);
      },
      "x, /, weight=None, eps=1e-5, axis=-1",
      "Divides by the root of the mean square over `axis`, then scales.");
  publish(module, "conv", convolve, "x, weight, /, bias=None, stride=1, padding=0, dilation=1, groups=1",
          "A cross-correlation of `x[batch, channels, ...]` with `weight[outputs, channels / groups, ...]`.");
  publish(module, "conv_transpose", convolve_transposed,
          "x, weight, /, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1",
          "The transpose of `conv`, with `weight[channels, outputs / groups, ...]`.");
  publish(
      module, "max_pool", pool_maxima,
      "x, /, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False",
      "The largest in each window of `x[batch, channels, ...]`. The stride defaults to the window's size.");
  publish(module, "avg_pool", pool_means,
          "x, /, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True",
          "The mean of each window of `x[batch, channels, ...]`. The stride defaults to the window's size.");
}

}  // namespace pellucid::python
