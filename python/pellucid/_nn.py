"""Neural-network operations. Each rounds once, and its harmless inner overflows are not events."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _core
from ._types import ArrayLike, Axes, position_of

if TYPE_CHECKING:
    from ._array import Array


def gelu(x: ArrayLike, /, approximate: str = "none") -> Array:
    return _core.gelu(x, position_of(approximate, ("none", "tanh"), "approximate"))


def softmax(x: ArrayLike, /, axis: Axes = -1) -> Array:
    return _core.softmax(x, axis)


def log_softmax(x: ArrayLike, /, axis: Axes = -1) -> Array:
    return _core.log_softmax(x, axis)


def logsumexp(x: ArrayLike, /, axis: Axes = None, keepdims: bool = False) -> Array:
    return _core.logsumexp(x, axis, keepdims)


def layer_norm(
    x: ArrayLike,
    /,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
    axis: Axes = -1,
) -> Array:
    return _core.layer_norm(x, weight, bias, eps, axis)
