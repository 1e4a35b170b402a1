"""Recording a function, to replay it."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from .. import _core
from .._array.fallback import Function
from .._array.host import from_numpy
from .._array.stand_in import StandIn
from .._array.types import Array, HostArray
from .host_arguments import HostArguments
from .outside import Surroundings, is_atom
from .reach import Reach
from .views import Maker, Results

__all__ = ["compile"]

#: Recordings kept for each function. An argument that changes on every call would pile them up.
_MOST_SIGNATURES = 64

#: A tree of arguments or results without its arrays: a kind, and what that kind needs.
Outline = tuple[Any, ...]
_ARRAY, _SEEN, _LEAF = "array", "seen", "leaf"


class Tree:
    """Numbers the arrays, lists and dicts of one call as it meets them, so that each keeps its identity."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.arrays: list[Array] = []
        self.leaves: list[Any] = []
        self._numbers: dict[int, int] = {}

    def _add(self, part: Any) -> Any:
        self._numbers[id(part)] = len(self.objects)
        self.objects.append(part)
        return part

    def take_apart(self, part: Any, uploads: bool = False) -> Outline:
        kind = type(part)
        if id(part) in self._numbers:
            return _SEEN, self._numbers[id(part)]
        if _core.is_array(part) or (uploads and isinstance(part, np.ndarray)):
            self._add(part)
            self.arrays.append(part if _core.is_array(part) else from_numpy(part))
            return _ARRAY, self.arrays[-1]._is_number
        if kind in (list, dict):
            self._add(part)
        elif kind is not tuple and not (isinstance(part, tuple) and hasattr(part, "_fields")):
            self.leaves.append(part)
            # Values that compare equal may compute differently, as 1 and 1.0 do, or the two zeros.
            return _LEAF, part, kind, repr(part) if isinstance(part, float | np.floating) else None
        return kind, tuple([self.take_apart(item, uploads) for item in _contents(part)])

    def put_together(self, outline: Outline, arrays: Iterator[Array | HostArray]) -> Any:
        kind, content = outline[:2]
        if kind is _SEEN or kind is _LEAF:
            return self.objects[content] if kind is _SEEN else content
        if kind is _ARRAY:
            array = self._add(next(arrays))
            if not isinstance(array, np.ndarray):
                array._is_number = content
            return array
        parts = (self.put_together(part, arrays) for part in content)
        if kind not in (list, dict):
            return tuple(parts) if kind is tuple else kind(*parts)
        container = self._add(kind())
        _refill(container, parts)
        return container


def _contents(container: Any) -> tuple[Any, ...]:
    return tuple(container.items() if isinstance(container, dict) else container)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)


def _identities(container: list[Any] | dict[Any, Any]) -> list[int]:
    return list(
        map(id, itertools.chain(container, container.values()) if isinstance(container, dict) else container)
    )


class _Failure:
    """Stands for the result of a call that raised, until the writes that it made before have taken effect."""

    def __init__(self, error: Exception) -> None:
        self.errors = [error]


def _result(returned: Any) -> Any:
    if type(returned) is _Failure:
        raise returned.errors.pop()  # Its traceback leads here, and must not lead back to it.
    return returned


def _call(
    function: Callable[..., Any], outline: Outline, stand_ins: Sequence[Array]
) -> tuple[Outline, list[Array]]:
    """Calls it with `stand_ins` for the arguments' arrays.

    Gives the outline and the arrays of what it returned, and of the contents of each list and dict that it
    changed.
    """
    tree = Tree()
    positional, named = tree.put_together(outline, iter(stand_ins))
    # The contents are held, so that nothing else gets their identities.
    before = [
        (each, _contents(each), _identities(each)) for each in tree.objects if isinstance(each, list | dict)
    ]
    try:
        returned = function(*positional, **named)
    except NotImplementedError:
        raise  # A call that cannot be recorded is to have done nothing.
    except Exception as error:
        returned = _Failure(error)
    changed = tuple(
        (each, _contents(each)) for each, _, identities in before if identities != _identities(each)
    )
    return tree.take_apart((returned, changed)), tree.arrays


def _shortcut_for(results: Outline) -> Callable[[Sequence[Array]], Any] | None:
    """What puts the usual results together with no walk: one array, or a list or a tuple of them."""
    returned, (_, changed) = results[1]
    plain = (_ARRAY, False)
    if changed or returned == plain:
        return None if changed else operator.itemgetter(0)
    is_flat = returned[0] in (list, tuple) and all(each == plain for each in returned[1])
    return returned[0] if is_flat else None


def _has_failed(results: Outline) -> bool:
    return type(results[1][0][1]) is _Failure


def _holds_state(outline: Outline) -> bool:
    """Whether a result is an object that can change, of which every replay would give the same one."""
    kind, content = outline[:2]
    if kind is _LEAF:
        return not is_atom(content) and not isinstance(content, type | frozenset | _core.Device)
    return kind is not _ARRAY and kind is not _SEEN and any(map(_holds_state, content))


class _Returned(NamedTuple):
    outline: Outline
    shortcut: Callable[[Sequence[Array]], Any] | None
    makers: list[Maker] | None
    is_replayed: bool = False


class _Recording:
    def __init__(self) -> None:
        self.replay = _core.Replay()
        self.returned: _Returned | None = None
        self.surroundings: Surroundings | None = None


def compile(function: Function) -> Function:
    """Records `function` once per signature and replays its plan.

    Arguments and results are arrays, or lists, tuples and dicts of them. Any other argument is part of the
    signature, so pass a number that changes from call to call as a 0-d array. Each call makes the function's
    writes, sees the latest values of the arrays that it uses from outside, and draws new random numbers.
    """
    # Each list holds one, which is replaced whole, so that no thread mixes the parts of two.
    recording_for: Callable[[Hashable], list[_Recording]] = functools.lru_cache(_MOST_SIGNATURES)(
        lambda _: [_Recording()]
    )

    def run(
        key: Hashable,
        outline: Outline | None,
        arrays: Sequence[Array],
        leaves: Sequence[Any],
    ) -> tuple[_Returned, Sequence[Array]]:
        latest = recording_for(key)
        recording = latest[0]
        if recording.surroundings is not None and recording.surroundings.has_changed():
            recording = latest[0] = _Recording()
        returned = recording.returned
        is_nested = _core.is_compiling()
        kept: list[tuple[Array, Maker]] = []

        def record(parameters: tuple[Array, ...]) -> list[Array]:
            nonlocal returned
            given = outline or (
                tuple,
                ((tuple, tuple((_ARRAY, each._is_number) for each in arrays)), (dict, ())),
            )
            if is_nested or not _core.is_compiling():
                results, made = _call(function, given, parameters)
                returned = _Returned(results, _shortcut_for(results), None)
                return made
            surroundings = Surroundings(function, leaves)
            stand_ins = [
                StandIn(parameter, _core.strides_of(x))
                for parameter, x in zip(parameters, arrays, strict=True)
            ]
            results, made = surroundings.watch(lambda: _call(function, given, [x.array for x in stand_ins]))
            for stand_in in stand_ins:
                stand_in.write_back()
            is_replayed = not surroundings.end_recording() and not _holds_state(results)
            views = Results(made, stand_ins, is_replayed)
            returned = _Returned(results, _shortcut_for(results), views.makers, is_replayed)
            if is_replayed:
                recording.returned = returned
                recording.surroundings = None if surroundings.is_empty() else surroundings
            else:
                _core.note_side_effect()
                if _has_failed(results):
                    latest[0] = _Recording()  # It does not count as a try at recording.
                kept.extend(views.views_of_arguments(Reach((function, leaves, results)).arrays))
            return views.computed

        made: Sequence[Array] = recording.replay.call(record, arrays)
        for view, make in kept:
            view._become(make(arrays, made))
        # Another thread may have recorded it meanwhile.
        returned = returned or recording.returned
        assert returned is not None
        if returned.makers is not None:
            made = [make(arrays, made) for make in returned.makers]
        return returned, made

    @functools.wraps(function)
    def compiled(*arguments: Any, **keywords: Any) -> Any:
        # The usual call passes only arrays, and needs no walk through its arguments.
        key = None if keywords else _core.signature_of(arguments)
        if key is not None:
            (results, shortcut, _, _), made = run(key, None, arguments, ())
            if shortcut is not None:
                return shortcut(made)
            tree = Tree()
            tree.objects = [*arguments, keywords]
            return _result(tree.put_together(results, iter(made))[0])

        tree = Tree()
        outline = tree.take_apart((arguments, keywords), uploads=True)
        for leaf in tree.leaves:
            if not isinstance(leaf, Hashable):
                raise TypeError(
                    "compile: an argument must be an array, hashable, or a list or dict of such, "
                    f"not {type(leaf).__name__}"
                )
        hosts = HostArguments(
            [each for each in tree.objects if not isinstance(each, list | dict)], tree.arrays
        )
        signature = outline, _core.signature_of(tuple(hosts.arrays))
        (results, _, makers, is_replayed), made = run(signature, outline, hosts.arrays, tree.leaves)
        hosts.write_back()
        has_views = makers is not None or not is_replayed
        returned, changed = tree.put_together(
            results, map(hosts.given_back, made) if has_views else iter(made)
        )
        if not is_replayed:
            hosts.tie_copies()  # A call that is not replayed may have kept one.
        for container, contents in changed:
            _refill(container, contents)
        return _result(returned)

    return cast("Function", compiled)
