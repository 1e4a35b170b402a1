// ONNX models: loading one, running it, and checking it for faults.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "pellucid/array.hpp"
#include "pellucid/explain.hpp"
#include "pellucid/fault.hpp"
#include "pellucid/host_tensor.hpp"
#include "pellucid/runtime.hpp"

namespace pellucid {

namespace onnx {
struct ModelFile;
struct Program;
}  // namespace onnx

/// One axis of a model's input or output.
struct Dimension {
  std::optional<std::int64_t> extent;  ///< Absent for a dynamic axis.
  std::string name;                    ///< Of a dynamic axis, such as "batch_size"; may be empty.
};

/// What a model declares about an input or an output.
struct TensorInfo {
  std::string name;
  std::optional<DType> dtype;                   ///< Only an output can leave it out.
  std::optional<std::vector<Dimension>> shape;  ///< Absent if even the rank is open.

  /// "int64[batch_size, 128]"
  std::string type_text() const;
};

/// A value for one of a model's inputs. Host elements are copied to the device under the input's name, so a
/// report can name it as a source; an `Array` is used as it is.
struct Input {
  std::string name;
  std::variant<HostTensor, Array> value;
};

/// A `RunOptions::notice` that says nothing.
inline void ignore_notice(const std::string& /*message*/) {}

struct RunOptions {
  /// Nodes whose NaNs and Infs are intended, by name or by a pattern with `*` and `?`.
  std::vector<std::string> allow;
  /// Intermediate values to return after the outputs, by the name or pattern of a node or of a value.
  std::vector<std::string> dump;
  /// Told of each input that was converted or ignored. By default these go to the log as warnings.
  std::function<void(const std::string&)> notice;
  /// Called as each node is recorded, with each of its outputs that is on the device. The run is not
  /// replayed.
  std::function<void(const std::string& node, std::size_t output, const Array&)> observe;
  /// Told when a stage that may be slow begins, and with an empty name when it ends.
  std::function<void(std::string_view stage)> progress;

  /// Passes a message to `notice`, or to the log.
  void tell(const std::string& message) const;
};

/// A loaded model. Copies share the weights.
class Model {
 public:
  /// Throws if the file is not a sound ONNX model, or with a list of everything in it that is unsupported.
  explicit Model(const std::string& path, const Device& device = {});
  /// From the content of a model's file, which may have no external data. It keeps a copy.
  static Model from_bytes(std::string_view bytes, const Device& device = {});

  const Device& device() const;
  /// The inputs that must be given. One that has a default in the model is not listed, but may be given too.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// Starts the model as one plan, under the debug options in force, and returns its outputs in order.
  /// Reading one throws a `Fault` if a check has fired. Inputs of the same shapes replay the plan.
  std::vector<NamedArray> execute(const std::vector<Input>& inputs, const RunOptions& options = {}) const;

  /// Runs the model with nan-check on (or strict, if that is in force) and reports rather than raises. See
  /// `check_outputs`.
  Report check(const std::vector<Input>& inputs, const RunOptions& options = {}) const;

  /// What `execute` would launch and hold. Nothing runs, unless a shape in the model depends on its data.
  Explanation explain(const std::vector<Input>& inputs, const RunOptions& options = {}) const;

  /// Repeatable values for every input: normal floats, masks of ones, and integers that stay inside the
  /// tables they index. `shapes` fixes inputs' shapes by name, and through them the named dynamic axes.
  std::vector<Input> seeded_inputs(const std::map<std::string, Shape>& shapes = {},
                                   std::uint64_t seed = 0) const;

  /// Writes it as an ONNX file, with every node named and local functions inlined. Weights past 1.8 GiB go to
  /// `path` + ".data".
  void save(const std::string& path) const;

  // For the parts of Pellucid that study or rewrite models.
  Model(onnx::ModelFile file, const Device& device);
  const onnx::Program& program() const;
  /// Its nodes are named and in order, and its Constants are weights. A file is read again for this.
  onnx::ModelFile file() const;

 private:
  Model() = default;
  struct State;
  std::shared_ptr<State> state_;
};

/// The tensors of an npz or safetensors file, or of a folder of ONNX `.pb` tensors, as inputs. Where a `.pb`
/// tensor has no name, `input_N.pb` is the model's N-th input. Arrays that the model has no use for are not
/// read, and come back empty.
std::vector<Input> read_inputs(const std::string& path, const Model& model);

/// The same for saved results, where `output_N.pb` is the model's N-th output.
std::vector<NamedTensor> read_outputs(const std::string& path, const Model& model);

/// The ONNX operators that `Model` runs, in alphabetical order.
std::vector<std::string> supported_operators();

}  // namespace pellucid
