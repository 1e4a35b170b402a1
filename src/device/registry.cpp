#include "device/registry.hpp"

#include <limits>

#include "base/environment.hpp"
#include "base/log.hpp"
#include "base/spelling.hpp"
#include "base/text.hpp"
#include "device/cpu/cpu_backend.hpp"
#include "device/cuda/cuda_backend.hpp"
#include "device/reference/reference_backend.hpp"
#include "pellucid/error.hpp"

namespace pellucid::device {
namespace {

struct Family {
  std::string name;
  /// Its devices are numbered, and are preferred to the CPU.
  bool is_gpu;
  std::vector<DeviceInfo> (*list)();
  std::unique_ptr<Backend> (*open)(int ordinal);
};

std::vector<DeviceInfo> list_cpu() { return {{"cpu", true, CpuBackend().description()}}; }

std::vector<DeviceInfo> list_reference() {
  return {{"reference", true, "an interpreter on one thread, which defines what kernels mean"}};
}

template <class Kind>
std::unique_ptr<Backend> open_only(int /*ordinal*/) {
  return std::make_unique<Kind>();
}

std::vector<Family> families() {
  return {{"cpu", false, list_cpu, open_only<CpuBackend>},
          {"cuda", true, cuda::list_devices, cuda::open_device},
          {"reference", false, list_reference, open_only<ReferenceBackend>}};
}

struct Choice {
  Family family;
  int ordinal;

  std::string name() const { return family.is_gpu ? text("{}:{}", family.name, ordinal) : family.name; }
};

Choice parse(std::string_view name, std::string_view source = "") {
  const std::string word = normalised(name);
  const std::size_t colon = word.find(':');
  const std::string kind = word.substr(0, colon);
  const std::int64_t ordinal =
      colon == std::string::npos ? 0 : whole_number(word.substr(colon + 1)).value_or(-1);
  std::vector<std::string> forms;
  for (const Family& family : families()) {
    const std::int64_t last = family.is_gpu ? std::numeric_limits<int>::max() : 0;
    if (family.name == kind && ordinal >= 0 && ordinal <= last) return {family, static_cast<int>(ordinal)};
    forms.push_back(family.name + (family.is_gpu ? "[:N]" : ""));
  }
  throw Error(ErrorKind::Value, text("{}there is no device called '{}'; the devices are {}", source,
                                     printable(name), join(forms, ", ")));
}

}  // namespace

std::vector<DeviceInfo> list_backends() {
  std::vector<DeviceInfo> all;
  for (const Family& family : families()) {
    for (DeviceInfo& info : family.list()) all.push_back(std::move(info));
  }
  return all;
}

std::string full_name(std::string_view name) { return parse(name).name(); }

std::string default_name() {
  if (const auto chosen = environment_variable("PELLUCID_DEVICE"))
    return parse(*chosen, "PELLUCID_DEVICE: ").name();
  for (const Family& family : families()) {
    if (!family.is_gpu) continue;
    for (const DeviceInfo& info : family.list()) {
      if (info.available) return info.name;
      // A numbered entry is a GPU that is there, whose owner would want to know why it stands idle.
      log(info.name == family.name ? LogLevel::Info : LogLevel::Warning,
          text("{} is not used: {}", info.name, info.description));
    }
  }
  return "cpu";
}

Capabilities typical_capabilities(const std::string& name) {
  constexpr int hopper = 90;
  return parse(name).family.name == "cuda" ? cuda::capabilities_for(hopper)
                                           : open_backend(name)->capabilities();
}

std::unique_ptr<Backend> open_backend(const std::string& name) {
  const Choice choice = parse(name);
  try {
    return choice.family.open(choice.ordinal);
  } catch (const Error& error) {
    if (error.error_kind() != ErrorKind::Device) throw;
    throw Error(ErrorKind::Device, text("the device {} is not available: {}", choice.name(), error.what()));
  }
}

}  // namespace pellucid::device
