"""Which NaNs Python looks at when it compares or sorts tuples, lists and dataclasses."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .records import is_number

_DEEPEST = 6


def _members(item: Any) -> Sequence[Any] | None:
    """What it is compared by, in order. None unless it is compared member by member."""
    if isinstance(item, tuple | list):
        return item
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return [getattr(item, field.name) for field in dataclasses.fields(item) if field.compare]
    return None


def _is_simple(value: Any) -> bool:
    return is_number(value) or isinstance(value, int | str | bytes | np.generic | None)


def sorted_by(items: Iterable[Any], depth: int = 0) -> list[Any]:
    """The values that order the items: their first members, and later ones where those tie."""
    found, firsts = [], []
    ties: dict[Any, list[Sequence[Any]]] = {}
    for item in items:
        if (members := _members(item)) is None:
            found.append(item)
        elif members:
            firsts.append(members[0])
            if _is_simple(members[0]):
                ties.setdefault(members[0], []).append(members[1:])
    groups = [firsts, *(rests for rests in ties.values() if len(rests) > 1)]
    return found + [each for group in groups if depth < _DEEPEST for each in sorted_by(group, depth + 1)]


def _pairs(left: Any, right: Any, depth: int = 0) -> Iterable[tuple[Any, Any]]:
    """The values that face each other, and then the lengths."""
    if isinstance(left, dict) and isinstance(right, dict):
        if left.keys() != right.keys():
            yield 0, 1
            return
        left, right = list(left.values()), [right[key] for key in left]
    ours, theirs = _members(left), _members(right)
    if ours is None or theirs is None or depth > _DEEPEST:
        yield left, right
        return
    for one, other in zip(ours, theirs, strict=False):
        if one is not other:
            yield from _pairs(one, other, depth + 1)
    yield len(ours), len(theirs)


def compared_by(left: Any, right: Any, is_equality: bool) -> list[Any]:
    """The NaNs that settle a comparison. Any other difference settles an equality without them."""
    nans: list[Any] = []
    for one, other in _pairs(left, right):
        if not (_is_simple(one) and _is_simple(other)):
            continue
        if here := [each for each in (one, other) if each != each]:
            nans += here
        elif one != other:
            return [] if is_equality else nans
    return nans
