// A back end that can show what it makes of a kernel.
#pragma once

#include <string>

namespace pellucid::ir {
struct Kernel;
}

namespace pellucid::device {

struct Artifact {
  std::string extension;  ///< Empty if there is no such thing.
  std::string bytes;
};

class Inspectable {
 public:
  virtual ~Inspectable() = default;
  virtual Artifact source_of(const ir::Kernel& kernel) const = 0;
  /// Compiled afresh and alone, so that it does not depend on what the caches hold.
  virtual Artifact binary_of(const ir::Kernel& kernel) const = 0;
};

}  // namespace pellucid::device
