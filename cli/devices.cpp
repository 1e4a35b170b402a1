// `pellucid devices`: each device, and why any is missing.
#include "commands.hpp"
#include "output.hpp"
#include "pellucid/device.hpp"
#include "pellucid/error.hpp"

namespace pellucid::cli {
namespace {

/// The list is most needed when PELLUCID_DEVICE names a missing device, so that must not stop it.
std::string default_device_name() {
  try {
    return Device().name();
  } catch (const Error& error) {
    print_notice(error.what());
    return {};
  }
}

}  // namespace

ExitStatus devices_command(const Arguments& arguments) {
  const std::string chosen =
      arguments.device.empty() ? default_device_name() : Device(arguments.device).name();
  std::vector<std::string> objects;
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, available, description] : devices()) {
    objects.push_back(json_object({{"name", json_string(name)},
                                   {"available", available ? "true" : "false"},
                                   {"description", json_string(description)}}));
    const char* state = available ? "available" : "missing";
    rows.push_back({name, name == chosen ? "default" : state, description});
  }
  if (arguments.json) {
    print(json_object({{"format", "1"},
                       {"default", chosen.empty() ? "null" : json_string(chosen)},
                       {"devices", json_array(objects)}}));
  } else {
    print_table(rows);
  }
  return ExitStatus::Clean;
}

}  // namespace pellucid::cli
