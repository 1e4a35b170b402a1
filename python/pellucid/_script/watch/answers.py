"""Calls whose NaNs and Infs are no births: they fetch data, or such a value is their answer."""

import io
import os
from typing import Any

import numpy as np

from .births import HostArray
from .callees import Action
from .events import Event, Operand
from .values import is_inexact, words

_READING = (
    "load",
    "read",
    "Read",
    "fetch",
    "get",
    "open",
    "parse",
    "from",
    "genfrom",
    "recv",
    "imread",
    "to_",
)
#: Outside their data, or where their window is not full, these write a NaN whose sign bit is clear.
_INTERPOLATING = words(
    "griddata interpn interp1d LinearNDInterpolator CloughTocher2DInterpolator RegularGridInterpolator "
    "seasonal_decompose convolution_filter"
)
_ROLLING = ("RollingOLS.fit", "RollingWLS.fit")
#: These give an Inf or a NaN as their answer: for no path, no bound, or no data at a point.
_ANSWERING = _INTERPOLATING | words(
    "dijkstra shortest_path floyd_warshall bellman_ford johnson floyd_warshall_numpy linprog milp roc_curve "
    "det_curve query support interval ppf isf binned_statistic binned_statistic_2d "
    "binned_statistic_dd confidence_interval proportion_ci maximum_fill_value minimum_fill_value align cut "
    "qcut Bounds LinearConstraint NonlinearConstraint"
)
#: Of those, the ones for which a NaN is no answer.
_BOUNDING = ("interval", "ppf", "isf")
_ONE_SIDED = ("less", "greater")


def is_data(event: Event, operands: list[Operand]) -> bool:
    """Whether the call fetches its result, and does not compute it."""
    callee = event.callee
    if callee.package == "pandas" and "min_count" in event.keywords:
        return True
    if callee.name in ("max", "min") and callee.package == "builtins":  # It only picks an item.
        return not operands
    if callee.name.startswith("OrdinalEncoder."):  # Its code for a missing or unknown category is a NaN.
        return True
    if callee.word in _ANSWERING or callee.word.startswith(_READING) or not event.is_call:
        return callee.word in _ANSWERING or event.function is not None or event.action is Action.CONVERTS
    if event.action in (Action.CONVERTS, Action.MOVES, Action.ITERATES) or callee.word in (
        "DataFrame",
        "Series",
    ):
        return True
    has_source = any(isinstance(each, str | bytes | os.PathLike | io.IOBase) for each in event.values[:1])
    return not event.values or (has_source and not any(is_inexact(each.values) for each in operands))


def _asks_for_bounds(event: Event) -> bool:
    """As `ppf(1)` and `ppf(np.linspace(0, 1))` do. A rate that merely came out as 0 or 1 does not."""
    if event.callee.word == "interval" or not event.arguments or event.place.operands[:1] == (None,):
        return True
    levels = np.asarray(event.arguments[0])
    return {*levels.flat[:1], *levels.flat[-1:]} == {0, 1}


def interpolates(event: Event) -> bool:
    """Only some of its NaNs are answers: those that it writes, which have a clear sign bit."""
    return event.callee.word in _INTERPOLATING or event.callee.name in _ROLLING


def _padding(series: HostArray) -> Any:
    """The NaNs that were written at its ends, as by a filter that needs the values around each point."""
    if not series.ndim:
        return False
    is_written = np.isnan(series) & ~np.signbit(series.real)
    first, last = (np.logical_and.accumulate(is_written[::step])[::step] for step in (1, -1))
    return (first | last) & ~is_written.all(0)


def where_meant(event: Event, result: HostArray, comes_in: bool) -> Any:
    """Where a new NaN or Inf is what the function is meant to give."""
    if event.callee.word in _BOUNDING:
        return np.isinf(result) & _asks_for_bounds(event)
    if event.keywords.get("alternative") in _ONE_SIDED:
        return np.isinf(result)
    if interpolates(event):
        return np.isnan(result) & ~np.signbit(result.real)
    if event.callee.name.startswith("statsmodels.tsa.") and not comes_in:
        return _padding(result)
    return comes_in
