// `pellucid explain`: a model's kernels, fusion decisions and lifetimes, running nothing.
#include "pellucid/explain.hpp"

#include "output.hpp"
#include "pellucid/debug.hpp"
#include "session.hpp"

namespace pellucid::cli {
namespace {

Device device_for(const std::string& name) {
  try {
    return name.empty() ? Device() : Device(name);
  } catch (const Error& error) {
    if (name.empty() || error.error_kind() != ErrorKind::Device) throw;
    Device stand_in = planning_device(name);
    print_notice(std::string(error.what()) + "; this is the plan for a typical one");
    return stand_in;
  }
}

}  // namespace

ExitStatus explain_command(const Arguments& arguments) {
  // That mode runs each node as it is recorded, which would leave nothing to explain.
  debug().set_from("pellucid explain", "device-sync-mode=off");
  const Session session(arguments, device_for(arguments.device));
  const Explanation explanation = session.model.explain(session.inputs, session.options);
  print(arguments.json ? explanation.json() : explanation.text() + "\n\n" + explanation.lifetimes.text());
  return ExitStatus::Clean;
}

}  // namespace pellucid::cli
