"""NumPy's arrays as arguments of a compiled function, which works on copies of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _core
from .._array.dlpack import from_dlpack, is_on_host
from .._array.dtypes import is_bfloat16
from .._array.host import to_numpy
from .._array.stand_in import StandIn, placement, root_of
from .._array.types import Array, HostArray


class _Copy:
    def __init__(self, host: HostArray, uploaded: Array) -> None:
        self.host = host
        #: A field of a record may lie at strides that are no whole number of elements. Those count as gaps.
        self._is_regular = all(stride % host.itemsize == 0 for stride in host.strides)
        strides = [stride // host.itemsize if self._is_regular else 2 * stride for stride in host.strides]
        self._stand_in = StandIn(uploaded, strides)
        self.array = self._stand_in.array if host.flags.writeable else _core.read_only(self._stand_in.array)
        self._before = _core.copy(self._stand_in.storage)

    def is_written(self) -> bool:
        return not _core.has_same_value(self.array, self._before)

    def view_like(self, view: Array) -> HostArray:
        """The view of the original that `view` is of the copy."""
        strides, offset = self._stand_in.view_like(view)
        if self._is_regular:
            return _strided(self.host, view, offset, strides)
        scale = 2 * self.host.itemsize
        if any(step % scale for step in (offset, *strides)):
            raise NotImplementedError("compile: the function returns a view of parts of a record's field")
        return _strided(self.host, view, offset // scale, [stride // scale for stride in strides])

    def tie(self) -> None:
        """From now on each sees the other's writes. Where it cannot, the copy refuses them."""
        host, copy = self.host, self.array
        is_plain = self._is_regular and host.flags.aligned and host.dtype.isnative
        if is_plain and is_on_host(copy) and not is_bfloat16(host.dtype):
            source = self._stand_in.storage_in(from_dlpack(host, device=copy.device))
        else:
            source = _core.read_only(_core.copy(placement(copy).storage))
        _core.mirror(copy, source)


def _strided(base: HostArray, like: Array, offset: int, strides: Sequence[int]) -> HostArray:
    """What starts `offset` bytes after the first element of `base`, with the shape and dtype of `like`."""
    first = np.lib.stride_tricks.as_strided(base, (1,), (base.itemsize,)).view(np.uint8)
    start = np.lib.stride_tricks.as_strided(first, (2, like.itemsize), (offset, 1))[1]
    elements = start.view(base.dtype if like.dtype == base.dtype.newbyteorder("=") else like.dtype)
    return np.lib.stride_tricks.as_strided(elements, like.shape, strides, writeable=_core.is_writable(like))


class HostArguments:
    def __init__(self, given: Sequence[Any], arrays: Sequence[Array]) -> None:
        """`arrays` has each of `given`, or an upload of it."""
        copies = [
            None if host is ours else _Copy(host, ours) for host, ours in zip(given, arrays, strict=True)
        ]
        self.arrays = [copy.array if copy else ours for copy, ours in zip(copies, arrays, strict=True)]
        self._copies = [copy for copy in copies if copy]

    def write_back(self) -> None:
        written = [copy for copy in self._copies if copy.is_written()]
        for copy in written:
            if any(other is not copy and np.shares_memory(copy.host, other.host) for other in self._copies):
                raise NotImplementedError(
                    "the compiled function writes to a NumPy array that overlaps another"
                )
        for copy in written:
            copy.host[...] = to_numpy(copy.array)

    def given_back(self, result: Array) -> Array | HostArray:
        """A view of a copy becomes NumPy's view of the original, as the plain function would give."""
        if self._copies and result.size > 0:
            root = root_of(result)
            for copy in self._copies:
                if root == root_of(copy.array):
                    return copy.view_like(result)
        return result

    def tie_copies(self) -> None:
        for copy in self._copies:
            if copy.host.size > 0:
                copy.tie()
