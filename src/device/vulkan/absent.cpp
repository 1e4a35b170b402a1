// What stands for the Vulkan back end in a build that leaves it out.
#include "device/vulkan/vulkan_backend.hpp"
#include "pellucid/error.hpp"

namespace pellucid::device::vulkan {
namespace {

constexpr const char* reason =
    "this build has no Vulkan; on Debian and Ubuntu, install libvulkan-dev, glslang-dev and spirv-tools, and "
    "build again";

}  // namespace

std::vector<DeviceInfo> list_devices() { return {{"vulkan", false, reason}}; }
Properties properties_of(int /*ordinal*/) { throw Error(ErrorKind::Device, reason); }
std::optional<int> find_model(std::string_view /*part*/) { return 0; }
bool may_be_default(int /*ordinal*/) { return false; }

std::unique_ptr<Backend> open_device(int /*ordinal*/, const Validation& /*validation*/) {
  throw Error(ErrorKind::Device, reason);
}

}  // namespace pellucid::device::vulkan
