"""Follows elements through subscripts, assignments, conversions and the functions that rearrange arrays.

The same move is made again on the elements' numbers.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _sites
from ..._torch.start import has_given_bad_values
from .births import LEAST, UNWRITTEN, Birth, HostArray, Origins, Trail
from .callees import Action
from .events import Event, Operand, has_numbers, trails_of
from .flow import INTENDED, Flow, each_to_itself, status_of
from .records import HAS_NAN, WHERE_BAD, Records, is_number
from .values import Table, is_inexact, is_numeric, leaves, plain

_COPYING_PADS = ("constant", "edge", "wrap", "reflect", "symmetric")
_UNUSED_KEYWORDS = ("dtype", "casting", "out", "subok")
#: Among the inputs, the one that chooses elements and is not moved itself.
_CHOOSERS = {
    **dict.fromkeys(("where", "select", "compress", "extract", "choose"), 0),
    **dict.fromkeys(("take", "take_along_axis", "delete", "insert", "repeat", "getitem", "setitem"), 1),
    **dict.fromkeys(("put", "place", "putmask", "put_along_axis"), 1),
}


def chooser_of(event: Event) -> Any:
    at = _CHOOSERS.get(event.callee.word)
    if event.receiver is not None and event.callee.word == "compress":
        at = 1
    return event.values[at] if at is not None and at < len(event.values) else event.keywords.get("where")


def _arrival_in(operands: list[Operand]) -> Birth | None:
    return next((each.arrival for each in operands if each.arrival is not None), None)


def _keep_moved(flow: Flow, value: Any, origins: Origins | None, arrival: Birth | None) -> None:
    has_nan = _sites.contents(value) & HAS_NAN
    if (
        origins is not None
        and is_number(value)
        and not _sites.contents(value)
        and origins.numbers < UNWRITTEN
    ):
        origins = None
    flow.keep(value, origins, arrival if has_nan else None)


def is_view_of(value: Any, inputs: list[Any]) -> bool:
    if not isinstance(value, np.ndarray):
        return False
    owner = _sites.owner(value)
    return any(isinstance(each, np.ndarray) and _sites.owner(each) is owner for each in inputs)


def _through_flat(container: Any) -> tuple[Any, Any]:
    """The array, and what gives the like of the container for an array of its shape."""
    if isinstance(container, np.flatiter):
        return container.base, lambda numbers: numbers.flat
    return container, lambda numbers: numbers


def load(flow: Flow, event: Event, result: Any) -> bool:
    """False if the container is no array."""
    (array, like), key = _through_flat(event.arguments[0]), event.arguments[1]
    if not isinstance(array, np.ndarray):
        return False
    if (record := flow.records.of(array)) is not None and (is_number(result) or is_numeric(result)):
        if not is_view_of(result, [array]):
            _keep_moved(
                flow, result, flow.records.picked(array, lambda numbers: like(numbers)[key]), record.arrival
            )
        flow.records.review(array[..., :0] if array.ndim else array)
    return True


def _written(flow: Flow, event: Event, target: HostArray, value: Any) -> Origins | None:
    """The origins of a value once it has the target's dtype. The target learns where a gap came in."""
    operand = event.operand(value)
    if operand is None or (operand.origins is None and not is_inexact(operand.values)):
        return None
    if not is_inexact(target) or not is_inexact(operand.values) or flow.is_strict(operand):
        return operand.origins
    values = operand.values if target.dtype.kind == "c" else operand.values.real
    stored = values.astype(target.dtype, copy=False)
    if not _sites.contents(stored):
        return None
    origins, arrival = flow.origins(
        event, stored, status_of(event, stored, [operand], each_to_itself), [operand]
    )
    if arrival is INTENDED and has_given_bad_values():
        flow.records.make(target).arrival = arrival
    elif arrival is not None and (record := flow.records.make(target)).arrival is None:
        is_new = arrival.place is event.place and not stored.ndim and (gaps := np.isnan(target)).any()
        record.arrival = flow.birth(event, target, gaps, "an assignment") if is_new else arrival
    return origins


def _numbers_to_write(records: Records, target: HostArray, origins: Origins | None) -> list[HostArray]:
    record = records.of(target)
    if origins is None and (record is None or not record.fits(target)):
        return []
    return records.writable(target, origins.trails if origins else {})


def store(flow: Flow, event: Event) -> bool:
    """False if the container is no array."""
    (array, like), key, value = _through_flat(event.arguments[0]), *event.arguments[1:]
    if isinstance(array, np.ndarray) and isinstance(key, str):
        array, key = array[key], ...
    if is_numeric(array):
        origins = _written(flow, event, np.asarray(array), value)
        for numbers in _numbers_to_write(flow.records, array, origins):
            like(numbers)[key] = origins.numbers if origins else 0
        flow.records.review(array[..., :0] if array.ndim else array)
    return isinstance(array, np.ndarray)


class _Numbered:
    """The call, with numbers in place of the values that it moves."""

    def __init__(self, event: Event) -> None:
        self._event, self._chooser = event, chooser_of(event)
        self.operands: list[Operand] = []

    def _numbers(self, value: Any) -> Any:
        if value is self._chooser:
            return value
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            return type(value)(map(self._numbers, value))
        is_moved = is_inexact(value) or _sites.level(value) or self._event.table(value) is not None
        if not is_moved or (operand := self._event.operand(value)) is None:
            return value
        self.operands.append(operand)
        return operand.origins.numbers if operand.origins else np.zeros_like(operand.values, np.int64)

    def prepare(self, first: HostArray | None = None) -> Any:
        event = self._event
        given = list(event.arguments) if event.receiver is None else [event.receiver, *event.arguments]
        given = [
            first if first is not None and at == 0 else self._numbers(each) for at, each in enumerate(given)
        ]
        named = {
            name: self._numbers(each) for name, each in event.keywords.items() if name not in _UNUSED_KEYWORDS
        }
        if event.callee.word in ("full", "full_like"):
            given, named = given[:2], named | {"dtype": np.int64}
        if event.receiver is None:
            return lambda: event.function(*given, **named)
        return lambda: getattr(given[0], event.callee.word)(*given[1:], **named)


def rearrange(flow: Flow, event: Event, result: Any) -> bool:
    """False if the call does more than move elements."""
    results = list(result) if isinstance(result, list | tuple) else [result]
    if all(is_view_of(each, event.values) for each in results):
        return True
    if (
        event.callee.word == "pad"
        and (*event.arguments[2:], event.keywords.get("mode", "constant"))[0] not in _COPYING_PADS
    ):
        return False
    numbered = _Numbered(event)
    again = numbered.prepare()
    trails = trails_of(numbered.operands)
    if not trails or "reflect_type" in event.keywords:
        return False
    moved = again()
    for value, numbers in zip(results, moved if isinstance(result, list | tuple) else [moved], strict=True):
        if not is_view_of(value, event.values) and (is_numeric(value) or is_number(value)):
            numbers = np.where(np.asarray(numbers) < LEAST, 0, numbers).astype(np.int64)
            origins = Origins(numbers, trails).pruned() if has_numbers(numbers) else None
            _keep_moved(flow, value, origins, _arrival_in(numbered.operands))
    return True


def rearrange_in_place(flow: Flow, event: Event) -> None:
    target = event.values[0] if event.values else None
    if not is_numeric(target):
        return
    assert isinstance(target, np.ndarray)
    sources = [event.operand(each) for each in event.values[1:] if is_inexact(each) or _sites.level(each)]
    known = [each for each in sources if each is not None]
    trails: dict[int, Trail] = trails_of(known)
    for numbers in _numbers_to_write(flow.records, target, Origins(np.zeros(0), trails) if trails else None):
        _Numbered(event).prepare(numbers)()
        np.copyto(numbers, 0, where=numbers < LEAST)
    if (arrival := _arrival_in(known)) is not None:
        flow.records.make(target).arrival = arrival
    flow.records.review(target)


def convert(flow: Flow, event: Event, result: Any) -> bool:
    """False if the result's elements are not the source's."""
    source = event.values[0] if event.values else None
    if event.callee.word in ("copy", "deepcopy") and not isinstance(source, np.ndarray):
        return copy_records(flow, source, result)
    if result is source or is_view_of(result, [source]) or isinstance(result, np.flatiter | memoryview):
        return True
    if isinstance(source, list | tuple | dict) and isinstance(result, list | tuple | dict):
        return True
    operand = event.operand(*event.inputs[0]) if event.inputs else None
    if operand is None or Table.of(result) is not None:
        return False
    if event.callee.word == "T":
        return False
    if isinstance(result, list | tuple) or _sites.holds_objects(result):
        numbers = list(_numbers_in(result.flat if isinstance(result, np.ndarray) else result))
        if operand.origins is not None and len(numbers) == operand.values.size:
            for at in np.flatnonzero(operand.origins.numbers).tolist():
                flow.keep(
                    numbers[at], Origins(operand.origins.numbers.flat[at], operand.origins.trails), None
                )
        return True
    if not (is_numeric(result) or is_number(result)) or np.size(result) != operand.values.size:
        return False
    values = plain(result)
    origins = operand.origins and Origins(
        operand.origins.numbers.reshape(values.shape), operand.origins.trails
    )
    if flow.is_strict(operand):
        flow.keep(result, origins, operand.arrival)
    elif is_inexact(values) and _sites.contents(values):
        operand = Operand(
            operand.values.reshape(values.shape), origins, operand.arrival, operand.span, operand.is_written
        )
        flow.settle(event, result, status_of(event, values, [operand], each_to_itself), [operand])
    return True


def open_objects(event: Event, made: Any) -> None:
    """Once a large array of objects takes a born value, all such arrays have to be searched."""
    table = Table.of(made) if event.action is Action.CONVERTS else None
    is_closed = any(
        type(each) is np.ndarray and each.dtype == object and not _sites.holds_objects(each)
        for each in (table.columns if table else [made])
    )
    if is_closed and event.callee.word != "getitem" and _sites.level(event.values) >= WHERE_BAD:
        _sites.open_all_objects(True)


def _numbers_in(nested: Any) -> Iterator[Any]:
    for each in nested:
        if isinstance(each, list):
            yield from _numbers_in(each)
        else:
            yield each


#: The origins and the arrival of the leaves that have any, by their place among the leaves.
Luggage = dict[int, tuple[Origins | None, Birth | None]]


def luggage_of(records: Records, value: Any) -> Luggage:
    luggage: Luggage = {}
    for at, leaf in enumerate(_floats_in(value)):
        if (record := records.of(leaf)) is not None and _sites.contents(leaf):
            origins = records.origins(leaf)
            luggage[at] = origins and origins.pruned(), record.arrival
    return luggage


def _floats_in(value: Any) -> Iterator[Any]:
    return filter(is_inexact, leaves(value, "all"))


def unpack_luggage(flow: Flow, luggage: Luggage, copy: Any) -> None:
    for at, leaf in enumerate(_floats_in(copy) if luggage else ()):
        origins, arrival = luggage.get(at, (None, None))
        if at in luggage and (origins is None or origins.numbers.size == math.prod(np.shape(leaf))):
            flow.keep(leaf, origins, arrival)


def copy_records(flow: Flow, source: Any, copy: Any) -> bool:
    unpack_luggage(flow, luggage_of(flow.records, source), copy)
    return True
