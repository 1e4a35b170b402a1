"""The uncommon cases of operators and subscripts, which the extension module hands to Python."""

import operator
from typing import Any

import numpy as np

from .. import _core
from . import bound
from .dtypes import dtype_at, dtype_position
from .fallback import run_in_numpy
from .host import as_array, from_numpy, holds_arrays, row_major
from .order_rules import index_strides, order_as_reused, order_result
from .types import UnsupportedError

_OPERAND_TYPES = (_core.ArrayBase, np.ndarray, np.generic, int, float, complex, list, tuple, range)
#: Where an operator is not its ufunc: a matrix has its own product and power, and strings are just unequal.
_OPERATORS: dict[str, Any] = {
    "multiply": operator.mul,
    "pow": operator.pow,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def as_number(source: Any) -> bool | int | float:
    """A Python number that fits 64 bits, from a NumPy scalar, a 0-d array or a larger integer."""
    if isinstance(source, int):
        return float(source)
    host = row_major(source)
    if host.ndim != 0:
        raise TypeError(f"expected a number, not an array of shape {host.shape}")
    number: bool | int | float = host.item()
    return number


def as_indices(entry: Any, device: _core.Device) -> Any:
    """Integers stay on the host, where a bad one is refused at once. A mask goes to the device."""
    if holds_arrays(entry):
        return as_array(entry, device)
    host = np.asarray(entry)
    if host.dtype == bool:
        return from_numpy(host, device=device)
    if host.dtype.kind not in "iu" and (host.size > 0 or isinstance(entry, np.ndarray)):
        raise IndexError(
            "only integers, slices (:), an ellipsis (...), None, and arrays of integers or bool are indices"
        )
    return np.asarray(host, np.int64, order="C")


def operate(name: str, a: Any, b: Any) -> Any:
    """A binary operator with an operand that is neither an array of ours nor a Python number."""
    array, other = (a, b) if _core.is_array(a) else (b, a)
    is_equality = name in ("equal", "not_equal") and isinstance(other, str | None)
    if not (is_equality or isinstance(other, _OPERAND_TYPES)):
        return NotImplemented
    if (
        name == "multiply"
        and array._is_number
        and array.dtype.kind in "iu"
        and isinstance(other, list | tuple)
    ):
        return other * int(array)
    ufunc = getattr(bound, name)
    try:
        return ufunc._ordered(ufunc._apply(a, b), (a, b))
    except UnsupportedError:
        return run_in_numpy(f"numpy.{name}", _OPERATORS.get(name) or getattr(np, name), (a, b), {})


_core.set_hook("dtype_at", dtype_at)
for _hook in (
    as_array,
    as_indices,
    as_number,
    dtype_position,
    index_strides,
    operate,
    order_as_reused,
    order_result,
):
    _core.set_hook(_hook.__name__, _hook)
