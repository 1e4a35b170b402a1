"""What each function of a library does with a NaN or an Inf."""

from __future__ import annotations

import enum
import functools
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.installed import is_users
from .records import EVERYWHERE, GAPS, UNRECORDED, WHERE_BAD
from .values import DRAWING, FOREIGN, is_pandas, is_users_class, package_of, words


class Kind(enum.IntEnum):
    """When a site tells the monitor of a call. `watched.hpp` explains each, and the fields of a role."""

    IGNORED = 0
    MOVES = 1
    SCANNED = 2
    SETS_FLAGS = 3
    REACHES_FAR = 4
    ASKS = 5


class Habit(enum.IntEnum):
    USUAL = 0
    SHOWS = 1
    DECIDES = 2
    ORDERS = 3
    SEARCHES = 4
    TESTS_FIRST = 5
    APPLIES = 6
    PICKS = 7


class Role(NamedTuple):
    kind: Kind
    heard_from: int = EVERYWHERE
    needs_nan: bool = False
    inputs: int = 1 << 30
    habit: Habit = Habit.USUAL


class Action(enum.Enum):
    ELEMENTWISE = enum.auto()
    #: The same elements, in another dtype or container.
    CONVERTS = enum.auto()
    #: Called on the elements' numbers, it moves those as it moved the elements.
    MOVES = enum.auto()
    MOVES_IN_PLACE = enum.auto()
    REDUCES = enum.auto()
    MULTIPLIES = enum.auto()
    COMPARES = enum.auto()
    ASKS = enum.auto()
    DECIDES = enum.auto()
    PRINTS = enum.auto()
    SAVES = enum.auto()
    ITERATES = enum.auto()
    ALLOCATES = enum.auto()
    #: It uses only the shape, or only passes objects on.
    NOTHING = enum.auto()
    #: What it is given is no longer NumPy's.
    HANDS_OVER = enum.auto()
    OTHER = enum.auto()


def _table(**names: str) -> dict[str, Action]:
    return {name: Action[action] for action, listed in names.items() for name in listed.split()}


_COMPARISONS = "less less_equal greater greater_equal equal not_equal"
_SPELLING = "__repr__ __str__ __format__ hex"
_NUMPY = _table(
    ELEMENTWISE="clip round around real imag conj angle nan_to_num real_if_close sinc i0 fix",
    CONVERTS="array asarray asanyarray ascontiguousarray asfortranarray asarray_chkfinite astype copy tolist "
    "__copy__ __deepcopy__ float16 float32 float64 longdouble complex64 complex128 int8 int16 int32 int64 "
    "uint8 uint16 uint32 uint64 bool",
    MOVES="where select choose take take_along_axis compress extract concatenate concat stack hstack vstack "
    "dstack column_stack block append insert delete roll tile repeat pad full full_like reshape ravel "
    "flatten transpose swapaxes moveaxis rollaxis squeeze expand_dims atleast_1d atleast_2d atleast_3d flip "
    "fliplr flipud rot90 split array_split hsplit vsplit dsplit diag diagflat diagonal tril triu meshgrid "
    "item broadcast_to broadcast_arrays fftshift ifftshift resize view sliding_window_view as_strided",
    MOVES_IN_PLACE="fill_diagonal put place putmask copyto put_along_axis fill",
    REDUCES="sum prod mean average std var median max min amax amin ptp nansum nanprod nanmean nanstd nanvar "
    "nanmedian nanmax nanmin reduce",
    MULTIPLIES="matmul dot",
    COMPARES=f"{_COMPARISONS} isclose",
    ASKS="isnan isinf isfinite isposinf isneginf",
    DECIDES="argmax argmin argsort sort argpartition partition searchsorted digitize lexsort allclose "
    "array_equal array_equiv count_nonzero nonzero flatnonzero argwhere any all isin in1d histogram "
    "histogram2d histogramdd signbit __lt__ __le__ __gt__ __ge__",
    PRINTS="array2string array_str array_repr format_float_positional format_float_scientific " + _SPELLING,
    SAVES="save savez savez_compressed savetxt tofile tobytes dump",
    ALLOCATES="empty empty_like ndarray",
    NOTHING="zeros ones zeros_like ones_like shape size ndim eye identity arange errstate dtype finfo iinfo "
    "result_type shares_memory may_share_memory isscalar iscomplexobj isrealobj setflags",
)
#: Those of them that may bring in a NaN as a number, or overflow in a cast.
_NUMPY_ENTRIES = words("array asarray astype full full_like where select pad insert append")
_BUILTINS = _table(
    ELEMENTWISE="abs pow round divmod",
    CONVERTS="float complex list tuple dict",
    DECIDES="max min sorted sort any all bool",
    SAVES="bytes bytearray",
    PRINTS="print str repr ascii format format_map " + _SPELLING,
    ITERATES="zip enumerate iter map filter reversed extend",
    OTHER="sum int next",
)
_PANDAS = _table(
    ELEMENTWISE="add sub subtract mul multiply div divide truediv floordiv mod pow "
    "radd rsub rmul rdiv rtruediv",
    COMPARES="lt le gt ge eq ne between",
    DECIDES="isin argsort",
    ASKS="isna isnull notna notnull",
    PRINTS="to_string to_markdown",
    SAVES="to_csv to_excel to_parquet to_pickle to_json to_hdf to_latex to_html to_feather to_sql to_stata",
    CONVERTS="to_numpy tolist to_list astype",
    NOTHING="plot hist boxplot",
)
_XARRAY = _table(ASKS="isnull notnull", CONVERTS="astype item to_numpy", SAVES="to_netcdf to_zarr")
_BISECTING = "bisect bisect_left bisect_right insort insort_left insort_right"
#: A NaN wins these.
PICKING = ("argmax", "argmin")
#: They compare one item with a few of a list.
SEARCHING = words(f"{_BISECTING} heappush heappushpop heapreplace put put_nowait")
_LOGS = "debug info warning error exception critical log"
#: The rest of the standard library only passes objects around.
_STANDARD = {
    **dict.fromkeys(
        ("math", "cmath"),
        _table(ASKS="isnan isinf isfinite", DECIDES="isclose", OTHER="fsum prod dist sumprod"),
    ),
    "operator": _table(DECIDES="lt le gt ge truth not_"),
    "statistics": _table(DECIDES="median median_low median_high quantiles"),
    "heapq": _table(DECIDES="heapify nsmallest nlargest heappush heappushpop heapreplace merge"),
    "bisect": _table(DECIDES=_BISECTING),
    "struct": _table(SAVES="pack pack_into"),
    "array": _table(SAVES="array"),
    "string": _table(PRINTS="substitute safe_substitute"),
    "decimal": _table(PRINTS="Decimal"),
    "fractions": _table(DECIDES="Fraction"),
    "datetime": _table(DECIDES="timedelta"),
    "marshal": _table(SAVES="dump dumps"),
    "pathlib": _table(SAVES="write_bytes"),
    **dict.fromkeys(("gzip", "bz2", "lzma", "zlib", "wave"), _table(SAVES="write writeframes compress")),
    "logging": _table(PRINTS=_LOGS),
    "pprint": _table(PRINTS="pprint pformat pp"),
    "copy": _table(CONVERTS="copy deepcopy"),
    "json": _table(SAVES="dump dumps encode iterencode", OTHER="load loads"),
    "pickle": _table(SAVES="dump dumps", OTHER="load loads"),
    "csv": _table(SAVES="writerow writerows"),
    "io": _table(SAVES="write", OTHER="readinto"),
    "sqlite3": _table(SAVES="execute executemany"),
    "socket": _table(OTHER="recv_into"),
    "itertools": _table(ITERATES="chain product zip_longest pairwise islice accumulate combinations starmap"),
    "functools": _table(OTHER="reduce partial"),
}
#: Their sorts and searches take Python's containers.
ON_OBJECTS = ("builtins", "heapq", "bisect", "queue")
#: Their subscripts read and write files.
FILES = ("h5py", "netCDF4", "zarr", "shelve")
#: pandas' functions whose text may name any variable.
EVALUATING = ("query", "eval")
#: Attributes that lend out an array's memory.
LENDING = ("data", "ctypes", "__array_interface__")
#: Attributes that the results of statsmodels compute or copy when they are read.
ESTIMATES = words("params bse pvalues tvalues fittedvalues resid rsquared rsquared_adj aic bic llf")
#: They call their first argument.
_APPLYING = words(
    "map itertools.starmap functools.reduce numpy.apply_along_axis numpy.fromfunction ThreadPoolExecutor.map "
    "ThreadPoolExecutor.submit"
)
#: SciPy's results of these show nothing of a NaN that went in.
_SCIPYS_DECIDING = words(
    "find_peaks argrelmax argrelmin argrelextrema medfilt medfilt2d median_filter label maximum_position "
    "minimum_position linear_sum_assignment"
)
#: From finite numbers these make no NaN, since they only pick, add and multiply.
_NUMPYS_STEADY = words(
    "diff ediff1d gradient convolve correlate cumsum cumprod cumulative_sum cumulative_prod accumulate "
    "reduceat outer inner vecdot kron cross einsum tensordot multi_dot matrix_power trace dot matmul interp "
    "unique union1d setdiff1d setxor1d trim_zeros percentile quantile nanpercentile nanquantile trapezoid "
    "polyval polymul vander norm cov unwrap bincount linspace"
)
_SCIPYS_STEADY = words(
    "convolve convolve2d correlate correlate2d fftconvolve oaconvolve savgol_filter lfilter filtfilt sosfilt "
    "sosfiltfilt upfirdn decimate resample resample_poly order_filter trapezoid cumulative_trapezoid simpson "
    "cumulative_simpson squareform toeplitz hankel circulant block_diag distance_matrix toarray todense"
)
#: All else in `scipy.ndimage` is steady.
_AVERAGING_LABELS = ("mean", "median", "variance", "standard_deviation", "center_of_mass")
_STEADY_METRICS = ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski")
_COMPUTING = ("statistics", "operator")
_SAVING = ("save", "write", "dump", "imwrite", "imsave", "mmwrite", "create_dataset", "TableWrite")
_PRINTING = ("display", "tabulate", "pprint", "print")


class Callee(NamedTuple):
    #: As a report has it.
    name: str
    #: Its last part.
    word: str
    package: str
    action: Action


LOAD = Callee("subscript", "getitem", "numpy", Action.MOVES)
STORE = Callee("assign", "setitem", "numpy", Action.MOVES_IN_PLACE)


def receiver_of(function: Any) -> Any:
    """What a method is bound to, or an object that is called. None for a function."""
    if isinstance(function, MethodType | BuiltinFunctionType | MethodWrapperType):
        return None if isinstance(function.__self__, ModuleType | type) else function.__self__
    return None if _is_function(function) else function


def _is_function(thing: Any) -> bool:
    kind = type(thing)
    return issubclass(kind, FunctionType | type | np.ufunc) or kind.__name__ in (
        "_ArrayFunctionDispatcher",
        "cython_function_or_method",
        "method_descriptor",
    )


def _public_module(module: str) -> str:
    first, *rest = module.lstrip("_").split(".")
    private = [at for at, part in enumerate(rest) if part.startswith("_") or part == "core"]
    return ".".join([first, *rest[: min(private, default=len(rest))]])


def _action(package: str, module: str, word: str, is_ufunc: bool) -> Action:
    if module in ("numpy.char", "numpy.strings") and word == "mod":
        return Action.PRINTS
    if package == "numpy" and not module.startswith(("numpy.random", "numpy.polynomial")):
        return _NUMPY.get(word, Action.ELEMENTWISE if is_ufunc else Action.OTHER)
    if package == "builtins":
        return _BUILTINS.get(word, Action.NOTHING)
    if package == "pandas":
        return _PANDAS.get(word, Action.OTHER)
    if package == "xarray":
        return Action.NOTHING if module.startswith("xarray.plot") else _XARRAY.get(word, Action.OTHER)
    if package in sys.stdlib_module_names:
        usual = Action.ELEMENTWISE if package in ("math", "cmath") else Action.NOTHING
        return _STANDARD.get(package, {}).get(word, Action.OTHER if package in _COMPUTING else usual)
    if package in DRAWING:
        return Action.NOTHING
    if package == "scipy" and word in _SCIPYS_DECIDING:
        return Action.DECIDES
    if package in FOREIGN:
        return Action.HANDS_OVER
    if word.startswith(_SAVING):
        return Action.SAVES
    return Action.PRINTS if word in _PRINTING else Action.ELEMENTWISE if is_ufunc else Action.OTHER


@functools.lru_cache(4096)
def _described(module: str, owner: str, word: str, is_ufunc: bool) -> Callee:
    module = _public_module(module)
    package = module.partition(".")[0]
    action = _action(package, module, word, is_ufunc)
    if owner == "PriorityQueue" and word in SEARCHING or owner in _COMPARISONS.split() and word == "outer":
        action = Action.DECIDES
    elif owner == "ThreadPoolExecutor" and word in ("map", "submit"):
        action = Action.ITERATES
    if owner and owner not in ("ndarray", "float64", "float32"):
        name = f"{owner}.{word}"
    else:
        is_bare = package == "builtins" or not module or (module == "numpy" and action is not Action.OTHER)
        name = word if is_bare else f"{module}.{word}"
    return Callee("pow" if name == "power" else name, word, package, action)


@functools.cache
def operator(name: str) -> Callee:
    return _described("numpy", "", name, True)


def _is_from_a_string(function: Any) -> bool:
    """`eval`, `exec` or SymPy's `lambdify` made it, so it may not have been rewritten."""
    return isinstance(function, FunctionType) and function.__code__.co_filename.startswith(
        ("<string>", "<lambdifygenerated")
    )


def described(function: Any) -> Callee:
    if _is_from_a_string(function):
        return Callee(function.__name__, function.__name__, "", Action.OTHER)
    if isinstance(function, np.ufunc):
        is_numpys = getattr(np, function.__name__, None) is function
        return _described("numpy" if is_numpys else "", "", function.__name__, function.signature is None)
    if isinstance(function, functools.partial):
        inner = described(function.func)
        is_harm = (
            inner.action in (Action.PRINTS, Action.SAVES, Action.DECIDES)
            and inner.package not in ON_OBJECTS[1:]
        )
        return (
            inner if is_harm and not is_users_callable(function.func) else inner._replace(action=Action.OTHER)
        )
    receiver = receiver_of(function)
    if receiver is None:
        definer = getattr(function, "__objclass__", function)
        return _described(
            str(getattr(definer, "__module__", None) or "builtins"), "", function.__name__, False
        )
    kind = type(receiver)
    if isinstance(receiver, np.ufunc):
        return _described("numpy", receiver.__name__, function.__name__, False)
    if receiver is function:
        wrapped = getattr(function, "py_func", None) or getattr(function, "pyfunc", None)
        word = getattr(wrapped, "__name__", kind.__name__)
        callee = _described(kind.__module__, "", word, False)
        return callee._replace(name=word, action=Action.OTHER) if wrapped else callee
    library = next((base for base in kind.__mro__ if not is_users_class(base)), kind)
    module = "pandas" if is_pandas(kind) else getattr(function, "__module__", None) or library.__module__
    return _described(module, kind.__name__, getattr(function, "__name__", "call"), False)


def makes_no_nan(callee: Callee, given: list[Any]) -> bool:
    if callee.package != "scipy":
        return callee.package == "numpy" and callee.word in _NUMPYS_STEADY
    if callee.word in ("cdist", "pdist"):
        return all(each in _STEADY_METRICS for each in given if isinstance(each, str) or callable(each))
    is_filter = callee.name.startswith("scipy.ndimage.") and callee.word not in _AVERAGING_LABELS
    return is_filter or callee.word in _SCIPYS_STEADY


def is_misled_by_gaps(callee: Callee) -> bool:
    """Whether missing data gives it a wrong answer that shows no NaN."""
    return callee.action is Action.DECIDES and (callee.word in PICKING or callee.package == "statistics")


def _minds_gaps(callee: Callee) -> bool:
    return is_misled_by_gaps(callee) or callee.name == "argsort"


def is_users_callable(function: Any) -> bool:
    if _is_from_a_string(function):
        return False
    function = function.__func__ if isinstance(function, MethodType) else function
    if isinstance(function, FunctionType):
        return is_users(function.__code__.co_filename)
    return is_users_class(function if isinstance(function, type) else type(function))


def _kind_of(function: Any, callee: Callee) -> Kind:
    if callee.action is Action.ASKS:
        return Kind.ASKS
    if callee.action is Action.NOTHING:
        return Kind.IGNORED
    if callee.word == "writerows" or _minds_gaps(callee):  # They may be given what has no record.
        return Kind.SCANNED
    if callee.action in (Action.SAVES, Action.ALLOCATES) or callee.word == "deepcopy":
        return Kind.REACHES_FAR
    if callee.package == "numpy" and callee.action is not Action.OTHER:
        if isinstance(function, np.ufunc) and callee.action is Action.ELEMENTWISE:
            return Kind.SETS_FLAGS
        if callee.word in _NUMPY_ENTRIES or callee.word.startswith("float"):
            return Kind.SCANNED
    if callee.name.endswith(".at"):
        return Kind.SETS_FLAGS
    if callee.action is Action.DECIDES and callee.package in ON_OBJECTS:  # Its `key` may give birth.
        return Kind.MOVES if callee.word in (*SEARCHING, "bool") else Kind.SCANNED
    computes = callee.action in (Action.ELEMENTWISE, Action.REDUCES, Action.MULTIPLIES, Action.OTHER)
    return Kind.SCANNED if computes and callee.word != "next" else Kind.MOVES


def _habit_of(callee: Callee) -> Habit:
    if callee.action is Action.DECIDES and callee.package in ON_OBJECTS:
        return Habit.SEARCHES if callee.word in SEARCHING else Habit.ORDERS
    if _minds_gaps(callee):
        return Habit.PICKS
    if callee.action in (Action.PRINTS, Action.SAVES, Action.DECIDES):
        return Habit.DECIDES if callee.action is Action.DECIDES else Habit.SHOWS
    if callee.name in _APPLYING:
        return Habit.APPLIES
    return Habit.TESTS_FIRST if callee.name == "where" else Habit.USUAL


def role_of(function: Any) -> Role:
    if not callable(function) or is_users_callable(function):
        return Role(Kind.IGNORED)
    if isinstance(function, functools.partial):  # All of them share a role.
        return Role(Kind.SCANNED, WHERE_BAD)
    callee = described(function)
    return _plain_role(function, callee)._replace(habit=_habit_of(callee))


def _plain_role(function: Any, callee: Callee) -> Role:
    kind, action = _kind_of(function, callee), callee.action
    if action is Action.MOVES_IN_PLACE or callee.word == "at":
        return Role(kind, inputs=-1)
    if isinstance(function, np.ufunc):
        compares = action in (Action.COMPARES, Action.DECIDES) or callee.word.startswith("logical_")
        is_heard = compares or callee.word == "divide"
        return Role(kind, WHERE_BAD if is_heard else EVERYWHERE, is_heard, function.nin)
    if callee.package == "pandas" and callee.word in EVALUATING:
        return Role(kind, UNRECORDED)
    if action is Action.COMPARES:
        return Role(kind, WHERE_BAD, True)
    if action is Action.DECIDES:
        is_position = _minds_gaps(callee)
        return Role(kind, GAPS if is_position else WHERE_BAD, is_position or callee.package in ON_OBJECTS)
    is_copy = callee.name in ("copy", "float")
    if is_copy or action in (
        Action.ELEMENTWISE,
        Action.REDUCES,
        Action.MULTIPLIES,
        Action.MOVES,
        Action.ASKS,
    ):
        return Role(kind)
    return Role(kind, GAPS if action in (Action.PRINTS, Action.CONVERTS) else WHERE_BAD)


def kind_of_items(kind: type) -> Kind:
    if issubclass(kind, np.ndarray | np.flatiter) or is_pandas(kind):
        return Kind.MOVES
    package = package_of(kind)
    if package == "numpy" or package in FILES:  # `NpzFile`, and builders such as `r_`.
        return Kind.SCANNED
    is_other = package in sys.stdlib_module_names or package in DRAWING or package in FOREIGN
    return Kind.IGNORED if is_other or is_users_class(kind) else Kind.MOVES
