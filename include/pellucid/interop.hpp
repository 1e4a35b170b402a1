// Sharing device memory with other libraries. Each side sees the other's writes, so for as long as an array's
// memory is shared, each operation that reads or writes it runs and finishes inside its call.
#pragma once

#include <cstdint>
#include <memory>

#include "pellucid/array.hpp"

namespace pellucid {

/// Elements on a device. They stay valid while `owner` lives.
struct SharedMemory {
  void* address = nullptr;  ///< Of the first element.
  std::shared_ptr<void> owner;
  Shape strides = {};  ///< In elements. With none, the elements lie side by side in row-major order.
  bool is_read_only = false;
};

/// Computes `array`, waits for it, raises what reading it would raise, and lends its memory.
SharedMemory export_memory(const Array& array, Location where = {});

/// An array over another library's memory, which must be aligned to its dtype.
Array import_memory(SharedMemory memory, DType dtype, const Shape& shape, const Device& device,
                    Location where = {});

/// How far apart the elements of `array` lie along each axis, in elements.
Shape strides_of(const Array& array);

/// Another view of the storage behind `array`, which starts `offset` elements after the first of `array`.
Array as_strided(const Array& array, Shape shape, Shape strides, std::int64_t offset, Location where = {});

/// Where the elements of an array lie in the storage that it shares with its views.
struct ViewPlacement {
  Array storage;            ///< A view of all of it, in the order in which it lies.
  std::int64_t offset;      ///< Of the array's first element in that.
  std::uintptr_t identity;  ///< The same for all of those views, and for no other living array.
  Array source;             ///< If `storage` is a view in another dtype, the vector that it is a view of.
  bool is_from_outside;     ///< The function that is being recorded neither made it nor was given it.
};
ViewPlacement placement_of(const Array& array);

/// A view that refuses writes, as do all views of it.
Array read_only(const Array& array);
bool is_writable(const Array& array);

/// The CUstream on which `device` runs its work, or 0 for a device that has none.
std::uintptr_t native_stream(const Device& device);

}  // namespace pellucid
