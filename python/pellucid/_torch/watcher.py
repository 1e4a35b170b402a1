"""Runs the tape, and decides when to cut it: at an optimizer's step, when it grows heavy, and at the end."""

import functools
import math
import os
import sys
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from .._core import Finding, Report
from .._errors import Fault
from .._runtime import evaluation
from .._runtime.reports import merged
from . import hooks, lookalikes, native, questions, ranks, standin
from .aside import aside, is_paused, uncompiled
from .children import Children
from .concerns import Concern, Use
from .examiner import Examiner, Occasion
from .operators import SAVE, Operator, Role, describe
from .recording import Recording
from .regions import regions
from .repro import write_reproducer
from .scan import can_be_nonfinite, peak, plain_parts
from .sites import Frame, classify, place_of, site_of

#: The tape is cut at the first of these where no graph is being recorded, and at the second wherever it is.
_LONG, _TOO_LONG = 1 << 13, 1 << 16
#: What the tape may keep alive, and what it may copy.
_BYTES_ALLOWED = 1 << 26
_RECORDINGS_KEPT = 2
_REGIONS_BETWEEN_POLLS = 64
#: Parameters and optimizers' state are tested after this many steps, unless they are at risk.
_STEPS_BETWEEN_TESTS = 32
#: Its square overflows float32.
_RISKY_GRADIENT = 1e19
_SKIPS_OF_A_STUCK_SCALER = 10


@dataclass
class _Progress:
    """Of one optimizer."""

    steps: int = 0
    skips_in_a_row: int = 0
    #: Its GradScaler has run out of scale to give up.
    is_stuck: bool = False
    is_at_risk: bool = True
    #: Its last step, if what that wrote has not been tested.
    untested: Recording | None = None


def _load_tape() -> Any:
    try:
        return native.load()
    except (OSError, ImportError) as error:
        print(
            f"pellucid: the recorder could not be compiled ({error}), so a slower one in Python stands in",
            file=sys.stderr,
        )
        return standin.Tape()


def _parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Watcher:
    """There is one at a time, and it sees every thread."""

    def __init__(self, keeps_calls: bool, watch: Callable[[], Any]) -> None:
        """`watch` makes a watch for another process."""
        self._tape = _load_tape()
        self._misses_threads = isinstance(self._tape, standin.Tape) and threading.active_count() > 1
        self._examiner = Examiner(keeps_calls)
        self._ledger = self._examiner.ledger
        self._lock = threading.RLock()
        self._undo, self._listening = ExitStack(), ExitStack()
        self._children = Children(self._undo, watch)
        self.process = os.getpid()
        self._optimizers: weakref.WeakKeyDictionary[Any, _Progress] = weakref.WeakKeyDictionary()
        self._earlier: deque[Recording] = deque()
        self._recording = Recording(None, 0)
        self._retired: list[Recording | None] = []
        self._pending: list[Concern] = []
        #: Those that the program held before it read its first bad value.
        self._own_nans: dict[int, float] = {}
        #: A weak reference to the optimizer whose step is running, or None.
        self._updating: Any = None
        self._allow_depth = 0
        self._step: int | None = None
        self._is_skipping = False
        self.updates_begun = 0
        #: Whether a NaN or an Inf has come out of a tensor, as a number or an array that the script may use.
        self.has_given_bad_values = False

    @property
    def read_infs(self) -> dict[tuple[str | None, int | None], str]:
        return self._ledger.read_infs

    def tested_causes(self) -> list[Finding]:
        if self._pending and self._updating is None:
            self._do(self._settle, Occasion())
        return [self._ledger.tested] if self._ledger.tested else []

    def note_unchecked(self, reason: str) -> None:
        self._ledger.reasons[reason] = None

    def _fail(self, what: str) -> None:
        if "device-side assert" in what and self._ledger.faults:
            # The NaN that was reported has stopped the GPU, as it would have without us.
            return
        self.note_unchecked(f"the watch failed: {what.partition(chr(10))[0]}")

    def _attempt(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """An error of ours never ends the program."""
        try:
            return function(*arguments)
        except Fault:
            raise
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            self._fail(f"{error!r} at {os.path.basename(where.filename)}:{where.lineno}")
            return None

    def _do(self, work: Callable[..., None], *arguments: Any) -> None:
        if not is_paused() and os.getpid() == self.process:
            self._check_thread()
            with self._lock, aside():
                self._attempt(work, *arguments)

    def _check_thread(self) -> None:
        if self._misses_threads and not is_paused() and not self._tape.sees_this_thread():
            self.note_unchecked("a thread that began before the check used PyTorch; to see it, install g++")

    def start(self) -> None:
        self._cut()
        self._tape.start(
            uncompiled(describe), uncompiled(classify), uncompiled(self._on_tape), uncompiled(self._fail)
        )
        self._undo.callback(self._tape.stop)
        self._undo.callback(self._listening.close)
        hooks.install(self._undo, self)
        if self._misses_threads:
            hooks.before_single_reads(self._undo, self._check_thread)
        regions.watch(self._undo, self._add_region, uncompiled(self._attempt))
        evaluation.allowance_listeners.append(self._on_allowance)
        self._undo.callback(evaluation.allowance_listeners.remove, self._on_allowance)
        # A loader's worker would record without end.
        os.register_at_fork(after_in_child=functools.partial(_leave_child, weakref.ref(self)))

    def _add_region(self, *entry: Any) -> None:
        self._recording.segment.add(*entry)
        if len(self._recording.segment) % _REGIONS_BETWEEN_POLLS == 0 or not torch.is_grad_enabled():
            self._on_tape(0, None, None)

    def _cut(self, is_update: bool = False) -> Recording:
        old = self._recording
        if old.segment is not None and not old.is_update:
            self._earlier.appendleft(old)
            old.earlier = ()
        segment = self._tape.cut(not is_update, _BYTES_ALLOWED)
        allowed = [0] if self._allow_depth else []
        self._recording = Recording(segment, old.serial + 1, self._step, is_update, allowed, self._earlier)
        return old

    def _examine(self, occasion: Occasion) -> Any:
        pending, self._pending = self._pending, []
        self._listening.close()
        # Freeing them takes a while, so it is done before the wait for the device.
        self._retired.clear()
        while len(self._earlier) > _RECORDINGS_KEPT:
            self._earlier.pop()
        return self._examiner.examine(self._recording, pending, occasion, self._test_updates)

    def _settle(self, occasion: Occasion) -> None:
        try:
            self._examine(occasion)
        finally:
            self._cut().segment.release()
        self._ledger.print_new()

    def _test_updates(self) -> None:
        """Bad parameters are explained from the state that the last step left."""
        for progress in list(self._optimizers.values()):
            if (update := progress.untested) is not None:
                progress.untested = None
                self._examiner.examine(update, (), Occasion(), None)

    def _on_allowance(self, change: int) -> None:
        self._allow_depth += change
        if self._allow_depth == (change > 0):
            self._recording.allowed.append(len(self._recording.segment))

    def _on_tape(self, role: int, operator: Operator | None, tensor: torch.Tensor | None) -> None:
        is_quiet = not torch.is_grad_enabled() and torch._C._current_autograd_node() is None
        with self._lock, aside():
            if role == Role.READS:
                position = len(self._recording.segment) - 1
                self._add_pending(Concern(Use.READ, position, self._recording.glance(position).value))
            elif operator is not None and tensor is not None:
                if not math.isfinite(value := peak(tensor)):
                    probe = self._recording.probe(tensor, Operator(operator.name))
                    self._pending.append(Concern(Use.REFUSAL, probe, value, tensor))
                    self._settle(Occasion())
            else:
                self._poll(is_quiet)

    def _poll(self, is_quiet: bool) -> None:
        segment = self._recording.segment
        if self._recording.is_update and len(segment) < _TOO_LONG:
            return
        is_long = len(segment) >= (_LONG if is_quiet and not self._optimizers else _TOO_LONG)
        if is_long or (self._pending and not self._optimizers) or segment.burden() > 2 * _BYTES_ALLOWED:
            self._settle(Occasion())

    def _add_pending(self, concern: Concern) -> None:
        reader: Any = sys._getframe()
        while reader.f_back and classify(reader.f_code) > Frame.LIBRARY:
            reader = reader.f_back
        if not concern.is_only_shown and not self.has_given_bad_values:
            self._own_nans, self.has_given_bad_values = lookalikes.nans_within_reach(reader), True
        concern.is_only_shown |= questions.is_showing(reader)
        concern.is_asked = not concern.is_only_shown and questions.is_asking(reader, concern.is_nan)
        concern.has_other_bits = concern.is_nan and lookalikes.differs_from_spelled(concern.value, reader)
        if not self._pending:
            self._listening.close()
            questions.listen(self._listening, reader, self._on_question)
        self._pending.append(concern)

    def _on_question(self, found_nan: bool, asked: Any, asker: FrameType) -> None:
        """It is taken to be about the bad values that were read last."""
        items = asked if isinstance(asked, list) else [asked]
        nans = [each for each in items if type(each) is not float or each != each]
        nans = [each for each in nans if id(each) not in self._own_nans]
        are_spelled = lookalikes.are_spelled(nans, asker)
        for concern in self._pending[-8:]:
            is_another = concern.is_nan and (not nans or (are_spelled and concern.has_other_bits))
            if not concern.is_only_shown and not is_another:
                concern.is_asked |= found_nan or not concern.is_nan

    def before_read(self, operator: Operator, tensor: torch.Tensor) -> None:
        self._do(self._test_read, operator, tensor)

    def _test_read(self, operator: Operator, tensor: torch.Tensor) -> None:
        may_matter = can_be_nonfinite(tensor) or tensor.dtype == torch.int64  # A NaN may have chosen indices.
        if not may_matter or torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
            return
        for part in plain_parts(tensor):
            position = self._recording.probe(part, operator)
            if not math.isfinite(value := peak(part)):
                saved, is_shown = part if operator.name == SAVE else None, operator.name in (SAVE, "__repr__")
                value = math.nan if math.isnan(value) else value  # A peak lacks the element's bits.
                self._add_pending(Concern(Use.READ, position, value, saved, is_only_shown=is_shown))

    def _gradients_of(self, parameters: list[torch.Tensor]) -> list[tuple[torch.Tensor, torch.Tensor]]:
        pairs = []
        for parameter in parameters:
            if (gradient := parameter.grad) is None:
                continue
            if type(gradient) is torch.Tensor and not gradient.is_sparse:
                pairs.append((parameter, gradient))
                continue
            try:
                pairs += [(parameter, part) for part in plain_parts(gradient)]
            except TypeError as error:
                self.note_unchecked(f"a gradient was not tested: {error}")
        return pairs

    def before_closure(self, optimizer: Any) -> None:
        if self._updating is not None and self._updating() is optimizer:
            self._do(self._end_update, optimizer, 0)

    def before_update(self, optimizer: Any) -> None:
        self._do(self._begin_update, optimizer, sys._getframe())

    def _begin_update(self, optimizer: Any, frame: Any) -> None:
        if self._updating is not None and self._is_nested(frame):
            return
        parameters = _parameters_of(optimizer)
        is_new = optimizer not in self._optimizers
        progress = self._optimizers.setdefault(optimizer, _Progress())
        self._step = self._recording.step = progress.steps
        # A fused optimizer is called even for a step that its GradScaler skips.
        found_inf = getattr(optimizer, "found_inf", None)
        self._is_skipping = found_inf is not None and bool(found_inf)
        if self._is_skipping:
            self._skip(optimizer)
        else:
            occasion = Occasion(
                self._gradients_of(parameters),
                lambda: place_of(site_of(frame)),
                mesh=ranks.mesh_of(parameters),
            )
            if is_new:
                plain = (each for each in parameters if type(each) is torch.nn.Parameter)
                occasion.parameters = [part for each in plain for part in plain_parts(each)]
            is_narrow = any(gradient.dtype == torch.float16 for _, gradient in occasion.gradients)
            outcome = self._examine(occasion)
            if outcome.must_stop:
                self._stop()
            self._ledger.print_new()
            progress.is_at_risk = is_new or is_narrow or outcome.largest_gradient > _RISKY_GRADIENT
            self.updates_begun += 1
        self._cut(is_update=True)
        self._updating = weakref.ref(optimizer)

    def _is_nested(self, frame: Any) -> bool:
        """Whether one optimizer's step calls another's. If not, the last step ended with an exception."""
        wrappers = 0
        while frame is not None:
            wrappers += frame.f_code.co_qualname.endswith("profile_hook_step.<locals>.wrapper")
            frame = frame.f_back
        return wrappers > 1

    def _stop(self) -> None:
        step = self._recording.step
        self._cut().segment.release()
        if ranks.rank() is not None:
            self._ledger.print_new()
            ranks.leave_together(step)
        raise Fault(self.report())

    def after_update(self, optimizer: Any) -> None:
        if self._updating is not None and self._updating() is optimizer:
            self._do(self._end_update, optimizer, 1)

    def _end_update(self, optimizer: Any, steps: int) -> None:
        progress = self._optimizers[optimizer]
        self._updating = None
        if not self._is_skipping:
            progress.steps += steps
            self._retired.append(progress.untested)
            progress.untested = self._recording
        self._step = progress.steps
        # Only now, while the device is busy with the update.
        self._earlier[0].segment.release()
        self._pending.clear()
        self._cut()
        if progress.is_at_risk or progress.steps % _STEPS_BETWEEN_TESTS == 0:
            self._test_updates()
            self._ledger.print_new()

    def after_scaler(self, scaler: Any, optimizer: Any, has_stepped: bool) -> None:
        if not has_stepped:
            self._do(self._after_skip, scaler, optimizer)
        elif progress := self._optimizers.get(optimizer):
            progress.skips_in_a_row = 0

    def _skip(self, optimizer: Any) -> None:
        parameters = _parameters_of(optimizer)
        progress = self._optimizers.setdefault(optimizer, _Progress())
        complaint = (
            f", so GradScaler has skipped {progress.skips_in_a_row} steps in a row" * progress.is_stuck
        )
        self._recording.step = progress.steps
        self._examine(
            Occasion(self._gradients_of(parameters), complaint=complaint, mesh=ranks.mesh_of(parameters))
        )
        self._ledger.print_new()

    def _after_skip(self, scaler: Any, optimizer: Any) -> None:
        progress = self._optimizers.setdefault(optimizer, _Progress())
        if not self._is_skipping:
            self._skip(optimizer)
        self._is_skipping = False
        progress.steps += 1
        self._step = progress.steps
        self._cut().segment.release()
        progress.skips_in_a_row += 1
        is_hopeless = progress.skips_in_a_row >= _SKIPS_OF_A_STUCK_SCALER and scaler.get_scale() <= 1
        progress.is_stuck = is_hopeless and not self._ledger.faults

    def finish(self, gave_up: bool) -> None:
        """Examines what is left."""

        def last() -> None:
            self._test_updates()
            self._examine(Occasion(is_last=True, gave_up=gave_up))
            self._cut().segment.release()

        self._do(last)

    def close(self) -> None:
        self._undo.close()
        for recording in (self._recording, *self._earlier):
            recording.segment.release()

    def has_asked_near(self, frame: Any) -> bool:
        """Whether this frame's last few lines tested a value for NaN or Inf."""
        with aside():
            return self._examiner.has_asked_near(self._recording, self._pending, frame)

    def report(self, only_unprinted: bool = False) -> Report:
        ledger = self._ledger
        faults = [finding for finding, _ in ledger.ordered_faults()]
        if only_unprinted:
            faults = [
                each for each in faults if any(each is ledger.faults[key][0] for key in ledger.unprinted)
            ]
        device = f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_initialized() else "cpu"
        own = Report(
            device=device,
            faults=faults,
            notes=list(ledger.notes.values()),
            reason="; ".join(list(ledger.reasons)[:3]),
        )
        return own if only_unprinted else merged(own, *self._children.reports())

    def write_reproducer(self, folder: Path) -> Path | None:
        """None if no operation made the first fault."""
        for finding, origin in self._ledger.ordered_faults()[:1]:
            if origin.call is not None:
                return write_reproducer(origin, finding.summary or "", folder)
        return None


def _leave_child(reference: "weakref.ref[Watcher]") -> None:
    if (watcher := reference()) is not None:
        watcher._undo.close()
