"""Gathers what a script's run found, and says it."""

import os
import sys
import traceback
from types import TracebackType

from .._core import Finding, Report
from .._errors import Fault
from .._runtime.evaluation import inspect, stats
from .._runtime.installed import OWN_FOLDERS
from .._runtime.reports import merged
from .._torch.start import Watch
from .session import Session

_MOST_NOTES = 3


def gather(session: Session, watch: Watch, ending: BaseException | None) -> tuple[Report, Report]:
    """The whole report, and the part of it that has not been printed."""
    reports, unprinted = [], []
    if watch.has_begun:
        unprinted.append(watch.end(ending))
        reports.append(watch.report)
    for report in session.workers.reports():
        session.monitor.ledger.add(report)
    came_with_data = any(fault.source for report in reports for fault in report.faults[:1])
    session.monitor.blame_handed_over(watch.read_infs)
    own = session.monitor.end(ending, came_with_data)
    is_known = isinstance(ending, Fault) and (ending.cause.summary is not None or ending.cause in own.faults)
    rest = [ending.report] if isinstance(ending, Fault) and not is_known else []
    if not rest and (stats().launches or not watch.has_begun):
        rest = [inspect()]
    # Data that NumPy spoiled is the root of what it does to a model.
    is_first = own.faults or not reports
    return (
        merged(own, *reports, *rest) if is_first else merged(*reports, own, *rest),
        merged(own, *unprinted, *rest) if is_first else merged(*unprinted, own, *rest),
    )


def without_our_frames(error: BaseException) -> BaseException:
    """The traceback as it would be under `python` alone."""
    frames, last = [], error.__traceback__
    while last is not None:
        frames.append(last)
        last = last.tb_next
    kept = None
    for at, frame in reversed(list(enumerate(frames))):
        scope = frame.tb_frame.f_globals
        is_import = isinstance(error, SyntaxError) and scope.get("__name__", "").startswith("importlib._")
        if not is_import and not scope.get("__name__", "").startswith("pellucid._script") and at:
            kept = TracebackType(kept, frame.tb_frame, frame.tb_lasti, frame.tb_lineno)
    return error.with_traceback(kept)


def _print_raised_at(fault: Fault) -> None:
    frames = traceback.extract_tb(without_our_frames(fault).__traceback__)
    shown = [frame for frame in frames if not frame.filename.startswith((*OWN_FOLDERS, "<frozen"))]
    # The way from `optimizer.step()` to our hook, or from an array to its text.
    while shown and any(f"/{package}/" in shown[-1].filename for package in ("torch", "numpy")):
        shown.pop()
    if shown:
        print(
            "Raised at (most recent call last):",
            "".join(traceback.format_list(shown)),
            sep="\n",
            file=sys.stderr,
        )


def _line_of(note: Finding) -> str:
    headline = note.text.partition("\n")[0].removeprefix("note: ")
    return f"  {os.path.basename(note.file or '')}:{note.line}: {headline}" if note.file else f"  {headline}"


def summary_of(notes: tuple[Finding, ...]) -> str:
    lines = ["pellucid: these made a NaN or an Inf that was not printed or saved, and decided nothing:"]
    lines += map(_line_of, notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        lines.append(f"  and {len(notes) - _MOST_NOTES} more, which --json and --html show")
    return "\n".join(lines)


def tell(report: Report, unprinted: Report, ending: BaseException | None, is_brief: bool) -> None:
    """With `is_brief`, it prints only what Python itself would."""
    sys.stdout.flush()
    if isinstance(ending, Fault):
        if not is_brief and unprinted.faults:
            _print_raised_at(ending)
    elif ending is not None and not isinstance(ending, SystemExit):
        sys.excepthook(type(ending), without_our_frames(ending), ending.__traceback__)
    if is_brief:
        return
    if unprinted.faults or report.verdict == "unknown":
        shown = unprinted if unprinted.faults else report
        # The notes of NumPy's work are mostly the fault's own later steps.
        notes = [note for note in shown.notes if not note.operand_names or not shown.faults]
        print(
            Report(device=shown.device, faults=shown.faults, notes=notes, reason=shown.reason),
            file=sys.stderr,
        )
    elif report.faults and not isinstance(ending, Fault):
        first = report.faults[0]
        print(
            f"pellucid: {len(report.faults)} fault(s), shown above; the first: {first.summary}",
            file=sys.stderr,
        )
    elif harmless := tuple(note for note in report.notes if note.phase is None and not report.faults):
        print(summary_of(harmless), file=sys.stderr)
