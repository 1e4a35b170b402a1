// A debug option that is changed for a while.
#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "pellucid/debug.hpp"
#include "pellucid/scope.hpp"

namespace pellucid {

/// Gives a switch or a choice a value while it lives.
class Override : Guard {
 public:
  Override(std::string_view name, std::string_view value) : before_(debug().describe(name)) {
    changed_ = before_.value != value;
    if (changed_) debug().set(name, value);
  }

  /// Changing an option runs what is pending, which can fail.
  ~Override() noexcept(false) {
    try {
      if (changed_) debug().set_from(before_.source, before_.name + "=" + before_.value);
    } catch (...) {
      if (std::uncaught_exceptions() == exceptions_before_) throw;
    }
  }

 private:
  OptionInfo before_;
  bool changed_ = false;
  int exceptions_before_ = std::uncaught_exceptions();
};

}  // namespace pellucid
