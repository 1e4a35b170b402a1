// Runs IR on the host, one instruction at a time. It defines what the IR means.
#pragma once

#include <cstdint>
#include <memory>

#include "device/backend.hpp"

namespace pellucid::device {

class InterpretedProgram : public Program {
 public:
  explicit InterpretedProgram(const ir::Kernel& kernel);
  ~InterpretedProgram() override;

  /// Runs the groups `first` to `end` - 1. Several threads may run different groups at once.
  void run(const std::uint64_t* arguments, std::int64_t first, std::int64_t end) const;

  struct Code;

 private:
  std::unique_ptr<const Code> code_;
};

}  // namespace pellucid::device
