"""What the Python code of a numba function tells of the NaNs that it gives."""

import dis
import functools
import itertools
import math
from types import CodeType, FunctionType
from typing import Any

from .values import words

#: They change the sign of a NaN, or make one whose sign bit is clear.
_HIDING = words(
    "abs fabs absolute copysign negative UNARY_NEGATIVE hypot norm linalg conj conjugate asin acos acosh "
    "atanh arcsin arccos arccosh arctanh log log2 log10 log1p gamma fmod remainder pow power **"
)
_NEW_NANS_ARE_SIGNED = math.copysign(1, math.inf - math.inf) < 0


@functools.lru_cache(256)
def _words_in(function: FunctionType) -> frozenset[str]:
    """Its names and instructions, and those of the functions that it calls."""
    found: set[str] = set()
    pending, seen = [(function.__code__, function)], {function}
    while pending:
        code, owner = pending.pop()
        found |= set(code.co_names)
        for last, step in itertools.pairwise(dis.get_instructions(code)):
            is_whole = last.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(last.argval) is int
            found.add("**" if step.argrepr.startswith("**") and not is_whole else step.opname)
        pending += [(each, owner) for each in code.co_consts if isinstance(each, CodeType)]
        for name in code.co_names:
            if (called := _source_of(owner.__globals__.get(name))) is not None and called not in seen:
                seen.add(called)
                pending.append((called.__code__, called))
    return frozenset(found)


def _source_of(function: Any) -> FunctionType | None:
    source = getattr(function, "__dict__", {}).get("py_func")
    return source if isinstance(source, FunctionType) else None


def writes_nans(function: Any) -> bool:
    """As with `np.full(n, np.nan)`."""
    return (source := _source_of(function)) is not None and "nan" in _words_in(source)


def signs_new_nans(function: Any) -> bool:
    """Whether each NaN that its arithmetic makes has the sign bit set."""
    source = _source_of(function)
    return _NEW_NANS_ARE_SIGNED and source is not None and _HIDING.isdisjoint(_words_in(source))
