// The public face of the ONNX front end.
#include "pellucid/model.hpp"

#include "io/errors.hpp"
#include "onnx/inputs.hpp"
#include "onnx/reader.hpp"
#include "onnx/replay.hpp"
#include "pellucid/debug.hpp"
#include "pellucid/profiler.hpp"

namespace pellucid {

struct Model::State {
  explicit State(onnx::Program linked) : program(std::move(linked)), replayer(program) {
    for (const onnx::Port& port : program.inputs) {
      if (!port.has_default) inputs.push_back(port.info);
    }
    for (const onnx::Port& port : program.outputs) outputs.push_back(port.info);
  }

  onnx::Program program;
  onnx::Replayer replayer;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
};

std::string TensorInfo::type_text() const {
  const std::string_view type = dtype ? name_of(*dtype) : "?";
  if (!shape) return text("{}[...]", type);
  std::vector<std::string> axes;
  for (const Dimension& axis : *shape) {
    axes.push_back(axis.extent ? text("{}", *axis.extent) : printable(axis.name.empty() ? "?" : axis.name));
  }
  return text("{}[{}]", type, join(axes, ", "));
}

Model::Model(const std::string& path, const Device& device)
    : state_(std::make_shared<State>(
          io::about(path, [&] { return onnx::link(onnx::read_model(path), device); }))) {}

Model::Model(onnx::ModelFile file, const Device& device)
    : state_(std::make_shared<State>(onnx::link(std::move(file), device))) {}

Model Model::from_bytes(std::string_view bytes, const Device& device) {
  return {onnx::parse_model({bytes, nullptr}, {}), device};
}

const Device& Model::device() const { return state_->program.device; }
const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return state_->outputs; }

std::vector<NamedArray> Model::execute(const std::vector<Input>& inputs, const RunOptions& options) const {
  const ProfilerStep step;
  return state_->replayer.execute(inputs, options);
}

Explanation Model::explain(const std::vector<Input>& inputs, const RunOptions& options) const {
  const WholeGraph one_plan;
  const onnx::Program& program = state_->program;
  const std::vector<NamedArray> results =
      onnx::record(program, {program, options}, onnx::bind_inputs(program, inputs, options));
  return pellucid::explain(onnx::arrays_of(results));
}

Report Model::check(const std::vector<Input>& inputs, const RunOptions& options) const {
  const bool was_off = debug().get("nan-check") == "off";
  const auto restore = [was_off] {
    if (was_off) debug().set_nan_check(false);
  };
  if (was_off) debug().set_nan_check(true);
  Report report;
  try {
    std::vector<NamedArray> results = execute(inputs, options);
    results.resize(outputs().size());  // Looking at a dumped value is not harm.
    report = inspect(results);
  } catch (const Fault& fault) {
    // A shape that depends on the data is waited for, so a check can fire while the model is still recorded.
    report = fault.report();
  } catch (...) {
    restore();
    throw;
  }
  restore();
  return report;
}

std::vector<Input> Model::seeded_inputs(const std::map<std::string, Shape>& shapes,
                                        std::uint64_t seed) const {
  return onnx::make_seeded_inputs(state_->program, shapes, seed);
}

std::vector<Input> read_inputs(const std::string& path, const Model& model) {
  return onnx::read_input_file(model.state_->program, path);
}

std::vector<std::string> supported_operators() { return onnx::registry().names(); }

}  // namespace pellucid
