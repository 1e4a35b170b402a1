"""The device's copies of a script's arrays.

While a copy is ahead, the array's own memory is stale, and often has never been touched. Whatever is about to
look at that memory must first `fetch` it.
"""

import contextlib
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import _core, _sites
from ..._array.dtypes import is_ours
from ..._array.host import from_numpy
from ..._array.types import Array, HostArray

_MOST_VIEWS = 256


@dataclass
class _Mirror:
    owner: weakref.ref[HostArray]
    #: None while the device has no copy that is up to date.
    copy: Array | None = None
    is_ahead: bool = False
    #: Of the copy, by the address, shape and strides of the array's. A loop uses the same ones at each step.
    views: dict[tuple[Any, ...], Array] = field(default_factory=dict)


def _window(view: HostArray, owner: HostArray, offset: int) -> tuple[slice, ...] | None:
    """The slices of `owner` that give `view`, in which the runtime sees a stencil."""
    if view.strides != owner.strides:
        return None
    slices = []
    for extent, whole, stride in zip(view.shape, owner.shape, owner.strides, strict=True):
        start, offset = divmod(offset, stride)
        if start + extent > whole:
            return None
        slices.append(slice(start, start + extent))
    return tuple(slices)


def _view_like(array: HostArray, owner: HostArray, copy: Array) -> Array:
    if array is owner:
        return copy
    offset = _sites.address(array) - _sites.address(owner)
    if (window := _window(array, owner, offset)) is not None:
        return copy[window]
    steps = [stride // array.itemsize for stride in array.strides]
    return _core.as_strided(copy, array.shape, steps, offset // array.itemsize)


class Mirrors:
    def __init__(self, device: str, large: int, on_fetch: Callable[[HostArray, Array], None]) -> None:
        """Arrays of fewer than `large` elements have no copy. `on_fetch` sees each array that comes home."""
        self.device, self.large, self._on_fetch = _core.Device(device), large, on_fetch
        #: Only for the arrays that the script made, and has not lent out. A library may use any other unseen.
        self._all: dict[int, _Mirror] = {}

    def adopt(self, array: HostArray) -> _Mirror | None:
        """For an array that has just been made."""
        is_plain = type(array) is np.ndarray and array.base is None and array.flags.c_contiguous
        if not is_plain or array.size < self.large or not is_ours(array.dtype):
            return None
        identity = id(array)
        mirror = _Mirror(weakref.ref(array, lambda _: self._all.pop(identity, None)))
        return self._all.setdefault(identity, mirror)

    def _of(self, array: HostArray) -> _Mirror | None:
        return self._all.get(id(_sites.owner(array)))

    def can_write(self, array: HostArray) -> bool:
        return self._of(array) is not None and array.flags.writeable and self._is_regular(array)

    def has_copy(self, array: HostArray) -> bool:
        return (mirror := self._of(array)) is not None and mirror.copy is not None

    def is_ahead(self, array: HostArray) -> bool:
        return (mirror := self._of(array)) is not None and mirror.is_ahead

    @staticmethod
    def _is_regular(array: HostArray) -> bool:
        owner = _sites.owner(array)
        return array.dtype == owner.dtype and array.flags.aligned and array.size > 0

    def on_device(self, array: HostArray, is_written: bool = False) -> Array:
        owner = _sites.owner(array)
        mirror = self._all.get(id(owner))
        key = _sites.address(array), array.shape, array.strides, array.dtype
        if mirror is None or (view := mirror.views.get(key)) is None:
            if mirror is None or not self._is_regular(array):
                self.fetch(array)
                return from_numpy(array, device=self.device)
            if mirror.copy is None:
                mirror.copy = from_numpy(owner, device=self.device)
            if len(mirror.views) == _MOST_VIEWS:
                mirror.views.clear()
            # The script may have assigned to the owner's `shape`.
            view = mirror.views[key] = _view_like(array, owner, mirror.copy.reshape(owner.shape))
        mirror.is_ahead |= is_written
        return view

    def on_host(self, computed: Array) -> Any:
        """What NumPy would have given. A large array gets its values when they are first needed."""
        result = np.empty(computed.shape, computed.dtype)
        if (mirror := self.adopt(result)) is not None:
            mirror.copy, mirror.is_ahead = _core.copy(computed), True
            return result
        self._read(computed, result)
        value = result if result.ndim else result[()]
        self._on_fetch(value, computed)
        return value

    @staticmethod
    def _read(copy: Array, array: HostArray) -> None:
        """To come home is no harm. The script's own sites judge what happens next."""
        was_writeable = array.flags.writeable
        array.flags.writeable = True
        with contextlib.closing(_core.open_allow_nonfinite()):
            copy.reshape(array.shape)._read_into(array, "")
        array.flags.writeable = was_writeable

    def _fetch(self, mirror: _Mirror, may_write: bool) -> None:
        if mirror.is_ahead and mirror.copy is not None and (owner := mirror.owner()) is not None:
            self._read(mirror.copy, owner)
            mirror.is_ahead = False
            self._on_fetch(owner, mirror.copy)
        if may_write:
            mirror.copy = None
            mirror.views.clear()

    def fetch(self, array: HostArray, may_write: bool = False) -> None:
        if (mirror := self._of(array)) is not None:
            self._fetch(mirror, may_write)

    def lend(self, array: HostArray) -> None:
        """From now on it stays on the host."""
        self.fetch(array)
        self._all.pop(id(_sites.owner(array)), None)

    def fetch_all(self) -> None:
        for mirror in list(self._all.values()):
            self._fetch(mirror, may_write=True)
