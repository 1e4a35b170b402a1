"""Counting values into bins, and the middle of a sorted run."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import _core
from .bound import isnan
from .dtypes import casting_position, is_floating
from .host import as_array, as_number_if_0d, deliver, from_numpy
from .types import Array, ArrayLike, Axes, HostArray, UnsupportedError
from .ufunc import COMBINATIONS

__all__ = ["bincount", "histogram", "median"]


def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    """Computes `x` and waits, since the result's length depends on it."""
    return _core.bincount(x, weights, minlength)


def median(
    x: ArrayLike, /, axis: Axes = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    """It never writes to `x`, whatever `overwrite_input` says."""
    array = as_array(x)
    reduced = tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(axis, array.ndim)
    kept = [each for each in range(array.ndim) if each not in reduced]
    length = math.prod(array.shape[each] for each in reduced)
    rows = _core.permute_dims(array, [*kept, *reduced]).reshape(*(array.shape[each] for each in kept), length)
    ordered = _core.sort(rows, -1, False)
    middle = _core.mean(ordered[..., (length - 1) // 2 : length // 2 + 1], -1, False)
    if is_floating(array.dtype) and length > 0:
        middle = as_number_if_0d(_core.where(isnan(ordered[..., -1]), ordered[..., -1], middle))
    return deliver(
        _core.expand_dims(middle, reduced) if keepdims else middle, out, casting_position("unsafe")
    )


def _even_bins(values: Array, edges: Array, host_edges: HostArray) -> Array:
    """Rounding may put a value on the wrong side of its nearest edge, so that edge has the last word."""
    count, first, last = edges.size - 1, host_edges[0].item(), host_edges[-1].item()
    nearest = _core.asarray((values - first) / (last - first) * count + 0.5, "int32").clip(0, count)
    return nearest - (values < edges[nearest])


def histogram(
    x: ArrayLike,
    /,
    bins: int | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The counts, and the edges of the bins. Unless `bins` or `range` gives the ends, it waits for `x`."""
    if isinstance(bins, str):
        raise UnsupportedError(f"histogram takes a number of bins or their edges, not {bins!r}")
    array = as_array(x)
    amounts = None if weights is None else as_array(weights, array.device)
    if amounts is not None and amounts.shape != array.shape:
        raise ValueError(f"histogram: the weights have the shape {amounts.shape}, not {array.shape}")
    values = _core.ravel(_core.asarray(array, "uint8") if array.dtype == bool else array)
    given: Any = np.asarray(bins)
    is_even = given.ndim == 0
    ends = np.empty(0, values.dtype)
    if is_even and range is None and values.size > 0:
        ends = _core.stack([values.min(), values.max()], 0).numpy()
    host_edges = np.histogram_bin_edges(ends, given, range)
    edges = from_numpy(host_edges, device=array.device)

    count = edges.size - 1
    exact_enough = np.float32 if count < 1 << 18 else np.float64
    limits = _core.asarray(edges, np.promote_types(host_edges.dtype, exact_enough)) if is_even else edges
    is_inside = (values >= limits[0]) & (values <= limits[-1])
    if is_even:
        places = _even_bins(
            _core.where(is_inside, _core.asarray(values, limits.dtype), limits[0]), limits, host_edges
        )
    else:
        places = edges.searchsorted(values, "right") - 1
    # One more bin takes what lies outside.
    places = _core.where(is_inside, places.clip(max=count - 1), count)
    is_real = amounts is not None and is_floating(amounts.dtype)
    totals = _core.full((count + 1,), 0, "float64" if is_real else "int64", array.device)
    terms = 1 if amounts is None else _core.asarray(_core.ravel(amounts), totals.dtype)
    totals._combine_at(places, terms, COMBINATIONS["add"])
    counts = totals[:count].astype(totals.dtype if amounts is None else amounts.dtype)
    if density:
        return counts / _core.asarray(_core.diff(edges, 1, 0), "float64") / counts.sum(), edges
    return counts, edges
