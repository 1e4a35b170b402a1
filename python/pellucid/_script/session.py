"""Sets a process up to run the user's code: the script's own, a worker's, or a notebook's."""

import functools
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _core, _sites
from .._runtime import evaluation
from .._runtime.options import debug
from .._torch import questions
from .evaluated import Evaluation
from .fusion import hooks
from .fusion.rewrite import fuse
from .loading import Compiler, Pass
from .watch.monitor import Monitor
from .watch.rewrite import instrument
from .workers import Workers

#: The elements from which an array is worth a launch on a device.
_LARGE = 1 << 15
#: These describe the runtime's compiled kernels, so with one on, all but tiny arrays go through those.
_KERNEL_OPTIONS = ("ir-output-dir", "fusion-debug", "dispatch-log", "op-log-level", "profiling-enabled")
_LARGE_TO_SHOW = 64


class Settings(NamedTuple):
    #: Whether code is rewritten for the checks. The options say which of them are on at any time.
    checks: bool
    device: str | None
    #: For a worker: the debug options, and the folder for its reports.
    options: tuple[tuple[str, str], ...] = ()
    mailbox: str | None = None


def make_monitor(device: str, reduce: Callable[[_sites.Site], Any], large: int | None = None) -> Monitor:
    """It takes the place of any earlier one."""
    if any(each.name in _KERNEL_OPTIONS and each.value != each.default for each in debug.options()):
        large = large or _LARGE_TO_SHOW
    if device == "cpu" and large is None:
        monitor = Monitor(device, reduce)
        monitor.records.on_change = lambda has_any: setattr(hooks, "veto", _sites.vetoes if has_any else None)
        hooks.veto = hooks.delegate = None
    else:
        from .device.monitor import DeviceMonitor

        monitor = on_device = DeviceMonitor(device, large or _LARGE, reduce)
        hooks.veto, hooks.delegate = _sites.vetoes, on_device.delegate
    _sites.set_monitor(monitor)
    return monitor


def passes_for(monitor: Monitor, checks: bool) -> list[Pass]:
    is_on_device = type(monitor) is not Monitor
    passes: list[Pass] = [functools.partial(fuse, is_thorough=is_on_device)] if debug.get("fusion") else []
    if checks or is_on_device:
        passes.append(functools.partial(instrument, evaluation=Evaluation, sees_every_use=is_on_device))
    return passes


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.monitor = make_monitor(settings.device or "cpu", self._reduce_site)
        self.workers = Workers(self.monitor, settings.mailbox, lambda: (_start_worker, (self._for_worker(),)))
        if settings.checks:
            questions.other_sources.append(self.monitor.explains)
            evaluation.inspectors.append(self.monitor.inspect)
            self.workers.carry_origins()
        self.compiler = Compiler(passes_for(self.monitor, settings.checks))
        self.compiler.install()

    def _for_worker(self) -> Settings:
        chosen = tuple((each.name, each.value) for each in debug.options() if each.value != each.default)
        # A worker's results come home at once, and a forked one cannot use its parent's GPU.
        return self.settings._replace(device=None, options=chosen, mailbox=self.workers.mailbox)

    def _reduce_site(self, site: _sites.Site) -> tuple[Any, ...]:
        """joblib sends its workers the code of a function, and not its name."""
        return _restore_site, (self._for_worker(), site.place)


_sessions: list[Session] = []


def start(settings: Settings) -> Session:
    """There is one in a process, since it changes how modules are imported."""
    if not _sessions:
        for name, value in settings.options:
            _core.set_option(name, value)
        _sessions.append(Session(settings))
    return _sessions[0]


def _start_worker(settings: Settings) -> None:
    """One from a fork server has the server's session, and the script may have changed its options since."""
    if _sessions:
        chosen = dict(settings.options)
        for each in debug.options():
            if (value := chosen.get(each.name, each.default)) != each.value:
                _core.set_option(each.name, value)
    start(settings)


def _restore_site(settings: Settings, place: Any) -> _sites.Site:
    start(settings)
    return _sites.Site(place, place.action)


def wants_checks() -> bool:
    return bool(_core.checks_nans() or debug.get("uninitialized-read-check"))


def asked_device(option: str | None) -> str | None:
    """A script's arrays stay on the CPU unless another device is named."""
    name = option or os.environ.get("PELLUCID_DEVICE")
    return _core.Device(name).name if name else None
