"""Combining elements along axes."""

from __future__ import annotations

import math
from typing import Any

from .. import _core
from .bound import isnan
from .creation import zeros_like
from .dtypes import casting_position, is_floating
from .host import as_array, as_number_if_0d, deliver
from .orders import copy_in_order
from .types import Array, ArrayLike, Axes, DTypeLike

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "diff", "max", "mean", "min", "nanmax", "nanmean", "nanmin", "nanstd", "nansum",
    "nanvar", "prod", "ptp", "std", "sum", "var",
]  # fmt: skip

_UNSAFE = casting_position("unsafe")


def sum(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike = None, out: Any = None, keepdims: bool = False
) -> Array:
    """Half-precision values accumulate in float32 and round once."""
    return deliver(_core.sum(x, axis, keepdims, dtype), out, _UNSAFE)


def prod(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike = None, out: Any = None, keepdims: bool = False
) -> Array:
    return deliver(_core.prod(x, axis, keepdims, dtype), out, _UNSAFE)


def max(x: ArrayLike, /, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    return deliver(_core.max(x, axis, keepdims), out, _UNSAFE)


def min(x: ArrayLike, /, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    return deliver(_core.min(x, axis, keepdims), out, _UNSAFE)


def ptp(x: ArrayLike, /, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    return deliver(max(x, axis, None, keepdims) - min(x, axis, None, keepdims), out)


def all(x: ArrayLike, /, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    return deliver(_core.all(x, axis, keepdims), out)


def any(x: ArrayLike, /, axis: Axes = None, out: Any = None, keepdims: bool = False) -> Array:
    return deliver(_core.any(x, axis, keepdims), out)


def argmax(x: ArrayLike, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return deliver(_core.argmax(x, axis, keepdims), out)


def argmin(x: ArrayLike, /, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return deliver(_core.argmin(x, axis, keepdims), out)


def _averaged(function: Any, x: ArrayLike, dtype: DTypeLike, out: Any, *rest: Any) -> Array:
    if dtype is None:
        return deliver(function(x, *rest), out, _UNSAFE)
    result = function(_core.asarray(x, dtype), *rest)
    return deliver(as_number_if_0d(_core.asarray(result, dtype)), out, _UNSAFE)


def mean(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike = None, out: Any = None, keepdims: bool = False
) -> Array:
    return _averaged(_core.mean, x, dtype, out, axis, keepdims)


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
) -> Array:
    """Divides by the count less `correction`, which NumPy also calls `ddof`."""
    return _averaged(_core.var, x, dtype, out, axis, keepdims, correction or ddof)


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    dtype: DTypeLike = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0,
) -> Array:
    return _averaged(_core.stddev, x, dtype, out, axis, keepdims, correction or ddof)


def _as_copied(x: ArrayLike) -> Array:
    """NumPy replaces NaNs in a copy, from which the result takes its order."""
    array = as_array(x)
    return array if _core.has_row_major_order(array) or not is_floating(array.dtype) else copy_in_order(array)


def _without_nan(x: ArrayLike, replacement: float) -> Array:
    array = as_array(x)
    return _core.where(isnan(array), replacement, array) if is_floating(array.dtype) else array


def nansum(x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike = None, *, keepdims: bool = False) -> Array:
    return sum(_without_nan(_as_copied(x), 0), axis, dtype, keepdims=keepdims)


def _mean_present(name: str, x: ArrayLike, axis: Axes, keepdims: bool) -> Array:
    array = _as_copied(x)
    dtype = array.dtype if is_floating(array.dtype) else "float64"
    total = nansum(array, axis, "float64", keepdims=keepdims)
    average = _core.born_in(name, total, sum(~isnan(array), axis, keepdims=keepdims))
    return as_number_if_0d(_core.asarray(average, dtype))


def nanmean(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _mean_present("nanmean", x, axis, keepdims)


def _variance_present(name: str, x: ArrayLike, axis: Axes, keepdims: bool) -> Array:
    array = _as_copied(x)
    return _mean_present(name, (array - _mean_present(name, array, axis, True)) ** 2, axis, keepdims)


def nanvar(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _variance_present("nanvar", x, axis, keepdims)


def nanstd(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _variance_present("nanstd", x, axis, keepdims) ** 0.5


def _extreme_present(
    name: str, function: Any, worst: float, x: ArrayLike, axis: Axes, keepdims: bool
) -> Array:
    result: Array = function(_without_nan(x, worst), axis, keepdims)
    if not is_floating(result.dtype):
        return result
    is_empty = _core.all(isnan(x), axis, keepdims)
    nans = _core.born_in(name, zeros_like(result), ~is_empty)
    return as_number_if_0d(_core.where(is_empty, nans, result))


def nanmax(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _extreme_present("nanmax", _core.max, -math.inf, x, axis, keepdims)


def nanmin(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    return _extreme_present("nanmin", _core.min, math.inf, x, axis, keepdims)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Array:
    return deliver(_core.cumsum(x, axis, dtype, False), out, _UNSAFE)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike = None, out: Any = None) -> Array:
    return deliver(_core.cumprod(x, axis, dtype, False), out, _UNSAFE)


def _along_one_axis(x: ArrayLike, axis: int | None) -> Array:
    array = as_array(x)
    if axis is None and array.ndim > 1:
        raise ValueError(f"an axis must be given for an array of shape {array.shape}")
    return array


def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> Array:
    return _core.cumsum(_along_one_axis(x, axis), axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike = None, include_initial: bool = False
) -> Array:
    return _core.cumprod(_along_one_axis(x, axis), axis, dtype, include_initial)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    array = as_array(x)
    if n != 0 and (prepend is not None or append is not None):
        layer = _core.sum(array, axis, True, None).shape
        parts = [as_array(part, array.device) for part in (prepend, array, append) if part is not None]
        array = _core.concat(
            [_core.broadcast_to(part, layer) if part.ndim == 0 else part for part in parts], axis
        )
    return array if n == 0 else _core.diff(array, n, axis)


amax = max
amin = min
