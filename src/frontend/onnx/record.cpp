#include "frontend/onnx/record.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <list>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "frontend/io/errors.hpp"
#include "frontend/onnx/guarded_casts.hpp"
#include "frontend/onnx/packed.hpp"
#include "pellucid/casting.hpp"
#include "pellucid/constants.hpp"
#include "support/hash.hpp"
#include "support/stack.hpp"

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

/// Steps of loops that are recorded before they run.
constexpr std::size_t longest_stretch = 4096;

/// Leaves the open operation for a while, since the nodes of its body are operations of their own.
class OutsideOperation : Guard {
 public:
  OutsideOperation() : inside_(attribution()) {
    attribution() = {.site = {.scopes = inside_.site.scopes},
                     .allow_depth = inside_.allow_depth,
                     .whole_graph_depth = inside_.whole_graph_depth};
  }
  ~OutsideOperation() { attribution() = std::move(inside_); }

 private:
  Attribution inside_;
};

class Recorder final : Runner {
 public:
  Recorder(const Program& program, const Setup& setup, const Recording& recording)
      : slots(setup.slots), program_(program), setup_(setup), recording_(recording) {}

  void record(const Step& step) {
    std::optional<Scope> module;
    if (!step.origin.module_path.empty()) module.emplace(step.origin.module_path);
    call_operator(step);
    for (std::size_t output = 0; recording_.observe && output < step.outputs.size(); ++output) {
      const Slot slot = step.outputs[output];
      if (slot != no_slot && slots[slot].is_tensor() && !slots[slot].is_constant())
        recording_.observe(step.node.name, output, slots[slot].array());
    }
    if (recording_.after_step) recording_.after_step(step, slots);
  }

  /// An array that is still held must be stored, which costs memory and ends a fusion.
  void release_after(const Step& step) {
    for (const Slot slot : step.dead_after) {
      if (!setup_.dumped[slot]) slots[slot] = {};
    }
  }

  /// A packed weight is unpacked anew for each reader, so that its values are never held.
  Value read(Slot slot) const {
    const auto packed = program_.packed.find(slot);
    if (packed == program_.packed.end()) return slots[slot];
    return unpacked(slots[slot].array(), *program_.narrow[slot], packed->second);
  }

  std::vector<Value> slots;

 private:
  void call_operator(const Step& step) {
    const Operation operation(step.type, step.origin.where, step.name, step.id);
    std::shared_ptr<const Stack>& stack = attribution().site.stack;
    if (stack && !step.origin.stack.empty()) stack = std::make_shared<Stack>(step.origin.stack);
    std::optional<AllowNonfinite> allowance;
    if (std::ranges::any_of(step.outputs, [&](Slot slot) { return slot != no_slot && setup_.allowed[slot]; }))
      allowance.emplace();

    std::vector<const Value*> inputs;
    inputs.reserve(step.inputs.size());
    std::list<Value> unpacked_inputs;
    for (const Slot slot : step.inputs) {
      inputs.push_back(slot == no_slot                  ? nullptr
                       : program_.packed.contains(slot) ? &unpacked_inputs.emplace_back(read(slot))
                                                        : &slots[slot]);
    }
    if (step.guard.condition != no_slot)
      inputs[0] = &unpacked_inputs.emplace_back(guarded(*inputs[0], slots[step.guard.condition], step.guard));
    const Step* outer = std::exchange(current_, &step);
    std::vector<Value> results =
        (*step.row)(Call(step.node, step.opset, program_.device, std::move(inputs), *this)).values;
    current_ = outer;
    for (std::size_t output = 0; output < step.outputs.size(); ++output) {
      if (step.outputs[output] == no_slot) continue;
      if (output >= results.size() || !results[output].defined())
        fail(ErrorKind::Value, text("with these attributes there is no output {}", output));
      slots[step.outputs[output]] = std::move(results[output]);
    }
  }

  std::vector<Value> run_body(std::string_view attribute, std::vector<Value> inputs) override {
    const Body& body = *std::ranges::find(current_->bodies, attribute, &Body::attribute);
    if (inputs.size() != body.inputs.size()) {
      fail(ErrorKind::Value,
           text("its {} takes {} inputs, but is given {}", attribute, body.inputs.size(), inputs.size()));
    }
    for (std::size_t input = 0; input < inputs.size(); ++input)
      slots[body.inputs[input]] = std::move(inputs[input]);
    const OutsideOperation outside;
    for (const Step& step : body.steps) {
      record(step);
      release_after(step);
    }
    stretch_ += body.steps.size() + 1;
    std::vector<Value> outputs;
    outputs.reserve(body.outputs.size());
    for (const Slot slot : body.outputs) outputs.push_back(read(slot));
    for (const Step& step : body.steps) {
      for (const Slot slot : step.outputs) {
        if (slot != no_slot && !setup_.dumped[slot]) slots[slot] = {};
      }
    }
    return outputs;
  }

  void end_iteration() override {
    if (stretch_ < longest_stretch) return;
    if (recording_.is_replayed) fail(ErrorKind::Unsupported, "the loop is too long for one plan");
    stretch_ = 0;
    if (!is_compiling()) synchronize();
  }

  std::uint64_t next_seed() override {
    const Attribute* given = current_->node.attribute("seed");
    Hasher hasher;
    hasher.add(draws_[current_]++, given == nullptr
                                       ? hash_bytes(current_->node.name).low
                                       : hash_bytes(text("{} {}", given->integer, given->real)).low);
    return hasher.finish().low;
  }

  const NarrowType* narrow_among(const std::vector<Slot>& among, std::size_t position) const {
    return position < among.size() && among[position] != no_slot ? program_.narrow[among[position]] : nullptr;
  }
  const NarrowType* narrow_input(std::size_t input) const override {
    return narrow_among(current_->inputs, input);
  }
  const NarrowType* narrow_output(std::size_t output) const override {
    return narrow_among(current_->outputs, output);
  }

  Array packed_input(std::size_t input) const override {
    const Slot slot = current_->inputs.at(input);
    return program_.packed.contains(slot) ? slots[slot].array() : Array();
  }

  const Program& program_;
  const Setup& setup_;
  const Recording& recording_;
  const Step* current_ = nullptr;
  std::size_t stretch_ = 0;
  std::unordered_map<const Step*, std::uint64_t> draws_;
};

}  // namespace

std::vector<bool> choose(const Program& program, const std::vector<std::string>& patterns,
                         std::string_view purpose) {
  std::vector<bool> chosen(program.names.size());
  for (const std::string& given : patterns) {
    const Pattern pattern(given);
    bool found = false;
    for_each_step(program.steps, [&](const Step& step) {
      const bool whole_node = pattern.matches(step.node.name);
      for (const Slot slot : step.outputs) {
        if (slot == no_slot || !(whole_node || pattern.matches(program.names[slot]))) continue;
        chosen[slot] = true;
        found = true;
      }
    });
    if (!found) {
      throw Error(ErrorKind::Value,
                  text("cannot {} {}: no node or computed value has such a name", purpose, io::quote(given)));
    }
  }
  return chosen;
}

Setup::Setup(const Program& program, const RunOptions& options)
    : allowed(choose(program, options.allow, "allow")),
      dumped(choose(program, options.dump, "dump")),
      slots(program.weights),
      done(program.steps.size()) {}

void fold_weights(const Program& program, const std::vector<BoundInput>& inputs, Setup& setup) {
  const Recording plainly;
  Recorder recorder(program, setup, plainly);
  std::vector<Value>& slots = recorder.slots;
  for (const BoundInput& input : inputs) slots[input.slot] = {};
  std::vector<bool> done;
  std::vector<bool> needed = setup.dumped;
  for (const Port& output : program.outputs) needed[output.slot] = true;
  for (const Step& step : program.steps) {
    const auto is_known = [&](Slot slot) { return slot == no_slot || slots[slot].defined(); };
    done.push_back(step.bodies.empty() && std::ranges::all_of(step.inputs, is_known));
    if (done.back()) {
      recorder.record(step);
      continue;
    }
    for (const std::vector<Slot>* read : {&step.inputs, &step.captured}) {
      for (const Slot slot : *read) {
        if (slot != no_slot) needed[slot] = true;
      }
    }
  }
  std::vector<Array> computed;
  for (Slot slot = 0; slot < slots.size(); ++slot) {
    if (program.weights[slot].defined()) continue;
    if (!needed[slot]) slots[slot] = {};
    slots[slot].collect_arrays(computed);
  }
  if (!fold_constants(computed)) return;
  setup.slots = std::move(slots);
  setup.done = std::move(done);
}

std::vector<NamedArray> record(const Program& program, const Setup& setup, std::vector<BoundInput> inputs,
                               const Recording& recording) {
  Recorder recorder(program, setup, recording);
  std::vector<Value>& slots = recorder.slots;
  for (BoundInput& input : inputs) slots[input.slot] = std::move(input.value);
  for (std::size_t index = 0; index < program.steps.size(); ++index) {
    if (!setup.done[index]) recorder.record(program.steps[index]);
    recorder.release_after(program.steps[index]);
  }

  // Copies, so that writing to a result can change neither a weight, an input nor another result.
  const Operation operation("output", Location::unknown());
  std::vector<NamedArray> results;
  std::vector<bool> dumped = setup.dumped;
  for (const Port& output : program.outputs) {
    results.push_back({output.info.name, copy(recorder.read(output.slot).array())});
    dumped[output.slot] = false;
  }
  // A branch that was not taken leaves its values undefined.
  for (Slot slot = 0; slot < slots.size(); ++slot) {
    if (dumped[slot] && slots[slot].is_tensor())
      results.push_back({program.names[slot], copy(slots[slot].array())});
  }
  return results;
}

struct Stepper::State {
  /// The main graph, or a branch of `owner`.
  struct Level {
    const std::vector<Step>* steps;
    const Step* owner = nullptr;
    const Body* branch = nullptr;
    std::size_t next = 0;
  };

  /// Null if the step is no If, or has a condition that its operator will refuse.
  const Body* branch_taken_by(const Step& step) const {
    if (branches == Branches::Whole || step.node.op_type != "If" || step.inputs[0] == no_slot) return nullptr;
    const Value& condition = recorder.slots[step.inputs[0]];
    if (!condition.is_tensor() || condition.size() != 1 || condition.dtype() != bool_) return nullptr;
    const std::string_view name = condition.elements().front().as<bool>() ? "then_branch" : "else_branch";
    const Body& branch = *std::ranges::find(step.bodies, name, &Body::attribute);
    return branch.inputs.empty() && branch.outputs.size() >= step.outputs.size() ? &branch : nullptr;
  }

  void leave_branch() {
    const Level level = levels.back();
    levels.pop_back();
    for (std::size_t output = 0; output < level.owner->outputs.size(); ++output) {
      if (const Slot slot = level.owner->outputs[output]; slot != no_slot)
        recorder.slots[slot] = recorder.read(level.branch->outputs[output]);
    }
    for (const Step& step : *level.steps) {
      for (const Slot slot : step.outputs) {
        if (slot != no_slot) recorder.slots[slot] = {};
      }
    }
  }

  const Program& program;
  Branches branches;
  Setup setup{program, {}};
  Recording recording;
  Recorder recorder{program, setup, recording};
  std::vector<Level> levels = {{&program.steps}};
  const Step* latest = nullptr;
};

Stepper::Stepper(const Program& program, const std::vector<Input>& inputs, const RunOptions& options,
                 Branches branches)
    : state_(new State{program, branches}) {
  for (BoundInput& input : bind_inputs(program, inputs, options))
    (*this)[input.slot] = std::move(input.value);
}

Stepper::~Stepper() = default;

const Step* Stepper::next() {
  const State::Level& level = state_->levels.back();
  if (level.next == level.steps->size()) return level.owner;
  const Step& step = (*level.steps)[level.next];
  const Body* branch = state_->branch_taken_by(step);
  if (branch == nullptr) return &step;
  state_->levels.push_back({&branch->steps, &step, branch});
  return next();
}

const Step& Stepper::advance() {
  const Step* step = next();
  if (step == nullptr) throw std::out_of_range("the model has no more steps");
  if (state_->latest != nullptr) state_->recorder.release_after(*state_->latest);
  state_->latest = step;
  if (step == state_->levels.back().owner) {
    state_->leave_branch();
  } else {
    state_->recorder.record(*step);
  }
  ++state_->levels.back().next;
  return *step;
}

Value& Stepper::operator[](Slot slot) { return state_->recorder.slots[slot]; }

std::vector<Array> arrays_of(const std::vector<NamedArray>& named) {
  std::vector<Array> arrays;
  arrays.reserve(named.size());
  for (const NamedArray& entry : named) arrays.push_back(entry.array);
  return arrays;
}

}  // namespace pellucid::onnx
