// DLPack: lending an array's memory to another library, and borrowing one's.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <numeric>

#include "define.hpp"

namespace pellucid::python {
namespace {

using Tensor = nb::ndarray<nb::ro>;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = is_signed_integer(dtype) ? Code::Int : Code::UInt;
  if (is_floating(dtype)) code = dtype == bfloat16 ? Code::Bfloat : Code::Float;
  if (dtype == bool_) code = Code::Bool;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_from(nb::dlpack::dtype described) {
  for (int which = 0; which < dtype_count; ++which) {
    if (dlpack_dtype(static_cast<DType>(which)) == described) return static_cast<DType>(which);
  }
  throw nb::buffer_error("from_dlpack: the elements are not bool, integers or real floats");
}

/// An object whose own `__dlpack__` makes the capsule.
nb::object lend(const Handle& source, int device_type, int device_index) {
  const Array& array = source.array;
  const Location where = user_line();
  auto memory = std::make_unique<SharedMemory>(without_gil([&] { return export_memory(array, where); }));
  void* const address = memory->address;
  const nb::capsule owner(memory.release(),
                          [](void* held) noexcept { delete static_cast<SharedMemory*>(held); });
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  return nb::ndarray<nb::array_api>(address, shape.size(), shape.data(), owner, nullptr,
                                    dlpack_dtype(array.dtype()), device_type, device_index)
      .cast();
}

/// Sets DLPACK_FLAG_BITMASK_IS_COPIED, if the capsule is of a version that has flags.
void mark_as_copy(const nb::capsule& capsule) {
  struct Header {
    std::uint32_t major, minor;
    void* context;
    void (*deleter)(void*);
    std::uint64_t flags;
  };
  if (std::string_view(capsule.name()) == "dltensor_versioned")
    static_cast<Header*>(capsule.data())->flags |= 2U;
}

/// The runtime drops borrowed memory while it holds its own lock. Giving it back runs Python code, which
/// needs the GIL and may call the runtime, so that is left for the interpreter's next step.
void give_back_later(void* tensor) {
  struct Returns {
    std::mutex mutex;
    std::vector<std::unique_ptr<Tensor>> tensors;
    bool scheduled = false;
  };
  static auto* const returns = new Returns;
  const auto drain = [](void* /*unused*/) {
    std::vector<std::unique_ptr<Tensor>> taken;
    const std::lock_guard lock(returns->mutex);
    taken.swap(returns->tensors);
    returns->scheduled = false;
    return 0;
  };
  const std::lock_guard lock(returns->mutex);
  returns->tensors.emplace_back(static_cast<Tensor*>(tensor));
  if (!returns->scheduled && Py_IsInitialized() != 0)
    returns->scheduled = Py_AddPendingCall(drain, nullptr) == 0;
}

/// The axes from the slowest to the fastest, if in that order the elements lie side by side.
std::optional<std::vector<int>> dense_order(const Shape& shape, const Shape& strides) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return strides[a] > strides[b]; });
  std::int64_t expected = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (shape[*axis] != 1 && strides[*axis] != expected) return std::nullopt;
    expected *= shape[*axis];
  }
  return order;
}

nb::object borrow(const Tensor& tensor, const Device& device, bool may_copy) {
  const Location where = user_line();
  const Operation operation("from_dlpack", where);
  const DType dtype = dtype_from(tensor.dtype());
  const Shape shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  const Shape strides(tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim());
  if (element_count(shape) == 0) return to_python(zeros(shape, dtype, device));
  char* const first = static_cast<char*>(const_cast<void*>(tensor.data()));
  if (!may_copy && !is_borrowed_in_place(first, device))
    throw nb::buffer_error(
        "from_dlpack: on a GPU, elements that are not aligned to 16 bytes have to be copied");
  const std::shared_ptr<void> owner(new Tensor(tensor), give_back_later);

  if (const auto order = dense_order(shape, strides)) {
    Shape stored;
    for (const int axis : *order) stored.push_back(shape[axis]);
    return to_python(moveaxis(import_memory({first, owner}, dtype, stored, device, where), {}, *order));
  }
  if (!may_copy) throw nb::buffer_error("from_dlpack: elements with gaps between them have to be copied");
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  Array places = zeros({}, int64, device);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? lowest : highest) += strides[axis] * (shape[axis] - 1);
    places = expand_dims(places, -1) + arange(0, shape[axis], 1, int64, device) * strides[axis];
  }
  char* const start = first + lowest * static_cast<std::int64_t>(size_of(dtype));
  return to_python(
      take(import_memory({start, owner}, dtype, {highest - lowest + 1}, device, where), places - lowest));
}

}  // namespace

void bind_interop(nb::module_& module) {
  module.def("lend", lend);
  module.def("is_lent_in_place", [](const Handle& source) { return is_lent_in_place(source.array); });
  module.def("mark_as_copy", mark_as_copy);
  module.def("borrow", borrow, nb::arg("capsule").noconvert(), nb::arg("device"), nb::arg("may_copy"));
  module.def("native_stream", native_stream);
}

}  // namespace pellucid::python
