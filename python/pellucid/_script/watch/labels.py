"""Follows NaNs and Infs into the labels of a table's rows, as by `set_index` or `groupby`."""

from typing import Any

import numpy as np

from ... import _sites
from .events import GAP, Event, Operand, nans_of
from .flow import BORN, Flow, all_to_all, status_of
from .values import float_labels


def _keys_of(event: Event, keyword: str) -> list[Operand]:
    table = event.table(event.receiver)
    keys = event.arguments[0] if event.arguments else event.keywords.get(keyword)
    columns = table.by_label if table else {}
    listed = keys if isinstance(keys, list) else [keys]
    named = (columns.get(key) if isinstance(key, str | int) else key for key in listed)
    return list(filter(None, map(event.operand, named)))


def _sources(flow: Flow, event: Event) -> list[Operand]:
    if type(event.receiver).__name__.endswith("GroupBy"):
        return flow.group_keys
    given = (event.operand(each) for value in event.values for each in float_labels(value))
    return [*event.all_operands(), *filter(None, given)]


def follow(flow: Flow, event: Event, result: Any, index: Any) -> None:
    """Each is put down to the oldest of its kind."""
    if event.callee.word == "groupby":
        flow.group_keys = [each for each in _keys_of(event, "by") if each.origins]
    elif (
        event.callee.word == "set_index" and index.nlevels > 1 and any(map(nans_of, _keys_of(event, "keys")))
    ):
        flow.ledger.unchecked(
            f"a NaN became a label of a MultiIndex at {event.place}, and cannot be followed"
        )
    for labels in float_labels(result):
        if _sites.contents(labels) and not flow.records.of(labels):
            operands = _sources(flow, event)
            status = status_of(event, labels, operands, all_to_all)
            flow.settle(event, labels, np.where(status == BORN, GAP * np.isnan(labels), status), operands)
