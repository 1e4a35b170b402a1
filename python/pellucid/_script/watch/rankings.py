"""Sorts and rankings in which a NaN takes part, and does harm only in some cases.

pandas and `argsort` put it last, which does harm if the script picks from the end. The sorted table's index
gets a record, which its columns and its copies share. Python's own sorts cannot order it at all.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .births import Origins
from .callees import Action
from .events import Event, Operand, nans_of
from .flow import Flow
from .harm import deciding_gaps
from .records import is_number
from .values import Table, row_identity


def _keep(flow: Flow, table: Any, origins: Origins) -> None:
    if (identity := row_identity(table)) is not None:
        flow.records.hear_of_each_use(identity).placed = origins


def _placed(flow: Flow, value: Any) -> Origins | None:
    is_array = isinstance(value, np.ndarray)
    record = flow.records.of(value if is_array else row_identity(value))
    if record is None or record.placed is None or not is_array:
        return record.placed if record else None
    numbers = record.placed.numbers
    is_whole = value.shape == numbers.shape
    return Origins(numbers[:: np.sign(value.strides[0]) or 1], record.placed.trails) if is_whole else None


def _nans_and_gaps(flow: Flow, event: Event, operand: Operand) -> Origins | None:
    if (born := nans_of(operand)) is not None or (gaps := deciding_gaps(flow, event, operand)) is None:
        return born
    return gaps.only(np.isnan(operand.values))


def note_argsort(flow: Flow, event: Event, result: Any) -> None:
    operand = event.operand(*event.inputs[0]) if type(result) is np.ndarray and result.ndim == 1 else None
    if operand is not None and (origins := _nans_and_gaps(flow, event, operand)):
        placed = Origins(origins.numbers.ravel()[result], origins.trails)
        flow.records.hear_of_each_use(result).placed = placed


def note_sort(flow: Flow, event: Event, result: Any) -> None:
    if event.values and (origins := _placed(flow, event.values[0])):
        if event.callee.word == "reset_index":
            _keep(flow, result, origins)
        elif event.function == "getitem" and _is_reversal(event.arguments[1]):
            _keep(flow, result, Origins(origins.numbers[::-1], origins.trails))
    is_plain = event.keywords.keys().isdisjoint({"na_position", "key", "axis"})
    if event.callee.word != "sort_values" or not is_plain or (table := Table.of(result)) is None:
        return
    by = event.keywords.get("by", event.arguments[0] if event.arguments else None)
    label = by[0] if isinstance(by, list) and by else by
    if table.is_series or label in table.labels:
        operand = event.operand(table.columns[0 if table.is_series else table.labels.index(label)])
        if operand is not None and (origins := _nans_and_gaps(flow, event, operand)):
            _keep(flow, result, origins)


def _is_reversal(key: Any) -> bool:
    return isinstance(key, slice) and (key.start, key.stop, key.step) == (None, None, -1)


def _rows_picked(event: Event) -> Any:
    """A position or a slice. None unless the event picks rows by their place."""
    owner, word = event.values[0], event.callee.word
    kind = type(owner).__name__
    if word in ("last", "tail", "drop_duplicates") and (kind.endswith("GroupBy") or "keep" in event.keywords):
        # A NaN's row is the last of its group.
        return slice(-sys.maxsize, None) if event.keywords.get("keep", "last") == "last" else None
    if word in ("head", "tail") and not kind.endswith("GroupBy"):
        count = event.arguments[0] if event.arguments else event.keywords.get("n", 5)
        return slice(count) if word == "head" else slice(-count, None)
    if event.action is Action.CONVERTS:
        return slice(-event.place.last_items, None) if event.place.last_items else None
    if event.function != "getitem" or kind in ("_LocIndexer", "_AtIndexer"):
        return None
    key = event.arguments[1]
    key = key[0] if isinstance(key, tuple) and key else key
    takes_positions = kind in ("_iLocIndexer", "_iAtIndexer") or Table.of(owner) is None
    return key if isinstance(key, slice) or takes_positions else None


def _is_from(key: Any, is_the_end: bool) -> bool:
    if isinstance(key, slice):
        near, far = (key.stop, key.start) if is_the_end else (key.start, key.stop)
        return not near and isinstance(far, int | np.integer) and bool(far < 0) == is_the_end
    return isinstance(key, int | np.integer) and bool(key < 0 if is_the_end else key == 0)


def check_pick(flow: Flow, event: Event) -> None:
    """For `tail`, `iloc[-1]` and their kin, or `head` once the rows have been reversed."""
    if not event.values or (origins := _placed(flow, event.values[0])) is None:
        return
    key, numbers = _rows_picked(event), origins.numbers
    if event.callee.word == "last" and all(trail.birth.source for trail in origins.trails.values()):
        return  # It is meant for missing data, which it skips.
    if _is_from(key, is_the_end=bool(numbers[-1])):
        picked = numbers[key] if isinstance(key, slice) else numbers[key:][:1]
        sort = "argsort" if isinstance(event.values[0], np.ndarray) else "sort_values"
        harm = f"sorted last by {sort}, and picked from there at {event.place}"
        flow.ledger.stop([Origins(picked, origins.trails)], harm)


def _ranks_of(items: Any) -> list[Any]:
    firsts = (each[0] if isinstance(each, tuple) and each else each for each in items)
    return [each for each in firsts if is_number(each) or isinstance(each, int)]


def _misleading(event: Event, ranks: list[Any] | None, result: Any) -> list[Any]:
    """The NaNs among the ranks, if one has won or has left the numbers out of order."""
    word, has_key = event.callee.word, ranks is not None
    descends = word == "nlargest" or bool(event.keywords.get("reverse"))
    if word in ("max", "min"):
        if ranks is None and len(event.arguments) > 1:  # As in `max(x, 0)`, which leaves a gap a gap.
            return []
        items = event.arguments[0]
        ranks = ranks or _ranks_of([result, 0] if isinstance(items, Iterator) else items)
    elif ranks is None:
        ranks = _ranks_of(event.receiver if word == "sort" else result)
    elif word in ("nlargest", "nsmallest"):
        ranks = event.function(event.arguments[0], ranks)
    else:
        ranks = sorted(ranks, reverse=descends)
    numbers, is_sort = [each for each in ranks if each == each], word not in ("max", "min")
    has_won = bool(numbers) and ranks[0] != ranks[0] and (has_key or descends or not is_sort)
    is_wrong = has_won or (is_sort and numbers != sorted(numbers, reverse=descends))
    return [each for each in ranks if each != each] if is_wrong else []


def check_order(flow: Flow, event: Event, ranks: list[Any] | None, result: Any) -> None:
    """For Python's `max`, `sorted` and their kin."""
    items, span = event.inputs[event.callee.word in ("nlargest", "nsmallest")]
    for nan in _misleading(event, ranks, result)[:1]:
        is_whole = ranks is None and isinstance(items, np.ndarray)  # It knows where its gaps came in.
        operand = event.operand(items if is_whole else nan, span)
        if operand is not None and (found := _nans_and_gaps(flow, event, operand)):
            flow.ledger.stop([found], f"decides {event.callee.name} at {event.place}")
