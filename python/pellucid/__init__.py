"""Pellucid: NumPy's arrays as fused kernels, with checks that name where a NaN was born."""

# fmt: off
# isort: off
from math import e, inf, nan, pi

from ml_dtypes import bfloat16
from numpy import bool, bool_, float16, float32, float64, int8, int16, int32, int64
from numpy import uint8, uint16, uint32, uint64

from . import _core, _fallback, _info, distributed, random
from ._array import Array
from ._compile import check, compile
from ._core import Device
from ._creation import (
    arange, array, asarray, ascontiguousarray, astype, copy, copyto, diag, empty, empty_like, eye, full,
    full_like, identity, linspace, meshgrid, ones, ones_like, tril, triu, zeros, zeros_like,
)
from ._dlpack import from_dlpack
from ._dtypes import can_cast, finfo, iinfo, isdtype, result_type
from ._elementwise import (
    abs, absolute, acos, acosh, add, allclose, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh,
    around, array_equal, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift,
    bitwise_not, bitwise_or, bitwise_right_shift, bitwise_xor, ceil, clip, conj, conjugate, copysign, cos,
    cosh, deg2rad, degrees, divide, equal, erf, exp, exp2, expm1, fabs, floor, floor_divide, fmax, fmin,
    fmod, greater, greater_equal, hypot, imag, invert, isclose, isfinite, isinf, isnan, left_shift, less,
    less_equal, log, log10, log1p, log2, logaddexp, logical_and, logical_not, logical_or, logical_xor,
    matmul, maximum, minimum, mod, multiply, nan_to_num, negative, nextafter, not_equal, positive, pow,
    power, rad2deg, radians, real, reciprocal, relu, remainder, right_shift, rint, round, rsqrt, sigmoid,
    sign, signbit, silu, sin, sinh, softplus, sqrt, square, subtract, tan, tanh, true_divide, trunc, where,
)
from ._explain import Explanation, Lifetimes, explain, placeholder, planning_device, show_lifetimes
from ._fallback import FallbackWarning
from ._study import Comparison, PrecisionAdvice, Reproducer
from ._files import Model, load, save
from ._inspection import (
    Validation, create_device, device_properties, dump_state, memory_usage, reset_device, set_memory_limit,
    validation_status, verify,
)
from ._kernel import Kernel, clear_kernel_output, kernel, kernel_output
from ._kernel_functions import (
    atomic_add, atomic_and, atomic_compare_exchange, atomic_exchange, atomic_max, atomic_min, atomic_or,
    atomic_xor, barrier, debug_assert, fma, global_index, global_size, group_count, group_index, group_size,
    kernel_assert, kernel_print, kernel_printf, local_array, local_index, shared_array, subgroup_max,
    subgroup_min, subgroup_size, subgroup_sum,
)
from ._kernel_source import KernelSyntaxError
from ._manipulation import (
    append, array_split, atleast_1d, atleast_2d, broadcast_arrays, broadcast_shapes, broadcast_to,
    column_stack, concat, concatenate, diagonal, expand_dims, flip, fliplr, flipud, hstack,
    matrix_transpose, may_share_memory, moveaxis, ndim, pad, permute_dims, ravel, repeat, reshape, roll,
    shape, size, split, squeeze, stack, swapaxes, tile, transpose, unstack, vstack,
)
from ._nn import gelu, layer_norm, log_softmax, logsumexp, softmax
from ._options import debug
from ._products import dot, einsum, inner, norm, outer, tensordot, trace, vecdot
from ._profiler import Dispatch, DispatchSummary, clear_dispatch_log, dispatch_log, dispatch_summary, profiler
from ._reductions import (
    all, amax, amin, any, argmax, argmin, count_nonzero, cumprod, cumsum, cumulative_prod, cumulative_sum,
    diff, max, mean, min, nanmax, nanmean, nanmin, nanstd, nansum, nanvar, prod, ptp, std, sum, var,
)
from ._reports import Error, Fault, Finding, IndexFault, Report
from ._runtime import (
    allow_nonfinite, clear_notes, debug_print, devices, eval, inspect, notes,
    reset_peak_memory, scope, set_device, stats, synchronize,
)
from ._searching import (
    argsort, flatnonzero, isin, nonzero, put_along_axis, searchsorted, sort, take, take_along_axis, unique,
    unique_all, unique_counts, unique_inverse, unique_values,
)
from ._types import UnsupportedError
from ._ufunc import Ufunc

__all__ = [
    "Array", "Comparison", "Device", "Dispatch", "DispatchSummary", "Error", "Explanation",
    "FallbackWarning", "Fault", "Finding", "IndexFault", "Kernel", "KernelSyntaxError", "Lifetimes",
    "Model", "PrecisionAdvice", "Report", "Reproducer", "Ufunc", "UnsupportedError", "Validation", "abs",
    "absolute", "acos", "acosh", "add", "all", "allclose", "allow_nonfinite", "amax", "amin", "any",
    "append", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax",
    "argmin", "argsort", "around", "array", "array_equal", "array_split", "asarray", "ascontiguousarray",
    "asin", "asinh", "astype", "atan", "atan2", "atanh", "atleast_1d", "atleast_2d", "atomic_add",
    "atomic_and", "atomic_compare_exchange", "atomic_exchange", "atomic_max", "atomic_min", "atomic_or",
    "atomic_xor", "barrier", "bfloat16", "bitwise_and", "bitwise_invert", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bool", "bool_", "broadcast_arrays",
    "broadcast_shapes", "broadcast_to", "can_cast", "ceil", "check", "clear_dispatch_log",
    "clear_kernel_output", "clear_notes", "clip", "column_stack", "compile", "concat", "concatenate",
    "conj", "conjugate", "copy", "copysign", "copyto", "cos", "cosh", "count_nonzero", "create_device",
    "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "debug", "debug_assert", "debug_print",
    "deg2rad", "degrees", "device_properties", "devices", "diag", "diagonal", "diff", "dispatch_log",
    "dispatch_summary", "distributed", "divide", "dot", "dump_state", "e", "einsum", "empty", "empty_like",
    "equal", "erf", "eval", "exp", "exp2", "expand_dims", "explain", "expm1", "eye", "fabs", "finfo",
    "flatnonzero", "flip", "fliplr", "flipud", "float16", "float32", "float64", "floor", "floor_divide",
    "fma", "fmax", "fmin", "fmod", "from_dlpack", "full", "full_like", "gelu", "global_index",
    "global_size", "greater", "greater_equal", "group_count", "group_index", "group_size", "hstack",
    "hypot", "identity", "iinfo", "imag", "inf", "inner", "inspect", "int16", "int32", "int64", "int8",
    "invert", "isclose", "isdtype", "isfinite", "isin", "isinf", "isnan", "kernel", "kernel_assert",
    "kernel_output", "kernel_print", "kernel_printf", "layer_norm", "left_shift", "less", "less_equal",
    "linspace", "load", "local_array", "local_index", "log", "log10", "log1p", "log2", "log_softmax",
    "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "logsumexp", "matmul",
    "matrix_transpose", "max", "maximum", "may_share_memory", "mean", "memory_usage", "meshgrid", "min",
    "minimum", "mod", "moveaxis", "multiply", "nan", "nan_to_num", "nanmax", "nanmean", "nanmin", "nanstd",
    "nansum", "nanvar", "ndarray", "ndim", "negative", "newaxis", "nextafter", "nonzero", "norm",
    "not_equal", "notes", "ones", "ones_like", "outer", "pad", "permute_dims", "pi", "placeholder",
    "planning_device", "positive", "pow", "power", "prod", "profiler", "ptp", "put_along_axis", "rad2deg",
    "radians", "random", "ravel", "real", "reciprocal", "relu", "remainder", "repeat", "reset_device",
    "reset_peak_memory", "reshape", "result_type", "right_shift", "rint", "roll", "round", "rsqrt", "save",
    "scope", "searchsorted", "set_device", "set_memory_limit", "shape", "shared_array", "show_lifetimes",
    "sigmoid", "sign", "signbit", "silu", "sin", "sinh", "size", "softmax", "softplus", "sort", "split",
    "sqrt", "square", "squeeze", "stack", "stats", "std", "subgroup_max", "subgroup_min", "subgroup_size",
    "subgroup_sum", "subtract", "sum", "swapaxes", "synchronize", "take", "take_along_axis", "tan", "tanh",
    "tensordot", "tile", "trace", "transpose", "tril", "triu", "true_divide", "trunc", "uint16", "uint32",
    "uint64", "uint8", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
    "unstack", "validation_status", "var", "vecdot", "verify", "vstack", "where", "zeros", "zeros_like",
]
# fmt: on

__version__: str = _core.version
__array_api_version__ = _info.API_VERSIONS[-1]
__array_namespace_info__ = _info.NamespaceInfo
ndarray = Array
newaxis = None

for _folder in _fallback.LIBRARY_FOLDERS:
    _core.skip_frames_under(_folder)
