"""Recording a function, to replay it or to check it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from . import _core
from ._fallback import Function, map_leaves
from ._host import from_numpy
from ._reports import Report

if TYPE_CHECKING:
    from ._array import Array

#: Recordings kept for each function. An argument that changes on every call would pile them up.
_MOST_SIGNATURES = 64


@dataclass(frozen=True)
class _Slot:
    """The place of an array in a tree of arguments or results."""

    is_number: bool


def _take_apart(tree: Any, arrays: list[Array]) -> Any:
    def replace(leaf: Any) -> Any:
        if not _core.is_array(leaf):
            return leaf
        arrays.append(leaf)
        return _Slot(leaf._is_number)

    return map_leaves(replace, tree)


def _put_together(outline: Any, arrays: Iterator[Array]) -> Any:
    def replace(leaf: Any) -> Any:
        if not isinstance(leaf, _Slot):
            return leaf
        array = next(arrays)
        array._is_number = leaf.is_number
        return array

    return map_leaves(replace, outline)


def _key(outline: Any) -> tuple[Any, Any]:
    """Tells apart values that compare equal but compute differently, such as 1 and 1.0, or the two zeros."""
    kind = type(outline)
    if isinstance(outline, list | tuple):
        return kind, tuple(map(_key, outline))
    if kind is dict:
        return kind, _key(list(outline.items()))
    if not isinstance(outline, Hashable):
        raise TypeError(
            f"compile: an argument must be an array, hashable, or a list or dict of such, not {kind.__name__}"
        )
    return kind, repr(outline) if isinstance(outline, float | np.floating) else outline


def _call(function: Callable[..., Any], outline: Any, stand_ins: Sequence[Array]) -> tuple[Any, list[Array]]:
    """Calls it with `stand_ins` for the arguments' arrays. Gives its results, taken apart."""
    positional, named = _put_together(outline, iter(stand_ins))
    results: list[Array] = []
    return _take_apart(function(*positional, **named), results), results


class _Recording:
    def __init__(self) -> None:
        self.replay = _core.Replay()
        self.results: Any = None


def compile(function: Function) -> Function:
    """Records `function` once per signature and replays its plan.

    Arguments and results are arrays, or lists, tuples and dicts of them. Any other argument is part of the
    signature, so pass a number that changes from call to call as a 0-d array. Writes to arguments take
    effect. Other arrays that the function uses keep the values they had when it was recorded.
    """
    recording_for: Callable[[Hashable], _Recording] = functools.lru_cache(_MOST_SIGNATURES)(
        lambda _: _Recording()
    )

    @functools.wraps(function)
    def compiled(*arguments: Any, **keywords: Any) -> Any:
        # The usual call passes only arrays, and needs no walk through its arguments.
        key: Hashable = None if keywords else _core.signature_of(arguments)
        arrays: Sequence[Array] = arguments
        outline = None
        if key is None:
            found: list[Array] = []
            outline = _take_apart(map_leaves(_uploaded, (arguments, keywords)), found)
            arrays = found
            key = _key(outline), _core.signature_of(tuple(found))
        recording = recording_for(key)

        def record(placeholders: tuple[Array, ...]) -> list[Array]:
            shape = outline or _take_apart((arguments, {}), [])
            recording.results, results = _call(function, shape, placeholders)
            return results

        results = recording.replay.call(record, arrays)
        if type(recording.results) is _Slot and not recording.results.is_number:
            return results[0]
        return _put_together(recording.results, iter(results))

    return cast("Function", compiled)


def check(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Report:
    """Calls `function`, compiled or not, with nan-check on, and reports rather than raises.

    It also finds an overflow that leaves the results finite but wrong, for which the function may be called
    again. It is given copies of the arrays, and those that it writes to count as results.
    """
    arrays: list[Array] = []
    outline = _take_apart(map_leaves(_uploaded, (arguments, keywords)), arrays)
    return _core.check(lambda copies: _call(function, outline, copies)[1], arrays)


def _uploaded(leaf: Any) -> Any:
    return from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf
