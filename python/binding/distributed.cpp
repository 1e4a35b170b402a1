// Collectives. Each waits for other processes, so each lets go of the GIL.
#include "define.hpp"

namespace pellucid::python {

void bind_distributed(nb::module_& module) {
  module.def("job_rank", [] { return without_gil(distributed::rank); });
  module.def("job_size", [] { return without_gil(distributed::size); });
  define<Call::Waits>(module, "all_reduce", distributed::all_reduce);
  define<Call::Waits>(module, "all_gather", distributed::all_gather);
  define<Call::Waits>(module, "broadcast_from", distributed::broadcast);
  define<Call::Waits>(module, "exchange", distributed::exchange);
  define<Call::Waits>(module, "exchange_halos", distributed::exchange_halos);
}

}  // namespace pellucid::python
