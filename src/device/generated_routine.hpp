// A routine that launches kernels of our own.
#pragma once

#include "compiler/ir/ir.hpp"
#include "device/backend.hpp"

namespace pellucid::device {

using Programs = std::vector<std::shared_ptr<Program>>;

struct OwnKernels {
  std::function<std::vector<ir::Kernel>()> make;
  Programs programs = {};  ///< Of those, once a plan has compiled them.
};

inline Routine generated_routine(
    std::function<std::vector<ir::Kernel>()> make,
    std::function<void(const Programs&, std::span<const Address>, Address)> run) {
  const auto kernels = std::make_shared<OwnKernels>(OwnKernels{std::move(make)});
  return {
      .run = [kernels, run = std::move(run)](std::span<const Address> operands,
                                             Address result) { run(kernels->programs, operands, result); },
      .kernels = kernels};
}

}  // namespace pellucid::device
