"""Rewrites the text that a script gives to `eval` and `exec`. What happens in it is put down to that call."""

import __future__

import ast
import functools
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

from .. import _sites
from .loading import Compiler
from .watch.places import Place
from .watch.rewrite import instrument

#: Rewriting takes far longer than compiling, so a call that is given ever new texts runs the rest unwatched.
_MOST_TEXTS = 64


def _is_data(tree: ast.AST) -> bool:
    return not any(
        isinstance(node, ast.Call | ast.BinOp | ast.Name | ast.Attribute) for node in ast.walk(tree)
    )


class Evaluation:
    """One call of `eval` or `exec` in a script."""

    def __init__(self, place: Place, sees_every_use: bool) -> None:
        self._place, self._sees_every_use = place, sees_every_use
        self._known: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluation, (self._place, self._sees_every_use)

    def __call__(self, function: Any, source: Any) -> Any:
        """Gives what the function is to run in place of `source`."""
        if not (function is eval or function is exec) or not isinstance(source, str | bytes | CodeType):
            return source
        key = source, getattr(source, "co_filename", None)
        if key not in self._known and len(self._known) < _MOST_TEXTS:
            flags = sys._getframe(1).f_code.co_flags & __future__.annotations.compiler_flag
            try:
                self._known[key] = self._rewritten(source, function.__name__, flags)
            except (SyntaxError, ValueError, OSError, RecursionError):
                return source  # The function has its own complaint.
        if (code := self._known.get(key)) is None:
            _sites.monitor().flow.strays.expect(
                unwatched=f"the code that {function.__name__} ran at {self._place}"
            )
        return code or source

    def _rewritten(self, source: str | bytes | CodeType, mode: str, flags: int) -> Any:
        """None for compiled code whose text is not to be had."""
        file, within, text = "<string>", self._place, source
        if isinstance(text, CodeType):
            if not os.path.isfile(file := text.co_filename):
                return None
            text, flags = Path(file).read_bytes(), 0
        elif mode == "eval":
            text = text.lstrip(" \t") if isinstance(text, str) else text.lstrip(b" \t")
        build: Callable[..., Any] = functools.partial(compile, filename=file, mode=mode, dont_inherit=True)
        plain = functools.partial(build, text, flags=flags)
        if isinstance(source, CodeType):
            with warnings.catch_warnings(action="ignore"):  # They have been given.
                if plain() != source:
                    return None
        tree = build(text, flags=flags | ast.PyCF_ONLY_AST)
        if _is_data(tree):
            return source
        rewrite = functools.partial(
            instrument,
            evaluation=Evaluation,
            sees_every_use=self._sees_every_use,
            within=None if isinstance(source, CodeType) else within,
        )
        return Compiler([rewrite]).rewritten(tree, file, lambda: build(tree, flags=flags), plain)
