"""A copy of an array that has its views, and finding the original's view for one of the copy."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from .. import _core
from .types import Array


class Placement(NamedTuple):
    storage: Array
    offset: int
    identity: int
    source: Array | None
    is_from_outside: bool


def placement(x: Array) -> Placement:
    return Placement(*_core.placement_of(x))


def is_row_major(shape: Sequence[int], strides: Sequence[int]) -> bool:
    dense = itertools.accumulate(reversed(shape), operator.mul, initial=1)
    pairs = zip(reversed(shape), reversed(strides), dense, strict=False)
    return 0 in shape or all(extent == 1 or stride == wanted for extent, stride, wanted in pairs)


class StandIn:
    """What a function is given in place of an argument, as it is while it is recorded.

    Whether `reshape` gives a view or a copy depends on an array's strides. So this has the order, the
    directions and the gaps of the argument, though each gap is as small as it can be.
    """

    def __init__(self, parameter: Array, strides: Sequence[int]) -> None:
        """`parameter` has the argument's values, and `strides` are the argument's."""
        self.array = self.storage = self._parameter = parameter
        #: For each axis of its storage, the extent and the argument's stride; None for a gap.
        self._axes: list[tuple[int, int | None]] = [(parameter.size, 1)]
        shape = parameter.shape
        if is_row_major(shape, strides):
            return
        steps = _core.strides_of(parameter)
        moving = [axis for axis in range(len(shape)) if shape[axis] > 1 and strides[axis] != 0]
        self._axes, sources, own_strides = [], [], [0] * len(shape)
        size = reach = 1
        first = own_first = 0
        for axis in sorted(moving, key=lambda axis: abs(strides[axis])):
            if abs(strides[axis]) != reach:
                self._axes.append((2, None))
                sources.append(0)
                size *= 2
            sign = 1 if strides[axis] > 0 else -1
            self._axes.append((shape[axis], abs(strides[axis])))
            sources.append(sign * steps[axis])
            own_strides[axis] = sign * size
            if sign < 0:
                first += (shape[axis] - 1) * steps[axis]
                own_first += (shape[axis] - 1) * size
            size *= shape[axis]
            reach = abs(strides[axis]) * shape[axis]
        if size == parameter.size == math.prod(shape[axis] for axis in moving) and own_first == 0:
            self.array = _core.with_order(
                parameter, sorted(range(len(shape)), key=lambda axis: -own_strides[axis])
            )
            self.storage = self.array
        else:
            extents = [extent for extent, _ in self._axes]
            self.storage = _core.copy(_core.as_strided(parameter, extents[::-1], sources[::-1], first))
            self.array = _core.as_strided(self.storage, shape, own_strides, own_first)
        self._before = _core.copy(self.storage)

    def write_back(self) -> None:
        if self.array is not self._parameter and not _core.has_same_value(self.array, self._before):
            self._parameter[...] = self.array

    def _in_argument(self, position: int) -> int:
        total = 0
        for extent, stride in self._axes:
            position, index = divmod(position, extent)
            if stride is None and index != 0:
                raise NotImplementedError("compile: the function returns a view of the gaps in an argument")
            total += index * (stride or 0)
        return total

    def storage_in(self, argument: Array) -> Array:
        """The view of `argument` that its storage is a copy of. An element stands in for the gap after it."""
        extents, strides = zip(*reversed(self._axes), strict=True)
        first = -self._in_argument(placement(self.array).offset)
        return _core.as_strided(argument, extents, [stride or 0 for stride in strides], first)

    def view_like(self, view: Array) -> tuple[list[int], int]:
        """The strides and the offset, in bytes, of the argument's view that `view` is of this."""
        size = self.array.itemsize

        def in_argument(byte: int) -> int:
            return self._in_argument(byte // size) * size + byte % size

        offset = _first_byte(view)
        start = in_argument(offset)
        strides = [
            in_argument(offset + stride) - start if extent > 1 else 0
            for extent, stride in zip(view.shape, view.strides, strict=True)
        ]
        return strides, start - in_argument(_first_byte(self.array))


def _first_byte(x: Array) -> int:
    place = placement(x)
    return place.offset * x.itemsize + (0 if place.source is None else _first_byte(place.source))


def root_of(x: Array) -> int:
    place = placement(x)
    return place.identity if place.source is None else root_of(place.source)
