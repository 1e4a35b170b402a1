// Reads ONNX files in place, from a mapping. Errors give the reason but not the path.
#pragma once

#include <string>

#include "onnx/schema.hpp"

namespace pellucid::onnx {

/// Checks the encoding and the tensors' sizes; `link` checks the graph.
ModelFile read_model(const std::string& path);

/// A file that holds one TensorProto.
Tensor read_tensor(const std::string& path);

}  // namespace pellucid::onnx
