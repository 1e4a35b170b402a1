"""Follows NaNs and Infs through xarray, by the names of dimensions and their labels.

As in pandas, a NaN is the mark of a missing value. Arithmetic gives birth to one. Those that `where`, `shift`
or `rolling` write have a clear sign bit, and are gaps.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from ... import _sites
from .answers import is_data
from .arithmetic import broadcasts
from .births import HostArray, Origins
from .callees import Action
from .events import FINITE, GAP, Event, Operand
from .flow import BORN, Flow, each_to_itself, status_of
from .moves import is_view_of
from .values import Grid, grids_of, is_inexact, leaves, words

#: Run on the places of the elements, these show where each one went.
_MOVING = words(
    "getitem where sel isel shift roll reindex reindex_like sortby stack unstack pad drop_sel drop_isel"
)
#: They never skip a gap.
_SUMMING = ("integrate", "cumulative_integrate", "dot", "matmul")


def _picked(operand: Operand, places: HostArray) -> Operand:
    origins = operand.origins and Origins(
        np.broadcast_to(operand.origins.numbers, operand.values.shape).flat[places], operand.origins.trails
    )
    return dataclasses.replace(operand, values=np.asarray(operand.values.flat[places]), origins=origins)


def _only(operand: Operand, where: HostArray) -> Operand:
    origins = operand.origins and operand.origins.only(where)
    return dataclasses.replace(operand, values=np.where(where, operand.values, 0), origins=origins)


def _lined_up(operand: Operand, source: Grid, result: Grid) -> Operand:
    """In a shape that broadcasts to the result's. The worst element stands for those that have no place."""
    sizes, places = result.variable.sizes, np.arange(operand.values.size).reshape(operand.values.shape)
    for axis, name in enumerate(source.variable.dims):
        rows = source.rows_for(result, name)
        if rows is not None:
            places = places[(*[np.s_[:]] * axis, rows)]
        else:
            worst = _picked(operand, places).status(math.nan).argmax(axis, keepdims=True)
            places = np.take_along_axis(places, worst, axis)
    order = [list(sizes).index(name) if name in sizes else -1 for name in source.variable.dims]
    lengths = dict(zip(source.variable.dims, places.shape, strict=True))
    return _picked(
        operand, places.transpose(np.argsort(order)).reshape([lengths.get(each, 1) for each in sizes])
    )


def _run_on_places(event: Event, operand: Operand, source: Grid) -> Any:
    """For each element of the result, the place that it came from. None if the call does not show that."""
    numbered = np.arange(float(operand.values.size)).reshape(operand.values.shape)
    if type(rolling := event.receiver).__name__.endswith("Rolling"):  # Any born value in the window will do.
        born = source.array.copy(data=np.where(operand.status(math.nan) > GAP, numbered, np.nan))
        sizes, centres = (
            dict(zip(rolling.dim, each, strict=True)) for each in (rolling.window, rolling.center)
        )
        return born.rolling(sizes, min_periods=1, center=centres).max().values
    is_own = source.owner is (event.receiver if event.is_call else event.values[0])
    if event.callee.word not in _MOVING or not is_own or any(map(callable, event.values[1:])):
        return None
    method = getattr(source.array.copy(data=numbered), event.callee.word if event.is_call else "__getitem__")
    moved = grids_of(method(*event.arguments[0 if event.is_call else 1 :], **event.keywords))
    return next((each.values for each in moved if each.name in (None, source.name)), None)


def _moved(event: Event, operand: Operand, source: Grid, result: Grid) -> Operand | None:
    """None if its origins need not be followed in this way, or cannot be."""
    try:
        places = operand.origins and _run_on_places(event, operand, source)
    except (AttributeError, KeyError, TypeError, ValueError):
        return None  # The arguments may name a Dataset's other parts.
    if places is None or places.shape != result.variable.shape:
        return None
    is_kept = np.isin(places, np.arange(operand.values.size))
    moved = _only(_picked(operand, np.where(is_kept, places, 0).astype(np.int64)), is_kept)
    moved.values = np.where(np.isnan(places), np.nan, moved.values)
    return moved


def _as_it_was(operand: Operand) -> Operand:
    """After an update in place: the NaNs and Infs that it can have had before."""
    was_bad = np.isnan(operand.values) & ~np.signbit(operand.values.real)
    if operand.origins is not None:
        was_bad |= operand.origins.numbers > 0
    return dataclasses.replace(operand, values=np.where(was_bad, operand.values, 1))


def _sources(event: Event, result: Grid) -> list[tuple[Operand, Grid | None]]:
    """Of a Dataset, only the variable of the result's name, if it has one."""
    found: list[tuple[Operand | None, Grid | None]] = []
    for value, span in event.inputs:
        for each in value if isinstance(value, list | tuple) and value and grids_of(value[0]) else [value]:
            grids = grids_of(each)
            for grid in [one for one in grids if one.name == result.name] or grids:
                # Arithmetic has just read what lay in a file.
                values = grid.variable.values if _is_arithmetic(event) else grid.values
                found.append((event.operand(values, span), grid))
            if not grids and (whole := event.operand(each, span)):
                found.append((whole, None))
            elif not grids:
                found += [(event.operand(leaf, span), None) for leaf in leaves(each) if is_inexact(leaf)]
    return [(operand, grid) for operand, grid in found if operand is not None and operand.values.size]


def operands_for(event: Event, result: Grid) -> list[Operand]:
    return _all_lined_up(event, _sources(event, result), result)


def _all_lined_up(event: Event, sources: list[tuple[Operand, Grid | None]], result: Grid) -> list[Operand]:
    """Each broadcasts to the result."""
    lined = []
    for operand, grid in sources:
        if (
            _is_arithmetic(event)
            and is_inexact(operand.values)
            and is_view_of(result.values, [operand.values])
        ):
            lined.append(_as_it_was(operand))
        elif grid is not None and (moved := _moved(event, operand, grid, result)):
            lined.append(moved)
        elif grid is not None and not grid.has_layout_of(result):
            lined.append(_lined_up(operand, grid, result))
        elif broadcasts([operand], result.variable.shape):
            lined.append(operand)
        else:
            lined.append(_picked(operand, np.asarray(operand.status(math.nan).argmax())))
    if event.callee.word == "where" and event.receiver is None and len(lined) == 3:
        is_first = lined[0].values.astype(bool)
        return [_only(lined[1], is_first), _only(lined[2], ~is_first)]
    return lined


def _is_arithmetic(event: Event) -> bool:
    applies_ufunc = any(isinstance(each, np.ufunc) for each in event.arguments[:1])
    return event.action in (Action.ELEMENTWISE, Action.COMPARES) or applies_ufunc


def _of_a_method(event: Event, values: HostArray, status: HostArray, given: list[Operand]) -> HostArray:
    """A NaN that nothing in its place accounts for has the origin of the oldest one with its sign."""
    is_unread = any(grid.values is None for each in event.values for grid in grids_of(each))
    if is_unread or is_data(event, given):
        return np.where(status == BORN, GAP * np.isnan(values), status)
    oldest = [GAP, FINITE]
    for operand in (each for each in given if is_inexact(each.values)):
        signs, found = np.signbit(operand.values.real), operand.status(math.nan, selects=True)
        oldest = [max(oldest[sign], int(found.max(initial=0, where=signs == sign))) for sign in (0, 1)]
    by_sign = np.where(np.signbit(values.real), oldest[1] or BORN, oldest[0])
    return np.where((status == BORN) & np.isnan(values), by_sign, status)


def _spreads(event: Event, values: HostArray, given: list[Operand]) -> bool:
    """Whether gaps that were not skipped have spoiled a far greater share of the result."""
    is_summing = event.callee.word in _SUMMING or event.keywords.get("skipna") is False
    shares = [np.isnan(each.values).mean() for each in given if is_summing and is_inexact(each.values)]
    share = np.isnan(values).mean() if any(shares) else 0
    return bool(share and (share > 4 * max(shares) or share == 1 > max(shares)))


def follow(flow: Flow, event: Event, result: list[Grid], returned: list[Operand]) -> None:
    """`returned` is what the script's own function gave the method."""
    old = list(leaves(event.values, "shown"))
    for grid in result:
        values = grid.values
        if values is None or not is_inexact(values) or not _sites.contents(values):
            continue
        is_update = not event.is_call and event.values[0] is grid.owner
        if not is_update and (
            flow.records.of(values) or (is_view_of(values, old) and grids_of(event.values[0]))
        ):
            continue
        sources = _sources(event, grid)
        operands, given = _all_lined_up(event, sources, grid), [each for each, _ in sources] + returned
        status = status_of(event, values, operands, each_to_itself)
        if not _is_arithmetic(event):
            status, operands = _of_a_method(event, values, status, given), operands + returned
            flow.strays.allow(values[(status == GAP) & ~np.signbit(values.real)])
        flow.settle(event, values, status, operands, _spreads(event, values, given))


def _store_in(flow: Flow, event: Event, target: Grid) -> None:
    """The store is run again on the places of the elements."""
    container, key, value = event.arguments
    source = next((each for each in grids_of(value) if each.name in (None, target.name)), None)
    operand, array = event.operand(source.variable.values if source else value), target.values
    if operand is None or array is None or not (operand.origins or flow.records.origins(array)):
        return
    places = target.array.copy(data=np.full(array.shape, -1))
    numbered = np.arange(operand.values.size).reshape(operand.values.shape)
    (places if container is target.owner else places.loc)[key] = (
        source.array.copy(data=numbered) if source else numbered
    )
    origins = _picked(operand, places.values).origins
    for numbers in flow.records.writable(array, origins.trails if origins else {}):
        np.copyto(numbers, origins.numbers if origins else 0, where=places.values >= 0)


def store(flow: Flow, event: Event) -> None:
    container, key, value = event.arguments
    for leaf in filter(is_inexact, leaves(value, "shown")):
        if flow.records.origins(leaf) is None:
            flow.strays.allow(leaf)
    names = key if isinstance(key, list) else [key]
    if not type(container).__name__.endswith("LocIndexer") and all(isinstance(each, str) for each in names):
        return  # A whole variable keeps its own record.
    for target in grids_of(container):
        if is_inexact(target.values):
            _store_in(flow, event, target)
