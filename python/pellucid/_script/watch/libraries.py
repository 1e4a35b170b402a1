"""Follows NaNs and Infs through a call whose workings are unknown.

What it gives back is put down to the oldest such value that can have reached it, or else to the call itself.
"""

from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ... import _sites
from . import jitted, reach
from .answers import interpolates, is_data, where_meant
from .arithmetic import broadcasts
from .births import HostArray, Origins
from .callees import Action
from .events import FINITE, GAP, Event, Operand, may_be_gaps, trails_of
from .flow import BORN, DOUBTED, TOTALLING, Carry, Flow, status_of
from .moves import is_view_of
from .records import HAS_INF, HAS_NAN, is_number
from .values import has_parts, is_inexact, is_pandas, is_shared, leaves, plain, words

_OF_DISTRIBUTIONS = words("pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf")
_AVERAGES = ("mean", "median", "std", "var", "max", "min", "quantile", "corr", "cov", "autocorr")
#: Of images. With `order=0` they mix no pixels.
_WARPING = words("rotate shift zoom affine_transform geometric_transform map_coordinates")
_LOCAL = ("diff", "gradient", "interp")
_SAMPLING = ("split", "sample", "choice", "shuffle", "permutation")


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


def _warps_locally(event: Event) -> bool:
    """A spline of a higher order is first fitted to the whole image."""
    is_local = event.keywords.get("order") == 1 or event.keywords.get("prefilter") is False
    return event.callee.word in _WARPING and is_local


def _spreads(event: Event, operands: list[Operand], gaps: HostArray) -> bool:
    """Whether gaps make up a far greater share of the result than of any argument."""
    if not _computes(event) or _warps_locally(event):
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


def _carry(event: Event, operands: list[Operand], result: HostArray, along: Any) -> Carry:
    def carry(at: int, numbers: HostArray) -> Any:
        values = operands[at].values
        fits = values.shape == result.shape
        if _is_pointwise(operands[at], result) or (
            _is_distributions(event) and broadcasts([operands[at]], result.shape)
        ):
            return numbers
        if not _skips_gaps(event) or not values.ndim:
            by_slice = reach.along_axis(numbers, along, result.shape)
            return numbers.max(initial=0) if by_slice is None else by_slice
        # A gap stays where it is, and only a slice of nothing else makes another.
        is_gap = numbers == GAP
        axis = event.keywords.get("axis", 0) if values.ndim > 1 else None
        kept = is_gap if fits else is_gap.all(axis)
        gaps = kept if kept.shape == result.shape else kept.any()
        return np.maximum(np.where(is_gap, FINITE, numbers).max(initial=0), GAP * gaps)

    return carry


def _own_copy(value: Any) -> Any:
    """The whole program shares `np.nan`, so one that was computed needs an identity of its own."""
    return value * 1.0 if is_shared(value) else value


def _follow(
    flow: Flow, event: Event, value: Any, operands: list[Operand], comes_in: bool, is_shown: bool
) -> None:
    """For one array or number of the result. One that is not shown lies inside an object."""
    values = plain(value)
    axis = reach.axis_of(event) if values.ndim and operands else None
    status = status_of(event, values, operands, _carry(event, operands, values, axis))
    gaps = may_be_gaps(status)
    spreads = (is_shown or bool(gaps.all())) and not comes_in and _spreads(event, operands, gaps)
    if spreads and not is_shown:  # The object may hand out copies, which have no record.
        flow.strays.expect(unwatched=f"{event.callee.name} at {event.place}")
        flow.strays.lend(HAS_NAN)
    is_fetched = comes_in and not interpolates(event)
    is_unclear = not (is_fetched or _skips_gaps(event) or (spreads and gaps.all()))
    if is_unclear and _computes(event) and (status == GAP).any():
        status = np.where(status == GAP, reach.statuses(event, operands, values, axis), status)
    is_new = (status == BORN) | (status == DOUBTED)
    if (is_answer := is_new & (is_shared(value) | where_meant(event, values, comes_in))).any():
        flow.strays.allow(values[is_answer])
        status = np.where(is_answer, GAP * np.isnan(values), status)
    elif jitted.writes_nans(event.function):
        is_written = is_new & np.isnan(values) & ~np.signbit(values.real)
        status = np.where(is_written, GAP if jitted.signs_new_nans(event.function) else DOUBTED, status)
    flow.settle(event, value, status, operands, spreads)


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
    passed_on = {id(each) for each in given if is_number(each)}  # As by `sorted`.
    made = [each for each in made if id(each) not in passed_on and not is_view_of(each, given)]
    made = [each for each in made if not _is_known(flow, each)]
    for value in made + written:
        values = plain(value)
        # A model's method is given the attributes that it has just written.
        own = [each for each in operands if each.is_lost or not is_view_of(each.values, [value])]
        whole = filter(None, (event.operand(each) for each in event.values if event.table(each)))
        own = [each for each in whole if values.ndim == 2 and _is_pointwise(each, values)] or own
        _follow(flow, event, value, own, comes_in, id(value) in shown)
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
