"""The script's worker processes: they run rewritten code too, and what they find comes back."""

import functools
import os
import pickle
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .._core import Report
from .._torch.patches import when_imported
from .watch import moves
from .watch.monitor import Monitor

_monitors: list[Monitor] = []


class _Call:
    """Whoever unpickles this makes the call, and gets its result."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _arrive(message: Any, luggage: moves.Luggage) -> Any:
    for monitor in _monitors:
        with np.errstate(all="ignore"):
            own = {
                at: (origins and origins.renumbered(), arrival) for at, (origins, arrival) in luggage.items()
            }
            moves.unpack_luggage(monitor.flow, own, message)
    return message


class Workers:
    def __init__(self, monitor: Monitor, mailbox: str | None, starter: Callable[[], tuple[Any, ...]]) -> None:
        """`mailbox` is the parent's, in a worker. `starter` gives the call that sets a worker up."""
        self._monitor, self._mailbox, self._starter = monitor, mailbox, starter
        _monitors.append(monitor)
        if mailbox is not None:
            monitor.ledger.on_change = self._post
        when_imported("multiprocessing.spawn", self._prepare_spawning)
        when_imported("multiprocessing.forkserver", self._prepare_server)

    @property
    def mailbox(self) -> str:
        """The folder in which each worker keeps its report up to date, since it may be killed at any time."""
        self._monitor.flow.strays.expect()
        self._mailbox = self._mailbox or tempfile.mkdtemp(prefix="pellucid-")
        return self._mailbox

    def carry_origins(self) -> None:
        os.register_at_fork(before=lambda: self.mailbox, after_in_child=self._become_worker)
        when_imported("multiprocessing.reduction", lambda module: self._pack_with(module.ForkingPickler))
        when_imported("joblib.externals.loky.backend.queues", self._pack_with)

    def reports(self) -> list[Report]:
        """Empties the mailbox."""
        if self._mailbox is None:
            return []
        files = sorted(Path(self._mailbox).glob("*.report"), key=lambda file: file.stat().st_mtime_ns)
        reports = [pickle.loads(file.read_bytes()) for file in files]
        for file in files:
            file.unlink()
        return reports

    def close(self) -> None:
        if self._mailbox is not None:
            shutil.rmtree(self._mailbox, ignore_errors=True)

    def _become_worker(self) -> None:
        self._monitor.ledger.clear()
        self._monitor.ledger.on_change = self._post

    def _post(self) -> None:
        draft = Path(self.mailbox, str(os.getpid()))
        if draft.parent.exists():  # The script has not ended.
            draft.write_bytes(pickle.dumps(self._monitor.ledger.report()))
            draft.replace(draft.with_suffix(".report"))

    def _prepare_spawning(self, spawn: ModuleType) -> None:
        """A worker unpickles this data before it loads the script."""
        preparation = spawn.get_preparation_data

        @functools.wraps(preparation)
        def get_preparation_data(name: str) -> Any:
            return preparation(name) | {"pellucid": _Call(*self._starter())}

        vars(spawn)["get_preparation_data"] = get_preparation_data

    def _prepare_server(self, forkserver: ModuleType) -> None:
        """A fork server may load the script, or other modules, for all its workers. So it is set up first."""
        launch = forkserver.util.spawnv_passfds

        @functools.wraps(launch)
        def spawnv_passfds(program: Any, words: list[Any], descriptors: Any) -> Any:
            for at, word in enumerate(words):
                if isinstance(word, str) and "from multiprocessing.forkserver import main" in word:
                    call = pickle.dumps(_Call(*self._starter()))
                    # It must find this package, though the script may have left the folder that it began in.
                    home = str(Path(__file__).parents[2])
                    start = f"import pickle, sys; sys.path.append({home!r}); pickle.loads({call!r}); "
                    return launch(program, [*words[:at], start + word, *words[at + 1 :]], descriptors)
            return launch(program, words, descriptors)

        forkserver.util.spawnv_passfds = spawnv_passfds

    def _pack_with(self, owner: Any) -> None:
        dumps = owner.dumps

        def dumps_with_origins(message: Any, *arguments: Any, **keywords: Any) -> Any:
            luggage = None
            if self._monitor.records.has_any:
                with np.errstate(all="ignore"):
                    luggage = moves.luggage_of(self._monitor.records, message)
            return dumps(_Call(_arrive, (message, luggage)) if luggage else message, *arguments, **keywords)

        owner.dumps = staticmethod(dumps_with_origins) if isinstance(owner, type) else dumps_with_origins
