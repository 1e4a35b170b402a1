#include "device/cuda/driver.hpp"

#include "pellucid/error.hpp"
#include "support/shared_library.hpp"
#include "support/text.hpp"

namespace pellucid::device::cuda {
namespace {

void bind_functions(SharedLibrary& library, Driver& api) {
  library.bind(api.error_name, "cuGetErrorName");
  library.bind(api.error_text, "cuGetErrorString");
  library.bind(api.device_at, "cuDeviceGet");
  library.bind(api.device_name, "cuDeviceGetName");
  library.bind(api.device_attribute, "cuDeviceGetAttribute");
  library.bind(api.device_memory, "cuDeviceTotalMem_v2");
  library.bind(api.retain_context, "cuDevicePrimaryCtxRetain");
  library.bind(api.release_context, "cuDevicePrimaryCtxRelease_v2");
  library.bind(api.push_context, "cuCtxPushCurrent_v2");
  library.bind(api.pop_context, "cuCtxPopCurrent_v2");
  library.bind(api.create_stream, "cuStreamCreate");
  library.bind(api.destroy_stream, "cuStreamDestroy_v2");
  library.bind(api.wait_for_stream, "cuStreamSynchronize");
  library.bind(api.wait_for_context, "cuCtxSynchronize");
  library.bind(api.create_event, "cuEventCreate");
  library.bind(api.destroy_event, "cuEventDestroy_v2");
  library.bind(api.record_event, "cuEventRecord");
  library.bind(api.wait_for_event, "cuEventSynchronize");
  library.bind(api.time_between, "cuEventElapsedTime");
  library.bind(api.allocate, "cuMemAlloc_v2");
  library.bind(api.free, "cuMemFree_v2");
  library.bind(api.allocate_pinned, "cuMemHostAlloc");
  library.bind(api.free_pinned, "cuMemFreeHost");
  library.bind(api.upload, "cuMemcpyHtoDAsync_v2");
  library.bind(api.download, "cuMemcpyDtoHAsync_v2");
  library.bind(api.copy, "cuMemcpyDtoDAsync_v2");
  library.bind(api.fill, "cuMemsetD8Async");
  library.bind(api.load_module, "cuModuleLoadData");
  library.bind(api.unload_module, "cuModuleUnload");
  library.bind(api.module_function, "cuModuleGetFunction");
  library.bind(api.set_function_attribute, "cuFuncSetAttribute");
  library.bind(api.launch, "cuLaunchKernel");
  library.bind(api.begin_capture, "cuStreamBeginCapture_v2");
  library.bind(api.end_capture, "cuStreamEndCapture");
  library.bind(api.create_graph, "cuGraphCreate");
  library.bind(api.add_kernel_node, "cuGraphAddKernelNode");
  library.bind(api.destroy_graph, "cuGraphDestroy");
  library.bind(api.make_ready, "cuGraphInstantiateWithFlags");
  library.bind(api.destroy_ready_graph, "cuGraphExecDestroy");
  library.bind(api.launch_graph, "cuGraphLaunch");
}

Driver load() {
  Driver api = {};
  SharedLibrary library({"libcuda.so.1"});
  Status (*initialise)(unsigned flags) = nullptr;
  Status (*count_devices)(int*) = nullptr;
  Status (*get_version)(int*) = nullptr;
  library.bind(initialise, "cuInit");
  library.bind(count_devices, "cuDeviceGetCount");
  library.bind(get_version, "cuDriverGetVersion");
  bind_functions(library, api);
  if (!library.usable()) {
    api.failure = text("no NVIDIA driver was found ({})", library.failure());
    return api;
  }
  Status status = initialise(0);
  if (status == success) status = count_devices(&api.device_count);
  if (status == success) status = get_version(&api.version);
  if (status != success) {
    api.failure = "the NVIDIA driver did not start: " + api.describe(status);
  } else if (api.device_count == 0) {
    api.failure = "the NVIDIA driver sees no GPU";
  }
  return api;
}

}  // namespace

std::string Driver::describe(Status status) const {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (error_name(status, &name) != success || error_text(status, &meaning) != success)
    return text("error {}", status);
  return text("{} ({})", meaning, name);
}

const Driver& driver() {
  static const auto* const instance = new Driver(load());  // Never destroyed: static arrays free memory late.
  return *instance;
}

void check(Status status, const char* action) {
  if (status == success) return;
  throw Error(status == out_of_memory ? ErrorKind::OutOfMemory : ErrorKind::Device,
              text("CUDA could not {}: {}", action, driver().describe(status)));
}

}  // namespace pellucid::device::cuda
