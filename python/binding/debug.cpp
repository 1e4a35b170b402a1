// `debug_print`, and the Python stacks that `source-tracebacks` keeps.
#include "define.hpp"
#include "pellucid/print_queue.hpp"

namespace pellucid::python {
namespace {

/// Models and compiled functions record operations with the GIL released.
std::vector<Location> python_stack() {
  const nb::gil_scoped_acquire held;
  return user_stack();
}

/// Through `sys.stdout`, so that it keeps its place among the program's own prints, and a notebook shows it.
void write_to_python(const std::string& text) {
  const nb::gil_scoped_acquire held;
  try {
    nb::builtins()["print"](to_python(text), nb::arg("end") = "", nb::arg("flush") = true);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("debug_print");
  }
}

void before_interpreter_ends() {
  without_gil(flush_debug_prints);
  set_debug_print_writer(nullptr);
  set_traceback_source(nullptr);
}

}  // namespace

void bind_debug(nb::module_& module) {
  define<Call::Waits>(module, "debug_print", debug_print);
  set_traceback_source(python_stack);
  set_debug_print_writer(write_to_python);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(before_interpreter_ends));
}

}  // namespace pellucid::python
