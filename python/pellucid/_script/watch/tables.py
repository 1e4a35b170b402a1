"""Follows NaNs and Infs through pandas, by the labels of rows and columns.

In pandas a NaN is the mark of a missing value. So only arithmetic gives birth to one: those that `shift`,
`merge` or the alignment of two indexes make are gaps.
"""

import math
from typing import Any

import numpy as np

from ... import _sites
from .answers import is_data
from .arithmetic import operand_inputs
from .births import LEAST, HostArray, Origins
from .events import FINITE, GAP, WRITTEN_INF, Event, Operand, trails_of
from .expressions import names_in
from .flow import BORN, Flow, each_to_itself, status_of
from .records import HAS_INF, is_number
from .table_births import may_give_birth, new_nans, works_by_element
from .values import Table, float_labels, is_inexact, is_numeric, leaves, plain, words

_MOVING = words(
    "concat merge join align reindex shift pivot stack unstack melt T transpose explode getitem head tail "
    "take sample sort_values sort_index drop dropna drop_duplicates reset_index set_index"
)


def _lined_up(operand: Operand, source: Any, index: Any, absent: float = math.nan) -> Operand | None:
    """A column's elements in the order of another index, with `absent` where it lacks a label."""
    if source.equals(index):
        return operand
    if not source.is_unique or source.nlevels != index.nlevels or not len(source):
        return None
    rows = source.get_indexer(index)
    origins = operand.origins and Origins(operand.origins.numbers[rows], operand.origins.trails).only(
        rows >= 0
    )
    return Operand(np.where(rows >= 0, operand.values[rows], absent), origins, operand.arrival, operand.span)


def _column_of(operand: Operand, shape: tuple[int, ...], at: int) -> Operand:
    def cut(array: HostArray) -> HostArray:
        return np.broadcast_to(array, shape)[(slice(None), at)[: len(shape)]]

    origins = operand.origins and Origins(cut(operand.origins.numbers), operand.origins.trails)
    return Operand(cut(operand.values), origins, operand.arrival, operand.span, operand.is_written)


def column_operands(event: Event, result: Table, at: int) -> list[Operand] | None:
    """The operands of one column of an elementwise operation. None if they cannot be lined up."""
    operands, label = [], result.labels[at]
    shape = (len(result.index), len(result.labels))[: 1 if result.is_series else 2]
    runs_down = result.is_series or event.keywords.get("axis") in (0, "index", "rows")
    for value, span in operand_inputs(event):
        table, operand = event.table(value), None
        if table is None:
            whole = event.operand(value, span)
            is_down = whole is not None and runs_down and whole.values.ndim == 1
            operand = whole if is_down else whole and _column_of(whole, shape, at)
        elif table.is_series and not runs_down:
            whole = event.operand(table.columns[0], span)
            across = whole and _lined_up(whole, table.index, type(table.index)(result.labels))
            operand = across and _column_of(across, shape, at)
        elif table.is_series or label in table.labels:
            place = (
                0 if table.is_series else at if table.labels == result.labels else table.labels.index(label)
            )
            whole = event.operand(table.columns[place], span)
            operand = whole and _lined_up(whole, table.index, result.index)
        if operand is None:
            return None
        operands.append(operand)
    return operands


def arithmetic(flow: Flow, event: Event, result: Table) -> None:
    for at, column in enumerate(result.columns):
        if is_inexact(column) and _sites.contents(column):
            if (operands := column_operands(event, result, at)) is None:
                _follow_column(flow, event, result, at, [])
            else:
                flow.settle(
                    event, column, status_of(event, plain(column), operands, each_to_itself), operands
                )


def _is_spared(event: Event, label: Any) -> bool:
    """Whether it is a store or an `assign` that writes only to other columns."""
    if event.callee.word == "assign":
        return label not in event.keywords
    if event.function != "setitem" or (table := event.table(event.arguments[0])) is None or table.is_series:
        return False
    key, indexer = event.arguments[1], type(event.arguments[0]).__name__
    if indexer in ("_LocIndexer", "_AtIndexer"):
        key = key[1] if isinstance(key, tuple) and len(key) == 2 else None
    elif indexer.endswith("Indexer"):
        return False
    keys = key if isinstance(key, list) else [key]
    return all(isinstance(each, str) for each in keys) and label not in keys


def _used_labels(event: Event) -> list[Any] | None:
    """The only columns that a new one can be made of, if the call says."""
    if event.callee.word == "eval" and event.arguments:
        return [name for name, _ in names_in(str(event.arguments[0]))]
    given = event.keywords.get("values", event.keywords.get("value_vars"))
    return [given] if isinstance(given, str) else given if isinstance(given, list) else None


def _sources(event: Event, label: Any) -> tuple[list[tuple[Operand, Any]], list[Operand]]:
    """The columns that one of this label may come from, with their indexes, and the other values."""
    named: list[tuple[Operand, Any]] = []
    unnamed: list[tuple[Operand, Any]] = []
    others: list[Operand] = []
    used = _used_labels(event)
    for value, span in event.inputs[: 1 if _is_spared(event, label) else None]:
        inner = (
            value.values()
            if isinstance(value, dict)
            else value
            if isinstance(value, list | tuple)
            else [value]
        )
        if isinstance(value, dict) and label in value:
            inner = [value[label]]
        for each in inner:
            if (table := event.table(each)) is None:
                floats = (leaf for leaf in leaves(each) if is_inexact(leaf) and _sites.contents(leaf))
                others += filter(None, (event.operand(leaf, span) for leaf in floats))
                continue
            for labels in float_labels(table.index) if event.callee.word == "reset_index" else ():
                if label not in table.labels and (operand := event.operand(labels, span)):
                    named.append((operand, table.index))
            for name, column in zip(table.labels, table.columns, strict=True):
                if not is_numeric(column) or not (operand := event.operand(column, span)):
                    continue
                is_joined = event.callee.word in ("concat", "join") and name is not None
                if name == label or (table.is_series and not is_joined):
                    named.append((operand, table.index))
                elif used is None or name in used:
                    unnamed.append((operand, table.index))
    return named or unnamed, others


def _keeps_signs(event: Event, column: HostArray, sought: float) -> bool:
    """A NaN that is only moved keeps its sign, which often tells it from the holes that pandas makes."""
    return sought != sought and event.callee.word in _MOVING and column.dtype.kind == "f"


def _oldest_anywhere(event: Event, column: HostArray, operands: list[Operand], sought: float) -> Any:
    statuses = [each.status(sought, sought != sought) for each in operands]
    if not _keeps_signs(event, column, sought):
        return max((int(each.max(initial=0)) for each in statuses), default=FINITE)
    oldest = [FINITE, FINITE]
    for operand, status in zip(operands, statuses, strict=True):
        signs = np.signbit(operand.values.real)
        oldest = [max(oldest[sign], int(status.max(initial=0, where=signs == sign))) for sign in (0, 1)]
    return np.where(np.signbit(plain(column)), oldest[1], oldest[0])


def _follow_column(flow: Flow, event: Event, result: Table, at: int, returned: list[Operand]) -> None:
    """An element has its label's origin if that was bad too, or else the oldest that it could have."""
    column = result.columns[at]
    columns, others = _sources(event, result.labels[at])
    others += returned
    operands = [operand for operand, _ in columns] + others
    lined = [_lined_up(operand, index, result.index, 0) for operand, index in columns]
    lined += [each for each in others if each.values.shape == column.shape]
    shape = (len(result.index), len(result.labels))
    lined += [_column_of(each, shape, at) for each in others if each.values.shape == shape]
    status = np.zeros(column.shape, np.int64)
    for sought, here in ((math.nan, np.isnan(column)), (math.inf, np.isinf(column))):
        selects = sought != sought
        nearest: Any = FINITE
        for operand in filter(None, lined):
            found = operand.status(sought, selects)
            if _keeps_signs(event, column, sought):
                found = found * (np.signbit(operand.values.real) == np.signbit(plain(column)))
            nearest = np.maximum(nearest, found)
        anywhere = _oldest_anywhere(event, column, operands, sought)
        is_absent = (nearest == FINITE) | ((nearest == GAP) & _is_relabelled(columns, result))
        reaching = nearest if works_by_element(event) else np.where(is_absent, anywhere, nearest)
        if selects:
            reaching = np.where(_written_gaps(event, result, at), GAP, reaching)
            unexplained = reaching <= (FINITE if works_by_element(event) else GAP)
            reaching = np.where(
                unexplained & new_nans(event, result, at, [operand for operand, _ in columns]), BORN, reaching
            )
            reaching = np.maximum(reaching, GAP)
        else:
            new = FINITE if is_data(event, operands) else BORN
            if new == FINITE:
                flow.strays.allow(column[here & (reaching == FINITE)])
            reaching = np.where(reaching == FINITE, new, np.where(reaching == WRITTEN_INF, FINITE, reaching))
        np.copyto(status, reaching, where=here)
    flow.settle(event, column, status, operands)


def _written_gaps(event: Event, result: Table, at: int) -> Any:
    """Where `where` or `mask` has put a NaN in the place of what was there."""
    word = event.callee.word
    condition = (
        event.operand(event.arguments[0]) if word in ("where", "mask") and len(event.arguments) == 1 else None
    )
    if condition is None or len(condition.values) != len(result.index):
        return False
    values = condition.values if condition.values.ndim == 1 else condition.values[:, at]
    return values.astype(bool) == (word == "mask")


def follow_objects(flow: Flow, event: Event, column: HostArray) -> None:
    """As after `T`, when a table has text too. Its NaNs and Infs are put down to the oldest of their kind."""
    operands = event.all_operands()
    for number in (
        each
        for each in column.flat
        if is_inexact(each) and _sites.contents(each) and not flow.records.of(each)
    ):
        oldest = max((each.status(number, True).max(initial=0) for each in operands), default=0)
        if oldest >= LEAST:
            flow.keep(number, Origins(np.asarray(oldest), trails_of(operands)), None)


def _is_relabelled(columns: list[tuple[Operand, Any]], result: Table) -> bool:
    """Whether none of the result's labels is a source's, as after `set_index`."""
    return (
        len(columns) == 1 and not result.index.isin(columns[0][1]).any()
        if result.index.nlevels == 1
        else False
    )


def method(flow: Flow, event: Event, result: Table, returned: list[Operand]) -> None:
    """`returned` is what the script's own function gave the method."""
    inputs = [column for value in event.values if (table := event.table(value)) for column in table.columns]
    owners = {id(_sites.owner(each)) for each in inputs if isinstance(each, np.ndarray)}
    records = [record for leaf in leaves([event.values, inputs]) if (record := flow.records.of(leaf))]
    has_births = bool(returned) or any(record.shadow is not None for record in records)
    arrival = next((record.arrival for record in records if record.arrival), None)
    is_store = event.keywords.get("inplace") or (
        event.function == "setitem" and _sites.level(event.arguments[2])
    )
    for at, column in enumerate(result.columns):
        if has_births and _sites.holds_objects(column):
            follow_objects(flow, event, column)
        if not is_inexact(column) or (id(_sites.owner(column)) in owners and not is_store):
            continue
        if (found := _sites.contents(column)) and (has_births or found & HAS_INF or may_give_birth(event)):
            _follow_column(flow, event, result, at, returned)
        elif found:
            arrival = arrival or flow.birth(event, column, np.isnan(column), event.callee.name)
            flow.records.make(column).arrival = arrival


def keep_from_overwriting(event: Event) -> None:
    table = event.table(event.receiver) if event.keywords.get("inplace") else None
    for operand in filter(None, map(event.operand, filter(is_inexact, table.columns if table else ()))):
        operand.values = operand.values.copy()


def store(flow: Flow, event: Event, result: Table) -> None:
    container, key, value = event.arguments
    method(flow, event, result, [])
    keys = key if isinstance(key, tuple) else (key,)
    if (
        is_number(value)
        and _sites.contents(value)
        and not _sites.level(value)
        and not any(map(callable, keys))
    ):
        # A NaN or an Inf of the script's own has taken the place of what was there.
        frame = getattr(container, "obj", container)
        written = frame.isna() & False
        (written if frame is container else getattr(written, container.name))[key] = True
        marks = written.to_numpy(bool).reshape(len(frame), -1)
        for at, column in enumerate(result.columns):
            if is_inexact(column) and (origins := flow.records.origins(column)):
                flow.records.keep(column, origins.only(~marks[:, at]))
