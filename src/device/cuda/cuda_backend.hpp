// NVIDIA GPUs, through the driver API, NVRTC and cuBLASLt.
#pragma once

#include <memory>
#include <vector>

#include "device/backend.hpp"
#include "pellucid/device.hpp"

namespace pellucid::device::cuda {

/// The capabilities of a GPU of `architecture` (90 is sm_90) that has cuBLASLt.
Capabilities capabilities_for(int architecture);

/// An entry for each GPU, or one that says why there is none. Creates no context.
std::vector<DeviceInfo> list_devices();
Properties properties_of(int ordinal);

/// Throws a device error whose message is only the reason, if that GPU is absent or cannot be used.
std::unique_ptr<Backend> open_device(int ordinal);

}  // namespace pellucid::device::cuda
