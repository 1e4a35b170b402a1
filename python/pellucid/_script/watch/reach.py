"""Works out where the NaNs that went into a library's function can have come out.

A NaN in the place or the slice of a gap is a gap. One that is far from them all is the function's own, and
so is one of another sign: arithmetic keeps the sign bit of a NaN, and on x86 sets it in a new one. The rest
may be either.
"""

import inspect
import math
from typing import Any

import numpy as np

from ... import _sites
from . import jitted
from .births import HostArray
from .callees import makes_no_nan
from .events import GAP, Event, Operand
from .flow import BORN, DOUBTED
from .records import HAS_INF

#: Their `axis` is not the only one along which they mix values.
_SMOOTHING_ACROSS = ("sobel", "prewitt")


def along_axis(numbers: HostArray, axis: Any, shape: tuple[int, ...]) -> HostArray | None:
    """The greatest of each slice along `axis`, if a result of this shape has a place for each slice."""
    if not isinstance(axis, int) or not -numbers.ndim <= axis < numbers.ndim:
        return None
    greatest: HostArray = numbers.max(axis, initial=0, keepdims=True)
    if shape in (numbers.shape, greatest.shape):
        return greatest
    return greatest.squeeze(axis) if greatest.squeeze(axis).shape == shape else None


def axis_of(event: Event) -> Any:
    """Of the slices that the call works on, whether it was given by name, by position or not at all."""
    if event.callee.word in _SMOOTHING_ACROSS:
        return None
    try:
        bound = inspect.signature(event.function).bind(*event.arguments, **event.keywords)
    except (TypeError, ValueError):
        return event.keywords.get("axis")
    bound.apply_defaults()
    return bound.arguments.get("axis", event.keywords.get("axis"))


def _touching(seeds: HostArray, nans: HostArray) -> HostArray:
    """The seeds, and the unbroken runs of NaNs that lead from them along each axis in turn."""
    for axis in [*range(nans.ndim)] * min(nans.ndim, 2):
        places = np.indices(nans.shape, sparse=True)[axis] + 1
        for order in (np.s_[:], np.s_[::-1]):
            view = (*[np.s_[:]] * axis, order)
            last_seed = np.maximum.accumulate(places * seeds[view], axis)
            last_number = np.maximum.accumulate(places * ~nans[view], axis)
            seeds = (last_seed > last_number)[view]
    return seeds


def _crossings(gaps: HostArray, nans: HostArray) -> list[HostArray]:
    """In a table of pairs, such as distances or correlations: the full rows and columns of the gappy ones."""
    found = []
    for axis in (0, 1) if gaps.ndim == nans.ndim == 2 else ():
        gappy = np.asarray(gaps.any(axis))
        lines = [gappy[:, None]] * (len(gappy) == len(nans)) + [gappy] * (len(gappy) == nans.shape[1])
        if full := [each for line in lines if nans[each := np.broadcast_to(line, nans.shape)].all()]:
            found.append(np.logical_or.reduce(full))
    return found


def _landings(gaps: HostArray, nans: HostArray, axis: Any) -> list[HostArray]:
    """The result's NaNs in the places, slices or rows of the gaps, for each way to read its shape."""
    if not nans.ndim:
        return [nans]
    if (slices := along_axis(gaps, axis, nans.shape)) is not None and (slices & nans).any():
        return [slices & nans]
    if gaps.shape == nans.shape and nans[gaps].all():
        return [gaps]
    guesses = (along_axis(gaps, each, nans.shape) for each in range(gaps.ndim) if gaps.shape != nans.shape)
    if kept := [each for each in guesses if each is not None and nans[each].all()] or _crossings(gaps, nans):
        return kept
    if nans.ndim > 1 and len(gaps) == len(nans):
        in_rows = (nans.T & gaps.any(tuple(range(1, gaps.ndim)))).T
        return [in_rows] if in_rows.any() else []
    return []


def _reach_of(operand: Operand, result: HostArray, axis: Any) -> tuple[Any, Any]:
    """The NaNs that its gaps do account for, and those that they may."""
    gaps, nans = operand.status(math.nan) == GAP, np.isnan(result)
    if not gaps.ndim:  # It may stand for an object, whose gaps are unknown.
        return (nans & ~np.signbit(result.real) if operand.is_written else nans.all()), nans
    readings = _landings(gaps, nans, axis)
    landed = np.logical_or.reduce(readings) if readings else np.zeros(nans.shape, bool)
    near = landed if readings else nans
    if readings and nans.ndim >= gaps.ndim:
        near = _touching(landed, nans)
    if result.dtype.kind == operand.values.dtype.kind == "f":
        # What has landed shows whether the function negates.
        known = np.append(operand.values[gaps], result[landed & gaps if gaps.shape == nans.shape else landed])
        near = near & np.isin(np.signbit(result), np.signbit(known))
    return (near & np.logical_and.reduce(readings) if readings else False), near


def statuses(event: Event, operands: list[Operand], result: HostArray, axis: Any) -> HostArray:
    """GAP, DOUBTED or BORN, for each NaN of a call that was given missing data."""
    is_gap, may_be = np.zeros(result.shape, bool), np.zeros(result.shape, bool)
    gappy = [each for each in operands if each.has_gaps]
    in_sight = [each.arrival for each in gappy if each.values.ndim and each.arrival]
    for operand in gappy:
        landed, near = _reach_of(operand, result, axis)
        is_gap = is_gap | landed
        # An object's arrays tell more than it does.
        if operand.values.ndim or operand.arrival not in in_sight:
            may_be = may_be | near
    has_infs = _sites.contents([result, *(each.values for each in operands)]) & HAS_INF
    if makes_no_nan(event.callee, [*event.arguments, *event.keywords.values()]) and not has_infs:
        is_gap = is_gap | may_be
    elif jitted.signs_new_nans(event.function):
        is_gap = is_gap | (may_be & ~np.signbit(result.real))
    return np.where(is_gap, GAP, np.where(may_be, DOUBTED, BORN))
