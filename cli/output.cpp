#include "output.hpp"

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "progress.hpp"
#include "support/text.hpp"

namespace pellucid::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Names come from files, and need not be UTF-8.
std::string spelled(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

void write_lines(std::string_view text, std::FILE* stream) {
  erase_progress();
  std::fwrite(text.data(), 1, text.size(), stream);
  if (!text.ends_with('\n')) std::fputc('\n', stream);
}

}  // namespace

void print(std::string_view text) { write_lines(text, stdout); }

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column)
      line += text("{:{}}", row[column], widths[column] + 2);
    print(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_notice(const std::string& message) { write_lines("notice: " + message, stderr); }

void print_error(const std::string& message, bool json) {
  write_lines("error: " + message, stderr);
  if (json) print(error_object(message));
}

std::string error_object(const std::string& message) {
  return json_object({{"format", "1"},
                      {"verdict", "null"},
                      {"reason", "null"},
                      {"device", "null"},
                      {"faults", "[]"},
                      {"notes", "[]"},
                      {"error", json_string(message)}});
}

std::string json_string(std::string_view text) { return spelled(text); }

std::string json_number(double number) { return spelled(number); }

std::string json_array(const std::vector<std::string>& elements) { return "[" + join(elements, ",") + "]"; }

std::string json_object(const JsonMembers& members, std::string_view object) {
  Json result = Json::parse(object);
  for (const auto& [name, value] : members) result[name] = Json::parse(value);
  return spelled(result);
}

}  // namespace pellucid::cli
