// `pellucid check`: run a model with the checks on, and report.
#include "output.hpp"
#include "pellucid/debug.hpp"
#include "session.hpp"

namespace pellucid::cli {

ExitStatus check_command(const Arguments& arguments) {
  // Before the weights are loaded, so that they too are read under the check.
  if (debug().get("nan-check") == "off") debug().set_from("pellucid check", "nan-check");
  const Session session(arguments);
  const Report report = session.model.check(session.inputs, session.options);
  print(arguments.json ? report.json() : report.text());
  return status_of(report);
}

}  // namespace pellucid::cli
