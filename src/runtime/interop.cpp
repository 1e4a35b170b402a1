#include "pellucid/interop.hpp"

#include "base/text.hpp"
#include "graph/window.hpp"
#include "pellucid/scope.hpp"
#include "runtime/observers.hpp"
#include "runtime/transfer.hpp"

namespace pellucid {
namespace {

/// Kernels on a GPU assume that a buffer starts on such a boundary.
constexpr std::uintptr_t buffer_alignment = 16;

graph::Storage copy_of(runtime::Engine& engine, device::Address source, std::size_t bytes) {
  graph::Storage storage{engine.pool().allocate(bytes), nullptr};
  if (bytes > 0) engine.backend().copy(storage.buffer->address(), source, bytes);
  return storage;
}

}  // namespace

bool is_lent_in_place(const Array& array) { return graph::layout_of(array).is_dense(); }

SharedMemory export_memory(const Array& array, Location where) {
  const Operation operation("export", where);
  runtime::before_wait();
  const Array dense = is_lent_in_place(array) ? array : graph::cast(array, array.dtype());
  graph::Cell& cell = *dense.window().cell;
  runtime::Engine& engine = runtime::engine_of(cell.device);
  const auto held = engine.lock();
  cell.shadow.reset();  // The borrower may write anywhere.
  engine.run_pending();
  runtime::examine(dense, "exported at " + short_location(attribution().site.where));
  engine.raise_faults();
  // Copies of the array and lazy results may still share its elements, and must not see the borrower's
  // writes.
  const graph::Node& node = *cell.value;
  if (!node.shared && (cell.value.use_count() > 1 || node.storage.buffer.use_count() > 1 ||
                       node.storage.buffer->is_borrowed())) {
    const std::size_t bytes = static_cast<std::size_t>(element_count(node.shape)) * size_of(node.dtype);
    graph::Storage storage = copy_of(engine, node.storage.buffer->address(), bytes);
    storage.history = node.storage.history;
    cell.value =
        runtime::array_over(std::move(storage), node.dtype, node.shape, cell.device).window().cell->value;
    engine.wait();
  }
  cell.value->shared = true;
  const std::shared_ptr<device::Buffer>& buffer = cell.value->storage.buffer;
  const device::Address first =
      buffer->address() + static_cast<std::size_t>(dense.window().layout.offset) * size_of(array.dtype());
  // A borrower lets go while its own stream may still be reading, so the memory is not reused before that
  // ends.
  const auto end_loan = [held_buffer = buffer, device = cell.device](void* /*address*/) {
    runtime::engine_of(device).backend().wait_for_others();
  };
  void* const address = reinterpret_cast<void*>(first);  // NOLINT(performance-no-int-to-ptr)
  return {address, std::shared_ptr<void>(address, end_loan)};
}

bool is_borrowed_in_place(const void* address, const Device& device) {
  return !device.executor().capabilities().is_gpu() ||
         reinterpret_cast<std::uintptr_t>(address) % buffer_alignment == 0;
}

Array import_memory(SharedMemory memory, DType dtype, const Shape& shape, const Device& device,
                    Location where) {
  const Operation operation("import", where);
  graph::check_shape(shape);
  const auto address = reinterpret_cast<std::uintptr_t>(memory.address);
  if (address % size_of(dtype) != 0)
    fail(ErrorKind::Value, text("the memory is not aligned for {}", name_of(dtype)));
  runtime::Engine& engine = runtime::engine_of(device);
  if (!is_borrowed_in_place(memory.address, device)) {
    const auto held = engine.lock();
    graph::Storage storage =
        copy_of(engine, address, static_cast<std::size_t>(element_count(shape)) * size_of(dtype));
    engine.wait();
    return runtime::array_over(std::move(storage), dtype, shape, device);
  }
  Array array = runtime::array_over(
      {std::make_shared<device::Buffer>(std::move(memory.owner), address), nullptr}, dtype, shape, device);
  array.window().cell->value->shared = true;
  return array;
}

std::uintptr_t native_stream(const Device& device) {
  return runtime::engine_of(device).backend().native_stream();
}

}  // namespace pellucid
