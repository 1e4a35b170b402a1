// Elements in host memory, as files and other libraries hold them. Needs no device.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "pellucid/dtype.hpp"
#include "pellucid/shape.hpp"

namespace pellucid {

/// Read-only, row-major elements in the machine's byte order. Copies share them.
struct HostTensor {
  DType dtype = float32;
  Shape shape;
  const void* data = nullptr;         ///< Need not be aligned, since it may lie in a mapped file.
  std::shared_ptr<const void> owner;  ///< Keeps `data` alive; null if the caller does.

  std::int64_t size() const { return element_count(shape); }
  std::size_t nbytes() const { return static_cast<std::size_t>(size()) * size_of(dtype); }
};

struct NamedTensor {
  std::string name;
  HostTensor tensor;
};

}  // namespace pellucid
