// The line of the exporter's program that a node came from.
#pragma once

#include "onnx/schema.hpp"
#include "pellucid/location.hpp"

namespace pellucid::onnx {

/// The innermost frame of the node's stack trace that is not inside PyTorch itself, or an unknown location.
Location source_of(const Node& node);

}  // namespace pellucid::onnx
