"""Names for the kinds of arguments that the functions take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing

from ._core import Device

if TYPE_CHECKING:
    from ._array import Array

ArrayLike: TypeAlias = "Array | numpy.typing.ArrayLike | Sequence[Any]"
Number: TypeAlias = "bool | int | float | np.generic | Array"
DTypeLike: TypeAlias = "numpy.typing.DTypeLike | None"
DeviceLike: TypeAlias = Device | str | None
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axes: TypeAlias = int | Sequence[int] | None
HostArray: TypeAlias = numpy.typing.NDArray[Any]


class UnsupportedError(TypeError):
    """NumPy can do this and Pellucid cannot. Wherever Pellucid stands in for NumPy, NumPy then does it."""


def position_of(name: object, choices: Sequence[str], role: str) -> int:
    """The C++ enumerator that `name` stands for."""
    if name not in choices:
        raise ValueError(f"{role} must be one of {', '.join(map(repr, choices))}, not {name!r}")
    return choices.index(name)


def require_row_major(order: str | None) -> None:
    if order not in (None, "C", "K", "A"):
        raise UnsupportedError(f"arrays are row-major, so order={order!r} is not supported")
