"""Checking a function: what it is given, and what counts as its results."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from .. import _core
from .._array import bound
from .._array.host import upload_observer
from .._array.stand_in import StandIn
from .._array.types import Array, HostArray
from .._core import Report
from .._errors import Fault
from .compile import Tree
from .reach import Reach, nonfinite_among
from .unchecked import noting_unchecked

__all__ = ["check"]

#: A generator may never end.
_MOST_YIELDED = 10_000


def _finished(result: Any) -> Any:
    """A generator has done nothing until it is asked for its items."""
    if isinstance(result, CoroutineType | AsyncGeneratorType):
        _core.note_unchecked("the function is async and has not run; check one that calls asyncio.run on it")
        return result.close() if isinstance(result, CoroutineType) else None
    is_lazy = isinstance(result, GeneratorType | map | filter | zip | enumerate)
    if not is_lazy and type(result).__module__ != "itertools":
        return result
    items = list(itertools.islice(result, _MOST_YIELDED + 1))
    if len(items) > _MOST_YIELDED:
        _core.note_unchecked(
            f"the function yields more than {_MOST_YIELDED} items, and the rest were not made"
        )
    return items


class _Uploads:
    """The NaNs and Infs in the data that a function made on the host and turned into arrays."""

    def __init__(self, before: Reach) -> None:
        self._before = before
        self._values: set[float] = set()

    def observe(self, source: Any, host: HostArray) -> None:
        is_old = source in self._before or getattr(source, "base", None) in self._before
        if not is_old and not _core.allows_nonfinite():
            self._values.update(nonfinite_among([host]))

    def found_in(self, arrays: Sequence[Array]) -> Iterator[float]:
        for value in self._values:
            test = bound.isnan if math.isnan(value) else bound.isinf
            if any(test(each).any() for each in arrays):
                yield value


def check(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Report:
    """Calls `function` once, compiled or not, with nan-check on, and reports rather than raises.

    It also finds an overflow that leaves the results finite but wrong. The results are all that the function
    reads, returns, writes to, or leaves in its arguments and the variables that it names. It is given copies
    of the arrays among its arguments, also in lists, tuples and dicts. If it raises, so does this, and a
    report that is not clean is a note on the exception.
    """
    tree = Tree()
    outline = tree.take_apart((arguments, keywords), uploads=True)
    before = Reach((tree.leaves, function))
    failures: list[Exception] = []

    def work(copies: Sequence[Array]) -> list[Array]:
        pairs = zip(copies, tree.arrays, strict=True)
        stand_ins = [StandIn(copy, _core.strides_of(x)) for copy, x in pairs]
        given = [each.array for each in stand_ins]
        positional, named = Tree().put_together(outline, iter(given))
        uploads = _Uploads(before)
        observing = upload_observer.set(uploads.observe)
        try:
            result = noting_unchecked(lambda: _finished(function(*positional, **named)))
        except Fault:
            raise
        except Exception as error:
            failures.append(error)
            result = None
        finally:
            upload_observer.reset(observing)
        for stand_in in stand_ins:
            stand_in.write_back()
        returned, stored = Reach(result), Reach((positional, named))
        known = {id(each) for each in (*given, *before.arrays, *returned.arrays)}
        left = {id(each): each for each in stored.arrays + Reach(function).arrays if id(each) not in known}
        results = [*returned.arrays, *left.values()]
        fresh = (each for each in returned.host_values + stored.host_values if each not in before)
        if found := [*nonfinite_among(fresh), *uploads.found_in([*results, *copies])]:
            _core.note_host_result(max(found, key=math.isnan))
        return results

    report = _core.check(work, tree.arrays, before.arrays)
    if failures:
        if not report.clean:
            failures[0].add_note(f"Before that, pellucid.check found this.\n{report}")
        raise failures.pop()
    return report
