"""pandas sorts a NaN last, as a missing value. That does harm only if the script picks rows from the end.

The sorted table's index gets a record, which its columns and its copies share.
"""

import sys
from typing import Any

import numpy as np

from .births import Origins
from .callees import Action
from .events import Event, nans_of
from .flow import Flow
from .values import Table, row_identity


def _keep(flow: Flow, table: Any, origins: Origins) -> None:
    if (identity := row_identity(table)) is not None:
        flow.records.hear_of_each_use(identity).placed = origins


def _placed(flow: Flow, value: Any) -> Origins | None:
    record = flow.records.of(row_identity(value))
    return record.placed if record else None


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
        if operand is not None and (origins := nans_of(operand)):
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
    if _is_from(key, is_the_end=bool(numbers[-1])):
        picked = numbers[key] if isinstance(key, slice) else numbers[key:][:1]
        harm = f"sorted last by sort_values, and picked from there at {event.place}"
        flow.ledger.stop([Origins(picked, origins.trails)], harm)
