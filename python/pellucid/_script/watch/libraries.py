"""Follows NaNs and Infs through a call whose workings are unknown.

What it gives back is put down to the oldest such value that can have reached it, or else to the call itself.
"""

import io
import os
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ... import _sites
from . import reach
from .arithmetic import broadcasts
from .births import HostArray, Origins
from .callees import Action
from .events import FINITE, GAP, Event, Operand, trails_of
from .flow import BORN, TOTALLING, Carry, Flow, status_of
from .moves import is_view_of
from .records import HAS_INF, HAS_NAN, is_number
from .values import has_parts, is_inexact, is_pandas, is_shared, leaves, plain, words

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
#: Outside their data these write a NaN, whose sign bit is clear.
_INTERPOLATING = words(
    "griddata interpn interp1d LinearNDInterpolator CloughTocher2DInterpolator RegularGridInterpolator"
)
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
_OF_DISTRIBUTIONS = words("pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf")
_AVERAGES = ("mean", "median", "std", "var", "max", "min", "quantile", "corr", "cov", "autocorr")
#: Of images. With `order=0` they mix no pixels, and `cval` is what lies beyond the edges.
_WARPING = words("rotate shift zoom affine_transform geometric_transform map_coordinates")
_LOCAL = ("diff", "gradient", "interp")
_SAMPLING = ("split", "sample", "choice", "shuffle", "permutation")


def is_data(event: Event, operands: list[Operand]) -> bool:
    """Whether the call fetches its result, and does not compute it."""
    callee = event.callee
    if callee.package == "pandas" and "min_count" in event.keywords:
        return True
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


def keep_from_overwriting(event: Event) -> None:
    for value, span in event.inputs:
        if isinstance(value, np.ndarray) and is_inexact(value) and (operand := event.operand(value, span)):
            has_bad = _sites.contents(operand.values)
            operand.values = (
                operand.values.copy() if has_bad else np.broadcast_to(value.dtype.type(1), value.shape)
            )


def _written_arguments(event: Event, was_heard: bool) -> list[HostArray]:
    """Those that the call has left with NaNs or Infs in new places."""
    arrays = [
        each
        for each in event.values
        if isinstance(each, np.ndarray) and is_inexact(each) and _sites.contents(each)
    ]
    if was_heard:
        olds = [event.operand(each) for each in arrays]
        return [
            each
            for each, old in zip(arrays, olds, strict=True)
            if old and not _is_pointwise(old, plain(each))
        ]
    # The processor's flags tell of a birth. Python code raises them for its own reasons.
    if not event.is_call or isinstance(event.function, FunctionType | MethodType):
        return []
    if event.callee.package == "numpy":
        arrays = [each for each in arrays if each is event.values[0] and event.callee.word == "at"]
    for operand in filter(None, map(event.operand, arrays)):
        operand.is_lost = True
    return arrays


def _is_pointwise(operand: Operand, result: HostArray) -> bool:
    return operand.values.shape == result.shape and np.array_equal(
        np.isfinite(operand.values), np.isfinite(result)
    )


def _computes(event: Event) -> bool:
    """Not so a call that only picks or moves values."""
    is_sampling = any(word in event.callee.word for word in _SAMPLING)
    is_sampling |= event.callee.word in _WARPING and event.keywords.get("order") == 0
    return not is_sampling and event.action not in (Action.CONVERTS, Action.MOVES)


def _spreads(event: Event, operands: list[Operand], gaps: HostArray) -> bool:
    """Whether gaps make up a far greater share of the result than of any argument."""
    if not _computes(event) or (event.callee.word in _WARPING and is_shared(event.keywords.get("cval"))):
        return False
    counts_numbers = event.callee.word in TOTALLING  # Elsewhere a number is more likely a setting.
    shares = [
        np.isnan(each.values).mean()
        for each in operands
        if is_inexact(each.values) and (each.values.ndim or counts_numbers) and each.values.size
    ]
    if not any(shares) or _skips_gaps(event):
        return False
    share = gaps.mean()
    has_data = (max if gaps.ndim else min)(shares) < 1
    return bool(share > 4 * max(shares) or (share == 1 and has_data and event.callee.word not in _LOCAL))


def _skips_gaps(event: Event) -> bool:
    if event.callee.package == "pandas" and event.callee.word in _AVERAGES:
        return bool(event.keywords.get("skipna", True))
    return event.keywords.get("nan_policy") == "omit"


def _is_distributions(event: Event) -> bool:
    """These work element by element."""
    return event.callee.package == "scipy" and event.callee.word in _OF_DISTRIBUTIONS


def _operands_of(event: Event) -> list[Operand]:
    """Without the Infs that are only bounds."""
    given = [event.keywords.get("bounds")]
    given += [*event.arguments[1:], *event.keywords.values()] if _is_distributions(event) else []
    leaves_given = (leaf for leaf in leaves(given, "shown") if _sites.contents(leaf) == HAS_INF)
    bounds = [event.operand(leaf) for leaf in leaves_given if not _sites.level(leaf)]
    return [each for each in event.all_operands() if not any(each is bound for bound in bounds)]


def _carry(event: Event, operands: list[Operand], result: HostArray) -> Carry:
    def carry(at: int, numbers: HostArray) -> Any:
        values = operands[at].values
        fits = values.shape == result.shape
        if _is_pointwise(operands[at], result) or (
            _is_distributions(event) and broadcasts([operands[at]], result.shape)
        ):
            return numbers
        if not _skips_gaps(event) or not values.ndim:
            by_slice = reach.along_axis(numbers, event.keywords.get("axis"), result.shape)
            return numbers.max(initial=0) if by_slice is None else by_slice
        # A gap stays where it is, and only a slice of nothing else makes another.
        is_gap = numbers == GAP
        axis = event.keywords.get("axis", 0) if values.ndim > 1 else None
        kept = is_gap if fits else is_gap.all(axis)
        gaps = kept if kept.shape == result.shape else kept.any()
        return np.maximum(np.where(is_gap, FINITE, numbers).max(initial=0), GAP * gaps)

    return carry


def _asks_for_bounds(event: Event) -> bool:
    """As `ppf(1)` and `ppf(np.linspace(0, 1))` do. A rate that merely came out as 0 or 1 does not."""
    if event.callee.word == "interval" or not event.arguments or event.place.operands[:1] == (None,):
        return True
    levels = np.asarray(event.arguments[0])
    return {*levels.flat[:1], *levels.flat[-1:]} == {0, 1}


def _answers(event: Event, result: HostArray, comes_in: bool) -> Any:
    """Where a new NaN or Inf is what the function is meant to give."""
    if event.callee.word in _BOUNDING:
        return np.isinf(result) & _asks_for_bounds(event)
    if event.keywords.get("alternative") in _ONE_SIDED:
        return np.isinf(result)
    if event.callee.word in _INTERPOLATING:
        return np.isnan(result) & ~np.signbit(result.real)
    return comes_in


def _own_copy(value: Any) -> Any:
    """The whole program shares `np.nan`, so one that was computed needs an identity of its own."""
    return value * 1.0 if is_shared(value) else value


def call(flow: Flow, event: Event, result: Any, returned: list[Operand], was_heard: bool) -> Any:
    """`returned` is what the script's own function gave the library. Gives the result, or its equal."""
    writes = was_heard or result is None or is_view_of(result, event.values)
    written = _written_arguments(event, was_heard) if writes else []
    made = [leaf for leaf in leaves(result) if is_inexact(leaf) and _sites.contents(leaf)]
    objects = [leaf for leaf in leaves(result, "shown") if _is_opaque(leaf)]
    if not made and not written and not (objects and (was_heard or returned)):
        return result
    operands = _operands_of(event) + returned
    comes_in = is_data(event, operands)
    given = list(leaves(event.values, "shown"))
    # pandas gives `np.nan` for a missing value, which scripts test by identity.
    is_tables = any(is_pandas(type(each)) for each in event.values) and event.callee.word not in _AVERAGES
    if (
        made
        and made[0] is result
        and not comes_in
        and not is_tables
        and not any(each is result for each in given)
    ):
        result = made[0] = _own_copy(result)
    shown = {id(leaf) for leaf in leaves(result, "shown")}
    made = [each for each in made if not is_view_of(each, given) and not _is_known(flow, each)]
    for value in made + written:
        values = plain(value)
        # A model's method is given the attributes that it has just written.
        own = [each for each in operands if each.is_lost or not is_view_of(each.values, [value])]
        whole = filter(None, (event.operand(each) for each in event.values if event.table(each)))
        own = [each for each in whole if values.ndim == 2 and _is_pointwise(each, values)] or own
        status = status_of(event, values, own, _carry(event, own, values))
        if (is_answer := (status == BORN) & (is_shared(value) | _answers(event, values, comes_in))).any():
            flow.strays.allow(values[is_answer])
            status = np.where(is_answer, GAP * np.isnan(values), status)
        spreads = id(value) in shown and not comes_in and _spreads(event, own, status == GAP)
        if not (spreads or comes_in or _skips_gaps(event)) and _computes(event) and (status == GAP).any():
            status = np.where((status == GAP) & ~reach.of_gaps(own, values), BORN, status)
        flow.settle(event, value, status, own, spreads)
    inner = [
        Operand(plain(each), flow.records.origins(each), None, None) for each in made if id(each) not in shown
    ]
    for each in objects:
        mark(flow, each, operands + inner)
    return result


def _is_known(flow: Flow, value: Any) -> bool:
    """Whether the call only handed back what has a record already."""
    record = flow.records.of(value)
    if record is None:
        return False
    return flow.records.origins(value) is not None or (
        record.arrival is not None and _sites.contents(value) == HAS_NAN
    )


def _is_opaque(value: Any) -> bool:
    if isinstance(value, np.ndarray) or is_number(value):
        return False
    return has_parts(type(value)) or hasattr(type(value), "__next__")


def mark(flow: Flow, made: Any, known: list[Operand]) -> None:
    """An object that was made from bad values is the way back from those that come out of it."""
    oldest = max((int(each.origins.numbers.max()) for each in known if each.origins), default=0)
    arrival = next(
        (each.arrival for each in known if each.arrival and _sites.contents(each.values) & HAS_NAN), None
    )
    if oldest or arrival:
        flow.keep(made, Origins(np.asarray(oldest), trails_of(known)) if oldest else None, arrival)
    else:
        flow.records.drop(made)
