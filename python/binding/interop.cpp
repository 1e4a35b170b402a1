// DLPack: lending an array's memory to another library, and borrowing one's.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <memory>
#include <mutex>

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

/// An object whose own `__dlpack__` makes the capsule. NumPy has no bfloat16, so it takes those `as_bits`.
nb::object lend(const Handle& source, int device_type, int device_index, bool as_bits) {
  const Array& array = source.array;
  const Location where = user_line();
  auto* const memory = new SharedMemory(without_gil([&] { return export_memory(array, where); }));
  const nb::capsule owner(memory, [](void* held) noexcept { delete static_cast<SharedMemory*>(held); });
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  const auto described = [&]<class... Flags>() -> nb::object {
    return nb::ndarray<nb::array_api, Flags...>(
               memory->address, shape.size(), shape.data(), owner, memory->strides.data(),
               dlpack_dtype(as_bits ? uint16 : array.dtype()), device_type, device_index)
        .cast();
  };
  return memory->is_read_only ? described.operator()<nb::ro>() : described.operator()<>();
}

constexpr std::uint64_t read_only_flag = 1;
constexpr std::uint64_t copied_flag = 2;

/// Null unless the capsule is of a version that has flags.
std::uint64_t* flags_of(const nb::capsule& capsule) {
  struct Header {
    std::uint32_t major, minor;
    void* context;
    void (*deleter)(void*);
    std::uint64_t flags;
  };
  return std::string_view(capsule.name()) == "dltensor_versioned"
             ? &static_cast<Header*>(capsule.data())->flags
             : nullptr;
}

void mark_as_copy(const nb::capsule& capsule) {
  if (std::uint64_t* const flags = flags_of(capsule)) *flags |= copied_flag;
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

/// As in NumPy, a capsule that cannot say whether it may be written is read-only. So is a copy that the owner
/// made, since it would not see the writes.
nb::object borrow(const nb::capsule& capsule, const Device& device) {
  const std::uint64_t* const flags = flags_of(capsule);
  const bool is_read_only = flags == nullptr || (*flags & (read_only_flag | copied_flag)) != 0;
  Tensor tensor;
  if (!nb::try_cast(capsule, tensor, false))
    throw nb::buffer_error("from_dlpack: the capsule holds no usable tensor");
  return to_python(import_memory(
      {const_cast<void*>(tensor.data()), std::shared_ptr<void>(new Tensor(tensor), give_back_later),
       Shape(tensor.stride_ptr(), tensor.stride_ptr() + tensor.ndim()), is_read_only},
      dtype_from(tensor.dtype()), Shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim()), device,
      user_line()));
}

}  // namespace

void bind_interop(nb::module_& module) {
  declare(module, "lend(x: Array, device_type: int, device_index: int, as_bits: bool, /) -> Any", lend);
  declare(module, "mark_as_copy(capsule: object, /) -> None", mark_as_copy);
  declare(module, "borrow(capsule: object, device: Device, /) -> Array", borrow);
  define(module, "strides_of", strides_of, "x");
  define(module, "as_strided", as_strided, "x, shape, strides, offset");
  declare(module, "placement_of(x: Array, /) -> tuple[Array, int, int, Array | None, bool]",
          [](const Handle& x) {
            const ViewPlacement place = placement_of(x.array);
            return nb::make_tuple(to_python(place.storage), place.offset, place.identity,
                                  place.source.defined() ? to_python(place.source) : nb::none(),
                                  place.is_from_outside);
          });
  define(module, "read_only", read_only, "x");
  define(module, "is_writable", is_writable, "x");
  define(module, "native_stream", native_stream, "device");
}

}  // namespace pellucid::python
