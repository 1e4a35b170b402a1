// The lines that users' kernels print: one bounded buffer on each device, which is emptied whenever the host
// waits, and the lines that the process keeps.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/backend.hpp"

namespace pellucid::ir {
struct UserKernel;
}

namespace pellucid::runtime {

struct PrintedLines {
  std::vector<std::string> lines;
  std::int64_t dropped = 0;
};

/// What the devices' logs have handed over. With `clears`, it is forgotten.
PrintedLines printed_lines(bool clears);

class PrintLog {
 public:
  explicit PrintLog(device::Backend& backend) : backend_(backend) {}
  PrintLog(const PrintLog&) = delete;
  PrintLog& operator=(const PrintLog&) = delete;
  ~PrintLog();

  /// The number of a launch that is about to start. If earlier ones may have left it too little room, this
  /// drains first, so lines are dropped only from a launch that has too many of its own, or that prints in a
  /// loop.
  std::uint32_t add(std::shared_ptr<const ir::UserKernel> kernel, std::int64_t threads);
  bool is_waiting() const { return !launches_.empty(); }
  device::Address address() const { return buffer_; }

  /// Waits for the launches, and logs and keeps their lines: by launch, then by thread, then as each printed
  /// them.
  void drain();
  /// From now on lines go there, and nowhere else.
  void divert(std::shared_ptr<PrintedLines> destination) { diverted_ = std::move(destination); }

 private:
  PrintedLines read_lines();

  device::Backend& backend_;
  device::Address buffer_ = 0;
  std::vector<std::shared_ptr<const ir::UserKernel>> launches_;
  std::int64_t promised_words_ = 0;
  std::shared_ptr<PrintedLines> diverted_;
};

}  // namespace pellucid::runtime
