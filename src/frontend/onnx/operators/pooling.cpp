// Operators that combine the elements of each window.
#include <algorithm>

#include "frontend/onnx/operators/windows.hpp"
#include "pellucid/pellucid.hpp"
#include "pellucid/scope.hpp"

namespace pellucid::onnx {
namespace {

class Pool {
 public:
  explicit Pool(const Call& call)
      : extents(spatial_extents(call.value(0))),
        size(*call.list("kernel_shape")),
        declared(stepping_of(call, extents, size)),
        stepping(declared) {
    if (call.flag("ceil_mode") && call.choice("auto_pad", "NOTSET") == "NOTSET")
      stepping = with_last_window(call.array(0), size, declared);
  }

  Array windows(const Array& x, Scalar padding) const { return sliding_windows(x, size, stepping, padding); }

  Shape extents;
  Shape size;
  Stepping declared;
  Stepping stepping;
};

/// Where each window's first maximum lies in the flattened input.
Array positions_of_maxima(const Call& call, const Pool& pool, const Array& maxima) {
  const Array& x = call.array(0);
  const Array windows = pool.windows(x, 0);
  const int rank = static_cast<int>(pool.size.size());
  std::vector<int> order = axes_from(0, x.ndim());
  if (call.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  const Array numbers = permute_dims(
      reshape(arange(0, x.size(), 1, int64, call.device()), permute_dims(x, order).shape()), order);
  Shape flat = maxima.shape();
  flat.push_back(element_count(pool.size));
  const Array places = pool.windows(numbers, -1);
  const Array peak = expand_dims(maxima, axes_from(x.ndim(), x.ndim() + rank));
  const Array chosen =
      argmax(reshape(((windows == peak) | (windows != windows)) & (places >= 0), flat), -1, true);
  return squeeze(take_along_axis(reshape(places, flat), chosen), -1);
}

Outputs maximum_pool(const Call& call) {
  const Pool pool(call);
  const Array maxima = max_pool(call.array(0), pool.size, pool.stepping);
  if (!call.wants(1)) return maxima;
  return std::vector<Value>{maxima, positions_of_maxima(call, pool, maxima)};
}

Outputs average_pool(const Call& call) {
  const Pool pool(call);
  // PyTorch and ONNX Runtime do not count what `ceil_mode` adds. ONNX's case for dilated windows does.
  const bool is_dilated = std::ranges::max(pool.stepping.dilations) > 1;
  const PadWidths& counted = is_dilated ? pool.stepping.pads : pool.declared.pads;
  return avg_pool(call.array(0), pool.size, pool.stepping,
                  call.flag("count_include_pad") ? counted : PadWidths());
}

Array p_norm(const Call& call, const std::function<Array(const Array&)>& total) {
  const auto order = static_cast<double>(call.attribute("p", 2));
  return rounded_once(call.dtype(),
                      [&] { return pow(total(pow(abs(widened(call.array(0))), order)), 1 / order); });
}

Outputs lp_pool(const Call& call) {
  const Pool pool(call);
  return p_norm(
      call, [&](const Array& x) { return sum(pool.windows(x, 0), axes_from(x.ndim(), 2 * x.ndim() - 2)); });
}

Outputs max_unpool(const Call& call) {
  const Value& x = call.value(0);
  const Shape size = *call.list("kernel_shape");
  const Stepping stepping = stepping_of(call, spatial_extents(x), size);
  Shape shape = x.shape();
  for (std::size_t axis = 0; axis < size.size(); ++axis)
    shape[axis + 2] = (shape[axis + 2] - 1) * stepping.strides[axis] + size[axis] -
                      stepping.pads[axis].first - stepping.pads[axis].second;
  // The indices count in the shape that is asked for.
  Array result = zeros(call.has(2) ? call.integers(2) : shape, x.dtype(), call.device());
  set(ravel(result), {call.shaped(1, x.shape())}, x.array());
  return result;
}

Outputs local_response_normalization(const Call& call) {
  const std::int64_t size = call.attribute("size", 1);
  if (size < 1) fail(ErrorKind::Value, text("size must be positive, but is {}", size));
  spatial_extents(call.value(0));
  return rounded_once(call.dtype(), [&] {
    const Array x = widened(call.array(0));
    const Array squares =
        sliding_windows(moveaxis(square(x), 1, -1), {size}, {.pads = {{(size - 1) / 2, size / 2}}});
    const Array total = moveaxis(sum(squares, -1), -1, 1);
    return x / pow(call.real("bias", 1) + Composite::watch_divisor(total) *
                                              (call.real("alpha", 1e-4F) / static_cast<double>(size)),
                   call.real("beta", 0.75F));
  });
}

}  // namespace

void add_pooling(Registry& table) {
  const auto add = [&table](const char* name, int since, Operator::Run run) -> Operator& {
    return with_window_attributes(table.add(name, since, std::move(run))).required().integer("ceil_mode");
  };
  add("AveragePool", 1, average_pool).floats().integer("count_include_pad");
  add("LpPool", 2, lp_pool).floats().integer("p");
  add("MaxPool", 1, maximum_pool).outputs(2).integer("storage_order");
  add("MaxUnpool", 9, max_unpool).inputs(2, 3);
  table
      .add("GlobalLpPool", 2,
           [](const Call& call) {
             return p_norm(call, [](const Array& x) { return sum(x, axes_from(2, x.ndim()), true); });
           })
      .floats()
      .integer("p");
  table.add("LRN", 1, local_response_normalization)
      .floats()
      .real("alpha")
      .real("beta")
      .real("bias")
      .integer("size")
      .required();
}

}  // namespace pellucid::onnx
