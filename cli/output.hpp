// What the commands print: results on standard output, as text or JSON, and everything else on standard
// error.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pellucid::cli {

/// Prints `text` as whole lines.
void print(std::string_view text);
/// Prints rows with their columns aligned.
void print_table(const std::vector<std::vector<std::string>>& rows);
void print_notice(const std::string& message);
/// With `json`, standard output also gets its one object.
void print_error(const std::string& message, bool json);
/// The JSON report of a command that could not run.
std::string error_object(const std::string& message);

// These build JSON text. The values of members and elements are JSON text already.
using JsonMembers = std::vector<std::pair<std::string, std::string>>;
std::string json_string(std::string_view text);
/// null for a NaN or an Inf.
std::string json_number(double number);
std::string json_array(const std::vector<std::string>& elements);
/// `object` with `members` added at its end.
std::string json_object(const JsonMembers& members, std::string_view object = "{}");

}  // namespace pellucid::cli
