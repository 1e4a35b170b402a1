// What an ONNX file says, as plain structures. Only the fields that Pellucid uses are kept.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/host_tensor.hpp"
#include "pellucid/model.hpp"

namespace pellucid::onnx {

/// The dtype for a number of TensorProto.DataType, if Pellucid has it.
std::optional<DType> dtype_of_element_type(std::int64_t element_type);
/// Such as "float8e4m3fn".
std::string element_type_name(std::int64_t element_type);

struct Tensor {
  std::string name;
  std::int64_t element_type = 0;
  HostTensor value;  ///< Left empty if Pellucid lacks the element type.
};

/// With the numbers of AttributeProto.AttributeType. A sparse tensor is made dense, and is a `Tensor`.
enum class AttributeKind : std::uint8_t {
  Undefined = 0,
  Float = 1,
  Int = 2,
  String = 3,
  Tensor = 4,
  Floats = 6,
  Ints = 7,
  Other = 255,
};

struct Attribute {
  std::string name;
  AttributeKind kind = AttributeKind::Undefined;
  std::int64_t integer = 0;
  float real = 0;
  std::string string;
  std::vector<std::int64_t> integers;
  std::vector<float> reals;
  Tensor tensor;
};

struct Node {
  std::string name;
  std::string op_type;
  std::string domain;                ///< Empty for the standard operators.
  std::vector<std::string> inputs;   ///< An optional one that is left out has an empty name.
  std::vector<std::string> outputs;  ///< Likewise.
  std::vector<Attribute> attributes;
  std::string doc_string;
  std::map<std::string, std::string> metadata;

  const Attribute* attribute(std::string_view wanted) const;
};

struct ValueInfo {
  TensorInfo info;
  std::string unsupported_type;  ///< Such as "sequence" or "string"; empty for a tensor of a known dtype.
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

struct ModelFile {
  Graph graph;
  std::map<std::string, std::int64_t> opsets;  ///< By domain.
};

}  // namespace pellucid::onnx
