"""Names for the kinds of arguments that the functions take."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing

from .._core import ArrayBase, Device

__all__ = ["UnsupportedError"]

# Functions give arrays, whose methods are those functions. Only a type checker has to see that circle.
if TYPE_CHECKING:
    from .ndarray import Array as Array
else:
    Array = ArrayBase

ArrayLike: TypeAlias = "Array | numpy.typing.ArrayLike | Sequence[Any]"
Number: TypeAlias = "bool | int | float | np.generic | Array"
DTypeLike: TypeAlias = "numpy.typing.DTypeLike | None"
DeviceLike: TypeAlias = Device | str | None
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axes: TypeAlias = int | Sequence[int] | None
StrOrPath: TypeAlias = str | os.PathLike[str]
HostArray: TypeAlias = numpy.typing.NDArray[Any]


class UnsupportedError(TypeError):
    """NumPy can do this and Pellucid cannot. Wherever Pellucid stands in for NumPy, NumPy then does it."""


def position_of(name: object, choices: Sequence[str], role: str) -> int:
    """The C++ enumerator that `name` stands for."""
    if name not in choices:
        raise ValueError(f"{role} must be one of {', '.join(map(repr, choices))}, not {name!r}")
    return choices.index(name)
