// Sharing device memory with other libraries.
#pragma once

#include <cstdint>
#include <memory>

#include "pellucid/array.hpp"

namespace pellucid {

/// Row-major elements on a device. They stay valid while `owner` lives.
struct SharedMemory {
  void* address = nullptr;
  std::shared_ptr<void> owner;
};

/// Computes `array`, waits for it, raises what reading it would raise, and lends its memory.
/// Pellucid never writes to memory that is on loan: a later write to `array` goes to a copy. Pending
/// operations that read `array` are run first, and `array` itself sees what the borrower writes.
SharedMemory export_memory(const Array& array, Location where = {});

/// Whether `export_memory` lends the array's own elements. Of any other view it lends a row-major copy.
bool is_lent_in_place(const Array& array);

/// An array over another library's memory, which must be aligned to its dtype. Pellucid never writes to it.
/// The owner may, so an operation that reads it runs and finishes inside its call.
Array import_memory(SharedMemory memory, DType dtype, const Shape& shape, const Device& device,
                    Location where = {});

/// Whether `import_memory` uses that memory itself. A GPU copies what is not aligned to 16 bytes.
bool is_borrowed_in_place(const void* address, const Device& device);

/// The CUstream on which `device` runs its work, or 0 for a device that has none.
std::uintptr_t native_stream(const Device& device);

}  // namespace pellucid
