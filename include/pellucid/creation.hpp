// Making arrays. Defaults are NumPy's: float64, on the default device.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "pellucid/array.hpp"

namespace pellucid {

/// The array itself, or a number as a 0-d array; converted if `dtype` is given and differs.
Array asarray(const Operand& x, std::optional<DType> dtype = {});

/// A copy of row-major host memory, which must hold exactly the elements of `shape`.
Array from_elements(const void* data, std::size_t count, DType dtype, const Shape& shape,
                    const Device& device, Location where);

/// `array<float>({1, 2, 3, 4}, {2, 2})`
template <class T>
Array array(const std::vector<T>& values, const Shape& shape, const Device& device = {},
            Location where = {}) {
  return from_elements(values.data(), values.size(), dtype_of<T>(), shape, device, where);
}
/// `array<float>({1, 2, 3})`
template <class T>
Array array(const std::vector<T>& values, Location where = {}) {
  return array(values, {static_cast<std::int64_t>(values.size())}, Device(), where);
}

Array empty(const Shape& shape, DType dtype = float64, const Device& device = {}, Location where = {});
Array zeros(const Shape& shape, DType dtype = float64, const Device& device = {}, Location where = {});
Array ones(const Shape& shape, DType dtype = float64, const Device& device = {}, Location where = {});
Array full(const Shape& shape, Scalar value, std::optional<DType> dtype = {}, const Device& device = {},
           Location where = {});

Array empty_like(const Operand& x, std::optional<DType> dtype = {});
Array zeros_like(const Operand& x, std::optional<DType> dtype = {});
Array ones_like(const Operand& x, std::optional<DType> dtype = {});
Array full_like(const Operand& x, Scalar value, std::optional<DType> dtype = {});

/// int64 if every argument is an integer, else float64.
Array arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {},
             const Device& device = {}, Location where = {});
Array arange(Scalar stop, Location where = {});
Array linspace(double start, double stop, std::int64_t count = 50, bool endpoint = true,
               DType dtype = float64, const Device& device = {}, Location where = {});

/// Ones on the `diagonal`-th diagonal above the main one.
Array eye(std::int64_t rows, std::optional<std::int64_t> columns = {}, std::int64_t diagonal = 0,
          DType dtype = float64, const Device& device = {}, Location where = {});
Array tril(const Operand& x, std::int64_t diagonal = 0);
Array triu(const Operand& x, std::int64_t diagonal = 0);

/// With `cartesian` (NumPy's "xy") the first two axes are swapped.
std::vector<Array> meshgrid(const std::vector<Array>& arrays, bool cartesian = true, Location where = {});

}  // namespace pellucid
