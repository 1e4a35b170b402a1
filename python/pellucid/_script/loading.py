"""Compiles the user's modules with their statements rewritten, and gives other compilers the originals."""

import ast
import collections
import functools
import os
import runpy
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType
from typing import Any

from .._runtime.installed import is_users
from .._torch.patches import when_imported

#: A pass changes a tree in place. It gets a way to put any object into the code, and the file's name.
Pass = Callable[[Any, Callable[[object], ast.expr], str], None]

#: These compile a function from its bytecode, or save that for another machine.
_BYTECODE_READERS = ("numba", "torch._dynamo", "dill", "cloudpickle", "keras")
_OUR_READERS = ("pellucid._runtime", "pellucid._kernel")
#: The rewriters recurse a few times for each level of an expression that Python itself accepts.
_RECURSION_LIMIT = 20_000

#: By the identity of rewritten code: that code, and what gives its original.
_originals: dict[int, tuple[CodeType, Callable[[], CodeType]]] = {}


def _all_code(code: CodeType) -> Iterator[tuple[tuple[str, int, int], CodeType]]:
    """Each with a key that is the same with and without rewriting."""
    seen: collections.Counter[tuple[str, int]] = collections.Counter()
    waiting = [code]
    for each in waiting:
        seen[key := (each.co_qualname, each.co_firstlineno)] += 1
        yield (*key, seen[key]), each
        waiting += [constant for constant in each.co_consts if isinstance(constant, CodeType)]


class Constants:
    """Python compiles only literals, so an object gets a string that stands for it until the code is made."""

    def __init__(self) -> None:
        self._prefix = f"pellucid {os.urandom(8).hex()} "
        self._objects: dict[str, object] = {}

    def add(self, thing: object) -> ast.expr:
        name = f"{self._prefix}{len(self._objects)}"
        self._objects[name] = thing
        # The compiler folds this away, after it would have warned of a call to a string.
        node = ast.IfExp(ast.Constant(True), ast.Constant(name), ast.Constant(None))
        vars(node)["is_ours"] = True
        return node

    def filled(self, code: CodeType) -> CodeType:
        def fill(constant: Any) -> Any:
            if isinstance(constant, CodeType):
                return self.filled(constant)
            return self._objects.get(constant, constant) if isinstance(constant, str) else constant

        return code.replace(co_consts=tuple(map(fill, code.co_consts)))


class Compiler:
    def __init__(self, passes: list[Pass]) -> None:
        self.passes = passes
        self._is_auditing = False

    def compile(self, source: str | bytes, file: str, **options: Any) -> CodeType:
        """`options` go to Python's `compile`."""
        build = functools.partial(compile, filename=file, mode="exec", dont_inherit=True, **options)
        plain = functools.partial(build, source)
        if not is_users(file):
            return plain()
        tree: Any = build(source, flags=ast.PyCF_ONLY_AST)
        if "pellucid" in source if isinstance(source, str) else b"pellucid" in source:
            self.start_auditing()
        return self.rewritten(tree, file, lambda: build(tree), plain)

    def rewritten(
        self, tree: ast.AST, file: str, finish: Callable[[], CodeType], plain: Callable[[], CodeType]
    ) -> CodeType:
        """`finish` compiles the tree once it has been rewritten, and `plain` compiles what it was."""
        constants, limit = Constants(), sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        try:
            for rewrite in self.passes:
                rewrite(tree, constants.add, file)
            ast.fix_missing_locations(tree)
            code = constants.filled(finish())
        finally:
            sys.setrecursionlimit(limit)

        @functools.cache
        def originals() -> dict[Any, CodeType]:
            with warnings.catch_warnings(action="ignore"):  # They have been given.
                return dict(_all_code(plain()))

        for key, each in _all_code(code):
            _originals[id(each)] = each, functools.partial(lambda key: originals()[key], key)
        return code

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Python tells of a read of `__code__` just before it, which leaves time to put the original back."""
        if event != "object.__getattr__" or arguments[1] != "__code__":
            return
        function, reader = arguments[0], sys._getframe().f_back
        while reader is not None and reader.f_globals.get("__name__") in ("inspect", "dis"):
            reader = reader.f_back
        module = str(reader.f_globals.get("__name__")) if reader else ""
        is_read = isinstance(function, FunctionType) and module.startswith(_BYTECODE_READERS + _OUR_READERS)
        if is_read and module.startswith(
            "cloudpickle"
        ):  # joblib's workers are ours, and can run it as it is.
            callers = (frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(reader))
            is_read = not any(str(package).startswith("joblib") for package in callers)
        if is_read and (known := _originals.get(id(function.__code__))):
            function.__code__ = known[1]()

    def start_auditing(self, _: object = None) -> None:
        """A hook cannot be removed, and slows `id` and others, so it waits until it is needed."""
        if not self._is_auditing:
            self._is_auditing = True
            sys.addaudithook(self._audit)

    def install(self) -> None:
        """From now on the user's modules are rewritten. Their `.pyc` files are neither read nor written."""
        cached = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            file = os.fspath(loader.get_filename(name))
            return self.compile(loader.get_data(file), file) if is_users(file) else cached(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
        # For `run_path`, by which a spawned worker also loads the script.
        vars(runpy)["compile"] = lambda source, file, _, **options: self.compile(
            source, os.fspath(file), **options
        )
        for reader in _BYTECODE_READERS:
            when_imported(reader, self.start_auditing)
