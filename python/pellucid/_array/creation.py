"""Making arrays, and changing their dtypes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .. import _core
from .dtypes import as_dtype, casting_position
from .host import as_array, as_number_if_0d
from .orders import copy_in_order, in_order, is_contiguous, letter_for
from .types import (
    Array,
    ArrayLike,
    DeviceLike,
    DTypeLike,
    HostArray,
    Number,
    ShapeLike,
    UnsupportedError,
    position_of,
)

__all__ = [
    "arange", "array", "asarray", "ascontiguousarray", "asfortranarray", "astype", "copy", "copyto", "diag",
    "empty", "empty_like", "eye", "full", "full_like", "identity", "linspace", "meshgrid", "ones",
    "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
) -> Array:
    """One of our arrays is returned as it is if it can be. Anything else is copied; see `from_dlpack`."""
    result = source = as_array(obj, device, dtype)
    if dtype is not None and result.dtype != dtype:
        result = _core.astype(result, dtype)
    if device is not None and result.device != _core.Device(device):
        result = in_order(_core.to_device(result, device), "K", result)
    if order is not None:
        result = _in_asked_order(
            result, order, obj if isinstance(obj, np.ndarray) else source, bool(copy) or result is not obj
        )
    if copy is False and result is not obj:
        raise ValueError("asarray: this needs a copy, and copy=False forbids one; from_dlpack shares memory")
    return copy_in_order(result) if result is obj and (copy or result._is_number) else result


def _in_asked_order(x: Array, order: str, source: Array | HostArray, copies: bool) -> Array:
    letter = letter_for(order, source, "K")
    is_kept = letter == "K" or is_contiguous(x, letter) or (order.upper() == "A" and not copies)
    return x if is_kept else copy_in_order(x, letter)


def array(
    object: Any,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    ndmin: int = 0,
    device: DeviceLike = None,
) -> Array:
    result = asarray(object, dtype, order, device=device, copy=copy)
    return result[(None,) * (ndmin - result.ndim)] if result.ndim < ndmin else result


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: ArrayLike, dtype: DTypeLike = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def copy(a: ArrayLike, order: str | None = None) -> Array:
    """A new array, which takes no memory until it or `a` is written to."""
    return asarray(a, order=order, copy=True)


def astype(x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None) -> Array:
    """Floats become integers by truncating and saturating, and NaN becomes 0."""
    source = as_array(x)
    result = asarray(source, as_dtype(dtype), device=device, copy=copy or None)
    return as_number_if_0d(result) if source._is_number else result


def copyto(dst: Array, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True) -> None:
    if not _core.is_array(dst):
        raise UnsupportedError("copyto writes only to Pellucid's arrays")
    written = dst if where is True else _core.copy(dst)
    _core.copyto(written, src, casting_position(casting))
    if where is not True:
        dst[...] = _core.where(where, written, dst)


def _new_in_order(new: Array, order: str | None) -> Array:
    return new if order == "C" else in_order(new, order)


def empty(shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", *, device: DeviceLike = None) -> Array:
    return _new_in_order(_core.empty(shape, dtype, device), order)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: DeviceLike = None,
) -> Array:
    if type(fill_value) in (bool, int, float):
        return _new_in_order(_core.full(shape, cast("Number", fill_value), dtype, device), order)
    return _new_in_order(
        _core.copy(_core.broadcast_to(asarray(fill_value, dtype, device=device), shape)), order
    )


def zeros(shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", *, device: DeviceLike = None) -> Array:
    return full(shape, 0.0, dtype, order, device=device)


def ones(shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", *, device: DeviceLike = None) -> Array:
    return full(shape, 1.0, dtype, order, device=device)


def _like(
    make: Callable[..., Array],
    x: ArrayLike,
    dtype: DTypeLike,
    order: str,
    shape: ShapeLike | None,
    device: DeviceLike,
) -> Array:
    model = as_array(x)
    new = make(
        shape=model.shape if shape is None else shape,
        dtype=model.dtype if dtype is None else dtype,
        device=model.device if device is None else device,
    )
    return new if order == "K" and _core.has_row_major_order(model) else in_order(new, order, model)


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    return _like(empty, x, dtype, order, shape, device)


def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    return _like(zeros, x, dtype, order, shape, device)


def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    return _like(ones, x, dtype, order, shape, device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike = None,
) -> Array:
    return _like(functools.partial(full, fill_value=fill_value), x, dtype, order, shape, device)


def arange(
    start: Number,
    /,
    stop: Number | None = None,
    step: Number = 1,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
) -> Array:
    if stop is None:
        start, stop = 0, start
    return _core.arange(start, stop, step, dtype, device)


def linspace(
    start: Number,
    stop: Number,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> Array:
    if not all(isinstance(end, int | float) or as_array(end).ndim == 0 for end in (start, stop)):
        raise UnsupportedError("linspace takes numbers for its ends, not arrays")
    if dtype is None:
        dtype = _core.result_type([start, stop, 1.0])
    return _core.linspace(cast("float", start), cast("float", stop), num, endpoint, dtype, device)


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None, *, device: DeviceLike = None
) -> Array:
    return _core.eye(N, M, max(-sys.maxsize, min(k, sys.maxsize)), dtype, device)


def identity(n: int, dtype: DTypeLike = None) -> Array:
    return eye(n, dtype=dtype)


def diag(v: ArrayLike, k: int = 0) -> Array:
    """The `k`-th diagonal of a matrix, or the matrix that has a vector there."""
    source = as_array(v)
    if source.ndim == 2:
        return _core.diagonal(source, k, 0, 1)
    if source.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, not an array of shape {source.shape}")
    matrix = zeros((source.size + abs(k),) * 2, source.dtype, device=source.device)
    _core.diagonal(matrix, k, 0, 1)[...] = source
    return matrix


def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> tuple[Array, ...]:
    return _core.meshgrid(arrays, position_of(indexing, ("ij", "xy"), "indexing") == 1)
