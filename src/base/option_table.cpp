// A new option is a member of `Options`, one row here, and its line in docs/options.md.
#include "base/option_table.hpp"

#include <algorithm>
#include <type_traits>

namespace pellucid {
namespace {

template <auto member>
void store(Options& options, const OptionRow& row, const std::string& value) {
  using Type = std::remove_reference_t<decltype(options.*member)>;
  if constexpr (std::is_same_v<Type, std::string>) {
    options.*member = value;
  } else if constexpr (std::is_enum_v<Type> || std::is_same_v<Type, bool>) {
    options.*member = static_cast<Type>(std::ranges::find(row.choices, value) - row.choices.begin());
  } else {
    options.*member = static_cast<Type>(std::stoll(value));
  }
}

template <auto member>
OptionRow choice(const char* name, const std::vector<std::string>& choices, const char* help,
                 OptionKind kind = OptionKind::Choice) {
  const std::string& initial = choices[static_cast<std::size_t>(Options{}.*member)];
  return {name, kind, help, initial, choices, 0, 0, false, store<member>};
}

template <auto member>
OptionRow toggle(const char* name, const char* help) {
  return choice<member>(name, {"off", "on"}, help, OptionKind::Switch);
}

template <auto member>
OptionRow integer(const char* name, std::int64_t least, std::int64_t most, const char* help) {
  return {name,  OptionKind::Integer, help, std::to_string(Options{}.*member), {}, least, most,
          false, store<member>};
}

template <auto member>
OptionRow path(const char* name, bool is_folder, const char* help) {
  return {name, OptionKind::Path, help, Options{}.*member, {}, 0, 0, is_folder, store<member>};
}

}  // namespace

const std::vector<OptionRow>& option_table() {
  // Never destroyed: options are read while static arrays are torn down.
  static const auto* const table = new std::vector<OptionRow>{
      choice<&Options::nan_check>("nan-check", {"off", "on", "strict"},
                                  "on: raise when a NaN or an Inf does harm. strict: raise at any birth"),
      choice<&Options::assert_level>(
          "assert-level", {"safe", "none", "warn", "all"},
          "safe and all: raise on an index out of bounds. warn: log it and go on. none: do not report it"),
      toggle<&Options::fusion>("fusion", "Run several operations as one kernel"),
      choice<&Options::log_level>("log-level",
                                  {"notset", "trace", "debug", "info", "warning", "error", "critical"},
                                  "The least severe of the runtime's messages that reach standard error"),
  };
  return *table;
}

}  // namespace pellucid
