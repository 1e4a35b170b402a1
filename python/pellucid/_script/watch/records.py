"""What is known of the values that hold NaNs and Infs. Healthy values have no record.

An array's record belongs to its memory, so all views share it. A number in it counts only while its element
is still not finite, so a write that nobody saw leaves nothing stale.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ... import _sites
from ..._torch.start import has_given_bad_values
from .births import LEAST, UNWRITTEN, Birth, HostArray, Origins, Trail, key_of

#: The levels of `values.hpp`.
UNRECORDED, GAPS, WHERE_BAD, EVERYWHERE = range(4)
HAS_NAN, HAS_INF = 1, 2

#: Past this many trails, it is cheaper to find those that are needed than to copy all.
_FEW_TRAILS = 8
#: What a look at a record costs, in elements that could be searched in that time.
_VISIT = 2000


class Record:
    #: Where its NaNs without a number came in. They mark gaps in data, until they spread.
    arrival: Birth | None = None
    #: A number for each `granule` bytes from `start`. Of a value that is no array, just one.
    shadow: HostArray | None = None
    start = granule = effort = 0
    most_trails = _FEW_TRAILS
    #: Of an iterator over arrays: the oldest numbers in each item that is to come, by their sign bits.
    coming: Iterator[Any] | None = None
    #: Of a sorted table's index, or of what `argsort` gave: the NaNs that put rows last.
    placed: Origins | None = None
    #: Of a pickle that is read back at once: what is known of the values in it.
    luggage: Any = None
    is_strict = was_used = False

    def __init__(self, holder: Callable[[], Any]) -> None:
        self.holder = holder
        #: It is older than any NaN that has come out of a tensor.
        self.is_early = not has_given_bad_values()
        self.trails: dict[int, Trail] = {}

    def view(self, array: HostArray) -> HostArray:
        """The numbers of a real array's elements, to be written to."""
        assert self.shadow is not None
        if array.size == 0:
            return np.zeros(array.shape, np.int64)
        strides = [stride // self.granule * 8 for stride in array.strides]
        offset = (_sites.address(array) - self.start) // self.granule * 8
        return np.ndarray(array.shape, np.int64, self.shadow, offset, strides)

    def fits(self, array: HostArray) -> bool:
        """Not so a view as a narrower dtype."""
        return self.shadow is not None and _part_size(array) >= self.granule


def _part_size(array: HostArray) -> int:
    return array.itemsize // 2 if array.dtype.kind == "c" else array.itemsize


def _real_parts(array: HostArray) -> tuple[HostArray, ...]:
    return (array.real, array.imag) if array.dtype.kind == "c" else (array,)


def is_number(value: Any) -> bool:
    return isinstance(value, float | complex | np.number | np.bool_)


class Records:
    def __init__(self) -> None:
        self._all: dict[int, Record] = {}
        #: What takes no weak reference is held, until nothing else holds it.
        self._held: dict[int, Any] = {}
        self._most_held = 64
        #: It is told whether there are any, whenever that changes.
        self.on_change: Callable[[bool], None] = lambda _: None

    def __iter__(self) -> Iterator[Record]:
        return iter(list(self._all.values()))

    @property
    def has_any(self) -> bool:
        return bool(self._all)

    def of(self, value: Any) -> Record | None:
        return self._all.get(id(_sites.owner(value) if isinstance(value, np.ndarray) else value))

    def drop(self, value: Any) -> None:
        self._forget(id(_sites.owner(value) if isinstance(value, np.ndarray) else value))

    def clear(self) -> None:
        for identity in list(self._all):
            self._forget(identity)

    def _forget(self, identity: int, is_ending: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_ending():  # The module's names may have gone.
            return
        _sites.set_level(identity, UNRECORDED)
        self._all.pop(identity, None)
        self._held.pop(identity, None)
        if not self._all:
            self.on_change(False)

    def make(self, value: Any) -> Record:
        owner = _sites.owner(value) if isinstance(value, np.ndarray) else value
        identity = id(owner)
        if (record := self._all.get(identity)) is not None:
            return record
        if type(owner).__weakrefoffset__:
            record = Record(weakref.ref(owner, lambda _: self._forget(identity)))
        else:
            self._release_unused()
            self._held[identity] = owner
            record = Record(lambda: self._held.get(identity))
        _sites.set_level(identity, GAPS)
        if not self._all:
            self.on_change(True)
        return self._all.setdefault(identity, record)

    def hear_of_each_use(self, value: Any) -> Record:
        """For an object that is no array."""
        record = self.make(value)
        _sites.set_level(id(value), EVERYWHERE)
        return record

    def _release_unused(self) -> None:
        if len(self._held) >= self._most_held:
            for identity in list(self._held):
                if sys.getrefcount(self._held.get(identity)) <= 2:
                    self._forget(identity)
            self._most_held = max(64, 2 * len(self._held))

    def origins(self, value: Any) -> Origins | None:
        """None if no element has a number."""
        record = self.of(value)
        if record is None or record.shadow is None:
            return None
        if not isinstance(value, np.ndarray):
            return Origins(record.shadow, record.trails)
        if not record.fits(value) or value.dtype.kind not in "fcbiu":
            return None
        numbers = None
        for part in _real_parts(np.asarray(value)):
            found = record.view(part)
            if part.dtype.kind == "b":
                found = found.copy()
            elif record.is_strict:
                found = np.where(np.isfinite(part) & (found < UNWRITTEN), 0, found)
            else:
                found = np.where(np.isfinite(part), 0, found)
            numbers = found if numbers is None else np.asarray(np.maximum(numbers, found))
        assert numbers is not None
        if isinstance(value, np.ma.MaskedArray):
            numbers = np.where(np.ma.getmaskarray(value), 0, numbers)
        if numbers.max(initial=0) < LEAST:
            return None
        origins = Origins(numbers, record.trails)
        return origins if len(record.trails) <= _FEW_TRAILS else origins.pruned()

    def picked(self, array: HostArray, pick: Callable[[HostArray], Any]) -> Origins | None:
        """What `pick` takes of the array's numbers, stale ones too. The other elements cost nothing."""
        record = self.of(array)
        if record is None or not record.fits(array) or array.dtype.kind not in "fcbiu":
            return None
        taken = [pick(record.view(part)) for part in _real_parts(np.asarray(array))]
        origins = Origins(np.asarray(np.maximum(taken[0], taken[-1])), record.trails).pruned()
        return origins if origins.trails else None

    def writable(self, array: HostArray, trails: dict[int, Trail]) -> list[HostArray]:
        """The numbers of the array's real and imaginary parts, for writing numbers that have those trails."""
        array = np.asarray(array)
        record, owner = self.make(array), _sites.owner(array)
        if not record.fits(array):
            record.start, end = byte_bounds(owner)
            record.granule = 1 if owner.dtype.names else _part_size(array)
            record.shadow = np.zeros((end - record.start) // record.granule + 1, np.int64)
            _sites.set_level(id(owner), WHERE_BAD)
        elif len(record.trails) > record.most_trails:
            assert record.shadow is not None
            record.trails = Origins(record.shadow, record.trails).pruned().trails
            record.most_trails = max(_FEW_TRAILS, 2 * len(record.trails), record.shadow.size // _VISIT)
        record.trails.update(trails)
        if array.dtype.kind == "b" or max(trails, default=0) >= key_of(UNWRITTEN):
            record.is_strict = True
            _sites.set_level(id(owner), EVERYWHERE)
        return [record.view(part) for part in _real_parts(array)]

    def keep(self, value: Any, origins: Origins | None) -> None:
        """Replaces what was known of the value's elements."""
        if not isinstance(value, np.ndarray):
            if (
                origins is not None
                and (oldest := origins.oldest()).trails
                and not isinstance(value, np.bool_)
            ):
                record = self.make(value)
                record.shadow, record.trails = oldest
                _sites.set_level(id(value), EVERYWHERE if oldest.numbers >= UNWRITTEN else WHERE_BAD)
        elif origins is not None or ((known := self.of(value)) is not None and known.fits(value)):
            for numbers in self.writable(value, origins.trails if origins else {}):
                numbers[...] = origins.numbers if origins else 0

    def adopt(
        self, value: Any, numbers: HostArray | None, trails: dict[int, Trail], arrival: Birth | None
    ) -> None:
        """For a number, or a new row-major array, and numbers that nothing else holds."""
        record = self.make(value)
        record.arrival, record.trails = arrival, trails
        if numbers is not None:
            if isinstance(value, np.ndarray):
                record.shadow, record.start, record.granule = numbers, _sites.address(value), value.itemsize
            else:
                record.shadow = numbers.reshape(())
            _sites.set_level(id(value), WHERE_BAD)

    def review(self, value: Any) -> None:
        """Drops a record that has nothing left to say, so that its array is fast again.

        The search is made only when the visits since the last have cost as much.
        """
        record = self.of(value)
        if record is None or record.placed or not isinstance(owner := record.holder(), np.ndarray):
            return
        record.effort += value.size + _VISIT
        if record.effort >= owner.size and not owner.dtype.names and owner.dtype.kind == value.dtype.kind:
            record.effort = 0
            if not _sites.contents(owner) and (not record.is_strict or self.origins(owner) is None):
                self.drop(owner)
