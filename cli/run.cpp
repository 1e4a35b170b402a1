// `pellucid run`: run a model under the options in force, and describe or save its outputs.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <span>

#include "output.hpp"
#include "pellucid/io.hpp"
#include "session.hpp"
#include "support/text.hpp"

namespace pellucid::cli {
namespace {

struct Outcome {
  Report report;
  std::vector<NamedArray> results;   ///< The outputs, then the dumped values.
  std::vector<double> milliseconds;  ///< Of each run.
};

/// Stops early at a run that is not clean.
Outcome run_repeatedly(Session& session, int repeat) {
  Outcome outcome;
  for (int run = 0; run < repeat && outcome.report.clean(); ++run) {
    outcome.results.clear();
    const auto start = std::chrono::steady_clock::now();
    try {
      outcome.results = session.model.execute(session.inputs, session.options);
      // Looking at a dumped value is not harm.
      const auto first = outcome.results.begin();
      outcome.report = inspect({first, first + std::ssize(session.model.outputs())});
    } catch (const Fault& fault) {
      outcome.report = fault.report();
    }
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    outcome.milliseconds.push_back(elapsed.count());
    session.options.notice = ignore_notice;
  }
  return outcome;
}

struct Summary {
  double lowest = NAN;  ///< Of the finite elements, like `highest`.
  double highest = NAN;
  std::int64_t nans = 0;
  std::int64_t infs = 0;
};

template <class Element, class Number = Element>
Summary summarize_as(const HostTensor& tensor) {
  Summary summary;
  double lowest = INFINITY;
  double highest = -INFINITY;
  for (const Element element : std::span(static_cast<const Element*>(tensor.data), tensor.size())) {
    const auto value = static_cast<double>(static_cast<Number>(element));
    if (std::isfinite(value)) {
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    } else {
      ++(std::isnan(value) ? summary.nans : summary.infs);
    }
  }
  return lowest <= highest ? Summary{lowest, highest, summary.nans, summary.infs} : summary;
}

/// `tensor` comes from `to_host`, and so is aligned.
Summary summarize(const HostTensor& tensor) {
  switch (tensor.dtype) {
    case DType::Bool:
    case DType::UInt8: return summarize_as<std::uint8_t>(tensor);
    case DType::UInt16: return summarize_as<std::uint16_t>(tensor);
    case DType::UInt32: return summarize_as<std::uint32_t>(tensor);
    case DType::UInt64: return summarize_as<std::uint64_t>(tensor);
    case DType::Int8: return summarize_as<std::int8_t>(tensor);
    case DType::Int16: return summarize_as<std::int16_t>(tensor);
    case DType::Int32: return summarize_as<std::int32_t>(tensor);
    case DType::Int64: return summarize_as<std::int64_t>(tensor);
    case DType::Float16: return summarize_as<Float16, float>(tensor);
    case DType::BFloat16: return summarize_as<BFloat16, float>(tensor);
    case DType::Float32: return summarize_as<float>(tensor);
    case DType::Float64: break;
  }
  return summarize_as<double>(tensor);
}

std::string timing_text(std::vector<double> milliseconds) {
  const std::string first = text("{:.1f} ms with planning and compiling", milliseconds.front());
  if (milliseconds.size() == 1) return first;
  std::sort(milliseconds.begin() + 1, milliseconds.end());
  return text("{}, then a median of {:.3f} ms in {} more runs", first,
              milliseconds[1 + (milliseconds.size() - 1) / 2], milliseconds.size() - 1);
}

void print_text(const Outcome& outcome, const std::vector<NamedTensor>& tensors, const Device& device) {
  std::vector<std::vector<std::string>> rows;
  bool nonfinite = false;
  for (const auto& [name, tensor] : tensors) {
    const Summary summary = summarize(tensor);
    std::vector<std::string> facts;
    if (!std::isnan(summary.lowest))
      facts.push_back(text("{:.6g} to {:.6g}", summary.lowest, summary.highest));
    if (summary.nans > 0) facts.push_back(text("{} NaN", summary.nans));
    if (summary.infs > 0) facts.push_back(text("{} Inf", summary.infs));
    nonfinite = nonfinite || summary.nans + summary.infs > 0;
    rows.push_back({printable(name), to_string(tensor.dtype, tensor.shape), join(facts, ", ")});
  }
  print_table(rows);
  print(text("ran on {}: {}", device.name(), timing_text(outcome.milliseconds)));
  if (!outcome.report.clean() || !outcome.report.notes.empty()) {
    print(outcome.report.text());
  } else if (nonfinite) {
    print_notice(
        "some values are not finite; `pellucid check` tells whether that is a fault, and where it began");
  }
}

void print_json(const Outcome& outcome, const std::vector<NamedTensor>& tensors) {
  std::vector<std::string> outputs;
  for (const auto& [name, tensor] : tensors) {
    const Summary summary = summarize(tensor);
    outputs.push_back(json_object({{"name", json_string(name)},
                                   {"dtype", json_string(name_of(tensor.dtype))},
                                   {"shape", to_string(tensor.shape)},
                                   {"min", json_number(summary.lowest)},
                                   {"max", json_number(summary.highest)},
                                   {"nan", text("{}", summary.nans)},
                                   {"inf", text("{}", summary.infs)}}));
  }
  std::vector<std::string> times(outcome.milliseconds.size());
  std::ranges::transform(outcome.milliseconds, times.begin(), json_number);
  print(json_object({{"outputs", json_array(outputs)}, {"milliseconds", json_array(times)}},
                    outcome.report.json()));
}

}  // namespace

ExitStatus run_command(const Arguments& arguments) {
  if (!arguments.output.empty()) require_writable(arguments.output);
  Session session(arguments);
  const Outcome outcome = run_repeatedly(session, arguments.repeat);

  // The verdict is in. Bad values are exactly what someone who saves a faulty run wants to see.
  const auto looking = allow_nonfinite();
  std::vector<NamedTensor> tensors;
  tensors.reserve(outcome.results.size());
  for (const auto& [name, array] : outcome.results) tensors.push_back({name, to_host(array)});
  if (!arguments.output.empty()) {
    if (tensors.empty()) {
      print_notice(text("the fault stopped the model, so {} was not written", printable(arguments.output)));
    } else {
      write_tensors(arguments.output, tensors);
    }
  }
  if (arguments.json) {
    print_json(outcome, tensors);
  } else {
    print_text(outcome, tensors, session.model.device());
  }
  return status_of(outcome.report);
}

}  // namespace pellucid::cli
