"""`%load_ext pellucid`: each later cell is run as a script is, and its report is shown under it."""

import ast
import copy
import functools
import sys
from contextlib import ExitStack
from types import CodeType
from typing import Any

from .. import _core
from .._core import Finding, Report
from .._errors import Fault
from .._runtime.options import debug
from .._torch.patches import when_imported
from .._torch.start import Watch
from .ending import gather, summary_of
from .session import Settings, asked_device, start

_loaded: dict[int, ExitStack] = {}


class _Cells:
    def __init__(self, shell: Any, undo: ExitStack) -> None:
        self._shell, self._undo = shell, undo
        self._session = start(Settings(True, asked_device(None)))
        self._watch = Watch()
        self._shown: set[Finding] = set()
        self._reason: str | None = None
        undo.callback(when_imported("torch", lambda _: undo.enter_context(self._watch)))

    def compile(self, plain: Any, source: Any, file: str, *arguments: Any, **keywords: Any) -> CodeType:
        def compiled(tree: Any) -> CodeType:
            code: CodeType = plain(tree, file, *arguments, **keywords)
            return code

        if not isinstance(source, ast.Module | ast.Interactive | ast.Expression):
            return compiled(source)
        compiler, tree = self._session.compiler, copy.deepcopy(source)
        compiler.start_auditing()
        return compiler.rewritten(tree, file, lambda: compiled(tree), lambda: compiled(source))

    def report(self, result: Any) -> None:
        """Of what is new since the last cell."""
        # A watch inside another leaves that running when it ends.
        watch = Watch().__enter__() if self._watch.has_begun else self._watch
        whole, _ = gather(self._session, watch, result and result.error_in_exec)
        ledger = self._session.monitor.ledger
        own = ledger.report()
        ledger.clear()
        self._session.monitor.resume()
        faults, notes = (
            [each for each in found if each not in self._shown] for found in (whole.faults, whole.notes)
        )
        self._shown |= {*faults, *notes} - {*own.faults, *own.notes}
        reason = None if whole.reason == self._reason else whole.reason
        self._reason = whole.reason
        if faults or reason:
            report = Report(device=whole.device, faults=faults, notes=notes, reason=reason)
            self._shell.display_pub.publish({"text/plain": report.text, "text/html": report._repr_html_()})
        elif notes:
            print(summary_of(tuple(notes)), file=sys.stderr)


def _show_briefly(shell: Any, kind: type, fault: Fault, traceback: Any, tb_offset: Any = None) -> None:
    """The report follows, with the line that matters."""
    shell._showtraceback(kind, fault, [f"Fault: {str(fault).partition(chr(10))[0]}"])


def load(shell: Any) -> None:
    undo = _loaded.setdefault(id(shell), ExitStack())
    if not _core.checks_nans():
        debug.set("nan-check")
        undo.callback(debug.set, "nan-check=off")
    cells, compiler = _Cells(shell, undo), shell.compile
    kind = type(compiler)
    plain = functools.partial(kind.__call__, compiler)
    # IPython calls the object, and keeps using its other methods.
    call = {"__call__": staticmethod(functools.partial(cells.compile, plain))}
    compiler.__class__ = type(kind.__name__, (kind,), call)
    undo.callback(setattr, compiler, "__class__", kind)
    shell.events.register("post_run_cell", cells.report)
    undo.callback(shell.events.unregister, "post_run_cell", cells.report)
    if not shell.custom_exceptions:
        shell.set_custom_exc((Fault,), _show_briefly)
        undo.callback(shell.set_custom_exc, (), None)


def unload(shell: Any) -> None:
    _loaded.pop(id(shell)).close()
