// ONNX models and tensor files.
#include "define.hpp"

namespace pellucid::python {
namespace {

/// `given` is a dict whose values are Pellucid's arrays or C-contiguous NumPy arrays. It outlives the result.
std::vector<Input> inputs_from(const nb::dict& given) {
  const Reader reader;
  std::vector<Input> inputs;
  for (const auto [key, value] : given) {
    const auto name = reader.read<std::string>(key);
    if (const Handle* handle = handle_of(value)) {
      inputs.push_back({name, handle->array});
    } else {
      inputs.push_back(
          {name, HostTensor{reader.read<DType>(value.attr("dtype")), reader.read<Shape>(value.attr("shape")),
                            Bytes(value, false).data(), nullptr}});
    }
  }
  return inputs;
}

nb::object describe(const std::vector<TensorInfo>& tensors) {
  nb::list described;
  for (const TensorInfo& tensor : tensors) {
    nb::object shape = nb::none();
    if (tensor.shape) {
      nb::list axes;
      for (const Dimension& axis : *tensor.shape)
        axes.append(axis.extent ? to_python(*axis.extent) : to_python(axis.name));
      shape = nb::tuple(axes);
    }
    described.append(nb::make_tuple(to_python(tensor.name), to_python(tensor.dtype), shape));
  }
  return described;
}

template <class Result>
auto running(Result (Model::*method)(const std::vector<Input>&, const RunOptions&) const) {
  return [method](const Model& self, const nb::dict& given, nb::handle allow, nb::handle dump) {
    const std::vector<Input> inputs = inputs_from(given);
    const RunOptions options{Reader().read<std::vector<std::string>>(allow),
                             Reader().read<std::vector<std::string>>(dump)};
    return to_python(without_gil([&] { return (self.*method)(inputs, options); }));
  };
}

nb::object seeded_inputs(const Model& self, nb::handle shapes, std::uint64_t seed) {
  const auto pairs = Reader().read<std::vector<std::pair<std::string, Shape>>>(shapes);
  std::vector<NamedArray> arrays;
  for (const auto& [name, value] : self.seeded_inputs({pairs.begin(), pairs.end()}, seed)) {
    const auto* host = std::get_if<HostTensor>(&value);
    arrays.push_back({name, host != nullptr ? from_host(host->data, host->dtype, host->shape, self.device(),
                                                        name, user_line())
                                            : std::get<Array>(value)});
  }
  return to_python(arrays);
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def(
          "__init__",
          [](Model* self, nb::handle path, nb::handle device) {
            const auto target = Reader().read<Device>(device);
            if (const auto content = nb::borrow<nb::bytes>(path); PyBytes_Check(path.ptr())) {
              const std::string_view bytes(content.c_str(), content.size());
              return without_gil([&] { new (self) Model(Model::from_bytes(bytes, target)); });
            }
            const auto file = Reader().read<std::string>(path);
            without_gil([&] { new (self) Model(file, target); });
          },
          nb::arg("path"), nb::arg("device").none())
      .def("device", [](const Model& self) { return Device(self.device()); })
      .def("inputs", [](const Model& self) { return describe(self.inputs()); })
      .def("outputs", [](const Model& self) { return describe(self.outputs()); })
      .def("execute", running(&Model::execute))
      .def("explain", running(&Model::explain))
      .def("check", running(&Model::check))
      .def("seeded_inputs", seeded_inputs);
  define<Call::Waits>(module, "load_all", load_all);
  define<Call::Waits>(module, "save_all", save_all);
}

}  // namespace pellucid::python
