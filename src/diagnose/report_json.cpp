// A report as a program reads it: format 1.
#include <cmath>
#include <nlohmann/json.hpp>

#include "pellucid/fault.hpp"

namespace pellucid {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::string& value) { return value.empty() ? Json() : Json(value); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

/// JSON has no NaN or Inf, so they are strings.
Json number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

Json to_json(const Finding& finding) {
  Json operands = Json::array();
  for (const double operand : finding.operands) operands.push_back(number(operand));
  Json chain = Json::array();
  for (const ChainLink& link : finding.chain) {
    chain.push_back({{"op", link.op},
                     {"node", or_null(link.node)},
                     {"index", link.index},
                     {"value", number(link.value)}});
  }
  Json entry = {{"kind", name_of(finding.kind)},
                {"op", or_null(finding.op)},
                {"node", or_null(finding.node)},
                {"source", or_null(finding.source)},
                {"index", finding.index},
                {"shape", finding.shape},
                {"dtype", name_of(finding.dtype)},
                {"operands", operands},
                {"exact", or_null(finding.exact)},
                {"file", or_null(finding.file)},
                {"line", finding.file.empty() ? Json() : Json(finding.line)},
                {"scopes", finding.scopes},
                {"stack", nullptr},
                {"chain", chain},
                {"harm", or_null(finding.harm)},
                {"hint", or_null(finding.hint)}};
  for (const StackFrame& frame : finding.stack) {
    entry["stack"].push_back({{"file", or_null(frame.file)},
                              {"line", frame.file.empty() ? Json() : Json(frame.line)},
                              {"function", or_null(frame.function)}});
  }
  if (finding.value) {
    entry["value"] = *finding.value;
    entry["limit"] = or_null(finding.limit);
  }
  return entry;
}

Json to_json(const std::vector<Finding>& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) list.push_back(to_json(finding));
  return list;
}

}  // namespace

std::string Report::json() const {
  const Json report = {{"format", 1},
                       {"verdict", clean() ? "clean" : "fault"},
                       {"device", device},
                       {"faults", to_json(faults)},
                       {"notes", to_json(notes)}};
  // Names come from files, and need not be valid UTF-8.
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace pellucid
