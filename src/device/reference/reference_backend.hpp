// The device that others are tested against: the interpreter, on one thread, with no library and no compiler.
#pragma once

#include "device/host_backend.hpp"

namespace pellucid::device {

class ReferenceBackend : public HostBackend {
 public:
  /// One element at a time, with a product for every floating dtype.
  static Capabilities plain_capabilities();

  /// Another device's capabilities make it run the kernels that would be generated for that device.
  explicit ReferenceBackend(const Capabilities& capabilities = plain_capabilities(),
                            std::string name = "reference")
      : capabilities_(capabilities), name_(std::move(name)) {
    capabilities_.interprets = true;
  }

  std::string name() const override { return name_; }
  const Capabilities& capabilities() const override { return capabilities_; }
  void launch(const Program& program, const Launch& launch) override;

 private:
  Capabilities capabilities_;
  std::string name_;
};

}  // namespace pellucid::device
