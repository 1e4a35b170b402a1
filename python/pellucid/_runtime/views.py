"""Keeping views as they are across a replay, which takes and gives only separate, row-major arrays."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from .. import _core
from .._array.orders import is_contiguous, memory_order
from .._array.stand_in import StandIn, is_row_major, placement, root_of
from .._array.types import Array

#: Makes one result from a call's arguments and the arrays that its replay gave.
Maker = Callable[[Sequence[Array], Sequence[Array]], Array]


class Results:
    """Splits a function's results into what a replay computes and how views are made of that."""

    def __init__(self, arrays: Sequence[Array], stand_ins: Sequence[StandIn], is_replayed: bool) -> None:
        self.computed: list[Array] = []
        self._stand_ins = {placement(each.array).identity: (k, each) for k, each in enumerate(stand_ins)}
        self._users = Counter(root_of(each) for each in arrays)
        self._numbers: dict[int, int] = {}
        self._is_replayed = is_replayed
        self._has_views = False
        makers = list(map(self._maker, arrays))
        #: None if the results are just what is computed.
        self.makers = makers if self._has_views else None

    def views_of_arguments(self, arrays: Sequence[Array]) -> list[tuple[Array, Maker]]:
        """Those of `arrays` that are views of stand-ins, each with what makes the argument's own view."""
        return [
            (each, self._maker(each)) for each in arrays if each.size > 0 and root_of(each) in self._stand_ins
        ]

    def _compute(self, x: Array, identity: int) -> Maker:
        number = self._numbers.setdefault(identity, len(self.computed))
        if number == len(self.computed):
            self.computed.append(x)
        return lambda _, made: made[number]

    def _maker(self, x: Array) -> Maker:
        place, shape, is_writable = placement(x), x.shape, _core.is_writable(x)
        strides: Sequence[int] = _core.strides_of(x)
        offset, base = place.offset, None
        if x.size == 0:
            return self._compute(x, id(x))
        if place.is_from_outside:
            base = _fixed(place.storage)
        elif root_of(x) in self._stand_ins:
            number, stand_in = self._stand_ins[root_of(x)]
            base, strides, offset = _in_argument(number, stand_in, x)
        elif place.source is not None:
            base = functools.partial(_viewed_as, self._maker(place.source), x.dtype)
        elif not self._is_replayed:
            # The function may have kept it too. An array that outlives the recording is given its value.
            base = _fixed(place.storage)
        elif self._users[place.identity] == 1 and is_writable and is_row_major(shape, strides):
            return self._compute(x, place.identity)
        elif self._users[place.identity] == 1 and is_writable and _core.is_reordered(x) and _has_no_gaps(x):
            # The replay stores it as its operation made it.
            self._has_views = True
            return functools.partial(_reordered, self._compute(x, place.identity), memory_order(x))
        else:
            base = self._compute(place.storage, place.identity)
        self._has_views = True

        def make(arguments: Sequence[Array], made: Sequence[Array]) -> Array:
            view = _core.as_strided(base(arguments, made), shape, strides, offset)
            return view if is_writable else _core.read_only(view)

        return make


def _in_argument(number: int, stand_in: StandIn, x: Array) -> tuple[Maker, list[int], int]:
    """What `x` is a view of in a call, and its strides and offset there."""
    steps, start = stand_in.view_like(x)
    if any(step % x.itemsize for step in steps):
        raise ValueError(
            f"cannot view the argument as {x.dtype}: its rows are not a whole number of those apart"
        )
    strides = [step // x.itemsize for step in steps]
    if x.dtype == stand_in.array.dtype and start % x.itemsize == 0:
        return functools.partial(_argument, number), strides, start // x.itemsize
    reaches = [step * (extent - 1) for step, extent in zip(steps, x.shape, strict=True)]
    low = start + sum(reach for reach in reaches if reach < 0)
    length, dtype = sum(map(abs, reaches)) + x.itemsize, x.dtype

    def span(arguments: Sequence[Array], _made: Sequence[Array]) -> Array:
        size = arguments[number].itemsize
        first, skipped = divmod(low, size)
        run = _core.as_strided(arguments[number], [-(-(skipped + length) // size)], [1], first)
        if run.nbytes != length:
            run = _core.view_as(run, "uint8")[skipped : skipped + length]
        return _core.view_as(run, dtype)

    return span, strides, (start - low) // x.itemsize


def _has_no_gaps(x: Array) -> bool:
    return is_contiguous(_core.permute_dims(x, memory_order(x)))


def _reordered(source: Maker, axes: list[int], arguments: Sequence[Array], made: Sequence[Array]) -> Array:
    return _core.with_order(source(arguments, made), axes)


def _fixed(x: Array) -> Maker:
    return lambda _arguments, _made: x


def _argument(number: int, arguments: Sequence[Array], _made: Sequence[Array]) -> Array:
    return arguments[number]


def _viewed_as(source: Maker, dtype: Any, arguments: Sequence[Array], made: Sequence[Array]) -> Array:
    return _core.view_as(source(arguments, made), dtype)
