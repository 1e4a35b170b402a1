// Lanes lie along the outputs, and a thread makes a run of neighbouring places along the last axis. Their
// windows overlap, so it loads each element once for all of them.
#include "device/thin_convolution.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/builder.hpp"
#include "compiler/schedule/rows.hpp"
#include "core/convolution.hpp"
#include "core/scalar_math.hpp"
#include "device/generated_routine.hpp"

namespace pellucid::device {
namespace {

struct ThinForm {
  Convolution convolution;
  DType dtype;
  bool has_bias;
  int lanes = 1;
  std::int64_t run = 1;       ///< The places of a thread.
  std::int64_t unrolled = 1;  ///< The taps along the last axis that one turn of the loops takes.

  const Convolution::Axis& last() const { return convolution.axes.back(); }
  std::int64_t packs() const { return convolution.outputs() / lanes; }
  std::int64_t runs_in_line() const { return schedule::divide_up(last().places(), run); }
  std::int64_t runs() const {
    return element_count(convolution.result_shape()) / convolution.outputs() / last().places() *
           runs_in_line();
  }
};

ThinForm form_of(const CallSignature& call, const Capabilities& capabilities) {
  constexpr std::int64_t most_unrolled = 15;
  constexpr std::int64_t threads_to_fill_gpu = 1 << 15;
  ThinForm form{Convolution::from(call.attributes), call.dtype, call.operands.size() > 2};
  form.unrolled = form.last().size <= most_unrolled ? form.last().size : 1;
  const bool is_depthwise = form.convolution.is_depthwise();
  // Registers bound a wide window of a depthwise one, whose elements are vectors, and memory a narrow window.
  const int widest = std::min(capabilities.is_gpu() && is_depthwise && form.unrolled > 3 ? 4 : 8,
                              capabilities.vector_bytes / static_cast<int>(size_of(call.dtype)));
  for (const int lanes : {4, 8}) {
    if (lanes <= widest && (is_depthwise ? form.convolution.groups : form.convolution.width) % lanes == 0)
      form.lanes = lanes;
  }
  const bool is_crowded = capabilities.is_gpu() && is_depthwise && form.lanes == 8;
  form.run = is_crowded ? 4 : form.last().places() % 8 == 0 ? 8 : 7;
  while (capabilities.is_gpu() && form.run > 1 && form.runs() * form.packs() < threads_to_fill_gpu)
    form.run = (form.run + 1) / 2;
  return form;
}

class ThinWriter : ir::Builder {
 public:
  using Value = ir::Value;

  /// `scalars` gets the arguments that follow the buffers.
  ThinWriter(ir::Kernel& kernel, const ThinForm& form, const Capabilities& capabilities,
             std::vector<std::uint64_t>& scalars)
      : Builder(kernel, form.lanes),
        form_(form),
        capabilities_(capabilities),
        index_(capabilities.is_gpu() ? int32 : int64),
        wide_(is_half(form.dtype) ? float32 : form.dtype),
        scalars_(scalars) {
    kernel.group_size = std::min(capabilities.group_size, 128);
    for (int buffer = 0; buffer < (form.has_bias ? 4 : 3); ++buffer) add_buffer({form.dtype});
  }

  void write() {
    channels_ = argument(form_.convolution.channels());
    outputs_ = is_depthwise() ? channels_ : argument(form_.convolution.outputs());
    rest_ = group_id(index_);
    if (capabilities_.is_gpu()) {
      rest_ = add(with(Primitive::Multiply, rest_, kernel().group_size), thread_id(index_));
      begin_if(less(rest_, argument(form_.runs() * form_.packs())));
      output_ = with(Primitive::Multiply, take(form_.packs()), form_.lanes);
    }
    const std::vector<Convolution::Axis>& axes = form_.convolution.axes;
    places_.assign(axes.size(), with(Primitive::Multiply, take(form_.runs_in_line()), form_.run));
    const Value line = rest_;
    for (std::size_t axis = axes.size() - 1; axis-- > 0;) places_[axis] = take(axes[axis].places());
    if (!capabilities_.is_gpu()) output_ = begin_for(number(0), outputs_, number(form_.lanes));
    if (!is_depthwise()) {
      depth_ = argument(form_.convolution.depth);
      width_ = argument(form_.convolution.width);
      group_ = quotient(output_, width_, form_.convolution.width);
    }

    for (std::int64_t place = 0; place < form_.run; ++place) sums_.push_back(variable(zeros(wide_)));
    add_taps(0, rest_, number(0), ir::none);
    store_sums(line);
    end();
  }

 private:
  Value number(std::int64_t value) { return constant(value, index_); }
  Value zeros(DType dtype) { return splat(constant(0, dtype)); }

  Value argument(std::int64_t value, std::optional<DType> dtype = std::nullopt) {
    scalars_.push_back(to_bits(value, dtype.value_or(index_)));
    return parameter(add_parameter(dtype.value_or(index_)));
  }

  bool is_depthwise() const { return form_.convolution.is_depthwise(); }

  /// `divisor` is the argument that holds `extent`.
  Value quotient(Value whole, Value divisor, std::int64_t extent) {
    if (index_ != int32) return apply(Primitive::Divide, whole, divisor);
    const ir::Reciprocal reciprocal(extent);
    const Value multiplier = argument(reciprocal.multiplier, uint32);
    return divide_by_reciprocal(whole, multiplier, argument(reciprocal.shift, uint32));
  }

  /// The next coordinate out of the thread's number.
  Value take(std::int64_t extent) {
    const Value divisor = argument(extent);
    const Value whole = std::exchange(rest_, quotient(rest_, divisor, extent));
    return subtract(whole, multiply(rest_, divisor));
  }

  ir::Access pack_at(Value index) {
    return form_.lanes == 1 ? ir::Access{index}
                            : ir::Access{index, number(1), ir::none, capabilities_.is_gpu()};
  }
  /// The thread's outputs in one row of a buffer.
  ir::Access pack_in(Value row) { return pack_at(add(multiply(row, outputs_), output_)); }

  ir::Access weights_of(Value tap, Value channel) {
    if (is_depthwise()) return pack_in(tap);
    const Value taps = add(multiply(group_, number(form_.convolution.taps())), tap);
    const Value row = add(multiply(taps, depth_), channel);
    return pack_at(add(multiply(subtract(row, group_), width_), output_));
  }

  Value is_within(Value position, Value extent) {
    const DType word = index_ == int32 ? uint32 : uint64;
    return less(cast(position, word), cast(extent, word));
  }

  /// `pixel` and `tap` are numbered as far as the axes before this one go.
  void add_taps(std::size_t number_of_axis, Value pixel, Value tap, Value is_inside) {
    const Convolution::Axis& axis = form_.convolution.axes[number_of_axis];
    const bool is_last = number_of_axis + 1 == places_.size();
    const Value extent = argument(axis.extent);
    const Value start =
        subtract(multiply(places_[number_of_axis], argument(axis.stride)), argument(axis.before));
    const bool loops = !is_last || form_.unrolled != axis.size;
    const Value turn = loops ? begin_for(number(0), number(axis.size), number(1)) : number(0);
    const Value position = add(start, multiply(turn, argument(axis.dilation)));
    pixel = multiply(pixel, extent);
    tap = add(multiply(tap, number(axis.size)), turn);
    if (is_last) {
      add_line(pixel, position, extent, tap, is_inside);
    } else {
      // Outside the image nothing is loaded, but the arithmetic must not overflow.
      const Value fits = is_within(position, extent);
      add_taps(number_of_axis + 1, add(pixel, select(fits, position, number(0))), tap, both(is_inside, fits));
    }
    if (loops) end();
  }

  void add_line(Value first_pixel, Value start, Value extent, Value first_tap, Value is_inside) {
    // By their distance from the start, the places and taps that meet each element.
    std::map<std::int64_t, std::vector<std::pair<std::int64_t, std::int64_t>>> uses;
    std::vector<Value> weights;
    const Value channel = is_depthwise() ? ir::none : begin_for(number(0), depth_, number(1), ir::Unlikely);
    for (std::int64_t tap = 0; tap < form_.unrolled; ++tap) {
      weights.push_back(load(1, weights_of(add(first_tap, number(tap)), channel)));
      for (std::int64_t place = 0; place < form_.run; ++place)
        uses[place * form_.last().stride + tap * form_.last().dilation].emplace_back(place, tap);
    }
    const Value limit = is_inside == ir::none ? extent : select(is_inside, extent, number(0));
    const auto element_at = [&](std::int64_t distance) {
      const Value position = add(start, number(distance));
      const Value element = variable(is_depthwise() ? zeros(form_.dtype) : constant(0, form_.dtype));
      begin_if(is_within(position, limit));
      const Value pixel = add(first_pixel, position);
      set(element, load(0, is_depthwise() ? pack_in(pixel)
                                          : ir::Access{add(multiply(pixel, channels_),
                                                           add(multiply(group_, depth_), channel))}));
      end();
      return element;
    };
    // A GPU has them all in flight at once, and the CPU has too few registers for that.
    std::map<std::int64_t, Value> early;
    for (const auto& [distance, meetings] : uses)
      early[distance] = capabilities_.is_gpu() ? element_at(distance) : ir::none;
    for (Value& weight : weights) weight = cast(weight, wide_);
    for (const auto& [distance, meetings] : uses) {
      const Value element =
          splat(cast(get(capabilities_.is_gpu() ? early[distance] : element_at(distance)), wide_));
      for (const auto& [place, tap] : meetings)
        set(sums_[place], plus_product(get(sums_[place]), element, weights[tap]));
    }
    if (!is_depthwise()) end();
  }

  Value plus_product(Value sum, Value a, Value b) {
    if (capabilities_.fuses_products)
      return append({ir::Op::MultiplyAdd, type_of(sum), {a, b, sum, ir::none}});
    return apply(Primitive::Add, sum, apply(Primitive::Multiply, a, b));
  }

  void store_sums(Value line) {
    const Value bias = form_.has_bias ? cast(load(2, pack_in(number(0))), wide_) : ir::none;
    const Value places = argument(form_.last().places());
    for (std::int64_t place = 0; place < form_.run; ++place) {
      const Value position = add(places_.back(), number(place));
      const Value sum = form_.has_bias ? apply(Primitive::Add, get(sums_[place]), bias) : get(sums_[place]);
      begin_if(less(position, places));
      store(form_.has_bias ? 3 : 2, pack_in(add(multiply(line, places), position)), cast(sum, form_.dtype));
      end();
    }
  }

  const ThinForm& form_;
  const Capabilities& capabilities_;
  DType index_;
  DType wide_;
  std::vector<std::uint64_t>& scalars_;
  Value channels_ = ir::none;
  Value outputs_ = ir::none;
  Value output_ = ir::none;  ///< The thread's first.
  Value depth_ = ir::none;
  Value width_ = ir::none;
  Value group_ = ir::none;
  Value rest_ = ir::none;
  std::vector<Value> places_;  ///< By axis; along the last, the first of the run.
  std::vector<Value> sums_;
};

/// With a margin for the places past the end of a line.
bool fits_32_bits(const Convolution& convolution) {
  constexpr std::int64_t limit = std::int64_t{1} << 30;
  const auto fits = [](const Convolution::Axis& axis) {
    return axis.before + axis.extent + axis.after + 8 * axis.stride < limit;
  };
  return std::ranges::all_of(convolution.axes, fits) &&
         std::max({element_count(convolution.image_shape()), element_count(convolution.result_shape()),
                   element_count(convolution.filter_shape())}) < limit;
}

}  // namespace

Routine thin_convolution(Backend& backend, const CallSignature& call) {
  const Capabilities& capabilities = backend.capabilities();
  const Convolution convolution = Convolution::from(call.attributes);
  if (!convolution.is_thin() || !is_floating(call.dtype) || capabilities.interprets ||
      std::ranges::any_of(call.operands, [&](const auto& operand) { return operand.dtype != call.dtype; }) ||
      (capabilities.is_gpu() && !fits_32_bits(convolution)))
    return {};
  const ThinForm form = form_of(call, capabilities);
  struct Prepared {
    std::vector<std::uint64_t> scalars;
    std::int64_t groups = 0;
  };
  const auto prepared = std::make_shared<Prepared>();
  const auto make = [form, prepared, &capabilities] {
    std::vector<ir::Kernel> kernels(1);
    prepared->scalars.clear();
    ThinWriter(kernels[0], form, capabilities, prepared->scalars).write();
    prepared->groups = capabilities.is_gpu()
                           ? schedule::divide_up(form.runs() * form.packs(), kernels[0].group_size)
                           : form.runs();
    return kernels;
  };
  const std::int64_t work = element_count(call.shape) * convolution.taps() * convolution.depth;
  const auto run = [prepared, work, &backend](const Programs& programs, std::span<const Address> operands,
                                              Address result) {
    std::vector<std::uint64_t> arguments(operands.begin(), operands.end());
    arguments.push_back(result);
    arguments.insert(arguments.end(), prepared->scalars.begin(), prepared->scalars.end());
    backend.launch(*programs[0], {prepared->groups, arguments, work});
  };
  return generated_routine(make, run);
}

}  // namespace pellucid::device
