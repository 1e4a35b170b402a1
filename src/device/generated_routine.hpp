// A routine that launches kernels of our own.
#pragma once

#include "compiler/passes/passes.hpp"
#include "device/backend.hpp"

namespace pellucid::device {

using Programs = std::vector<std::shared_ptr<Program>>;

/// Its kernels are made at its first run, since a device is asked for far more routines than run.
inline Routine compiled_when_run(
    Backend& backend, std::function<std::vector<ir::Kernel>()> make,
    std::function<void(const Programs&, std::span<const Address>, Address)> run) {
  return {[&backend, make = std::move(make), run = std::move(run), programs = std::make_shared<Programs>()](
              std::span<const Address> operands, Address result) {
    if (programs->empty()) {
      std::vector<ir::Kernel> kernels = make();
      std::vector<const ir::Kernel*> prepared;
      for (ir::Kernel& kernel : kernels) {
        passes::prepare(kernel, nullptr, {}, backend.capabilities());
        prepared.push_back(&kernel);
      }
      *programs = backend.compile(prepared);
    }
    run(*programs, operands, result);
  }};
}

}  // namespace pellucid::device
