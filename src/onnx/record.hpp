// Turns a program into pending operations, one node after another.
#pragma once

#include <vector>

#include "onnx/program.hpp"

namespace pellucid::onnx {

/// Gives the outputs and then the dumped values, not yet started. The caller holds a `WholeGraph`.
std::vector<NamedArray> record(const Program& program, const std::vector<Input>& inputs,
                               const RunOptions& options);

}  // namespace pellucid::onnx
