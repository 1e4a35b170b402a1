// The trial that cuDNN's engines must pass, on convolutions by the host with and without their known flaws.
#include "device/cuda/convolution_trial.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/convolution.hpp"
#include "device/host_backend.hpp"

namespace pellucid::test {
namespace {

using device::Address;
using device::host_pointer;

enum class Flaw : std::uint8_t { None, PadsGroups, MasksPadsByZero, LosesMinusInf, LosesNan, ReadsScratch };

/// Along one axis.
void convolve_with(Flaw flaw, const Convolution& convolution, std::span<const Address> operands,
                   Address result) {
  const Convolution::Axis& axis = convolution.axes[0];
  const auto* const filter = host_pointer<const float>(operands[1]);
  for (std::int64_t element = 0; element < element_count(convolution.result_shape()); ++element) {
    const Shape index = unravel(element, convolution.result_shape());
    const float* const image = host_pointer<const float>(operands[0]) +
                               index[0] * axis.extent * convolution.channels() +
                               index[2] / convolution.width * convolution.depth;
    float sum = host_pointer<const float>(operands[2])[index[2]];
    for (std::int64_t tap = 0; tap < axis.size; ++tap) {
      const std::int64_t position = index[1] * axis.stride + tap * axis.dilation - axis.before;
      if (position < 0 || position >= axis.extent) {
        if (flaw == Flaw::MasksPadsByZero) sum += 0 * image[0];
        continue;
      }
      const float* const pixel = image + position * convolution.channels();
      for (std::int64_t channel = 0; channel < convolution.depth; ++channel)
        sum += pixel[channel] * filter[(index[2] * axis.size + tap) * convolution.depth + channel];
      if (flaw == Flaw::PadsGroups) sum += 0 * pixel[convolution.depth];
    }
    if (flaw == Flaw::ReadsScratch) sum += 0 * *host_pointer<const float>(operands[3]);
    if (flaw == Flaw::LosesMinusInf) sum = std::max(sum, -3e38F);
    host_pointer<float>(result)[element] = flaw == Flaw::LosesNan && std::isnan(sum) ? 0 : sum;
  }
}

bool passes_with(Flaw flaw, const Convolution::Axis& axis) {
  const Convolution convolution{2, {axis}, 3, 5, 2};
  CallSignature call{OperationId::Conv, convolution.attributes(), {}, float32, convolution.result_shape()};
  for (const Shape& shape :
       {convolution.image_shape(), convolution.filter_shape(), Shape{convolution.outputs()}})
    call.operands.push_back({float32, Layout::row_major(shape)});
  std::vector<float> memory;
  const device::cuda::TrialBench bench{
      [&](std::size_t bytes) {
        memory.resize(bytes / sizeof(float));
        return std::make_shared<const Address>(reinterpret_cast<Address>(memory.data()));
      },
      [](Address place, std::uint8_t byte, std::size_t bytes) {
        std::memset(host_pointer<char>(place), byte, bytes);
      },
      [](Address place, const void* source, std::size_t bytes) {
        std::memcpy(host_pointer<char>(place), source, bytes);
      },
      [](void* copy, Address place, std::size_t bytes) {
        std::memcpy(copy, host_pointer<char>(place), bytes);
      },
      [&](std::span<const Address> operands, Address result) {
        convolve_with(flaw, convolution, operands, result);
      }};
  return device::cuda::passes_trial(call, sizeof(float), bench);
}

TEST(ConvolutionTrial, PassesASoundRoutineAndNoFlawedOne) {
  // The second has windows that skip every other element, and the third some that are all pads.
  for (const Convolution::Axis& axis :
       {Convolution::Axis{9, 3, 1, 1, 1, 1}, {8, 3, 2, 2, 1, 1}, {4, 2, 1, 1, 3, 2}}) {
    EXPECT_TRUE(passes_with(Flaw::None, axis));
    for (const Flaw flaw :
         {Flaw::PadsGroups, Flaw::MasksPadsByZero, Flaw::LosesMinusInf, Flaw::LosesNan, Flaw::ReadsScratch})
      EXPECT_FALSE(passes_with(flaw, axis)) << static_cast<int>(flaw) << " with an extent of " << axis.extent;
  }
}

}  // namespace
}  // namespace pellucid::test
