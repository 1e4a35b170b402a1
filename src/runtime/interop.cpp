#include "pellucid/interop.hpp"

#include "runtime/engine.hpp"
#include "runtime/lazy/order.hpp"
#include "runtime/observers.hpp"
#include "runtime/tape.hpp"
#include "runtime/transfer.hpp"
#include "support/text.hpp"

namespace pellucid {
namespace {

/// Kernels on a GPU assume that a buffer starts on such a boundary.
constexpr std::uintptr_t buffer_alignment = 16;

/// The address of the cell's first element, and what keeps the loan alive.
std::pair<device::Address, std::shared_ptr<void>> lend(lazy::Cell& cell) {
  if (cell.alias) {
    const Array& source = cell.alias->source;
    if (!lazy::layout_of(source).is_dense())
      fail(ErrorKind::Unsupported,
           "this array mirrors one with gaps, so its memory cannot be lent; copy it first");
    auto [address, loan] = lend(lazy::cell_of(source));
    return {address + lazy::layout_of(source).offset * size_of(source.dtype()), std::move(loan)};
  }
  runtime::Engine& engine = cell.device.engine();
  engine.evaluate({cell.value.load()}, runtime::Session::current());
  std::shared_ptr<void> loan = cell.value->storage.loan.lock();
  if (loan) return {cell.value->storage.buffer->address(), std::move(loan)};

  // Copies of the array and lazy results may still share its elements, and must not see the borrower's
  // writes.
  if (const lazy::Node& node = *cell.value.load();
      cell.value.load().use_count() > 2 || node.storage.has_other_users()) {
    const std::size_t bytes = static_cast<std::size_t>(element_count(node.shape)) * size_of(node.dtype);
    cell.value.store(runtime::array_over(runtime::copy_of(node.storage, bytes, engine), node.dtype,
                                         node.shape, cell.device)
                         .window()
                         .cell->value.load());
    engine.wait();
  }
  runtime::Storage& storage = cell.value->storage;
  // The borrower may write to it, so the tape cannot follow it any further.
  if (runtime::Tape* const tape = runtime::Session::current().tape();
      tape != nullptr && storage.mark.tape == tape->id()) {
    tape->add_exit({runtime::Tape::Way::Sent, "lent to another library", 0, cell.value->shape},
                   *cell.value.load(), engine);
  }
  storage.mark = {};
  // A borrower lets go while its own stream may still be reading, so the memory is not reused before that
  // ends.
  loan = {storage.buffer.get(), [buffer = storage.buffer, device = cell.device](void* /*address*/) mutable {
            device.engine().backend().wait_for_others();
            buffer.reset();  // A weak reference keeps this function alive.
          }};
  storage.loan = loan;
  cell.value->may_be_shared = true;
  return {storage.buffer->address(), std::move(loan)};
}

}  // namespace

SharedMemory export_memory(const Array& array, Location where) {
  const Operation operation("export", where);
  runtime::before_wait();
  // What a compiled function's later runs compute is not in this memory, so there it is a snapshot.
  const bool is_snapshot = runtime::is_tracing();
  const Array lent = is_snapshot ? lazy::cast(array, array.dtype()) : lazy::moved_into_order(array);
  runtime::Engine& engine = lent.device().engine();
  const runtime::Session& session = runtime::Session::current();
  const auto held = engine.lock();
  lazy::cell_of(lent).shadow.reset();  // The borrower may write anywhere.
  engine.run_pending(session);
  runtime::examine(lent, "exported at " + short_location(attribution().site.where));
  engine.raise_faults(session);

  auto [address, loan] = lend(lazy::cell_of(lent));
  const Layout& layout = lazy::layout_of(lent);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return operation.finish(operation.finish<SharedMemory>(
      {reinterpret_cast<void*>(address + layout.offset * size_of(lent.dtype())), std::move(loan),
       layout.strides, is_snapshot || !is_writable(lent)}));
}

Array import_memory(SharedMemory memory, DType dtype, const Shape& shape, const Device& device,
                    Location where) {
  const Operation operation("import", where);
  lazy::check_shape(shape);
  const auto address = reinterpret_cast<device::Address>(memory.address);
  const auto item_size = static_cast<std::int64_t>(size_of(dtype));
  if (address % item_size != 0)
    fail(ErrorKind::Value, text("the memory is not aligned for {}", name_of(dtype)));
  if (!memory.strides.empty() && memory.strides.size() != shape.size())
    fail(ErrorKind::Value,
         text("{} strides cannot describe {}", memory.strides.size(), to_string(dtype, shape)));
  if (element_count(shape) == 0) return operation.finish(lazy::uninitialized(dtype, shape, device));

  // The storage runs from the lowest element to the highest. What lies between them is never touched.
  Layout layout = memory.strides.empty() ? Layout::row_major(shape) : Layout{shape, memory.strides};
  device::Address start = address + layout.lowest() * item_size;
  if (device.engine().capabilities().is_gpu()) start -= start % buffer_alignment;
  layout.offset = static_cast<std::int64_t>(address - start) / item_size;
  const Shape stored = layout.is_identity(layout.size()) ? shape : Shape{layout.highest() + 1};

  const auto loan = std::make_shared<std::shared_ptr<void>>(std::move(memory.owner));
  const Array whole = runtime::array_over({std::make_shared<device::Buffer>(loan, start), nullptr, loan},
                                          dtype, stored, device);
  lazy::Cell& cell = *whole.window().cell;
  cell.value->may_be_shared = true;
  cell.tracer = 0;  // Also to a compiled function, it is from outside.
  const Array array = lazy::view(whole, std::move(layout));
  return operation.finish(memory.is_read_only ? read_only(array) : array);
}

Shape strides_of(const Array& array) {
  return array.window().cell->order ? lazy::stated_layout(array).strides : lazy::layout_of(array).strides;
}

Array as_strided(const Array& array, Shape shape, Shape strides, std::int64_t offset, Location where) {
  const Operation operation("as_strided", where);
  lazy::check_shape(shape);
  Layout layout{std::move(shape), std::move(strides), lazy::stated_layout(array).offset + offset};
  if (layout.strides.size() != layout.shape.size() ||
      (layout.size() > 0 &&
       (layout.lowest() < 0 || layout.highest() >= element_count(array.window().cell->value->shape))))
    fail(ErrorKind::Value, "these strides lead outside the array's storage");
  return operation.finish(lazy::stated_view(array, std::move(layout)));
}

ViewPlacement placement_of(const Array& array) {
  const lazy::Cell& cell = *array.window().cell;
  const auto held = cell.device.engine().lock();
  if (lazy::has_moved(cell)) return placement_of(lazy::moved_into_order(array));
  return {lazy::stated_storage(array), lazy::stated_layout(array).offset,
          reinterpret_cast<std::uintptr_t>(&cell),
          cell.alias && cell.alias->source.dtype() != array.dtype() ? cell.alias->source : Array(),
          runtime::is_tracing() && cell.tracer != lazy::tracer_id()};
}

Array read_only(const Array& array) {
  return Array(
      std::make_shared<lazy::Window>(lazy::Window{array.window().cell, lazy::layout_of(array), true}));
}

bool is_writable(const Array& array) {
  const lazy::Window& window = array.window();
  return !window.is_read_only && !window.layout.repeats() &&
         (!window.cell->alias || is_writable(window.cell->alias->source));
}

std::uintptr_t native_stream(const Device& device) { return device.engine().backend().native_stream(); }

}  // namespace pellucid
