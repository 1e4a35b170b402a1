// A shared object loaded from bytes, so that nothing which later happens to a file can disturb running code.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace pellucid::device {

class LoadedCode {
 public:
  /// Throws a device error if the bytes will not load.
  explicit LoadedCode(std::string_view binary);

  /// Throws a device error if there is no such symbol.
  void* address_of(const std::string& symbol) const;

 private:
  std::unique_ptr<void, int (*)(void*)> handle_;
};

}  // namespace pellucid::device
