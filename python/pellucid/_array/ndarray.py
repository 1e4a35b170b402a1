"""The array class. Operators and subscripts are in its C++ base; methods and protocols are here."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _core
from .._errors import Fault
from .._processes import pass_to_parent_of_pool
from . import bound, creation, dlpack, elementwise, manipulation, products, reductions, searching
from .dispatch import call_function
from .dtypes import as_dtype
from .fallback import Function, or_numpy, run_in_numpy
from .host import as_number_if_0d, in_same_order, to_numpy, to_numpy_value, with_same_strides
from .namespace import check_api_version
from .orders import as_view, copy_in_order, in_order, is_contiguous
from .types import ArrayLike, DeviceLike, DTypeLike, HostArray

__all__ = ["Array", "ndarray"]


def _method(function: Function) -> Function:
    """Makes a method of `function`. NumPy's method of the same name gets the calls that it cannot take."""
    name = function.__name__
    return or_numpy(function, f"numpy.ndarray.{name}", _numpy_method(name))


def _numpy_method(name: str) -> Callable[..., Any]:
    return lambda host, *arguments, **keywords: getattr(host, name)(*arguments, **keywords)


class Array(_core.ArrayBase):
    """A lazy n-dimensional array that behaves as NumPy's does. Reading a value runs what is pending."""

    __slots__ = ()
    __module__ = "pellucid"

    all = _method(reductions.all)
    any = _method(reductions.any)
    argmax = _method(reductions.argmax)
    argmin = _method(reductions.argmin)
    argsort = _method(searching.argsort)
    clip = _method(elementwise.clip)
    cumprod = _method(reductions.cumprod)
    cumsum = _method(reductions.cumsum)
    diagonal = _method(bound.diagonal)
    dot = _method(products.dot)
    max = _method(reductions.max)
    mean = _method(reductions.mean)
    min = _method(reductions.min)
    nonzero = _method(bound.nonzero)
    prod = _method(reductions.prod)
    ravel = _method(manipulation.ravel)
    repeat = _method(manipulation.repeat)
    round = _method(elementwise.round)
    searchsorted = _method(searching.searchsorted)
    squeeze = _method(bound.squeeze)
    std = _method(reductions.std)
    sum = _method(reductions.sum)
    swapaxes = _method(bound.swapaxes)
    take = _method(searching.take)
    trace = _method(products.trace)
    var = _method(reductions.var)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A value that would be a scalar in NumPy passes for one, so `isinstance(x.sum(), float)` holds."""
        return self.dtype.type if self._is_number else type(self)

    @property
    def T(self) -> Array:
        return _core.transpose(self)

    @property
    def mT(self) -> Array:
        return _core.matrix_transpose(self)

    @property
    def real(self) -> Array:
        return self

    @property
    def imag(self) -> Array:
        return elementwise.imag(self)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(self.itemsize * stride for stride in _core.strides_of(self))

    @property
    def flat(self) -> FlatView:
        return FlatView(self)

    @_method
    def astype(self, dtype: DTypeLike, order: str = "K", *, copy: bool = True) -> Array:
        if order == "K" or self.ndim == 0:
            return creation.astype(self, dtype, copy=copy)
        is_kept = order != "A" or is_contiguous(self) or is_contiguous(self, "F")
        return creation.asarray(self, as_dtype(dtype), order, copy=copy or not is_kept or None)

    @_method
    def conj(self) -> Array:
        """The array itself, since it is real."""
        return self

    conjugate = conj

    def copy(self, order: str = "C") -> Array:
        result = _core.copy(self) if order == "C" else copy_in_order(self, order)
        result._is_number = self._is_number
        return result

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        return manipulation.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def transpose(self, *axes: Any) -> Array:
        return manipulation.permute_dims(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Array:
        return _core.copy(manipulation.ravel(self, order))

    def fill(self, value: ArrayLike) -> None:
        self[...] = value

    @_method
    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool = True) -> None:
        self[...] = searching.sort(self, axis)

    @_method
    def view(self, dtype: DTypeLike = None) -> Array:
        return self[...] if dtype is None else as_view(_core.view_as(self, dtype))

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Array:
        moved = _core.to_device(self, device)
        return moved if moved.device == self.device else in_order(moved, "K", self)

    def numpy(self) -> HostArray:
        """A copy on the host."""
        return to_numpy(self)

    def tolist(self) -> Any:
        return to_numpy(self).tolist()

    def item(self, *index: Any) -> Any:
        return to_numpy(self).item(*index) if index else _core.item(self)

    def _lone_value(self) -> Any:
        if self.ndim != 0:
            raise TypeError(f"only a 0-d array converts to a Python number, not one of shape {self.shape}")
        return _core.item(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of an array of {self.size} elements is ambiguous; use any() or all()"
            )
        return bool(_core.item(_core.asarray(self, bool)))

    def __int__(self) -> int:
        return int(self._lone_value())

    __trunc__ = __int__

    def __float__(self) -> float:
        return float(self._lone_value())

    def __complex__(self) -> complex:
        return complex(self._lone_value())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError(f"only an integer array can be an index, not one of {self.dtype}")
        return operator.index(self._lone_value())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._lone_value()) if ndigits is None else elementwise.round(self, ndigits)

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return bound.floor_divide(other, self), bound.remainder(other, self)

    def __hash__(self) -> int:
        if not self._is_number:
            raise TypeError("unhashable type: 'pellucid.Array'")
        return hash(_core.item(self))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def __reversed__(self) -> Iterator[Array]:
        return iter(self[::-1])

    def __contains__(self, value: Any) -> bool:
        return bool(reductions.any(self == value))

    def __str__(self) -> str:
        return str(to_numpy_value(self))

    def __repr__(self) -> str:
        # Whatever handles a fault may describe its array, as a Pool's worker does, and must not fail in turn.
        in_handler = isinstance(sys.exception(), Fault)
        with contextlib.closing(_core.open_allow_nonfinite()) if in_handler else contextlib.nullcontext():
            return repr(to_numpy_value(self))

    def __format__(self, specification: str) -> str:
        return format(to_numpy_value(self), specification)

    def __copy__(self) -> Array:
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, Any]) -> Array:
        return self.copy("K")

    def __reduce__(self) -> tuple[Callable[..., Array], tuple[Any]]:
        try:
            return _unpickle, (to_numpy_value(self) if self._is_number else with_same_strides(self),)
        except Fault as fault:
            pass_to_parent_of_pool(fault)
            raise

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> HostArray:
        """On the host NumPy borrows the memory. A GPU's copy refuses writes, which would be lost."""
        if copy is False and not dlpack.is_on_host(self):
            raise ValueError(f"NumPy cannot use the elements on {self.device} without a copy")
        if copy or self._is_number:
            host = in_same_order(self)
        elif dlpack.is_on_host(self):
            host = dlpack.lend_to_numpy(self)
        else:
            host = with_same_strides(self)
            host.flags.writeable = False
        return np.asarray(host, dtype, copy=False if copy is False else None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return call_function(ufunc, inputs, keywords, method)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if not all(issubclass(kind, Array | np.ndarray) for kind in types):
            return NotImplemented
        return call_function(function, arguments, keywords)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        check_api_version(api_version)
        return sys.modules["pellucid"]

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        caller = sys._getframe().f_back
        borrower = str(caller.f_globals.get("__name__")) if caller else ""
        return dlpack.export(self, max_version, dl_device, copy, borrower)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return dlpack.dlpack_device(self.device)


class FlatView:
    """`x.flat`: the elements in row-major order, for reading and writing."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[Array]:
        return iter(self._array.ravel())

    def __getitem__(self, key: Any) -> Array:
        return self._array.ravel()[key].copy()

    def __setitem__(self, key: Any, value: ArrayLike) -> None:
        flat = self._array.ravel()
        flat[key] = value
        self._array[...] = flat.reshape(self._array.shape)

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> HostArray:
        """A view where the array is contiguous, and else a copy that refuses writes."""
        flat = self._array.ravel()
        return (flat if is_contiguous(self._array) else _core.read_only(flat)).__array__(dtype, copy)


def _unpickle(host: Any) -> Array:
    array = creation.asarray(host)
    return as_number_if_0d(array) if isinstance(host, np.generic) else as_view(array)


def _leave_to_numpy(name: str) -> None:
    def method(*arguments: Any, **keywords: Any) -> Any:
        return run_in_numpy(f"numpy.ndarray.{name}", _numpy_method(name), arguments, keywords)

    setattr(Array, name, method)


for _name in (
    *("argpartition", "byteswap", "choose", "compress", "partition", "put", "tobytes", "tofile"),
    *("as_integer_ratio", "bit_count", "is_integer"),  # Of scalars.
):
    _leave_to_numpy(_name)

_core.set_array_type(Array)
ndarray = Array
