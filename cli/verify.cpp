// `pellucid verify`: proof that each check fires.
#include "pellucid/verify.hpp"

#include "output.hpp"
#include "session.hpp"

namespace pellucid::cli {

ExitStatus verify_command(const Arguments& arguments) {
  const Verification verification = verify(chosen_device(arguments));
  print(arguments.json ? verification.json() : verification.text());
  return verification.passed() ? ExitStatus::Clean : ExitStatus::Fault;
}

}  // namespace pellucid::cli
