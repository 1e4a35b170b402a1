"""DLPack: sharing memory with other libraries."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .dtypes import is_bfloat16
from .orders import as_view, copy_in_order, in_order
from .types import Array, DeviceLike, HostArray

__all__ = ["from_dlpack"]

# DLPack's device types.
_CPU = 1
_CUDA = 2
_PINNED = 3
_VULKAN = 7
_VERSION = (1, 1)


def dlpack_device(device: _core.Device) -> tuple[int, int]:
    kind, _, index = device.name.partition(":")
    return {"cuda": _CUDA, "vulkan": _VULKAN}.get(kind, _CPU), int(index or 0)


def _device_for(place: tuple[int, int], preferred: DeviceLike) -> _core.Device:
    kind, index = place
    if kind == _CUDA:
        return _core.Device(f"cuda:{index}")
    if kind not in (_CPU, _PINNED):
        raise BufferError(f"DLPack's device type {kind} is neither the host nor CUDA")
    # Two devices compute in host memory.
    candidate = _core.Device(preferred)
    return candidate if dlpack_device(candidate)[0] == _CPU else _core.Device("cpu")


def _refusal(x: Array, max_version: tuple[int, int] | None, borrower: str) -> str | None:
    """Why the borrower cannot be given this memory itself."""
    is_pytorch = borrower.partition(".")[0] == "torch"
    if is_pytorch and any(stride < 0 for stride in x.strides):
        return "PyTorch cannot share a reversed view"
    if _core.is_writable(x):
        return None
    if (max_version or (0, 0)) < (1, 0):
        return "read-only memory cannot be lent through a DLPack older than 1.0"
    # Neither PyTorch nor CuPy has read-only arrays.
    if is_pytorch or not is_on_host(x):
        return f"{'PyTorch' if is_pytorch else 'a library on a GPU'} could write to this read-only memory"
    return None


def export(
    x: Array,
    max_version: tuple[int, int] | None,
    place: tuple[int, int] | None,
    copy: bool | None,
    borrower: str,
) -> Any:
    """The capsule. Lending waits for the elements, so they are ready on any stream of the consumer's.

    `borrower` is the module that asks. On the array's own device it gets a copy only if it asks for one,
    since a write to a copy would be lost.
    """
    lent = x
    if place is not None and tuple(place) != dlpack_device(x.device):
        if copy is False:
            raise BufferError(f"an array on {x.device} cannot reach DLPack device {place} without a copy")
        lent = _core.to_device(x, _device_for(place, None))
    elif copy:
        lent = copy_in_order(x)
    if dlpack_device(lent.device)[0] == _VULKAN:
        raise BufferError(f"memory on {x.device} cannot be lent; copy the array with to_device('cpu') first")
    if (reason := _refusal(lent, max_version, borrower)) is not None:
        if lent is x:
            raise BufferError(f"{reason}; pass x.copy(), or copy=True to from_dlpack")
        lent = _core.copy(lent)
    capsule = _core.lend(lent, *dlpack_device(lent.device), False).__dlpack__(max_version=max_version)
    if lent is not x:
        _core.mark_as_copy(capsule)
    return capsule


def is_on_host(x: Array) -> bool:
    return dlpack_device(x.device)[0] == _CPU


def lend_to_numpy(x: Array) -> HostArray:
    """NumPy's array over the memory of `x`, which is on the host."""
    host = np.from_dlpack(_core.lend(x, _CPU, 0, is_bfloat16(x.dtype)))
    return host.view(x.dtype) if is_bfloat16(x.dtype) else host


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """An array over the memory of `x`. Each side sees the other's writes.

    So an operation that reads or writes it runs inside its call. With `copy=True` the result is lazy
    and fuses like any other array.
    """
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(x).__name__} does not support DLPack; use asarray")
    if isinstance(x, np.ndarray) and not x.flags.aligned:
        if copy is False:
            raise BufferError("from_dlpack: misaligned elements have to be copied")
        x = x.copy()
        x.flags.writeable = False  # The original would not see a write.
    result: Array = x[...] if _core.is_array(x) else _borrow(x, device, copy is not False)
    if device is not None and result.device != _core.Device(device):
        if copy is False:
            raise BufferError(
                f"from_dlpack: memory on {result.device} cannot be used on {device} without a copy"
            )
        return in_order(_core.to_device(result, device), "K", result)
    return as_view(copy_in_order(result) if copy else result)


def _borrow(x: Any, preferred: DeviceLike, may_copy: bool) -> Array:
    place = x.__dlpack_device__()
    if place[0] not in (_CPU, _CUDA, _PINNED) and preferred is not None and may_copy:
        # Memory of any other kind is asked for on the host.
        capsule = x.__dlpack__(max_version=_VERSION, dl_device=(_CPU, 0))
        return _core.copy(_core.borrow(capsule, _device_for((_CPU, 0), preferred)))
    home = _device_for(place, preferred)
    # The producer makes our stream wait for its own.
    stream = _core.native_stream(home) or None
    try:
        capsule = x.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:
        capsule = x.__dlpack__(stream=stream)
    return _core.borrow(capsule, home)
