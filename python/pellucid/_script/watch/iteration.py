"""A loop over an array gets new numbers, which must carry their elements' origins."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _sites
from .births import UNWRITTEN, Origins
from .events import Event, Operand, trails_of
from .flow import Flow
from .places import Unpacking
from .records import EVERYWHERE, Record
from .values import Table, as_numbers, is_inexact, leaves

_ROW_BY_ROW = ("zip", "enumerate", "iter", "map", "iterrows", "itertuples")


def _elements(flow: Flow, iterable: Any, array: Any) -> Iterator[Any]:
    """Each is looked up as it is reached, since the loop may write to the array."""

    def follow(at: int, element: Any) -> Any:
        if _sites.contents(element) or _sites.level(array) == EVERYWHERE:
            origins = flow.records.picked(array, lambda numbers: numbers.flat[at])
            if _sites.contents(element) or (origins is not None and origins.numbers >= UNWRITTEN):
                record = flow.records.of(array)
                flow.keep(element, origins, record.arrival if record else None)
        return element

    return map(follow, itertools.count(), iterable)


def _oldest_in_rows(operand: Operand, keeps_signs: bool) -> Any:
    """For a clear sign bit and for a set one, which often tells a born NaN from a gap beside it."""
    numbers = operand.origins.numbers if operand.origins else np.zeros(operand.values.shape, np.int64)
    signs, axes = np.signbit(operand.values.real), tuple(range(1, numbers.ndim))
    by_sign = [numbers.max(axes, initial=0, where=(signs == sign) | (not keeps_signs)) for sign in (0, 1)]
    return np.stack(by_sign, axis=1)


def note_rows(flow: Flow, event: Event, iterator: Any) -> None:
    """For `zip` and its kin, whose items are their arguments' rows in order."""
    record = flow.records.of(iterator)
    sources = [each for each in event.values if _sites.level(each)]
    is_direct = all(isinstance(each, np.ndarray) or event.table(each) for each in sources)
    if record is None or event.callee.word not in _ROW_BY_ROW or not is_direct:
        return
    operands = [each for each in map(event.operand, sources) if each is not None]
    rows = [_oldest_in_rows(each, event.callee.word != "map") for each in operands if each.values.ndim]
    oldest = np.zeros((max(map(len, rows), default=0), 2), np.int64)
    for each in rows:
        np.maximum(oldest[: len(each)], each, out=oldest[: len(each)])
    record.coming = iter(oldest.tolist())
    record.trails = trails_of(operands)


def _items(flow: Flow, iterator: Any, record: Record) -> Iterator[Any]:
    def follow(item: Any) -> Any:
        oldest = record.shadow or 0
        clear, signed = (oldest, oldest) if record.coming is None else next(record.coming, (0, 0))
        for leaf in leaves(item, "shown") if clear or signed or record.arrival else ():
            if is_inexact(leaf) and _sites.contents(leaf) and flow.records.origins(leaf) is None:
                origins = Origins(np.where(np.signbit(np.real(leaf)), signed, clear), record.trails).pruned()
                flow.keep(leaf, origins if origins.trails else None, record.arrival)
        return item

    return map(follow, iterator)


def _followed(flow: Flow, value: Any) -> Any:
    if isinstance(value, np.flatiter) and value.index == 0:
        return _elements(flow, value, value.base)
    if isinstance(array := as_numbers(value), np.ndarray):
        return _elements(flow, value, array) if array.ndim == 1 else value
    if (table := Table.of(value)) is not None:
        is_plain = table.is_series and isinstance(table.columns[0], np.ndarray) and not hasattr(value, "obj")
        return _elements(flow, value, table.columns[0]) if is_plain else value
    record = flow.records.of(value) if hasattr(type(value), "__next__") else None
    return value if record is None else _items(flow, value, record)


def unpacked(flow: Flow, value: Any, unpacking: Unpacking) -> Any:
    """What gives the same items as `value`."""
    if unpacking is None or not _sites.level(value):
        return value
    items = _followed(flow, value)
    is_sized = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
    if not is_sized or len(value) != len(unpacking):
        return items
    return [unpacked(flow, item, inner) for item, inner in zip(items, unpacking, strict=True)]


def looped(flow: Flow, value: Any, unpacking: Unpacking) -> Any:
    items = _followed(flow, value)
    if unpacking is None or not hasattr(type(items), "__iter__"):
        return items
    return map(lambda item: unpacked(flow, item, unpacking), items)  # noqa: C417
