// One number on the host, without a dtype of its own.
#pragma once

#include <cstdint>
#include <type_traits>

#include "pellucid/dtype.hpp"

namespace pellucid {

/// Like a Python number in NumPy 2: beside an array it takes the array's dtype, if that is of its kind.
class Scalar {
 public:
  Scalar() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      dtype_ = float64;
      real_ = static_cast<double>(value);
    } else {
      integer_ = static_cast<std::uint64_t>(+value);
      const bool huge = std::is_unsigned_v<T> && (integer_ >> 63) != 0;
      dtype_ = std::is_same_v<T, bool> ? bool_ : huge ? uint64 : int64;
    }
  }

  /// The element of `dtype` stored at `address`.
  static Scalar load(const void* address, DType dtype);
  /// Stores the value as one element of `dtype`, converting as `astype` does.
  void store(void* address, DType dtype) const;

  /// bool, int64, float64, or uint64 for integers past int64.
  DType dtype() const { return dtype_; }

  template <class T>
  T as() const {
    T value{};
    store(&value, dtype_of<T>());
    return value;
  }

 private:
  DType dtype_ = int64;
  std::uint64_t integer_ = 0;
  double real_ = 0;
};

}  // namespace pellucid
