"""Moving elements between NumPy's arrays and Pellucid's."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, cast

import numpy as np

from .. import _core
from .dtypes import as_dtype, casting_position, dtype_at, dtype_position
from .orders import in_order, memory_order
from .types import Array, DeviceLike, DTypeLike, HostArray, UnsupportedError

_SAME_KIND = casting_position("same_kind")

#: Inside a check, it is shown the program's own data that becomes an array: as given, and as NumPy has it.
upload_observer: ContextVar[Callable[[Any, HostArray], None] | None] = ContextVar("observer", default=None)


def to_numpy(x: Array, reader: str = "") -> HostArray:
    """Computes `x` and copies it. Raises a `Fault` if a check has fired, which names `reader`."""
    result = np.empty(x.shape, x.dtype)
    x._read_into(result, reader)
    return result


def to_numpy_value(x: Array, reader: str = "") -> Any:
    """As `to_numpy`, but a scalar where NumPy would have had one."""
    return to_numpy(x, reader)[()] if x._is_number else to_numpy(x, reader)


def in_same_order(x: Array) -> HostArray:
    """A copy with no gaps, whose axes lie in the order of those of `x`."""
    if _core.has_row_major_order(x):
        return to_numpy(x)
    axes = memory_order(x)
    return to_numpy(_core.permute_dims(x, axes)).transpose(np.argsort(axes))


def with_same_strides(x: Array, reader: str = "") -> HostArray:
    """A copy that is laid out as `x` is, so that a view of it tells which view of `x` is meant."""
    values = to_numpy(x, reader)
    if x.size == 0 or values.strides == x.strides:
        return values
    reaches = [stride * (extent - 1) for stride, extent in zip(x.strides, x.shape, strict=True)]
    memory = np.empty(sum(map(abs, reaches)) + x.itemsize, np.uint8)
    spread: HostArray = np.ndarray(
        x.shape, x.dtype, memory, -sum(min(each, 0) for each in reaches), x.strides
    )
    spread[...] = values
    return spread


def row_major(source: Any, dtype: DTypeLike = None) -> HostArray:
    """`source` as a NumPy array that C++ can read: dense, of a known dtype, in the machine's byte order."""
    if isinstance(source, np.ndarray) and type(source) not in (np.ndarray, np.memmap):
        raise UnsupportedError(
            f"converting a {type(source).__name__} would change its meaning; use numpy.asarray"
        )
    host = np.asarray(source, None if dtype is None else as_dtype(dtype))
    return np.asarray(host, dtype_at(dtype_position(host.dtype)), order="C")


def _before_narrowing(source: Any, host: HostArray) -> HostArray | None:
    """`host` in a wider dtype, with the finite numbers of `source` that became its Infs; None if none did."""
    if host.itemsize == 8 or not np.isinf(host).any():
        return None
    given = np.asarray(source, np.float64)
    overflowed = np.isinf(host) & np.isfinite(given)
    if not overflowed.any():
        return None
    wide = np.where(overflowed, given, host.astype(np.float64))
    fits_float32 = np.abs(given[overflowed]).max() <= np.finfo(np.float32).max
    return wide.astype(np.float32) if fits_float32 and host.dtype == np.float16 else wide


def from_numpy(source: Any, dtype: DTypeLike = None, device: DeviceLike = None, name: str = "") -> Array:
    """A copy on `device`, in the order of `source`. Reports call it `name` if it holds a NaN or an Inf."""
    copy = _upload(source, dtype, device, name)
    if type(source) is not np.ndarray:
        if isinstance(source, list | tuple) or copy.ndim < 2:
            return copy
        source = np.asarray(source)
    return copy if source.flags.c_contiguous else in_order(copy, "K", source)


def _upload(source: Any, dtype: DTypeLike, device: DeviceLike, name: str) -> Array:
    host = row_major(source, dtype)
    if host is not source and dtype is not None and _core.checks_nans():
        # An Inf in the program's data is intended. One made by narrowing is not, so a kernel has to make it.
        wide = _before_narrowing(source, host)
        if wide is not None:
            return _core.asarray(_upload(wide, None, device, name), host.dtype)
    if host.ndim == 0 and np.isfinite(host):
        # A constant is an argument of the kernels that use it, which saves a transfer.
        return _core.full((), host.item(), host.dtype, device)
    if not name and (observe := upload_observer.get()) is not None:
        observe(source, host)
    return _core.upload(host, device, name)


def holds_arrays(sequence: Any) -> bool:
    """Whether this is a list or a tuple with one of Pellucid's arrays somewhere in it."""
    if not isinstance(sequence, list | tuple):
        return False
    kinds = set(map(type, sequence))
    if any(issubclass(kind, _core.ArrayBase) for kind in kinds):
        return True
    return any(issubclass(kind, list | tuple) for kind in kinds) and any(map(holds_arrays, sequence))


def _first_array(source: Any) -> Array:
    if _core.is_array(source):
        return source
    return _first_array(next(item for item in source if _core.is_array(item) or holds_arrays(item)))


def as_array(source: Any, device: DeviceLike = None, dtype: DTypeLike = None) -> Array:
    """An array of Pellucid's as it is; anything else as a new one, of `dtype` on `device`."""
    if _core.is_array(source):
        return source
    if not holds_arrays(source):
        return from_numpy(source, dtype, device)
    home = _first_array(source).device
    items = [_core.asarray(as_array(item, home, dtype), dtype) for item in source]
    return in_order(_core.stack(items, 0), "C")


def on_one_device(arrays: Iterable[Any]) -> list[Array]:
    """What is not an array yet goes to the device of the first that is."""
    given = list(arrays)
    device = next((each.device for each in given if _core.is_array(each)), None)
    return [as_array(each, device) for each in given]


def as_number_if_0d(x: Array) -> Array:
    """Marks a new array as standing where NumPy gives a scalar."""
    x._is_number = x.ndim == 0
    return x


def deliver(result: Array, out: Any, casting: int = _SAME_KIND) -> Array:
    """Gives `result`, or writes it into `out`, which may be NumPy's, and gives that."""
    if out is None:
        return result
    if not (_core.is_array(out) or isinstance(out, np.ndarray)):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    if _core.broadcast_shapes([result.shape, out.shape]) != out.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit into out, of shape {out.shape}")
    if _core.is_array(out):
        _core.copyto(out, result, casting)
    elif _core.can_cast(result.dtype, out.dtype, casting):
        out[...] = to_numpy(_core.asarray(result, out.dtype))
    else:
        raise TypeError(f"cannot write {result.dtype} values into out, which holds {out.dtype}")
    return cast("Array", out)
