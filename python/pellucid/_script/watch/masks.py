"""A comparison of arrays does harm only once its mask is used: `&` and `|` may yet settle it."""

from typing import Any

import numpy as np

from ... import _core
from . import arithmetic, grids, harm, tables, values
from .callees import Action
from .events import Event, Operand, nans_of
from .flow import Flow
from .records import is_number
from .values import Table


def is_truth(event: Event, result: Any) -> bool:
    """Whether floats were cast to bools, which compares them with zero."""
    if event.action is not Action.CONVERTS or not event.is_call or not event.values:
        return False
    if isinstance(result, list | tuple | dict):
        return False
    kinds = {
        each.dtype.kind if isinstance(each, np.ndarray | np.generic) else None
        for each in values.leaves(result, "shown")
    }
    return kinds == {"b"} and any(map(values.is_inexact, values.leaves(event.values[0], "shown")))


def is_comparable(value: Any) -> bool:
    value = values.as_numbers(value)
    return isinstance(value, int | np.ndarray) or is_number(value) or Table.of(value) is not None


def settle(flow: Flow, event: Event, result: Any) -> None:
    if event.action is Action.COMPARES and (
        arithmetic.is_question(event) or not all(map(is_comparable, event.values[:2]))
    ):
        return
    columns: list[tuple[Any, list[Operand] | None]]
    if event.action is Action.CONVERTS:
        source, table = event.table(event.values[0]), Table.of(result)
        pairs = (
            zip(table.columns, source.columns, strict=True)
            if source and table
            else [(result, event.values[0])]
        )
        columns = [(mask, list(filter(None, [event.operand(each)]))) for mask, each in pairs]
    elif (table := Table.of(result)) is not None:
        columns = [(each, tables.column_operands(event, table, at)) for at, each in enumerate(table.columns)]
    elif made := values.grids_of(result):
        columns = [(grid.values, grids.operands_for(event, grid)) for grid in made]
    else:
        columns = [(result, arithmetic.operands_of(event))]
    for mask, operands in columns:
        if operands is None or not (values.is_numeric(mask) or isinstance(mask, bool | np.bool_)):
            continue
        origins = arithmetic.undecided(event, operands, np.shape(mask))
        is_whole = any(not each.values.ndim and nans_of(each) for each in operands)
        if origins is not None and (is_whole or not np.ndim(mask)):
            harm.compared(flow, [origins], event.place)
        elif isinstance(mask, np.ndarray) and mask.dtype == bool and not _core.allows_nonfinite():
            flow.records.keep(mask, origins)
