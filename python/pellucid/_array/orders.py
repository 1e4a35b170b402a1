"""The order in which an array's axes lie in memory. It decides whether `reshape` and `ravel` give views."""

from __future__ import annotations

from .. import _core
from .types import Array, HostArray, position_of


def memory_order(x: Array | HostArray) -> list[int]:
    """The axes, from the one whose elements lie furthest apart to the closest."""
    strides = x.strides
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def is_contiguous(x: Array | HostArray, order: str = "C") -> bool:
    axes = list(zip(x.shape, x.strides, strict=True))
    step = x.itemsize
    for extent, stride in axes if order == "F" else reversed(axes):
        if extent != 1 and stride != step:
            return x.size == 0
        step *= extent
    return True


def letter_for(order: str | None, like: Array | HostArray, default: str) -> str:
    """'C', 'F' or 'K', for NumPy's parameter `order`."""
    letter = default if order is None else order.upper() if isinstance(order, str) else order
    if position_of(letter, ("A", "C", "F", "K"), "order") > 0:
        return letter
    return "F" if is_contiguous(like, "F") and not is_contiguous(like) else "C"


def in_order(new: Array, order: str | None, like: Array | HostArray | None = None) -> Array:
    """The new array `new`, in the `order` of NumPy's `copy` of `like`. By default that is 'K'."""
    model = new if like is None else like
    letter = letter_for(order, model, "K")
    if new.ndim < 2:
        return new
    is_plain = _core.is_array(model) and _core.has_row_major_order(model)
    if letter == "K" and model.ndim == new.ndim and not is_plain:
        return with_axes(new, memory_order(model))
    return with_axes(new, list(range(new.ndim))[:: -1 if letter == "F" else 1])


def with_axes(new: Array, axes: list[int]) -> Array:
    """The new array `new`, with its axes in this order."""
    if axes == sorted(axes) and _core.has_row_major_order(new):
        return new
    return _core.with_order(new, axes)


def as_view(new: Array, is_view: bool = True) -> Array:
    """NumPy gives a view of an array that it has just made, and so will not reuse it for another result."""
    new._owns_memory = not is_view
    return new


def copy_in_order(x: Array, order: str | None = "K") -> Array:
    copy = _core.copy(x)
    return copy if order == "K" and _core.has_row_major_order(x) else in_order(copy, order, x)
