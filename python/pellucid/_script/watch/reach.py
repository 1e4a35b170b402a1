"""Works out where the NaNs that went into a library's function can have come out.

A NaN anywhere else is the function's own. The shapes tell, and so does the sign bit: arithmetic keeps that
of a NaN, and on x86 sets it in a new one.
"""

import math
from typing import Any

import numpy as np

from .births import HostArray
from .events import GAP, Operand


def along_axis(numbers: HostArray, axis: Any, shape: tuple[int, ...]) -> HostArray | None:
    """The greatest of each slice along `axis`, if a result of this shape has a place for each slice."""
    if not isinstance(axis, int) or not -numbers.ndim <= axis < numbers.ndim:
        return None
    greatest: HostArray = numbers.max(axis, initial=0, keepdims=True)
    if shape in (numbers.shape, greatest.shape):
        return greatest
    return greatest.squeeze(axis) if greatest.squeeze(axis).shape == shape else None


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


def _landings(gaps: HostArray, nans: HostArray) -> HostArray | None:
    """The result's NaNs in the places, slices or rows of the gaps. None if the gaps have gone elsewhere."""
    if gaps.shape == nans.shape:
        return gaps if nans[gaps].all() else None
    slices = (along_axis(gaps, axis, nans.shape) for axis in range(gaps.ndim))
    if kept := [each for each in slices if each is not None and nans[each].all()]:
        return np.asarray(np.logical_or.reduce(kept))
    if gaps.ndim and nans.ndim > 1 and len(gaps) == len(nans):
        rows = gaps.any(tuple(range(1, gaps.ndim)))
        if nans[rows].any(tuple(range(1, nans.ndim))).all():
            return np.asarray((nans.T & rows).T)
    return None


def of_gaps(operands: list[Operand], result: HostArray) -> HostArray:
    """Which of the result's NaNs the missing data in these operands can account for."""
    nans, reached = np.isnan(result), np.zeros(result.shape, bool)
    for operand in operands:
        if not (gaps := operand.status(math.nan) == GAP).any():
            continue
        if not gaps.ndim:  # It may stand for an object, whose gaps are unknown.
            return np.asarray(nans)
        landings = _landings(gaps, nans)
        near = nans if landings is None else landings
        if landings is not None and nans.ndim >= gaps.ndim:
            near = _touching(landings, nans)
        if result.dtype.kind == operand.values.dtype.kind == "f":
            # What has landed shows whether the function negates.
            known = np.append(operand.values[gaps], [] if landings is None else result[landings])
            near = near & np.isin(np.signbit(result), np.signbit(known))
        reached |= near
    return reached
