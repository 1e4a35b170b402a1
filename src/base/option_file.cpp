// Reads the config file. It is the only file that compiles toml++.
#define TOML_ENABLE_FORMATTERS 0
// toml++ 3.3 asserts things that a malformed file makes false, just before it reports that file properly.
// Under NDEBUG it would tell the compiler to assume them.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <sys/stat.h>
#include <toml++/toml.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/option_sources.hpp"
#include "base/spelling.hpp"
#include "base/text.hpp"
#include "pellucid/error.hpp"

namespace pellucid {
namespace {

std::string place(const std::string& path, const toml::source_region& region) {
  return region.begin.line == 0 ? path : text("{}:{}", path, region.begin.line);
}

[[noreturn]] void refuse(const std::string& source, std::string_view message) {
  throw Error(ErrorKind::File, printable(text("{}: {}", source, message)));
}

/// toml++ bounds the nesting of brackets, but recurses once for each dot of a key.
void refuse_deep_keys(const std::string& path, std::string_view contents) {
  constexpr std::ptrdiff_t most_dots = 1000;
  std::ptrdiff_t dots = 0;
  for (const std::string_view line : split(contents, '\n')) {
    if (!trimmed(line).starts_with('#')) dots += std::ranges::count(line, '.');
  }
  if (dots > most_dots) refuse(path, text("its keys may be nested too deep: it has over {} dots", most_dots));
}

toml::table parse(const std::string& path) {
  constexpr off_t largest_file = 1 << 20;
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) refuse(path, "this is a folder, not a config file");
    if (S_ISCHR(status.st_mode)) return {};  // Such as /dev/null. Others never end.
    if (status.st_size > largest_file) refuse(path, "a config file may not be larger than 1 MiB");
  }
  const std::optional<std::string> contents = file_contents(path);
  if (!contents) refuse(path, "cannot read it: " + system_reason());
  refuse_deep_keys(path, *contents);
  try {
    return toml::parse(*contents, path);
  } catch (const toml::parse_error& error) {
    refuse(place(path, error.source()), error.description());
  }
}

std::string value_of(const toml::node& node, const OptionRow& row, const std::string& source) {
  if (const auto* word = node.as_string()) return word->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* truth = node.as_boolean(); truth != nullptr && row.kind != OptionKind::Path) {
    return truth->get() ? "true" : "false";
  }
  refuse(source, text("{} cannot take a value of this type", row.name));
}

}  // namespace

Settings settings_from_file(const std::string& path) {
  Settings settings;
  const toml::table document = parse(path);
  for (const auto& [heading, section] : document) {
    if (heading.str() != "debug" || !section.is_table()) {
      refuse(place(path, heading.source()),
             text("'{}' means nothing here; options go under the heading [debug]", heading.str()));
    }
    for (const auto& [name, node] : *section.as_table()) {
      const std::string source = place(path, name.source());
      const OptionRow& row = option_named(name.str(), source);
      settings.push_back(make_setting(row.name, value_of(node, row, source), source));
    }
  }
  return settings;
}

}  // namespace pellucid
