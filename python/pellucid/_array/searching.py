"""Choosing elements: gathers, sorting, searching and sets."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_index

from .. import _core
from .bound import isnan
from .dtypes import is_floating
from .host import as_array, deliver
from .types import Array, ArrayLike, UnsupportedError, position_of

__all__ = [
    "argsort", "flatnonzero", "isin", "put_along_axis", "searchsorted", "sort", "take", "take_along_axis",
    "top_k", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None, out: Any = None) -> Array:
    """Indices in a list or a NumPy array are checked at once; those in an `Array`, by the kernel."""
    if _core.is_array(indices) or isinstance(indices, int):
        return deliver(_core.take(x, indices, axis), out)
    table = as_array(x) if axis is not None else _core.ravel(x)
    leading = (slice(None),) * normalize_axis_index(axis or 0, table.ndim)
    return deliver(table[(*leading, indices)].copy(), out)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int | None = -1) -> Array:
    if axis is None:
        x, axis = _core.ravel(x), 0
    return _core.take_along_axis(x, indices, axis)


def put_along_axis(x: Array, indices: ArrayLike, values: ArrayLike, /, axis: int | None) -> None:
    if axis is None or not _core.is_array(x):
        raise UnsupportedError("put_along_axis needs one of Pellucid's arrays, and an axis")
    _core.put_along_axis(x, indices, values, axis, 0)


def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> Array:
    """Always stable, whatever `kind` and `stable` say. NaN counts as the largest value."""
    return _core.sort(_core.ravel(x) if axis is None else x, axis or 0, descending)


def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool = True,
) -> Array:
    return _core.argsort(_core.ravel(x) if axis is None else x, axis or 0, descending)


class TopK(NamedTuple):
    values: Array
    indices: Array


def top_k(x: ArrayLike, k: int, /, axis: int = -1, *, largest: bool = True) -> TopK:
    """The `k` largest or smallest elements along an axis, in order. Of equal ones, the first comes first."""
    return TopK(*_core.top_k(x, k, axis, largest))


def searchsorted(
    x1: ArrayLike, x2: ArrayLike, /, side: str = "left", sorter: ArrayLike | None = None
) -> Array:
    table = x1 if sorter is None else take(x1, sorter)
    return _core.searchsorted(table, x2, position_of(side, ("left", "right"), "side"))


def flatnonzero(x: ArrayLike, /) -> Array:
    return _core.nonzero(_core.ravel(x))[0]


def isin(x1: ArrayLike, x2: ArrayLike, /, *, invert: bool = False) -> Array:
    found = _core.isin(x1, x2)
    return ~found if invert else found


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: ArrayLike, /) -> UniqueAll:
    """The values ascend, and each NaN is distinct."""
    return UniqueAll(*_core.unique_all(x))


def unique_counts(x: ArrayLike, /) -> UniqueCounts:
    return UniqueCounts(*_core.unique_counts(x))


def unique_inverse(x: ArrayLike, /) -> UniqueInverse:
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: ArrayLike, /) -> Array:
    return unique_counts(x).values


def unique(
    x: ArrayLike, /, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    """NumPy's form, in which all NaNs are one value."""
    found = (unique_all(x) if return_index or return_inverse else unique_counts(x))._asdict()
    values = found["values"]
    spare = int(isnan(values).sum()) - 1 if is_floating(values.dtype) else 0
    if spare > 0:
        values = values[:-spare]
        found = {
            name: each.clip(max=values.size - 1) if name == "inverse_indices" else each[:-spare]
            for name, each in found.items()
        }
        found["counts"][-1] += spare
    wanted = {"indices": return_index, "inverse_indices": return_inverse, "counts": return_counts}
    extras = [found[name] for name, asked in wanted.items() if asked]
    return (values, *extras) if extras else values
