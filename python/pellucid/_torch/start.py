"""`pel.watch`. Importing this does not import PyTorch."""

import os
import sys
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from .._core import Finding, Report
from .._errors import Error, Fault

if TYPE_CHECKING:
    from .watcher import Watcher

__all__ = ["Watch", "watch"]

_active: list["Watcher"] = []


def has_given_bad_values() -> bool:
    """Whether the script may hold a NaN that came out of a tensor, and that a watch has judged."""
    return bool(_active) and _active[0].has_given_bad_values


def tested_causes(_positions: object) -> list[Finding]:
    """Why a NaN that came out of a tensor is there, if the watch let it pass since the script tested it."""
    return _active[0].tested_causes() if _active else []


def _gave_up(watcher: "Watcher", error: BaseException | None) -> bool:
    if not isinstance(error, SystemExit) or error.code:
        return error is not None and not isinstance(error, Fault | KeyboardInterrupt)
    # A status of 0 is also how a script ends well.
    last = error.__traceback__
    frames = []
    while last is not None:
        frames.append(last.tb_frame)
        last = last.tb_next
    return any(map(watcher.has_asked_near, frames[-2:]))


class Watch:
    """Watches the PyTorch work of a `with` block. Its `report` is whole once the block has ended."""

    __module__ = "pellucid"

    def __init__(self, keeps_calls: bool = False) -> None:
        self._keeps_calls = keeps_calls
        self._watcher: Watcher | None = None
        self._is_inner = False

    @property
    def report(self) -> Report:
        if self._watcher is None:
            raise Error("the watch has not begun: use it in a `with` statement")
        return self._watcher.report()

    def write_reproducer(self, folder: str | os.PathLike[str]) -> Path | None:
        """For the first fault. None if no operator made it, or the watch was not asked to keep operands."""
        return self._watcher.write_reproducer(Path(folder)) if self._watcher else None

    @property
    def read_infs(self) -> dict[tuple[str | None, int | None], str]:
        """By the line that brought it in: where an Inf in data was read, which is no fault of PyTorch's."""
        return self._watcher.read_infs if self._watcher else {}

    @property
    def has_begun(self) -> bool:
        return self._watcher is not None

    def __enter__(self) -> "Watch":
        from .watcher import Watcher

        # Those that a fork inherited have stopped.
        _active[:] = [each for each in _active if each.process == os.getpid()]
        self._is_inner = bool(_active)
        if not _active:
            watcher = Watcher(self._keeps_calls, watch)
            watcher.start()
            _active.append(watcher)
        self._watcher = _active[0]
        return self

    def end(self, error: BaseException | None) -> Report:
        """Gives what has not been printed."""
        assert self._watcher is not None
        try:
            self._watcher.finish(_gave_up(self._watcher, error))
        finally:
            if not self._is_inner:
                _active.pop().close()
        return self._watcher.report(only_unprinted=True)

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        unprinted = self.end(error)
        if isinstance(error, Fault):
            return
        if isinstance(error, Exception) and self.report.faults:
            error.add_note(f"\n{self.report}")
        elif unprinted.faults:
            print(unprinted, file=sys.stderr)


def watch(*, reproducer: bool = False) -> Watch:
    """`with pel.watch() as session:` finds the cause of a NaN in the PyTorch work inside.

    An optimizer's step that would apply bad gradients raises a `Fault`. Other faults are printed, and are
    in `session.report`. A watch inside another shares its report. With `reproducer`, the operands of each
    birth are kept for `session.write_reproducer`.
    """
    return Watch(reproducer)
