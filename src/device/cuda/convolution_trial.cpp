#include "device/cuda/convolution_trial.hpp"

#include <cmath>
#include <limits>

#include "core/convolution.hpp"
#include "core/scalar_math.hpp"

namespace pellucid::device::cuda {
namespace {

// Repeated, they are these in every floating-point type.
constexpr std::uint8_t positive_byte = 0x3c;
constexpr std::uint8_t nan_byte = 0xff;
/// Buffers are aligned to this, and at least so far apart.
constexpr std::size_t trial_gap = 256;

struct Probe {
  Shape index;  ///< In the result, of a group's first output.
  double planted;
};

/// Pads lie beside the corners, and other groups on both sides of one in the middle.
std::vector<Probe> probes_of(const Convolution& convolution) {
  constexpr double inf = std::numeric_limits<double>::infinity();
  Shape last = convolution.result_shape();
  for (std::int64_t& entry : last) --entry;
  last.back() = convolution.groups - 1;
  Shape middle = last;
  for (std::int64_t& entry : middle) entry = (entry + 1) / 2;
  Shape first(last.size());
  Shape mixed = first;
  mixed[last.size() - 2] = last[last.size() - 2];
  std::swap(first.back(), last.back());
  std::vector<Probe> probes = {{first, -inf}, {last, -inf}, {mixed, inf}, {middle, -inf}};
  probes.push_back({middle, std::numeric_limits<double>::quiet_NaN()});
  for (Probe& probe : probes) probe.index.back() *= convolution.width;
  return probes;
}

}  // namespace

bool passes_trial(const CallSignature& call, std::size_t scratch_bytes, const TrialBench& bench) {
  const Convolution convolution = Convolution::from(call.attributes);
  const std::size_t width = size_of(call.dtype);
  std::vector<std::size_t> sizes;
  for (const CallSignature::Operand& operand : call.operands) sizes.push_back(operand.layout.size() * width);
  sizes.insert(sizes.end(), {scratch_bytes, element_count(call.shape) * width});
  std::vector<Address> buffers = {trial_gap};
  for (const std::size_t bytes : sizes)
    buffers.push_back(((buffers.back() + bytes) / trial_gap + 2) * trial_gap);
  const std::shared_ptr<const Address> memory = bench.allocate(buffers.back());
  bench.fill(*memory, nan_byte, buffers.back());
  buffers.pop_back();
  for (Address& buffer : buffers) buffer += *memory;
  const Address result = buffers.back();
  buffers.resize(call.operands.size() + (scratch_bytes > 0 ? 1 : 0));
  bench.fill(buffers[1], positive_byte, sizes[1]);
  if (call.operands.size() > 2) bench.fill(buffers[2], 0, sizes[2]);

  std::vector<std::byte> outputs(convolution.width * width);
  for (const auto& [index, planted] : probes_of(convolution)) {
    const Layout window = convolution.window_of(index);
    const auto fill_window = [&](std::uint8_t byte) {
      for (std::int64_t at = 0; at < window.size(); at += convolution.depth)
        bench.fill(buffers[0] + window.position(at) * width, byte, convolution.depth * width);
    };
    fill_window(0);
    const Bits bits = to_bits(planted, call.dtype);
    if (window.size() > 0)
      bench.upload(buffers[0] + window.position(window.size() / 2) * width, &bits, width);
    bench.run(buffers, result);
    Address place = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis) place = place * call.shape[axis] + index[axis];
    fill_window(nan_byte);
    bench.download(outputs.data(), result + place * width, outputs.size());
    const double wanted = window.size() > 0 ? planted : 0;
    for (std::size_t at = 0; at < outputs.size(); at += width) {
      const auto found = Scalar::load(&outputs[at], call.dtype).as<double>();
      if (std::isnan(wanted) ? !std::isnan(found) : found != wanted) return false;
    }
  }
  return true;
}

}  // namespace pellucid::device::cuda
