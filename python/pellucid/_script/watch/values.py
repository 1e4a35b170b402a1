"""Finds the arrays and numbers inside containers, pandas' tables, xarray's arrays and other objects."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, MethodType, MethodWrapperType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.installed import is_users
from ..._sites import holds_objects
from .births import HostArray
from .records import is_number


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: These take a NaN for a gap, and keep Infs of their own.
DRAWING = words(
    "matplotlib mpl_toolkits pylab seaborn plotly bokeh altair PIL pygame pyvista vtk vtkmodules mayavi "
    "cartopy tqdm"
)
#: These compute on tensors of their own, which are not NumPy's to check.
FOREIGN = words(
    "torch torchvision torchmetrics transformers accelerate lightning pytorch_lightning pellucid sympy "
    "tensorflow keras cupy dask"
)
_METHODS = (BuiltinMethodType, MethodWrapperType)
#: Python's containers, besides the lists, tuples and dicts that the sites open themselves.
_COLLECTIONS: tuple[type[Any], ...] = (deque, set, frozenset, type({}.values()), type({}.items()))
_DEEPEST = 6


def package_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", None) or "").partition(".")[0]


def is_users_class(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ in ("__main__", "__mp_main__") or (file is not None and is_users(file))


def is_pandas(kind: type) -> bool:
    return "pandas" in sys.modules and any(package_of(base) == "pandas" for base in kind.__mro__)


def is_xarray(kind: type) -> bool:
    return "xarray" in sys.modules and any(package_of(base) == "xarray" for base in kind.__mro__)


def shows_its_fields(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or issubclass(kind, SimpleNamespace)


def has_parts(kind: type) -> bool:
    package = package_of(kind)
    if package in DRAWING or package in FOREIGN or issubclass(kind, type):
        return False
    if (
        is_pandas(kind)
        or is_xarray(kind)
        or shows_its_fields(kind)
        or issubclass(kind, (np.flatiter, functools.partial, *_COLLECTIONS))
    ):
        return True
    return bool(kind.__dictoffset__) and package not in sys.stdlib_module_names and not is_users_class(kind)


def _frame_of(value: Any) -> Any:
    """The Series or DataFrame that it is, or that it groups or indexes."""
    if type(value) is np.ndarray or isinstance(value, float | int) or not is_pandas(type(value)):
        return None
    pandas = sys.modules["pandas"]
    if not isinstance(value, pandas.Series | pandas.DataFrame):
        value = getattr(value, "obj", None)
    return value if isinstance(value, pandas.Series | pandas.DataFrame) else None


def _fields(value: Any) -> dict[str, Any]:
    """It runs none of the object's own code."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        return {name: getattr(value, name, None) for name in names}


def _unwrapped(column: Any) -> Any:
    """pandas' nullable floats and integers are an array and a mask."""
    is_nullable = hasattr(column, "_mask") and column.dtype.kind in "fiu"
    return np.ma.MaskedArray(column._data, column._mask) if is_nullable else column


def row_identity(value: Any) -> Any:
    """The object that an index shares with its views, as pandas' `Index.is_` tests it."""
    frame = _frame_of(value)
    index = value if frame is None else frame.index
    return getattr(index, "_id", None) if is_pandas(type(index)) else None


def _is_index(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("pandas"), "Index", ()))


def float_labels(value: Any) -> list[HostArray]:
    """The labels of a table's rows and columns, or those of an index, where they are floats."""
    axes = [value] if _is_index(value) else []
    if (frame := _frame_of(value)) is not None:
        axes = frame._mgr.axes
    return [each._values for each in axes if isinstance(each.dtype, np.dtype) and each.dtype.kind == "f"]


def as_numbers(value: Any) -> Any:
    """An index of floats, a DataArray or a quantity of Pint's as its array, and anything else as it is."""
    if package_of(type(value)) == "pint":
        return getattr(value, "_magnitude", value)
    if (grids := grids_of(value)) and grids[0].owner is value and grids[0].name is None:
        return grids[0].values
    return next(iter(float_labels(value)), value) if _is_index(value) else value


def parts(value: Any) -> Iterable[Any]:
    if isinstance(value, np.flatiter):
        return [value.base]
    if isinstance(value, functools.partial):
        return [
            value.func.__self__ if isinstance(value.func, MethodType) else None,
            value.args,
            value.keywords,
        ]
    if isinstance(value, _COLLECTIONS):
        items: Iterable[Any] = value
        return items
    if is_pandas(type(value)):
        frame = _frame_of(value)
        blocks = [] if frame is None else [_unwrapped(block.values) for block in frame._mgr.blocks]
        return [row_identity(value), *blocks, *float_labels(value)]
    if is_xarray(type(value)):
        return [grid.values for grid in grids_of(value)]
    if shows_its_fields(type(value)):
        return list(_fields(value).values())
    # The attributes that hold a library's results. A float that stands alone is as often a setting.
    fields = _fields(value)
    if package_of(type(value)) == "statsmodels" and "_results" in fields:
        fields = _fields(fields["_results"])
    if package_of(type(value)) == "astropy" and isinstance(fields.get("columns"), dict):
        return list(fields["columns"].values())
    if package_of(type(value)) == "astropy" and "_instance" in fields:  # What `table.write` is.
        return [fields["_instance"]]
    return [
        each
        for name, each in fields.items()
        if isinstance(each, np.ndarray | np.generic) or (isinstance(each, list) and str(name).endswith("_"))
    ]


class Table(NamedTuple):
    """A Series or a DataFrame as it is now. It does not hold the object, which would make pandas copy."""

    index: Any
    labels: list[Any]
    columns: list[Any]
    is_series: bool

    @property
    def by_label(self) -> dict[Any, Any]:
        return dict(zip(self.labels, self.columns, strict=True))

    @staticmethod
    def of(value: Any) -> Table | None:
        if (frame := _frame_of(value)) is None:
            return None
        if frame.ndim == 1:
            return Table(frame.index, [frame.name], [_unwrapped(frame._values)], True)
        return Table(
            frame.index, list(frame.columns), list(map(_unwrapped, frame._iter_column_arrays())), False
        )


class Grid(NamedTuple):
    """A DataArray, or one variable of a Dataset, which then has a name."""

    owner: Any
    name: Any
    variable: Any

    @property
    def values(self) -> HostArray | None:
        """None while they lie in a file, or are Dask's."""
        data = self.variable._data
        return data if isinstance(data, np.ndarray) else None

    @property
    def array(self) -> Any:
        return self.owner if self.name is None else self.owner[self.name]

    def rows_for(self, other: Grid, dimension: Any) -> HostArray | slice | None:
        """Where its elements for the other's labels are. None if it lacks some."""
        ours, theirs = (getattr(each.owner, "indexes", {}).get(dimension) for each in (self, other))
        if dimension not in other.variable.dims:
            return None
        if ours is None or theirs is None or ours.equals(theirs):
            return np.s_[:] if self.variable.sizes[dimension] == other.variable.sizes[dimension] else None
        is_comparable = ours.is_unique and ours.nlevels == theirs.nlevels
        rows: HostArray = ours.get_indexer(theirs) if is_comparable else np.array([-1])
        return rows if (rows >= 0).all() else None

    def has_layout_of(self, other: Grid) -> bool:
        names = self.variable.dims
        return names == other.variable.dims and all(
            isinstance(self.rows_for(other, each), slice) for each in names
        )


def grids_of(value: Any) -> list[Grid]:
    """Those that it is or holds, or that it groups, weights or indexes."""
    if not is_xarray(type(value)):
        return []
    xarray = sys.modules["xarray"]
    if isinstance(value, xarray.Dataset):
        return [Grid(value, name, value.variables[name]) for name in value.data_vars]
    if isinstance(value, xarray.DataArray | xarray.Variable):
        return [Grid(value, None, getattr(value, "variable", value))]
    held = (getattr(value, name, None) for name in ("obj", "_original_obj", "data_array", "dataset"))
    return [grid for each in held for grid in grids_of(each)]


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fcbiu"


def is_shared(value: Any) -> bool:
    """Whether it is one of the numbers that the whole program shares, and that can have no record."""
    return value is np.nan or value is np.inf or value is math.nan or value is math.inf


def is_inexact(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fc"
    return isinstance(value, float | complex | np.inexact)


def plain(value: Any) -> HostArray:
    """As an array of the base class, with zeros for what a mask hides."""
    return np.asarray(value.filled(0) if isinstance(value, np.ma.MaskedArray) else value)


def leaves(value: Any, opens: str = "results", depth: int = 0) -> Iterator[Any]:
    """Its arrays and numbers, and its objects of other kinds.

    `opens` is "shown" for the objects whose text shows their fields, "results" for libraries' too, or "all".
    """
    if isinstance(value, int | str | bytes | slice | None):
        return
    inner: Any = ()
    if isinstance(value, np.ndarray) and value.dtype.names:
        inner = [value[name] for name in value.dtype.names]
    elif holds_objects(value):
        inner = value.flat
    elif isinstance(value, np.ndarray) or is_number(value):
        yield value
    elif isinstance(value, dict):
        inner = [*dict.values(value), *(key for key in dict.keys(value) if isinstance(key, float))]
    elif isinstance(value, (list, tuple, *_COLLECTIONS)):
        inner = value
    elif (table := Table.of(value)) is not None:
        inner = [column for column in table.columns if is_numeric(column) or holds_objects(column)]
        inner += float_labels(value)
    elif is_xarray(type(value)):
        inner = parts(value)
    elif labels := float_labels(value):
        inner = labels
    else:
        yield value
        if opens == "all" and isinstance(
            getattr(value, "__self__", None) if isinstance(value, _METHODS) else None, np.ndarray
        ):
            inner = [value.__self__]
        elif opens == "all" and not callable(value) and not isinstance(value, type(sys)):
            inner = _fields(value).values()
        elif shows_its_fields(type(value)) or (opens == "results" and has_parts(type(value))):
            inner = parts(value)
    for each in inner if depth < _DEEPEST else ():
        yield from leaves(each, opens, depth + 1)
