"""The NaNs and Infs that the script's functions return to a library, and whether that got over them."""

from __future__ import annotations

import math
import re
from collections import deque
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np

from ... import _sites
from ..._runtime.installed import is_users
from .births import Origins
from .callees import Action
from .events import Event, Operand
from .records import HAS_NAN, Records
from .values import leaves

#: They use what a function returns to choose their next step.
_SOLVERS = (
    "scipy.optimize",
    "scipy.integrate",
    "scipy.odr",
    "lmfit",
    "iminuit",
    "emcee",
    "nlopt",
    "cma",
    "sklearn.model_selection._search",
)
#: A solver that fails has tried this many other points at most since the value that defeated it.
_LAST_TRIES = 20
_OUT_OF_TRIES = re.compile("maximum|limit", re.IGNORECASE)


@dataclass
class Run:
    """Calls of one function in a row, each of which returned a bad value."""

    site: _sites.Site
    #: The frame and the instruction of a call from the script's own code. None for a library's.
    caller: tuple[int, int] | None
    origins: Origins
    tick: int
    count: int
    has_nan: bool
    length: int = 1

    @property
    def calls_since(self) -> int:
        return self.site.count - self.count

    @property
    def operands(self) -> list[Operand]:
        return [Operand(np.array(each), self.origins, None, None) for each in (math.nan, math.inf)]


def _is_from_a_gap(origins: Origins) -> bool:
    return all(trail.birth.source is not None for trail in origins.trails.values())


def _is_from_a_series(origins: Origins) -> bool:
    return all(str(trail.birth.op).startswith("Series.") for trail in origins.trails.values())


def first_returned(event: Event, runs: list[Run]) -> list[Operand]:
    """Not what comes of missing data, since the library's own result tells whether that has spread."""
    if runs and any(each.has_gaps for each in event.all_operands()):
        runs = [run for run in runs if not _is_from_a_gap(run.origins)]
    if type(event.receiver).__name__.endswith("Resampler"):  # The mean of a period with no rows is missing.
        runs = [run for run in runs if not _is_from_a_series(run.origins)]
    return runs[0].operands if runs else []


def _call_in(frame: FrameType) -> tuple[int, int]:
    return id(frame), frame.f_lasti


class Callbacks:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._runs: deque[Run] = deque(maxlen=256)
        self._latest: dict[tuple[_sites.Site, Any], Run] = {}
        self._suspect: tuple[Origins, int] | None = None

    def returned(self, site: _sites.Site, value: Any, caller: FrameType | None) -> None:
        """A library in C calls from no frame of its own, so a caller in the script may yet be one."""
        if caller is None or not _sites.contents(value):
            return
        found = [
            origins.oldest() for leaf in leaves(value, "shown") if (origins := self._records.origins(leaf))
        ]
        if not found:
            return
        call = _call_in(caller) if is_users(caller.f_code.co_filename) else None
        run = self._latest.get((site, call))
        oldest = max(found, key=lambda each: (not _is_from_a_gap(each), int(each.numbers)))
        if run is not None and run.calls_since == 1 and _is_from_a_gap(run.origins) == _is_from_a_gap(oldest):
            run.count, run.length, run.tick = site.count, run.length + 1, _sites.ticks()
            return
        if len(self._latest) > 1024:
            self._latest.clear()
        run = Run(
            site,
            call,
            oldest,
            _sites.ticks(),
            site.count,
            bool(_sites.contents(value) & HAS_NAN),
        )
        if run.has_nan and str(caller.f_globals.get("__name__")).startswith(_SOLVERS):
            self.suspect(run.origins, run.tick - 1)
        self._latest[site, call] = run
        self._runs.append(run)

    def suspect(self, origins: Origins, tick: int) -> None:
        """Until the call that is under way at that tick ends, a NaN without a record is this one."""
        if self._suspect is None:
            self._suspect = origins, tick
            _sites.set_suspect(True)

    def adopt(self, value: Any) -> None:
        if self._suspect is not None and value is not np.nan and value is not math.nan:
            number, trails = self._suspect[0]
            self._records.keep(value, Origins(np.where(np.isnan(value), number, 0), trails))

    def take(self, began: int, frame: FrameType) -> list[Run]:
        """Those of the library's call that `frame` made at that tick, in order."""
        if self._suspect is not None and began <= self._suspect[1]:
            self._suspect = None
            _sites.set_suspect(False)
        runs = [run for run in list(self._runs) if run.tick > began and run.caller in (None, _call_in(frame))]
        for run in runs:
            self._latest.pop((run.site, run.caller), None)
            run.tick = -1
        return runs


def defeating(event: Event, result: Any, runs: list[Run]) -> Run | None:
    """The run that the library never got over."""
    if not runs:
        return None
    if event.action is Action.DECIDES or event.callee.word == "brute":
        return next((run for run in runs if run.has_nan), None)
    success = (
        result.get("success") if isinstance(result, dict) else getattr(result, "__dict__", {}).get("success")
    )
    if isinstance(success, bool | np.bool_):
        is_spoiled = isinstance(result, dict) and _sites.contents([result.get("fun"), result.get("x")])
        ran_out = isinstance(result, dict) and _OUT_OF_TRIES.search(str(result.get("message")))
        return (
            runs[-1]
            if (is_spoiled or not (success or ran_out)) and runs[-1].calls_since <= _LAST_TRIES
            else None
        )
    module = getattr(event.function, "__module__", None) or ""
    is_solver = module.startswith(_SOLVERS) and event.callee.word != "odeint"
    return runs[-1] if is_solver and runs[-1].calls_since == 0 and runs[-1].length > 1 else None


def recent(runs: list[Run]) -> list[Origins]:
    return [run.origins for run in runs[-1:] if run.calls_since <= _LAST_TRIES]
