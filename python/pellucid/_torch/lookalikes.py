"""Tells a NaN that was read from a tensor from the program's own, such as `best = float("nan")`."""

import contextlib
import dis
import itertools
import math
import struct
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from .._runtime.installed import is_users

_DEEPEST = 3
_MOST_ITEMS = 32
_MOST_VISITS = 4096
_CLEARING_SIGNS = ("abs", "fabs")


def _is_as_spelled(number: float) -> bool:
    """A NaN that arithmetic makes has other bits: the sign on x86, and the payload on a GPU."""
    return struct.pack("d", number) == struct.pack("d", math.nan)


def _may_change_signs(frame: FrameType) -> bool:
    code = frame.f_code
    return dis.opmap["UNARY_NEGATIVE"] in code.co_code[::2] or any(
        name in code.co_names for name in _CLEARING_SIGNS
    )


def _parts(value: Any) -> Iterator[Any]:
    """It runs none of the program's code."""
    kind = type(value)
    if kind.__dictoffset__ and not issubclass(kind, dict | type | ModuleType):
        with contextlib.suppress(AttributeError):
            value = object.__getattribute__(value, "__dict__")
    if issubclass(type(value), dict):
        return itertools.islice(reversed(dict.values(value)), _MOST_ITEMS)
    return itertools.islice(reversed(value) if kind in (list, tuple) else (), _MOST_ITEMS)


def nans_within_reach(frame: FrameType | None) -> dict[int, float]:
    """By their ids."""
    level: list[Any] = []
    while frame is not None:
        if is_users(frame.f_code.co_filename):
            level += [*frame.f_locals.values(), *frame.f_globals.values()]
        frame = frame.f_back
    found = list(level)
    for _ in range(_DEEPEST):
        level = list(itertools.islice((part for each in level for part in _parts(each)), _MOST_VISITS))
        found += level
    return {id(each): each for each in found if type(each) is float and each != each}


def differs_from_spelled(value: float | None, reader: FrameType) -> bool:
    """Whether the NaN that `reader` reads will keep other bits than `float("nan")` has."""
    return value is not None and not _is_as_spelled(value) and not _may_change_signs(reader)


def are_spelled(nans: list[Any], asker: FrameType) -> bool:
    return all(type(each) is float and _is_as_spelled(each) for each in nans) and not _may_change_signs(asker)
