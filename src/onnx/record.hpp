// Turns a program into pending operations, one node after another.
#pragma once

#include <vector>

#include "onnx/inputs.hpp"

namespace pellucid::onnx {

/// What a run starts from, apart from its inputs.
struct Setup {
  /// Refuses a pattern that matches nothing.
  Setup(const Program& program, const RunOptions& options);

  std::vector<bool> allowed;  ///< By slot, like `dumped` and `slots`.
  std::vector<bool> dumped;
  std::vector<Value> slots;
  std::vector<bool> done;  ///< By step of the main graph: what is needed of it is in `slots` already.
};

/// Runs the steps that depend on weights alone, but for those that `inputs` replace. Changes nothing if a
/// check has anything to say about them.
void fold_weights(const Program& program, const std::vector<BoundInput>& inputs, Setup& setup);

/// How a recording is going to be used.
struct Recording {
  decltype(RunOptions::observe) observe;
  bool is_replayed = false;  ///< It must all be one plan.
};

/// Gives the outputs and then the dumped values, not yet started. The caller holds a `WholeGraph`.
std::vector<NamedArray> record(const Program& program, const Setup& setup, std::vector<BoundInput> inputs,
                               const Recording& recording = {});

std::vector<Array> arrays_of(const std::vector<NamedArray>& named);

}  // namespace pellucid::onnx
