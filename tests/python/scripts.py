"""Runs a script's text in this process, with and without the checks."""

import contextlib
import io
import linecache
import textwrap
import traceback
import warnings
from typing import NamedTuple

import numpy as np
import pellucid as pel
from pellucid._script.ending import without_our_frames
from pellucid._script.fusion import hooks
from pellucid._script.loading import Compiler
from pellucid._script.session import make_monitor, passes_for

FILE = "/scripts/script.py"


class Run(NamedTuple):
    printed: str
    warned: list
    ending: BaseException | None
    variables: dict
    report: pel.Report | None = None

    @property
    def behaviour(self):
        ending = self.ending and traceback.format_exception(without_our_frames(self.ending))
        return self.printed, self.warned, ending


def source_of(body):
    source = "import numpy as np\n" + textwrap.dedent(body).strip() + "\n"
    linecache.cache[FILE] = len(source), None, source.splitlines(keepends=True), FILE
    return source


def execute(code):
    variables, ending = {"__name__": "__main__"}, None
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(record=True, action="always") as warned,
        np.errstate(all="warn", under="ignore"),
    ):
        try:
            exec(code, variables)
        except (Exception, SystemExit) as error:
            ending = error
    return Run(
        printed.getvalue(),
        [(each.filename, each.lineno, str(each.message)) for each in warned],
        ending,
        variables,
    )


def plain(body):
    return execute(compile(source_of(body), FILE, "exec"))


def checked(body, options="nan-check", device=None, large=2):
    """On a `device`, every array of so many elements counts as large."""
    pel.debug.set(options)
    monitor = make_monitor(device or "cpu", None, device and large)
    try:
        run = execute(Compiler(passes_for(monitor, checks=True)).compile(source_of(body), FILE))
        return run._replace(report=monitor.end(run.ending))
    finally:
        monitor.close()
        hooks.veto = hooks.delegate = None


def line_of(body, mark="# cause"):
    return next(number for number, line in enumerate(source_of(body).splitlines(), 1) if line.endswith(mark))
