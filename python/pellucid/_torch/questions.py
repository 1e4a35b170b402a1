"""Notices when a program asks about a NaN that it has read into Python, as with `math.isfinite(loss.item())`.

The functions are replaced only from such a read until the recording ends, so a healthy run never meets this.
"""

import dis
import functools
import linecache
import math
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import CodeType, FrameType
from typing import Any

import numpy as np

from .patches import patch

_ASKING = {
    math: "isnan isinf isfinite",
    np: """isnan isinf isfinite nan_to_num nanmean nansum nanmax nanmin nanmedian nanstd nanvar nanargmax
        nanargmin""",
}
#: These ask for their own reasons, as when they print a value. The program has asked nothing.
_INCIDENTAL = ("pellucid", "torch", "numpy", "pandas")
_SHOWING = ("print", "str", "repr", "format", "debug", "info", "warning", "error", "add_scalar")
_ASKING_IN_PANDAS = ("isna", "isnull", "notna", "notnull", "dropna", "fillna")
_LINES_TO_ASK = 10
_is_finite = np.isfinite
#: It is told whether the answer was a NaN rather than an Inf, what was asked about, and by whom.
OnQuestion = Callable[[bool, Any, FrameType], None]
#: Each says whether a value's NaNs are known to be from NumPy's work or from data, and so from no tensor.
other_sources: list[Callable[[Any], bool]] = []


def _floats_in(value: Any) -> Any:
    """Those that may have come out of a tensor."""
    if isinstance(value, float | list | tuple):
        items = [value] if isinstance(value, float) else value
        return [each for each in items if each is not np.nan and each is not math.nan]
    if hasattr(type(value), "select_dtypes"):
        return value.select_dtypes("floating")
    return value if isinstance(value, np.floating | np.ndarray) or hasattr(type(value), "iloc") else ()


def _hear(name: str, value: Any, on_question: OnQuestion) -> None:
    """The caller is a function that stands in for `name`."""
    asker = sys._getframe(2)
    if str(asker.f_globals.get("__name__")).partition(".")[0] in _INCIDENTAL:
        return
    values = np.asarray(floats := _floats_in(value))
    if values.dtype.kind != "f" or _is_finite(values).all() or any(knows(value) for knows in other_sources):
        return
    on_question(name != "isinf" and bool((values != values).any()), floats, asker)


class _Listener:
    def __init__(self, function: Callable[..., Any], on_question: OnQuestion) -> None:
        self._function, self._on_question = function, on_question

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        result = self._function(*arguments, **keywords)
        _hear(self._function.__name__, arguments[0] if arguments else None, self._on_question)
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


def _listening(method: Callable[..., Any], on_question: OnQuestion) -> Callable[..., Any]:
    @functools.wraps(method)
    def listener(value: Any, /, *arguments: Any, **keywords: Any) -> Any:
        _hear(method.__name__, value, on_question)
        return method(value, *arguments, **keywords)

    return listener


@functools.lru_cache(256)
def _asking_lines(code: CodeType, before: int, is_nan: bool) -> set[int | None]:
    names = set(_ASKING[np].split()) - ({"isinf"} if is_nan else set())
    loads = (
        each
        for each in dis.get_instructions(code)
        if each.opname.startswith("LOAD_") and isinstance(each.argval, str) and each.offset < before
    )
    return {each.positions.lineno for each in loads if each.argval in names and each.positions}


@functools.lru_cache(256)
def _is_compared_with_itself(file: str, line: int) -> bool:
    """As in `value = loss.item()` and then `if value != value`, which calls no function."""
    first, *rest = (linecache.getline(file, line + offset) for offset in range(_LINES_TO_ASK))
    assigned = re.match(r"\s*(\w+) *=[^=]", first)
    return bool(assigned and re.search(rf"\b{assigned[1]} *[!=]= *{assigned[1]}\b", "".join(rest)))


@functools.lru_cache(256)
def _is_kept_for_skipping(file: str, line: int) -> bool:
    """As in `scores.append(score.item())`, with `np.nanmean(scores)` anywhere in the file."""
    kept = re.match(r"\s*([\w.]+?)(\[.*\] *= |\.(append|extend)\(| *\+= *\[)", linecache.getline(file, line))
    text = "".join(linecache.getlines(file))
    return bool(kept and re.search(rf"\bnan[a-z_]+\(.*\b{re.escape(kept[1])}\b", text))


@functools.lru_cache(256)
def _is_returned(file: str, line: int) -> bool:
    """As in `return loss.item()`, or in `value = loss.item()` and then `return value`."""
    first, *rest = (linecache.getline(file, line + offset) for offset in range(_LINES_TO_ASK))
    if assigned := re.match(r"\s*(\w+) *\+?=[^=]", first):
        return bool(re.search(rf"\breturn {assigned[1]}\b", "".join(rest)))
    return first.lstrip().startswith("return ")


def is_asking(reader: FrameType, is_nan: bool) -> bool:
    """Whether the line that gets the value names such a function, which it looked up before the read."""
    code, line = reader.f_code, reader.f_lineno
    return (
        line in _asking_lines(code, reader.f_lasti, is_nan)
        or _is_compared_with_itself(code.co_filename, line)
        or (is_nan and _is_kept_for_skipping(code.co_filename, line))
        or bool(_is_returned(code.co_filename, line) and reader.f_back and is_asking(reader.f_back, is_nan))
    )


@functools.lru_cache(256)
def _is_shown_at(code: CodeType, offset: int) -> bool:
    spans: list[tuple[dis.Instruction, Any, Any]] = [
        (each, (at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
        for each in dis.get_instructions(code)
        if (at := each.positions) and None not in at
    ]
    place = max((at for at, (each, _, _) in enumerate(spans) if each.offset <= offset), default=None)
    if place is None:
        return False
    _, start, end = spans[place]

    def callee(first: Any, last: Any) -> Any:
        """Its name is the last that begins where the call does."""
        names = [(stop, each.argval) for each, begin, stop in spans if begin == first and stop < last]
        return max((each for each in names if isinstance(each[1], str)), default=(None, None))[1]

    # The first instruction that takes in the read's result.
    for each, first, last in spans[place:]:
        if each.opname.startswith(("STORE_", "POP_", "RETURN_")):
            break
        if not (first <= start and end <= last):
            continue
        if each.opname.startswith(("FORMAT_", "CONVERT_VALUE")):
            return True
        name = callee(first, last) if each.opname in ("CALL", "CALL_KW") else None
        is_own = (first, last) == (start, end) and name not in (*_SHOWING, *_ASKING[np].split())
        if not is_own and each.opname not in ("PRECALL", "KW_NAMES", "LOAD_CONST"):
            return name in _SHOWING
    return False


def is_showing(reader: FrameType) -> bool:
    """Whether the value that is being read goes straight into text, as in `print(loss.item())`."""
    return _is_shown_at(reader.f_code, reader.f_lasti)


def listen(undo: ExitStack, reader: FrameType, on_question: OnQuestion) -> None:
    """`reader` is the frame that read the value, whose module may have imported the functions by name."""
    for module, names in _ASKING.items():
        for name in names.split():
            function = getattr(module, name)
            listener = _Listener(function, on_question)
            patch(undo, module, name, listener)
            for variable in [key for key, value in reader.f_globals.items() if value is function]:
                reader.f_globals[variable] = listener
                undo.callback(reader.f_globals.__setitem__, variable, function)
    pandas = sys.modules.get("pandas")
    for owner in (pandas, pandas.Series, pandas.DataFrame) if pandas else ():
        for name in filter(functools.partial(hasattr, owner), _ASKING_IN_PANDAS):
            patch(undo, owner, name, _listening(getattr(owner, name), on_question))
