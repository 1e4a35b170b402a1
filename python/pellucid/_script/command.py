"""The command: its arguments, and how the script's end is reported."""

import argparse
import functools
import importlib.util
import json
import os
import runpy
import sys
import threading
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from .. import _core
from .._core import Report
from .._errors import Error
from .._runtime.evaluation import set_device, synchronize
from .._torch.patches import when_imported
from .._torch.start import Watch
from .ending import gather, tell
from .session import Session, Settings, asked_device, start, wants_checks

CLEAN, FAILED, UNKNOWN, COULD_NOT_RUN, INTERRUPTED = 0, 1, 2, 2, 130


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m pellucid", description="Runs an unchanged PyTorch or NumPy script."
    )
    parser.add_argument(
        "--debug", action="append", default=[], metavar="OPTIONS", help="debug options, such as nan-check"
    )
    parser.add_argument("--device", help="where large NumPy arrays are computed: cpu, cuda[:N] or vulkan[:N]")
    parser.add_argument(
        "--json",
        action="store_true",
        help="print the report as JSON, and the script's output on standard error",
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="write the report as a page")
    parser.add_argument(
        "--repro", type=Path, metavar="DIR", help="write a few lines of PyTorch that make the fault again"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="the script is a module's name")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    return parser.parse_args()


def prepare(options: argparse.Namespace) -> Session:
    """Raises if the script cannot be run."""
    for settings in options.debug:
        _core.set_options("--debug", settings)
    _core.options()
    if options.device:
        set_device(options.device)
    if options.html:
        options.html = in_this_process(options.html)
        options.html.open("a").close()
    options.repro = options.repro and in_this_process(options.repro)
    sys.argv = [options.script, *options.arguments]
    source = b""
    if not options.is_module:
        if options.script.endswith(".ipynb"):
            advice = "to check it, run `%load_ext pellucid` in its first cell"
            raise ValueError(f"{options.script} is a notebook; {advice}")
        options.script = os.path.abspath(options.script)
        source = Path(options.script).read_bytes()
        sys.path[0] = os.path.dirname(os.path.realpath(options.script))
    elif importlib.util.find_spec(options.script.partition(".")[0]) is None:
        raise ValueError(f"there is no module named {options.script}")
    # A script that imports Pellucid may turn a check on itself.
    return start(Settings(wants_checks() or b"import pellucid" in source, asked_device(options.device)))


def in_this_process(path: Path) -> Path:
    """The script may change its folder, and each rank of a job has files of its own."""
    is_job = os.environ.get("WORLD_SIZE", "1") != "1" and "RANK" in os.environ
    return (path.with_stem(f"{path.stem}.rank{os.environ['RANK']}") if is_job else path).absolute()


def run(options: argparse.Namespace, session: Session) -> BaseException | None:
    """Gives what ended the script. Its variables stay, as they do in Python until the process ends."""
    script = sys.modules["__main__"] = ModuleType("__main__")
    vars(script).update(__builtins__=sys.modules["builtins"])
    if sys.version_info < (3, 14):
        vars(script).update(__annotations__={})
    ending: BaseException | None = None
    try:
        try:
            if options.is_module:
                runpy._run_module_as_main(options.script)  # type: ignore[attr-defined]
            else:
                loader = SourceFileLoader("__main__", options.script)
                vars(script).update(__file__=options.script, __loader__=loader)
                if sys.version_info < (3, 15):
                    vars(script).update(__cached__=None)
                exec(session.compiler.compile(loader.get_data(options.script), options.script), vars(script))
        except SystemExit as request:
            ending = request
        # Python would wait for the script's threads and processes after the report.
        threading._shutdown()  # type: ignore[attr-defined]
        if (processes := sys.modules.get("multiprocessing.util")) is not None:
            processes._exit_function()
        synchronize()
    except BaseException as error:
        ending = error
    return ending


def write_files(options: argparse.Namespace, report: Report, watch: Watch) -> None:
    if options.html:
        options.html.write_text(report.html, encoding="utf-8", errors="backslashreplace")
    if options.repro:
        script = watch.write_reproducer(options.repro)
        outcome = (
            f"{script} makes the fault again"
            if script
            else "no PyTorch operator made a fault, so no reproducer was written"
        )
        print(f"notice: {outcome}", file=sys.stderr)


def divert_output() -> Callable[[str], None]:
    """Sends all that the script and its children print to standard error. Gives a way to the real output."""
    real = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return functools.partial(print, file=real, flush=True)


def conclude(
    options: argparse.Namespace,
    session: Session,
    watch: Watch,
    ending: BaseException | None,
    output: Callable[[str], None] | None,
) -> Any:
    """Gives the exit status."""
    report, unprinted = gather(session, watch, ending)
    session.workers.close()
    tell(report, unprinted, ending, is_brief=output is not None)
    if output is not None:
        output(report.json)
    try:
        write_files(options, report, watch)
    except OSError as error:
        print(f"pellucid: {error}", file=sys.stderr)
        return COULD_NOT_RUN
    if isinstance(ending, KeyboardInterrupt):
        return INTERRUPTED
    status = ending.code if isinstance(ending, SystemExit) else FAILED if ending else CLEAN
    if status and report.verdict == "fault" and not isinstance(status, str):
        return FAILED
    return status or {"clean": CLEAN, "fault": FAILED, "unknown": UNKNOWN}[report.verdict]


def main() -> Any:
    options = parse_arguments()
    try:
        session = prepare(options)
    except (OSError, ValueError, Error) as error:
        print(f"pellucid: {error}", file=sys.stderr)
        if options.json:
            print(
                json.dumps(json.loads(Report().json) | {"verdict": None, "device": None, "error": str(error)})
            )
        return COULD_NOT_RUN

    watch = Watch(keeps_calls=bool(options.repro))
    if _core.checks_nans():
        when_imported("torch", lambda _: watch.__enter__())
    output = divert_output() if options.json else None
    process, exit_at_once = os.getpid(), os._exit

    def conclude_and_exit(status: int) -> NoReturn:
        os._exit = exit_at_once
        if os.getpid() == process:
            status = conclude(options, session, watch, SystemExit(status), output)
        exit_at_once(status)

    os._exit = conclude_and_exit
    ending = run(options, session)
    if os.getpid() != process:  # A forked child has run on to the script's end.
        raise ending or SystemExit
    os._exit = exit_at_once
    return conclude(options, session, watch, ending, output)
