"""Where NaNs and Infs came from, as a number for each element.

An element's number has its birth's key in the high bits, and its place in that birth's result in the low
ones. Older births and lower places have greater numbers, so the maximum of several is the one to blame.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._core import Finding, StackFrame
from .places import Place, Span

HostArray = np.ndarray[Any, Any]

_PLACE_BITS, _KEY_BITS = 34, 28
_LAST_PLACE = (1 << _PLACE_BITS) - 1
#: Smaller numbers name no birth.
LEAST = 1 << _PLACE_BITS
#: Smaller numbers are in doubt: each may be a born NaN, or missing data. Any other birth outranks them.
CERTAIN = LEAST << 20
#: Greater numbers count whatever their elements' bits are: those were never written, or a NaN chose them.
UNWRITTEN = 1 << (_PLACE_BITS + _KEY_BITS)
#: A chain keeps this many links at each end.
_END_LINKS = 6

_serials = itertools.count()


def new_key(is_unwritten: bool = False, is_doubted: bool = False) -> int:
    least, end = (LEAST, CERTAIN) if is_doubted else (CERTAIN, UNWRITTEN)
    key: int = key_of(end) - 1 - next(_serials) % key_of(end - least)
    return key + (is_unwritten << _KEY_BITS)


@dataclass(eq=False)
class Birth:
    """One operation's new NaNs and Infs, or the arrival of some with data."""

    place: Place
    op: str | None
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    #: Row-major and ascending, with the results and the named operands at each.
    positions: HostArray = field(default_factory=lambda: np.zeros(1, np.int64))
    values: HostArray = field(default_factory=lambda: np.full(1, np.nan))
    operands: list[tuple[Span | None, HostArray]] = field(default_factory=list)
    source: str | None = None
    scopes: tuple[str, ...] = ()
    stack: tuple[StackFrame, ...] = ()
    key: int = field(default_factory=new_key)
    #: Of an arrival: nothing shows it to be data, so it may be a born NaN whose trail was lost.
    is_stray: bool = False
    #: Of an arrival: its NaNs are `np.nan` itself.
    is_written: bool = False
    #: Of a birth that is in doubt: the arrival of the missing data that its NaNs may be instead.
    gap: Birth | None = None
    #: For what came from a device: the faults behind the elements at some positions.
    explain: Callable[[HostArray], list[Finding]] | None = None

    @property
    def is_unwritten(self) -> bool:
        return self.key << _PLACE_BITS >= UNWRITTEN

    def numbers(self, positions: Any) -> Any:
        return (self.key << _PLACE_BITS) + _LAST_PLACE - positions

    def index_of(self, number: int) -> tuple[int, ...]:
        return unravel(position_of(number), self.shape)


def key_of(number: Any) -> Any:
    return number >> _PLACE_BITS


def position_of(number: Any) -> Any:
    return _LAST_PLACE - (number & _LAST_PLACE)


def unravel(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(position, shape))) if math.prod(shape) else ()


class Link(NamedTuple):
    op: str
    place: Place
    #: Of the element that it followed, where that was, and its value.
    number: int
    position: int
    shape: tuple[int, ...]
    value: float


class Trail(NamedTuple):
    birth: Birth
    links: tuple[Link, ...] = ()
    left_out: int = 0
    #: In a mask, the comparison that made it.
    decision: Link | None = None

    def then(self, link: Link) -> Trail:
        if len(self.links) < 2 * _END_LINKS:
            return Trail(self.birth, (*self.links, link), self.left_out)
        links = (*self.links[:_END_LINKS], *self.links[_END_LINKS + 1 :], link)
        return Trail(self.birth, links, self.left_out + 1)


class Origins(NamedTuple):
    """A number for each element of a value, or 0, and the trail of each key among them."""

    numbers: HostArray
    trails: dict[int, Trail]

    def only(self, where: Any) -> Origins:
        return Origins(np.where(where, self.numbers, 0), self.trails)

    def keys(self) -> list[int]:
        """Oldest first."""
        keys = key_of(self.numbers[self.numbers >= LEAST])
        if keys.size and keys.min() == keys.max():
            return [int(keys[0])]
        found: list[int] = np.unique(keys)[::-1].tolist()
        return found

    def pruned(self) -> Origins:
        return Origins(self.numbers, {key: self.trails[key] for key in self.keys()})  # noqa: SIM118

    def oldest(self) -> Origins:
        """As one element."""
        number = self.numbers.max(initial=0)
        key = int(key_of(number))
        return Origins(np.asarray(number), {key: self.trails[key]} if key else {})

    def lasting(self) -> Origins:
        """With numbers that count though their elements are finite."""
        trails = {key + key_of(UNWRITTEN): trail for key, trail in self.trails.items()}
        return Origins(np.where(self.numbers >= LEAST, self.numbers + UNWRITTEN, 0), trails)

    def as_gaps(self) -> Origins:
        """For where missing data counts as a birth does, so that a doubt makes no difference."""
        numbers, trails = self.numbers, dict(self.trails)
        for key, trail in self.trails.items():
            if (gap := trail.birth.gap) is not None:
                numbers = np.where(key_of(numbers) == key, gap.numbers(gap.positions[0]), numbers)
                trails.setdefault(gap.key, Trail(gap))
        return Origins(numbers, trails)

    def renumbered(self) -> Origins:
        """For what another process sent, whose keys mean nothing here."""
        numbers, trails = np.zeros_like(self.numbers), {}
        for old in self.keys():  # noqa: SIM118
            birth, links, left_out, _ = self.trails[old]
            if birth.key == old:
                birth.key = new_key(birth.is_unwritten, birth.gap is not None)
            shift = (birth.key - old) << _PLACE_BITS
            numbers = np.where(key_of(self.numbers) == old, self.numbers + shift, numbers)
            links = tuple(link._replace(number=link.number + shift) for link in links)
            trails[birth.key] = Trail(birth, links, left_out)
        return Origins(numbers, trails)


def bad_part(value: Any) -> float:
    """Of a complex number, the part that is not finite."""
    number = complex(value)
    return number.imag if math.isfinite(number.real) and number.imag else number.real
