"""DLPack: sharing memory with other libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._types import DeviceLike

if TYPE_CHECKING:
    from ._array import Array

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


def export(
    x: Array, max_version: tuple[int, int] | None, place: tuple[int, int] | None, copy: bool | None
) -> Any:
    """The capsule. Lending waits for the elements, so they are ready on any stream of the consumer's."""
    lent = x
    if place is not None and tuple(place) != dlpack_device(x.device):
        if copy is False:
            raise BufferError(f"an array on {x.device} cannot reach DLPack device {place} without a copy")
        lent = _core.to_device(x, _device_for(place, None))
    elif copy or not _core.is_lent_in_place(x):
        if copy is False:
            raise BufferError(
                "a view whose elements are not side by side in row-major order has to be copied"
            )
        lent = _core.copy(x)
    if dlpack_device(lent.device)[0] == _VULKAN:
        raise BufferError(f"memory on {x.device} cannot be lent; copy the array with to_device('cpu') first")
    capsule = _core.lend(lent, *dlpack_device(lent.device)).__dlpack__(max_version=max_version)
    if lent is not x:
        _core.mark_as_copy(capsule)
    return capsule


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """An array over the memory of `x`, which Pellucid never writes to.

    The owner may, so an operation that reads it runs inside its call. With `copy=True` the result is lazy and
    fuses like any other array.
    """
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(x).__name__} does not support DLPack; use asarray")
    if isinstance(x, np.ndarray) and not x.flags.aligned:
        if copy is False:
            raise BufferError("from_dlpack: misaligned elements have to be copied")
        x = x.copy()
    result: Array = x[...] if _core.is_array(x) else _borrow(x, device, copy is not False)
    if device is not None and result.device != _core.Device(device):
        if copy is False:
            raise BufferError(
                f"from_dlpack: memory on {result.device} cannot be used on {device} without a copy"
            )
        return _core.to_device(result, device)
    return _core.copy(result) if copy else result


def _borrow(x: Any, preferred: DeviceLike, may_copy: bool) -> Array:
    place = x.__dlpack_device__()
    if place[0] not in (_CPU, _CUDA, _PINNED) and preferred is not None and may_copy:
        # Memory of any other kind is asked for on the host.
        capsule = x.__dlpack__(max_version=_VERSION, dl_device=(_CPU, 0))
        return _core.borrow(capsule, _device_for((_CPU, 0), preferred), may_copy)
    home = _device_for(place, preferred)
    # The producer makes our stream wait for its own.
    stream = _core.native_stream(home) or None
    try:
        capsule = x.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:
        capsule = x.__dlpack__(stream=stream)
    return _core.borrow(capsule, home, may_copy)
