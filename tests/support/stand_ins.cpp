// Devices that stand in for hardware which this machine may lack.
#include <cstdlib>

#include "codegen/codegen.hpp"
#include "device/cpu/cpu_backend.hpp"
#include "device/cuda/cuda_backend.hpp"
#include "device/cuda/nvrtc.hpp"
#include "device/reference/reference_backend.hpp"
#include "runtime/engine.hpp"
#include "support/support.hpp"

#ifdef PELLUCID_HAS_VULKAN
#include "device/vulkan/context.hpp"
#include "device/vulkan/vulkan_backend.hpp"
#endif

namespace pellucid::test {
namespace {

constexpr int architecture = 90;

Capabilities gpu_capabilities() {
  Capabilities capabilities = device::cuda::capabilities_for(architecture);
  capabilities.host_memory = true;
  return capabilities;
}

/// Interprets the kernels that a GPU would get, and also has NVRTC build them if it is installed.
class SimulatedGpu : public device::ReferenceBackend {
 public:
  SimulatedGpu() : ReferenceBackend(gpu_capabilities(), simulated_gpu) {
    if (std::getenv("PELLUCID_TEST_NO_NVRTC") != nullptr) return;
    try {
      nvrtc_.emplace(architecture);
    } catch (const Error& error) {
      std::printf("CUDA source is not compiled in these tests: %s\n", error.what());
    }
  }

  std::vector<std::shared_ptr<device::Program>> compile(std::span<const ir::Kernel* const> kernels) override {
    if (nvrtc_) {
      for (const ir::Kernel* kernel : kernels) {
        const codegen::Source source = codegen::to_cuda(*kernel);
        EXPECT_TRUE(nvrtc_->compile(source.text).find(source.symbol) != std::string::npos);
      }
    }
    return ReferenceBackend::compile(kernels);
  }

 private:
  std::optional<device::cuda::Nvrtc> nvrtc_;
};

}  // namespace

Device device_named(const std::string& name) {
  if (name == plain_cpu) {
    static const Device plain =
        runtime::make_device(std::make_unique<device::CpuBackend>(codegen::CTarget{}));
    return plain;
  }
  constexpr Validation validation{.core = true, .synchronization = true};
  if (name == "wide_vulkan") {
#ifdef PELLUCID_HAS_VULKAN
    // A real GPU's vectors, which a software driver goes without.
    static const Device* const wide = new Device(runtime::make_device(
        device::vulkan::open_device(std::make_shared<device::vulkan::Context>(0, validation), 16)));
    return *wide;
#else
    return "vulkan";
#endif
  }
  if (name == "vulkan") {
    // Never destroyed, as the layer's own static objects may go first.
    static const Device* const validated = new Device(create_device(name, validation));
    return *validated;
  }
  if (name != simulated_gpu) return name;
  static const Device simulated = runtime::make_device(std::make_unique<SimulatedGpu>());
  return simulated;
}

}  // namespace pellucid::test
