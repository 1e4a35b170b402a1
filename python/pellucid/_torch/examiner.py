"""Examines a recording before it is dropped: one test of all that could do harm, and a replay if due."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from . import ranks
from .aside import without_warnings
from .audit import audit, has_float16
from .concerns import Concern, Inquiry, Use, is_asked, is_decision, is_question, slots_behind
from .harm import Judge, Ledger
from .operators import Role
from .origins import Kind, Origin, Trail
from .recording import Recording, Step
from .scan import is_finite, peaks
from .sites import Place, line_number
from .tracer import Entered, Marks

_AUDITED_SHARE = 0.01
#: A step whose largest gradient is so many times that of the last, or as much smaller, may have overflowed.
_JUMP = 8
_JUMPS_ALWAYS_AUDITED = 4
#: A harmless value that comes back in every step is traced this often, and then ever more rarely.
_ALWAYS_TRACED = 2
_ENTRIES_BEFORE_GIVING_UP = 200
_LINES_OF_GIVING_UP = 10
_MOST_ASKED = 16
_BEHIND_GRADIENTS = (Use.GRADIENT, Use.LOSS, Use.SENT)


@dataclass
class Occasion:
    """Why a recording ends."""

    #: The parameters of an optimizer that is about to step, with their gradients.
    gradients: Sequence[tuple[torch.Tensor, torch.Tensor]] = ()
    #: Where that step is called. None if the gradients will not be applied.
    applied_at: Any = None
    #: Set if bad gradients are a fault though they are not applied: why.
    complaint: str = ""
    #: The ranks that end this recording together, each with a part of the model.
    mesh: Any = None
    is_last: bool = False
    gave_up: bool = False
    #: Those of a new optimizer. Once they are known to be finite, a bad one is that optimizer's doing.
    parameters: Sequence[torch.Tensor] = ()


@dataclass
class Outcome:
    must_stop: bool = False
    largest_gradient: float = 0.0


@dataclass
class Examiner:
    keeps_calls: bool
    ledger: Ledger = field(default_factory=Ledger)
    #: For the program's storages: Marks, or Entered.
    memory: WeakIdKeyDictionary = field(default_factory=WeakIdKeyDictionary)
    is_sharded: bool = False
    _times_harmless: Counter[Any] = field(default_factory=Counter)
    _usual_trail: dict[Any, Trail] = field(default_factory=dict)
    _reported: set[Any] = field(default_factory=set)
    _began: float = field(default_factory=time.monotonic)
    _seconds_audited: float = 0.0
    _seconds_of_last_audit: float = 0.0
    #: By the identity of an optimizer's first parameter.
    _last_gradients: dict[int, float] = field(default_factory=dict)
    _jumps: int = 0
    _uses_float16: bool = False

    @staticmethod
    def has_asked_near(recording: Recording, pending: Sequence[Concern], frame: FrameType) -> bool:
        """Whether the last few lines that this frame ran tested a value for NaN or Inf."""
        asked = [each for each in pending if each.is_asked] + Examiner._last_words(recording)
        lines = (recording.glance(each.position).site[0] for each in asked)
        return any(
            line
            and line[0] is frame.f_code
            and 0 <= frame.f_lineno - line_number(line) <= _LINES_OF_GIVING_UP
            for line in lines
        )

    def _is_due(self, concern: Concern) -> bool:
        self._times_harmless[concern.key] += 1
        times = self._times_harmless[concern.key]
        return times <= _ALWAYS_TRACED or times.bit_count() == 1

    def _survivors(
        self, recording: Recording, bad: Sequence[tuple[int | None, torch.Tensor, float]]
    ) -> list[Concern]:
        concerns = []
        for writer, tensor, value in bad:
            entry = None if writer is None else recording.glance(writer)
            key = entry and (Use.SURVIVOR, entry.operator.name, *entry.site[:2], math.isnan(value))
            concern = Concern(Use.SURVIVOR, -1, value, tensor, key=key)
            if key not in self._usual_trail or self._is_due(concern):
                concerns.append(replace(concern, position=recording.probe(tensor)))
            elif not isinstance(self.memory.get(tensor.untyped_storage()), Marks):
                self.memory[tensor.untyped_storage()] = Marks([self._usual_trail[key]])
        return concerns

    def _uses(self, recording: Recording, concerns: Sequence[Concern], gave_up: bool) -> list[Concern]:
        """One for each line."""
        chosen: dict[Any, Concern] = {}
        asks: dict[Any, bool] = {}
        # `print(loss)` is answered by a `math.isnan(loss.item())` beside it.
        asked = [each.position for each in concerns if each.is_asked][-_MOST_ASKED:]
        slots = {slot for position in asked for slot in slots_behind(recording, position)}
        for concern in concerns:
            if recording.is_allowed(concern.position):
                continue
            line = (concern.use, *recording.glance(concern.position).site[:2], repr(concern.value))
            if line not in asks and (*line, False) not in self._reported:
                asks[line] = is_asked(recording, concern, slots)
            concern.is_asked |= asks.get(line, False)
            concern.key = (*line, concern.is_asked)
            if concern.key not in self._reported:
                chosen.setdefault(concern.key, concern)
        return [concern for concern in chosen.values() if gave_up or self._is_due(concern)]

    @staticmethod
    def _last_words(recording: Recording) -> list[Concern]:
        """What the script tested, or PyTorch refused, just before the end."""
        first = max(0, len(recording.segment) - _ENTRIES_BEFORE_GIVING_UP)
        last = [(at, recording.glance(at)) for at in range(first, len(recording.segment))]
        # Linear algebra raises in a later call than the one that had the NaN.
        failed = next((at for at, entry in last[-4:] if entry.failed), -1)
        refused = [
            Concern(Use.REFUSAL, at, is_asked=True)
            for at, entry in last[::-1]
            if failed - 3 <= at <= failed and entry.slots
        ]
        return refused + [
            Concern(Use.QUESTION, at, is_asked=True) for at, entry in last if is_question(entry)
        ]

    def _remember_entered(self, recording: Recording) -> None:
        for storage, position in recording.segment.entered():
            if storage not in self.memory:
                entry = recording.glance(position)
                self.memory[storage] = Entered(entry.step, entry.results[0].shape)

    def _is_audit_due(self, recording: Recording, occasion: Occasion) -> bool:
        if recording.is_update or (occasion.gradients and not occasion.applied_at):
            return False
        if self.is_sharded and occasion.mesh is None:
            return False
        allowed = _AUDITED_SHARE * (time.monotonic() - self._began)
        return bool(
            recording.segment.is_novel or self._seconds_audited + self._seconds_of_last_audit <= allowed
        )

    def _has_jumped(self, occasion: Occasion, largest: float) -> bool:
        """Whether a float16 step is suspect. Such audits may take as long again as the regular ones."""
        if not (occasion.gradients and occasion.applied_at) or (self.is_sharded and occasion.mesh is None):
            return False
        key = id(occasion.gradients[0][0])
        last, self._last_gradients[key] = self._last_gradients.get(key, largest), largest
        if not math.isfinite(largest) or max(last, largest) <= _JUMP * min(last, largest):
            return False
        self._jumps += 1
        allowed = 2 * _AUDITED_SHARE * (time.monotonic() - self._began)
        is_affordable = self._jumps <= _JUMPS_ALWAYS_AUDITED or self._seconds_audited <= allowed
        return self._uses_float16 and is_affordable

    def _audit(self, recording: Recording, occasion: Occasion, judge: Judge) -> None:
        began = time.monotonic()
        self._uses_float16 = self._uses_float16 or has_float16(recording)
        gradients = [recording.probe(gradient) for _, gradient in occasion.gradients]
        try:
            spoiled, births = audit(recording, gradients, occasion.mesh is not None, self.keeps_calls)
        except Exception as error:
            # An overflow of float32 or bfloat16 that stays silent is rare.
            if has_float16(recording):
                reason = str(error).partition("\n")[0]
                self.ledger.reasons[f"float16 work could not be replayed to look for overflows: {reason}"] = (
                    None
                )
        else:
            for each in spoiled:
                judge.silent(each)
            for origin in births:
                judge.note(origin)
        self._seconds_of_last_audit = time.monotonic() - began
        self._seconds_audited += self._seconds_of_last_audit

    def _judge(self, judge: Judge, concerns: Sequence[Concern], occasion: Occasion, outcome: Outcome) -> None:
        for concern in concerns:
            if concern.use is Use.SURVIVOR and concern.tensor is not None:
                self.memory[concern.tensor.untyped_storage()] = concern.marks or Marks(concern.trails)
                if not judge.survivor(concern) and concern.key is not None:
                    self._usual_trail[concern.key] = concern.trails[0]
            elif concern.use not in _BEHIND_GRADIENTS and judge.use(concern, occasion.gave_up):
                self._reported.add(concern.key)
        if outcome.must_stop or occasion.complaint:
            harmed = [concern for concern in concerns if concern.use in _BEHIND_GRADIENTS]
            judge.gradients(harmed, occasion.applied_at and str(occasion.applied_at()), occasion.complaint)

    def _gradient_concerns(
        self, recording: Recording, occasion: Occasion, values: Sequence[float]
    ) -> list[Concern]:
        concerns = []
        for (parameter, gradient), value in zip(occasion.gradients, values, strict=True):
            if math.isfinite(value):
                continue
            if occasion.applied_at or occasion.complaint:
                concerns.append(Concern(Use.GRADIENT, recording.probe(gradient), value, gradient, parameter))
            else:
                step = Step("GradScaler", Place(), "backward", recording.step, ())
                self.memory[gradient.untyped_storage()] = Marks(
                    [Trail(Origin(Kind.ALLOWED, step, (), (), gradient.dtype, value))]
                )
        return concerns

    def examine(
        self,
        recording: Recording,
        pending: Sequence[Concern],
        occasion: Occasion,
        before_tracing: Callable[[], None] | None,
    ) -> Outcome:
        """`pending` are the recording's reads of bad values."""
        segment = recording.segment
        gradients = [gradient for _, gradient in occasion.gradients]
        writers, survivors = segment.survivors(gradients)
        writers, survivors = (
            [*writers, *[None] * len(occasion.parameters)],
            [*survivors, *occasion.parameters],
        )
        decisions = segment.peaks
        # All that can be is done before the wait, since the device idles after it.
        self._remember_entered(recording)
        for parameter in filter(is_finite, occasion.parameters):
            self.memory.pop(parameter.untyped_storage(), None)
        audits = self._is_audit_due(recording, occasion)
        values = peaks([*gradients, *survivors, *(peak for _, peak in decisions)])
        outcome = Outcome(largest_gradient=max(values[: len(gradients)], default=0.0))
        audits |= self._has_jumped(occasion, outcome.largest_gradient)
        concerns = self._last_words(recording) if occasion.is_last else []
        if pending or not math.isfinite(sum(values)):
            if torch.cuda.is_initialized():
                # Another stream may still be writing what was just read.
                torch.cuda.synchronize()
            after = values[len(gradients) :]
            decided = zip(decisions, after[len(survivors) :], strict=True)
            nans = [
                Concern(Use.DECISION, at, value)
                for (at, _), value in decided
                if math.isnan(value) and is_decision(recording, at)
            ]
            concerns = self._uses(recording, [*pending, *nans], occasion.gave_up) + concerns
            bad = zip(writers, survivors, after, strict=False)
            concerns += self._survivors(
                recording, [each for each in bad if not (math.isfinite(each[2]) or is_finite(each[1]))]
            )
            concerns += self._gradient_concerns(recording, occasion, values[: len(gradients)])
            outcome.must_stop = bool(occasion.applied_at) and any(
                each.use is Use.GRADIENT for each in concerns
            )
        traces = bool(concerns)
        if occasion.mesh is not None:
            self.is_sharded = True
            traces, audits, outcome.must_stop = ranks.any_rank(
                occasion.mesh, [traces, audits, outcome.must_stop]
            )
        if traces and before_tracing:
            before_tracing()
        if traces or audits:
            self._look_closely(
                recording, concerns, occasion, outcome, traces, audits and not outcome.must_stop
            )
        return outcome

    def _look_closely(
        self,
        recording: Recording,
        concerns: list[Concern],
        occasion: Occasion,
        outcome: Outcome,
        traces: bool,
        audits: bool,
    ) -> None:
        inquiry = Inquiry(recording, self.memory, occasion.mesh is not None, self.keeps_calls)
        judge = Judge(self.ledger, inquiry)
        if occasion.mesh is not None and outcome.must_stop:
            sums = (
                at
                for at, entry in enumerate(recording.entries())
                if entry.operator.has(Role.COLLECTIVE) and "reduce" in entry.operator.name
            )
            concerns += [Concern(Use.SENT, at) for at in sums]
        if outcome.must_stop or occasion.complaint:
            # A derivative may meet the same singular point anew, but the forward pass met it first.
            concerns += [
                Concern(Use.LOSS, at) for at, each in enumerate(recording.entries()) if each.starts_backward
            ]
        with without_warnings():
            if traces:
                inquiry.trace(concerns)
                self._judge(judge, concerns, occasion, outcome)
            if audits:
                self._audit(recording, occasion, judge)
