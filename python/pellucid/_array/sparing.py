"""NumPy's functions that do not use every NaN and Inf which they are given.

A function that falls back reads its arguments, and under nan-check to read a harmful value is a fault. These
only ask about such values, skip them or move them, so healthy programs hand them over.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from . import bound
from .dtypes import is_floating, is_ours
from .host import from_numpy
from .orders import in_order
from .types import Array, HostArray


def _names(names: str) -> frozenset[str]:
    return frozenset(f"numpy.{name}" for name in names.split())


ASKS = _names(
    "isposinf isneginf isreal iscomplex isrealobj iscomplexobj diag_indices_from tril_indices_from "
    "triu_indices_from common_type empty_like zeros_like ones_like"
)
SKIPS_NANS = _names(
    "nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod "
    "nanquantile nanstd nansum nanvar fmax.reduce fmin.reduce fmax.accumulate fmin.accumulate"
)
#: These write to their first argument.
MOVES_IN_PLACE = _names("fill_diagonal place put putmask ndarray.put copyto")
_MOVES = _names(
    "select choose compress delete extract insert resize block dstack diag diagflat rot90 rollaxis hsplit "
    "vsplit dsplit atleast_3d take ndarray.choose ndarray.compress ndarray.take "
    "lib.stride_tricks.sliding_window_view"
)

_OUT_POSITIONS = {
    f"numpy.{name}": position
    for function, position in {"choose": 2, "compress": 3, "take": 3}.items()
    for name in (function, f"ndarray.{function}")
}
_REDUCTIONS = frozenset(["all", "amax", "amin", "any", "max", "mean", "min", "prod", "std", "sum", "var"])

_QUIET_NAN = 0x7FF8 << 48


def _has_floats(x: Any) -> bool:
    return _core.is_array(x) and is_floating(x.dtype)


def _replaced(x: Array, is_kept: Any, replacement: float) -> Array:
    result = in_order(_core.where(is_kept, x, replacement), "K", x)
    result._is_number = x._is_number
    return result


def without_unused(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """`arguments`, with constants in place of the elements that the function is going to skip."""
    if not arguments or not _has_floats(arguments[0]) or keywords.get("overwrite_input"):
        return arguments
    first = arguments[0]
    mask = keywords.get("where")
    is_reduction = name.endswith(".reduce") or name.rpartition(".")[2].removeprefix("nan") in _REDUCTIONS
    if mask is not None and is_reduction:
        first = _replaced(first, _core.broadcast_to(mask, first.shape), 0)
    if name in SKIPS_NANS:
        first = _replaced(first, ~bound.isnan(first), np.nan)
    return (first, *arguments[1:])


def only_moves(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """Whether the call moves elements, and writes them to no array but one of ours, its first argument."""
    if name in MOVES_IN_PLACE:
        return bool(arguments) and _core.is_array(arguments[0])
    has_out = keywords.get("out") is not None or len(arguments) > _OUT_POSITIONS.get(name, len(arguments))
    return name in _MOVES and not has_out


class Moves:
    """Finds where a function moves the NaNs and Infs of our arrays, so that they keep their histories.

    It is called a second time, on float64 copies in which each of those is a NaN that holds its own number.
    """

    def __init__(self) -> None:
        self._sources: list[Array] = []
        self._count = 0

    def numbered(self, ours: Array, host: Any) -> Any:
        if not is_floating(ours.dtype):
            return host.copy()
        copy = np.array(host, np.float64, order="C")
        numbers = np.arange(self._count + 1, self._count + 1 + copy.size).reshape(copy.shape)
        np.copyto(copy.view(np.int64), _QUIET_NAN + numbers, where=~np.isfinite(copy))
        self._sources.append(_core.asarray(_core.ravel(ours), np.float64))
        self._count += copy.size
        return copy

    @staticmethod
    def can_follow(result: Any, numbered: Any) -> bool:
        """Whether the elements of a result are still floats."""
        is_host = isinstance(result, np.ndarray | np.generic)
        return (
            is_host and is_ours(result.dtype) and is_floating(result.dtype) and numbered.dtype == np.float64
        )

    def adopt(self, result: HostArray, numbered: HostArray, device: _core.Device | None) -> Array:
        numbers = np.array(numbered, order="C").view(np.int64) - _QUIET_NAN
        is_moved = (numbers > 0) & (numbers <= self._count)
        rest = from_numpy(np.where(is_moved, np.zeros_like(result), result), device=device)
        if not is_moved.any():
            return rest
        positions = from_numpy(np.where(is_moved, numbers - 1, 0), device=device)
        moved = _core.take(_core.concat(self._sources, 0), positions, 0)
        return _core.where(from_numpy(is_moved, device=device), _core.asarray(moved, result.dtype), rest)
