// `pellucid devices`: each device, and why any is missing.
#include "commands.hpp"
#include "output.hpp"
#include "pellucid/device_state.hpp"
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
    const Properties properties =
        available && (arguments.json || arguments.details) ? device_properties(name) : Properties();
    JsonMembers members;
    for (const auto& [key, value] : properties) members.emplace_back(key, json_string(value));
    objects.push_back(json_object({{"name", json_string(name)},
                                   {"available", available ? "true" : "false"},
                                   {"description", json_string(description)},
                                   {"properties", json_object(members)}}));
    const char* state = available ? "available" : "missing";
    rows.push_back({name, name == chosen ? "default" : state, description});
    for (const auto& [key, value] : properties) rows.push_back({"", "", key + ": " + value});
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
