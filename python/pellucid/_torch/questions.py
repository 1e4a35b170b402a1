"""Notices when a program asks about a NaN that it has read into Python, as with `math.isfinite(loss.item())`.

The functions are replaced only from such a read until the recording ends, so a healthy run never meets this.
"""

import dis
import functools
import math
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
_is_finite = np.isfinite


class _Listener:
    def __init__(self, function: Callable[..., Any], on_question: Callable[[], None]) -> None:
        self._function, self._on_question = function, on_question

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        result = self._function(*arguments, **keywords)
        value = arguments[0] if arguments else None
        asker = str(sys._getframe(1).f_globals.get("__name__")).partition(".")[0]
        if asker not in _INCIDENTAL and isinstance(value, float | np.floating | np.ndarray | list):
            values = np.asarray(value)
            if values.dtype.kind == "f" and not _is_finite(values).all():
                self._on_question()
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)


@functools.lru_cache(256)
def _asking_lines(code: CodeType) -> set[int | None]:
    names = set(_ASKING[np].split())
    loads = (
        each
        for each in dis.get_instructions(code)
        if each.opname.startswith("LOAD_") and isinstance(each.argval, str)
    )
    return {each.positions.lineno for each in loads if each.argval in names and each.positions}


def is_asking(reader: FrameType) -> bool:
    """Whether the line that read the value names such a function, which it looked up before the read."""
    return reader.f_lineno in _asking_lines(reader.f_code)


def listen(undo: ExitStack, reader: FrameType, on_question: Callable[[], None]) -> None:
    """`reader` is the frame that read the value, whose module may have imported the functions by name."""
    for module, names in _ASKING.items():
        for name in names.split():
            function = getattr(module, name)
            listener = _Listener(function, on_question)
            patch(undo, module, name, listener)
            for variable in [key for key, value in reader.f_globals.items() if value is function]:
                reader.f_globals[variable] = listener
                undo.callback(reader.f_globals.__setitem__, variable, function)
