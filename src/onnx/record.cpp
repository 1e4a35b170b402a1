#include "onnx/record.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/log.hpp"
#include "io/errors.hpp"
#include "onnx/inputs.hpp"
#include "pellucid/casting.hpp"

namespace pellucid::onnx {
namespace {

/// Only `*` and `?` are special: exporters put brackets in names.
class Pattern {
 public:
  explicit Pattern(const std::string& pattern) {
    for (const char letter : pattern) {
      if (letter == '[' || letter == '\\') escaped_ += '\\';
      escaped_ += letter;
    }
  }
  bool matches(const std::string& name) const { return ::fnmatch(escaped_.c_str(), name.c_str(), 0) == 0; }

 private:
  std::string escaped_;
};

/// Marks the values that `patterns` choose, by their own names or by their nodes'.
std::vector<bool> choose(const Program& program, const std::vector<std::string>& patterns,
                         std::string_view purpose) {
  std::vector<bool> chosen(program.names.size());
  for (const std::string& given : patterns) {
    const Pattern pattern(given);
    bool found = false;
    for (const Step& step : program.steps) {
      const bool whole_node = pattern.matches(step.node.name);
      for (const Slot slot : step.outputs) {
        if (slot == no_slot || !(whole_node || pattern.matches(program.names[slot]))) continue;
        chosen[slot] = true;
        found = true;
      }
    }
    if (!found) {
      throw Error(ErrorKind::Value,
                  text("cannot {} {}: no node or computed value has such a name", purpose, io::quote(given)));
    }
  }
  return chosen;
}

void record_step(const Step& step, const Device& device, std::vector<Value>& slots, bool allowed) {
  const Operation operation(step.type, step.where, step.name);
  std::optional<AllowNonfinite> allowance;
  if (allowed) allowance.emplace();

  std::vector<const Value*> inputs;
  inputs.reserve(step.inputs.size());
  for (const Slot slot : step.inputs) inputs.push_back(slot == no_slot ? nullptr : &slots[slot]);
  std::vector<Value> results = (*step.row)(Call(step.node, step.opset, device, std::move(inputs))).values;
  for (std::size_t output = 0; output < step.outputs.size(); ++output) {
    if (step.outputs[output] == no_slot) continue;
    if (output >= results.size())
      fail(ErrorKind::Value, text("with these attributes there is no output {}", output));
    slots[step.outputs[output]] = std::move(results[output]);
  }
}

}  // namespace

std::vector<NamedArray> record(const Program& program, const std::vector<Input>& inputs,
                               const RunOptions& options) {
  const std::vector<bool> allowed = choose(program, options.allow, "allow");
  std::vector<bool> dumped = choose(program, options.dump, "dump");
  const Notice warn = [](const std::string& message) { log(LogLevel::Warning, message); };
  std::vector<Value> slots = bind_inputs(program, inputs, options.notice ? options.notice : warn);

  for (const Step& step : program.steps) {
    record_step(step, program.device, slots, std::ranges::any_of(step.outputs, [&](Slot slot) {
                  return slot != no_slot && allowed[slot];
                }));
    // An array that is still held must be stored, which costs memory and ends a fusion.
    for (const Slot slot : step.dead_after) {
      if (!dumped[slot]) slots[slot] = {};
    }
  }

  // Copies, so that writing to a result can change neither a weight, an input nor another result.
  const Operation operation("output", Location::unknown());
  std::vector<NamedArray> results;
  for (const Port& output : program.outputs) {
    results.push_back({output.info.name, copy(slots[output.slot].array())});
    dumped[output.slot] = false;
  }
  for (Slot slot = 0; slot < slots.size(); ++slot) {
    if (dumped[slot]) results.push_back({program.names[slot], copy(slots[slot].array())});
  }
  return results;
}

}  // namespace pellucid::onnx
