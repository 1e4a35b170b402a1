// The extension module: errors, devices, options, guards and evaluation.
#include <memory>

#include "define.hpp"
#include "pellucid/constants.hpp"

namespace pellucid::python {
namespace {

using namespace nb::literals;

nb::object exception_type(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Value: return nb::borrow(PyExc_ValueError);
    case ErrorKind::Type: return nb::borrow(PyExc_TypeError);
    case ErrorKind::Index: return nb::borrow(PyExc_IndexError);
    case ErrorKind::Axis: return nb::module_::import_("numpy.exceptions").attr("AxisError");
    case ErrorKind::Overflow: return nb::borrow(PyExc_OverflowError);
    case ErrorKind::File: return nb::borrow(PyExc_OSError);
    case ErrorKind::Unsupported: return nb::borrow(PyExc_NotImplementedError);
    case ErrorKind::OutOfMemory: return nb::borrow(PyExc_MemoryError);
    default: return hook("Error");
  }
}

void raise_error(const Error& error) {
  const auto* fault = dynamic_cast<const Fault*>(&error);
  const nb::object exception =
      fault != nullptr ? call_python(hook("fault_from"), to_python(fault->report()),
                                     to_python(std::string(error.what() + error.message().size())))
                       : exception_type(error.error_kind())(to_python(std::string(error.what())));
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

/// A guard that a `with` block opens and closes.
struct OpenGuard {
  std::shared_ptr<void> guard;
};

struct Allowance : AllowNonfinite {
  Allowance() { ++depth; }
  ~Allowance() { --depth; }
  static inline thread_local int depth = 0;
};

void bind_guards(nb::module_& module) {
  nb::class_<OpenGuard>(module, "Guard").def("close", [](OpenGuard& self) { self.guard.reset(); });
  declare(module, "open_scope(name: str, /) -> Guard", [](const nb::str& name) {
    // It may be a file's name, which need not be UTF-8.
    const nb::bytes encoded(name.attr("encode")("utf-8", "backslashreplace"));
    return OpenGuard{std::make_shared<Scope>(encoded.c_str())};
  });
  module.def("open_allow_nonfinite", [] { return OpenGuard{std::make_shared<Allowance>()}; });
  module.def("allows_nonfinite", [] { return Allowance::depth > 0; });
}

void bind_devices(nb::module_& module) {
  const auto name = [](const Device& self) { return nb::borrow<nb::str>(to_python(self.name())); };
  nb::class_<Device>(module, "Device", "Where arrays live and kernels run. With no name, the default device.")
      .def(
          "__init__", [](Device* self, nb::handle given) { new (self) Device(Reader().read<Device>(given)); },
          "name"_a.none() = nb::none(), nb::sig("def __init__(self, name: DeviceLike = None) -> None"))
      .def_prop_ro("name", name)
      .def("__str__", name)
      .def("__repr__", [=](const Device& self) { return nb::str("Device({!r})").format(name(self)); })
      .def(
          "__reduce__",
          [=](const Device& self) { return nb::make_tuple(nb::type<Device>(), nb::make_tuple(name(self))); },
          nb::sig("def __reduce__(self) -> tuple[Any, ...]"))
      .def("__hash__", [=](const Device& self) { return nb::hash(name(self)); })
      .def(
          "__eq__",
          [=](const Device& self, nb::handle other) {
            return nb::isinstance<Device>(other) ? self == nb::cast<Device>(other) : name(self).equal(other);
          },
          "other"_a.none(), nb::sig("def __eq__(self, other: object) -> bool"));
  define(module, "set_device", set_device, "device");
  declare(module, "devices() -> list[tuple[str, bool, str]]", [] {
    nb::list found;
    for (const DeviceInfo& info : without_gil(devices)) {
      found.append(nb::make_tuple(to_python(info.name), info.available, to_python(info.description)));
    }
    return found;
  });
}

void bind_options(nb::module_& module) {
  define<Call::Waits>(
      module, "set_options",
      +[](std::string_view source, std::string_view list) { debug().set_from(source, list); },
      "source, settings");
  define<Call::Waits>(
      module, "set_option",
      +[](std::string_view name, const std::string& value) { debug().set(name, value); }, "name, value");
  define<Call::Waits>(module, "reset_options", +[] { debug().reset(); });
  define<Call::Waits>(module, "reload_options", +[] { debug().reload(); });
  const auto fields = [](const OptionInfo& option) {
    return nb::make_tuple(to_python(option.name), to_python(option.value), to_python(option.source),
                          to_python(option.default_value), to_python(option.values), to_python(option.help),
                          option.kind == OptionKind::Integer);
  };
  declare(module, "describe_option(name: str, /) -> tuple[str, str, str, str, tuple[str, ...], str, bool]",
          [=](const char* name) { return fields(debug().describe(name)); });
  declare(module, "options() -> list[tuple[str, str, str, str, tuple[str, ...], str, bool]]", [=] {
    nb::list all;
    for (const OptionInfo& option : debug().options()) all.append(fields(option));
    return all;
  });
}

/// The recorded function arrives with each call rather than being kept, so that no cycle runs through C++.
class Replay {
 public:
  nb::object call(nb::handle function, nb::handle arguments) const {
    const auto arrays = Reader().read<std::vector<Array>>(arguments);
    current = function.ptr();
    return to_python(without_gil([&] { return compiled_(arrays); }));
  }

 private:
  static std::vector<Array> record(const std::vector<Array>& arguments) {
    return with_gil(
        [&] { return Reader().read<std::vector<Array>>(call_python(current, to_python(arguments))); });
  }

  static inline thread_local PyObject* current = nullptr;
  Compiled compiled_{record};
};

/// Bytes that tell apart the dtypes, shapes, strides and devices of `arguments`; None unless all are arrays.
nb::object key_of(const nb::tuple& arguments) {
  std::vector<std::int64_t> words;
  for (const nb::handle argument : arguments) {
    const Handle* handle = handle_of(argument);
    if (handle == nullptr) return nb::none();
    const Array& array = handle->array;
    words.insert(words.end(), {static_cast<int>(array.dtype()), handle->is_number, array.ndim(),
                               reinterpret_cast<std::intptr_t>(&array.device().engine())});
    words.insert(words.end(), array.shape().begin(), array.shape().end());
    const Shape strides = strides_of(array);
    words.insert(words.end(), strides.begin(), strides.end());
  }
  return nb::bytes(words.data(), words.size() * sizeof(std::int64_t));
}

struct OpenCheck : Guard {
  OpenCheck() {
    ++UncheckedWork::open_checks;
    ++UncheckedWork::own_checks;
  }
  ~OpenCheck() {
    --UncheckedWork::open_checks;
    --UncheckedWork::own_checks;
  }
};

nb::object check_function(nb::handle function, nb::handle arguments, nb::handle outside) {
  const auto given = Reader().read<std::vector<Array>>(arguments);
  const auto others = Reader().read<std::vector<Array>>(outside);
  const auto work = [&](const std::vector<Array>& copies) {
    return with_gil([&] {
      try {
        return Reader().read<std::vector<Array>>(call_python(function, to_python(copies)));
      } catch (const nb::python_error& error) {
        if (!error.matches(hook("Fault"))) throw;
        throw Fault(nb::cast<Report>(error.value().attr("report")));
      }
    });
  };
  const OpenCheck open;
  return sleeping_at_exit([&] { return to_python(without_gil([&] { return check(work, given, others); })); });
}

void bind_evaluation(nb::module_& module) {
  define<Call::Waits>(module, "eval", +[](const std::vector<Array>& arrays) { eval(arrays); }, "arrays");
  define<Call::Waits>(module, "synchronize", synchronize);
  define<Call::Waits>(module, "notes", notes);
  define<Call::Waits>(module, "clear_notes", clear_notes);
  define<Call::Waits>(module, "inspect", inspect, "named_arrays");
  define<Call::Waits>(module, "explain", explain, "arrays");
  define(module, "planning_device", planning_device, "name");
  define(module, "placeholder", placeholder, "shape, dtype, device");
  define(module, "reset_peak_memory", reset_peak_memory, "device");
  define(
      module, "stats", +[] {
        const Stats counts = stats();
        return std::vector{counts.launches, counts.compiles, counts.cache_hits, counts.plans};
      });
  declare(module,
          "check(work: Callable[[tuple[Array, ...]], list[Array]], arguments: Sequence[Array], outside: "
          "Sequence[Array], /) -> Report",
          check_function);
  module.def("unchecked_work", [] { return UncheckedWork::count; });
  define(module, "note_host_result", note_host_result, "value");
  define<Call::Waits>(
      module, "note_unchecked", +[](const std::string& reason) { note_unchecked(reason); }, "reason");
  declare(module, "signature_of(arguments: tuple[Any, ...], /) -> bytes | None", key_of);
  define(module, "is_compiling", is_compiling);
  define(module, "note_side_effect", note_side_effect);
  define(module, "has_same_value", has_same_value, "a, b");
  define(module, "checks_nans", checks_nans);
  define(module, "cache_folder", cache_folder);
  nb::class_<Replay>(module, "Replay")
      .def(nb::init<>())
      .def("call", &Replay::call,
           nb::sig("def call(self, record: Callable[[tuple[Array, ...]], list[Array]], arguments: "
                   "Sequence[Array], /) -> tuple[Array, ...]"));
}

}  // namespace

void raise_in_python() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      sleeping_at_exit([&] { raise_error(error); });
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace pellucid::python

NB_MODULE(_core, module) {
  using namespace pellucid::python;
  // The array type and the dtypes are held until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const pellucid::Error&) {
      raise_in_python();
    }
  });
  module.attr("version") = PELLUCID_VERSION;
  module.attr("published") = nb::list();
  module.def("set_hook", set_hook, nb::arg("name"), nb::arg("hook"));
  declare(module, "skip_frames_under(folder: str, /) -> None",
          [](nb::handle folder) { skip_frames_under(Reader().read<std::string>(folder)); });
  // A signature can name only the classes that are bound before it.
  bind_devices(module);
  bind_reports(module);
  bind_array(module);
  bind_elementwise(module);
  bind_functions(module);
  bind_order(module);
  bind_nn(module);
  bind_interop(module);
  bind_kernel(module);
  bind_model(module);
  bind_guards(module);
  bind_options(module);
  bind_evaluation(module);
  bind_debug(module);
  bind_distributed(module);
  bind_inspection(module);
  bind_profiler(module);
}
