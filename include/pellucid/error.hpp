// The exception that every Pellucid call throws.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace pellucid {

/// What went wrong, divided as Python divides its exceptions.
enum class ErrorKind : std::uint8_t {
  Value,        ///< An argument's value or shape.
  Type,         ///< An argument's dtype.
  Index,        ///< An index known at the call.
  Axis,         ///< An axis that the array lacks.
  Overflow,     ///< A number that does not fit its dtype.
  File,         ///< A file that is missing, unreadable or malformed.
  Unsupported,  ///< Valid input that Pellucid cannot handle.
  Device,       ///< A device that is absent or has failed.
  OutOfMemory,
  Fault,     ///< A check fired; the exception is a `Fault`.
  Internal,  ///< A bug in Pellucid.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message);
  ErrorKind error_kind() const { return kind_; }
  /// `what()`, without the stack that `stack-trace-on-error` adds to it.
  std::string_view message() const;

 private:
  ErrorKind kind_;
};

}  // namespace pellucid
