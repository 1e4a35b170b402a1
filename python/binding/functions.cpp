// The operations that take more than operands. Those that are not published get NumPy's signatures in Python.
#include "define.hpp"

namespace pellucid::python {
namespace {

/// `values / divisors`, as one operation called `name`. A zero divisor makes a NaN or an Inf that another
/// library computed be born here, so that it is judged as any other birth is.
Array born_in(std::string_view name, const Array& values, const Array& divisors, Location where) {
  const Composite composite(intern(name), where);
  return composite.finish(values / divisors, values.dtype());
}

/// NumPy's coordinates are the columns of one matrix, so their `ravel` is a copy.
std::vector<Array> nonzero_as_columns(const Operand& x) {
  std::vector<Array> coordinates = nonzero(x);
  return coordinates.size() > 1 ? unstack(stack(coordinates, 1), 1) : coordinates;
}

/// The arguments after a distribution's two parameters are the shape, the dtype and the device.
template <class Parameter>
auto drawing(Array (Generator::*method)(Parameter, Parameter, const Shape&, DType, const Device&, Location)) {
  return [method](Generator& self, Parameter first, Parameter second, const nb::args& rest) {
    const Reader reader;
    return wrap_computed((self.*method)(first, second, reader.read<Shape>(rest[0]),
                                        reader.read<DType>(rest[1]), reader.read<Device>(rest[2]),
                                        user_line()));
  };
}

void bind_generator(nb::module_& module) {
  nb::class_<Generator> philox(module, "Philox");
  philox.def(nb::init<std::uint64_t>(), nb::arg("seed"));
  philox.def("seed", [](Generator& self, std::uint64_t seed) { self = Generator(seed); }, nb::arg("seed"));
  declare(philox,
          "uniform(self, low: float, high: float, shape: ShapeLike, dtype: DTypeLike, device: DeviceLike, /) "
          "-> Array",
          drawing(&Generator::uniform));
  declare(philox,
          "normal(self, mean: float, deviation: float, shape: ShapeLike, dtype: DTypeLike, device: "
          "DeviceLike, /) -> Array",
          drawing(&Generator::normal));
  declare(philox,
          "integers(self, low: int, high: int, shape: ShapeLike, dtype: DTypeLike, device: DeviceLike, /) -> "
          "Array",
          drawing(&Generator::integers));
  declare(philox, "permutation(self, count: int, device: DeviceLike, /) -> Array",
          [](Generator& self, std::int64_t count, const nb::args& rest) {
            return to_python(self.permutation(count, Reader().read<Device>(rest[0]), user_line()));
          });
}

}  // namespace

void bind_functions(nb::module_& module) {
  define<Call::Makes>(module, "astype", astype, "x, dtype");
  define(module, "copy", copy, "x");
  define(module, "view_as", view_as, "x, dtype");
  define(module, "copyto", copyto, "target, value, casting");
  define(module, "can_cast", can_cast, "source, target, casting");
  define(module, "result_type", result_type, "operands");
  define<Call::Makes>(module, "asarray", asarray, "x, dtype");
  define(module, "empty", empty, "shape, dtype, device");
  define(module, "full", full, "shape, value, dtype, device");
  define(module, "linspace", linspace, "start, stop, count, endpoint, dtype, device");
  define(module, "eye", eye, "rows, columns, diagonal, dtype, device");
  publish<Call::Makes>(module, "tril", tril, "x, /, k=0");
  publish<Call::Makes>(module, "triu", triu, "x, /, k=0");
  define(module, "meshgrid", meshgrid, "arrays, cartesian");
  define<Call::Makes>(module, "where", where, "condition, a, b");
  define<Call::Makes>(module, "nan_to_num", nan_to_num, "x, nan, positive_inf, negative_inf");
  define<Call::Makes>(module, "cumsum", cumsum, "x, axis, dtype, include_initial");
  define<Call::Makes>(module, "cumprod", cumprod, "x, axis, dtype, include_initial");
  define<Call::Makes>(module, "cummax", cummax, "x, axis");
  define<Call::Makes>(module, "cummin", cummin, "x, axis");
  define<Call::Makes>(module, "diff", diff, "x, order, axis");
  define(module, "permute_dims", permute_dims, "x, axes");
  define(module, "transpose", transpose, "x");
  publish(module, "matrix_transpose", matrix_transpose, "x, /");
  publish(module, "swapaxes", swapaxes, "x, /, axis1, axis2");
  publish(module, "moveaxis", moveaxis, "x, /, source, destination");
  publish(module, "expand_dims", expand_dims, "x, /, axis=0");
  publish(module, "squeeze", squeeze, "x, /, axis=None");
  publish(module, "flip", flip, "x, /, axis=None");
  publish(module, "diagonal", diagonal, "x, /, offset=0, axis1=0, axis2=1");
  publish(module, "broadcast_to", broadcast_to, "x, /, shape");
  define(module, "broadcast_arrays", broadcast_arrays, "arrays");
  define(module, "broadcast_shapes", broadcast_shapes, "shapes");
  publish(module, "unstack", unstack, "x, /, *, axis=0");
  define(module, "split", split, "x, positions, axis");
  define<Call::Makes>(module, "concat", concat, "arrays, axis");
  define<Call::Makes>(module, "stack", stack, "arrays, axis");
  define<Call::Makes>(module, "tile", tile, "x, repetitions");
  define<Call::Makes>(module, "pad", pad, "x, widths, mode, value");
  define<Call::Makes>(module, "take_along_axis", take_along_axis, "x, indices, axis");
  define(module, "put_along_axis", put_along_axis, "x, indices, values, axis, combine");
  define<Call::Makes>(module, "outer", outer, "a, b");
  define<Call::Makes>(module, "sort", sort, "x, axis, descending");
  define<Call::Makes>(module, "argsort", argsort, "x, axis, descending");
  define<Call::Makes>(module, "isin", isin, "x, candidates");
  define<Call::Makes>(module, "born_in", born_in, "name, values, divisors");
  define(module, "arange",
         nb::overload_cast<Scalar, Scalar, Scalar, std::optional<DType>, const Device&, Location>(arange),
         "start, stop, step, dtype, device");
  define<Call::Makes>(module, "roll", nb::overload_cast<const Operand&, const Shape&, const Axes&>(roll),
                      "x, shift, axis");

  define<Call::Computes>(module, "clip", clip, "x, low, high");
  publish<Call::Computes>(module, "isclose", isclose, "a, b, rtol=1e-5, atol=1e-8, equal_nan=False");
  define<Call::Computes>(module, "sum", sum, "x, axes, keepdims, dtype");
  define<Call::Computes>(module, "prod", prod, "x, axes, keepdims, dtype");
  define<Call::Computes>(module, "max", max, "x, axes, keepdims");
  define<Call::Computes>(module, "min", min, "x, axes, keepdims");
  define<Call::Computes>(module, "all", all, "x, axes, keepdims");
  define<Call::Computes>(module, "any", any, "x, axes, keepdims");
  publish<Call::Computes>(module, "count_nonzero", count_nonzero, "x, /, axis=None, *, keepdims=False");
  define<Call::Computes>(module, "mean", mean, "x, axes, keepdims");
  define<Call::Computes>(module, "var", var, "x, axes, keepdims, correction");
  define<Call::Computes>(module, "stddev", stddev, "x, axes, keepdims, correction");
  define<Call::Computes>(module, "norm", norm, "x, axes, keepdims");
  define<Call::Computes>(module, "argmax", argmax, "x, axis, keepdims");
  define<Call::Computes>(module, "argmin", argmin, "x, axis, keepdims");
  define<Call::Computes>(module, "take", take, "x, indices, axis");
  define<Call::Computes>(module, "dot", dot, "a, b");
  publish<Call::Computes>(module, "vecdot", vecdot, "x1, x2, /, *, axis=-1");
  define<Call::Computes>(module, "einsum", einsum, "subscripts, operands");
  define(module, "top_k", top_k, "x, count, axis, largest");
  define<Call::Computes>(module, "searchsorted", searchsorted, "sorted, values, side");
  using AxisList = const std::vector<int>&;
  define<Call::Makes>(module, "tensordot",
                      nb::overload_cast<const Operand&, const Operand&, AxisList, AxisList>(tensordot),
                      "a, b, axes_of_a, axes_of_b");

  define<Call::Waits>(module, "repeat", repeat, "x, repeats, axis");
  publish<Call::Waits>(module, "nonzero", nonzero_as_columns, "x, /",
                       "Computes `x` and waits, since the shapes depend on it.");
  define<Call::Waits>(module, "unique_all", unique_all, "x");
  define<Call::Waits>(module, "unique_counts", unique_counts, "x");
  define<Call::Waits>(module, "bincount", bincount, "x, weights, least_size");
  bind_generator(module);
}

}  // namespace pellucid::python
