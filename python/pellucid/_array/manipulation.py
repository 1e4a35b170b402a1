"""Changing shapes and joining arrays. What is a view in NumPy is a view here, and writes through."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import _core
from . import bound
from .host import as_array, deliver, on_one_device
from .order_rules import iteration_order
from .orders import as_view, letter_for
from .types import Array, ArrayLike, Axes, ShapeLike, UnsupportedError

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "broadcast_arrays", "broadcast_shapes",
    "column_stack", "concat", "concatenate", "fliplr", "flipud", "hstack", "may_share_memory", "ndim", "pad",
    "permute_dims", "ravel", "repeat", "reshape", "roll", "shape", "size", "split", "stack", "tile",
    "transpose", "vstack",
]  # fmt: skip

#: In the order of the C++ enumeration.
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")

_MOST_SECTIONS = 2**24


def shape(a: ArrayLike) -> tuple[int, ...]:
    return as_array(a).shape


def ndim(a: ArrayLike) -> int:
    return as_array(a).ndim


def size(a: ArrayLike, axis: int | None = None) -> int:
    return as_array(a).size if axis is None else shape(a)[axis]


def may_share_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether a write to one could change the other."""
    if not (_core.is_array(a) and _core.is_array(b)):
        raise UnsupportedError("may_share_memory compares two of Pellucid's arrays")
    return _core.may_share_memory(a, b)


def reshape(x: ArrayLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None) -> Array:
    if order == "C":
        return as_view(_core.reshape(x, shape, copy))
    array = as_array(x)
    letter = letter_for(order, array, "C")
    if letter == "K":
        raise ValueError("reshape takes the orders 'A', 'C' and 'F', not 'K'")
    if letter == "C":
        return as_view(_core.reshape(array, shape, copy))
    extents = list(shape)[::-1] if np.ndim(shape) else shape  # type: ignore[arg-type]
    return _core.transpose(_core.reshape(_core.transpose(array), extents, copy))


def ravel(x: ArrayLike, /, order: str = "C") -> Array:
    if order == "C":
        return _core.ravel(x)
    array = as_array(x)
    letter = letter_for(order, array, "C")
    if letter == "K":
        return _core.ravel(_core.permute_dims(array, iteration_order(array)))
    return _core.ravel(array if letter == "C" else _core.transpose(array))


def permute_dims(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    return _core.transpose(x) if axes is None else _core.permute_dims(x, axes)


def flipud(x: ArrayLike, /) -> Array:
    return bound.flip(x, 0)


def fliplr(x: ArrayLike, /) -> Array:
    return bound.flip(x, 1)


def atleast_1d(x: ArrayLike, /) -> Array:
    array = as_array(x)
    return array if array.ndim >= 1 else array[None]


def atleast_2d(x: ArrayLike, /) -> Array:
    array = atleast_1d(x)
    return array if array.ndim >= 2 else array[None]


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    return _core.broadcast_arrays(arrays)


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    return _core.broadcast_shapes(shapes)


def _extent(x: ArrayLike, axis: int) -> int:
    return shape(x)[normalize_axis_index(axis, ndim(x))]


def array_split(x: ArrayLike, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    cuts = indices_or_sections
    if np.ndim(cuts) == 0:
        sections = int(cuts)
        if not 0 < sections <= _MOST_SECTIONS:
            raise ValueError(f"cannot split into {sections} sections; the limits are 1 and {_MOST_SECTIONS}")
        each, longer = divmod(_extent(x, axis), sections)
        cuts = list(itertools.accumulate(each + (section < longer) for section in range(sections - 1)))
    return list(_core.split(x, cuts, axis))


def split(x: ArrayLike, /, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    parts = array_split(x, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and _extent(x, axis) % len(parts) != 0:
        raise ValueError(f"{_extent(x, axis)} elements do not split into {len(parts)} equal sections")
    return parts


def concat(arrays: Iterable[ArrayLike], /, axis: int | None = 0, out: Any = None) -> Array:
    parts = on_one_device(arrays)
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    return deliver(_core.concat(parts, axis), out)


def stack(arrays: Iterable[ArrayLike], /, axis: int = 0, out: Any = None) -> Array:
    return deliver(_core.stack(on_one_device(arrays), axis), out)


def hstack(arrays: Iterable[ArrayLike], /) -> Array:
    parts = [atleast_1d(part) for part in on_one_device(arrays)]
    return concat(parts, 0 if parts and parts[0].ndim == 1 else 1)


def vstack(arrays: Iterable[ArrayLike], /) -> Array:
    return concat(map(atleast_2d, on_one_device(arrays)))


def column_stack(arrays: Iterable[ArrayLike], /) -> Array:
    return concat([part if part.ndim >= 2 else atleast_2d(part).T for part in on_one_device(arrays)], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    return concat([arr, values], axis)


def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> Array:
    """An array of counts has to be computed and waited for."""
    return _core.repeat(x, int(repeats) if isinstance(repeats, np.integer) else repeats, axis)


def tile(x: ArrayLike, repetitions: ShapeLike, /) -> Array:
    tiled = _core.tile(x, repetitions)
    return as_view(tiled, tiled.shape != np.shape(x))


def roll(x: ArrayLike, /, shift: ShapeLike, axis: Axes = None) -> Array:
    return as_view(_core.roll(x, shift, axis), axis is None)


def pad(x: ArrayLike, /, pad_width: Any, mode: str = "constant", *, constant_values: ArrayLike = 0) -> Array:
    """The modes are constant, edge, reflect, symmetric and wrap."""
    array, widths = as_array(x), np.asarray(pad_width)
    if mode not in _PAD_MODES or np.ndim(constant_values) != 0 or widths.dtype.kind not in "iu":
        raise UnsupportedError(
            f"pad takes integer widths, one constant, and the modes {', '.join(_PAD_MODES)}"
        )
    pairs = np.broadcast_to(widths, (array.ndim, 2)).tolist()
    return _core.pad(array, pairs, _PAD_MODES.index(mode), constant_values)


concatenate = concat
transpose = permute_dims
