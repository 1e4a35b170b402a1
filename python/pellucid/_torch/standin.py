"""The tape in Python, for a machine with no C++ compiler. It has the interface and the rules of `tape.cpp`.

As a dispatch mode it costs about as much again as a small operator. It sees the thread that starts it,
and those that begin later.
"""

import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from .aside import is_paused, paused, uncompiled
from .calls import generator_for
from .operators import Operator, Role, describe_overload, tensors_in
from .patches import patch
from .replay import elements_of
from .sites import site_of

_ENTRIES_BETWEEN_POLLS = 2048
_BYTES_BETWEEN_POLLS = 1 << 26
_NO_VIEW = (-1, 0, False, False, False, torch.float32, 0, ())


@dataclass
class _Slot:
    weak: StorageWeakRef
    device: torch.device
    dtype: torch.dtype
    held: torch.UntypedStorage | None = None
    copy: torch.UntypedStorage | None = None
    bytes: int = 0
    least_weight: int = 0
    is_found: bool = False
    is_blank: bool = False
    entered_at: int = -1
    written_at: int = -1

    def live(self) -> torch.UntypedStorage | None:
        return torch.UntypedStorage._new_with_weak_ptr(self.weak.cdata)

    def in_use(self) -> torch.UntypedStorage | None:
        """Its one Python object counts as a user."""
        storage = self.live()
        return None if storage is None or (self.held is not None and _users(storage) <= 1) else storage


def _users(storage: torch.UntypedStorage) -> int:
    return int(torch._C._storage_Use_Count(storage._cdata))


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not (
        tensor.is_meta or tensor.is_quantized or tensor.is_nested
    )
    return is_dense and not tensor._is_zerotensor() and not _is_subclass(tensor)


def _is_subclass(tensor: torch.Tensor) -> bool:
    return bool(torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python))


def _view(tensor: torch.Tensor, slot: int, argument: int, in_list: bool) -> tuple[Any, ...]:
    layout = (tensor.dtype, tensor.storage_offset(), [*tensor.shape, *tensor.stride()])
    return slot, argument, in_list, tensor.is_conj(), tensor.is_neg(), *layout


class Segment:
    def __init__(self, tape: "Tape", holds: bool, copy_allowance: int) -> None:
        self._tape = tape
        self._holds, self._copy_allowance = holds, copy_allowance
        self.entries: list[tuple[Any, ...]] = []
        self._slots: list[_Slot] = []
        self._numbers: dict[int, int] = {}
        self.peaks: list[tuple[int, torch.Tensor]] = []
        self.bytes_since_poll = 0
        self.is_novel = False

    def __len__(self) -> int:
        return len(self.entries)

    def _slot_of(self, tensor: torch.Tensor) -> tuple[int, _Slot, bool]:
        storage = tensor.untyped_storage()
        number = self._numbers.setdefault(storage._cdata, len(self._slots))
        if is_new := number == len(self._slots):
            self._slots.append(_Slot(StorageWeakRef(storage), tensor.device, tensor.dtype))
        slot = self._slots[number]
        slot.bytes = max(slot.bytes, storage.nbytes())
        return number, slot, is_new

    def _hold(self, slot: _Slot, tensor: torch.Tensor) -> None:
        slot.is_found = True
        if self._holds:
            slot.held = tensor.untyped_storage()
            self.bytes_since_poll += max(slot.bytes, slot.least_weight)

    def add_argument(
        self, tensor: torch.Tensor, at: int, in_list: bool, writes: bool, copies: bool | None
    ) -> Any:
        """If `copies` is None, it copies only what an earlier entry read."""
        number, slot, is_new = self._slot_of(tensor)
        if is_new or (slot.is_blank and slot.written_at < 0 and not slot.is_found and not writes):
            self._hold(slot, tensor)
        is_first_write = writes and slot.held is not None and slot.written_at < 0
        if (
            is_first_write
            and (not is_new if copies is None else copies)
            and slot.bytes <= self._copy_allowance
        ):
            slot.copy = tensor.untyped_storage().clone()
            self._copy_allowance -= slot.bytes
        if writes:
            slot.written_at, slot.dtype = len(self), tensor.dtype
        return _view(tensor, number, at, in_list)

    def add_result(self, tensor: torch.Tensor, operator: Operator) -> Any:
        if not _is_plain(tensor):
            return _NO_VIEW
        number, slot, is_new = self._slot_of(tensor)
        if operator.has(Role.ENTERS):
            if is_new:
                slot.entered_at, slot.least_weight = len(self), operator.has(Role.MAPS) << 20
                self._hold(slot, tensor)
        elif operator.has(Role.BLANK):
            slot.is_blank = True
        elif is_new:
            slot.written_at = len(self)
        return _view(tensor, number, 0, False)

    def add(self, operator: Operator, tensors: Any, writes: Sequence[bool], results: Any) -> int:
        views = [
            self.add_argument(each, at, False, any(writes[at : at + 1]), False)
            for at, each in enumerate(tensors)
        ]
        made = [self.add_result(each, operator) for each in results]
        self.append(operator, [], views, made, *self._tape.context(), False, None, None)
        return len(self) - 1

    def append(self, *entry: Any) -> None:
        if results := entry[3]:
            key = (*entry[4][:2], results[0][5])
            self.is_novel |= key not in self._tape.seen
            self._tape.seen.add(key)
        self.entries.append(entry)

    def burden(self) -> int:
        copies = sum(slot.bytes for slot in self._slots if slot.copy is not None)
        only_ours = (slot for slot in self._slots if slot.held is not None and slot.in_use() is None)
        return copies + sum(max(slot.bytes, slot.least_weight) for slot in only_ours)

    def survivors(self, but: Sequence[torch.Tensor]) -> tuple[list[int], list[torch.Tensor]]:
        left_out = {self._numbers.get(tensor.untyped_storage()._cdata) for tensor in but}
        positions, tensors = [], []
        for number, slot in enumerate(self._slots):
            if slot.written_at >= 0 and number not in left_out and (storage := slot.in_use()) is not None:
                positions.append(slot.written_at)
                tensors.append(elements_of(storage, slot.dtype))
        return positions, tensors

    def entered(self) -> list[tuple[torch.UntypedStorage, int]]:
        unread = (slot for slot in self._slots if slot.entered_at >= 0 and slot.written_at < 0)
        return [(storage, slot.entered_at) for slot in unread if (storage := slot.in_use()) is not None]

    def export_entries(self, first: int, end: int) -> list[tuple[Any, ...]]:
        return self.entries[first:end]

    def export_slots(self) -> list[tuple[Any, ...]]:
        return [
            (s.live(), s.copy, s.device, s.dtype, s.bytes, s.is_found, s.is_blank, s.entered_at)
            for s in self._slots
        ]

    def release(self) -> None:
        self._slots, self._numbers, self.peaks = [], {}, []


class Tape(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self._segment = Segment(self, True, 0)
        self.seen: set[Any] = set()
        self._threads = threading.local()
        #: An entry is made in two steps, around its operator.
        self._lock = threading.RLock()
        self._undo, self._process = ExitStack(), os.getpid()
        self._has_stopped = False

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def start(
        self, _describe: Any, _classify: Any, notify: Callable[..., None], fail: Callable[[str], None]
    ) -> None:
        self._notify, self._fail = notify, fail
        self._threads.last_node = 0
        self._undo.enter_context(self)
        begin = vars(threading.Thread)["_bootstrap_inner"]

        def begin_recorded(thread: threading.Thread) -> None:
            self._threads.last_node = 0
            # Unlike `with`, this leaves alone the flags that PyTorch keeps for the whole process.
            torch._C._push_on_torch_dispatch_stack(self)
            try:
                begin(thread)
            finally:
                torch._C._pop_torch_dispatch_stack(None)

        patch(self._undo, threading.Thread, "_bootstrap_inner", begin_recorded)

    def sees_this_thread(self) -> bool:
        """Autograd's own threads take the mode from the one that they work for."""
        return hasattr(self._threads, "last_node") or torch._C._current_autograd_node() is not None

    def stop(self) -> None:
        self._has_stopped = True
        self._undo.close()
        self._segment = Segment(self, True, 0)

    def cut(self, holds: bool, copy_allowance: int) -> Segment:
        self._segment = Segment(self, holds, copy_allowance)
        return self._segment

    def context(self) -> tuple[Any, ...]:
        # Autograd has already made this operator's node, if it makes one.
        node = torch.autograd._get_sequence_nr()
        next_node = node - (node != getattr(self._threads, "last_node", 0))
        self._threads.last_node = node
        running = torch._C._current_autograd_node()
        in_node = -1 if running is None else running._sequence_nr() % (1 << 40)
        return site_of(sys._getframe()), next_node, in_node, torch.is_grad_enabled()

    def _arguments(self, operator: Operator, arguments: list[Any]) -> tuple[list[Any], list[Any]]:
        plain, views, written = [], [], operator.writes(arguments)
        copies = None if operator.has(Role.SPARES_COPY) else True
        for at, value in enumerate(arguments):
            has_tensors = operator.has(Role.ENTERS) or any(True for _ in tensors_in(value))
            plain.append(None if has_tensors else value)
            if has_tensors and not operator.has(Role.ENTERS | Role.BLANK):
                in_list = not isinstance(value, torch.Tensor)
                for item in value if in_list else [value]:
                    writes = bool(written >> at & 1)
                    added = [
                        self._segment.add_argument(t, at, in_list, writes, copies) for t in tensors_in(item)
                    ]
                    views += added or [(-1, at, True, *_NO_VIEW[3:])]
        return plain, views

    def _begin(self, operator: Operator, arguments: list[Any]) -> Callable[[Any, bool], None]:
        """Gives what records the result."""
        first: Any = arguments[0] if arguments else None
        has_floats = isinstance(first, torch.Tensor) and first.is_floating_point() and first.numel() > 0
        if operator.has(Role.REJECTS) and has_floats:
            self._notify(Role.REJECTS, operator, first)
        segment, context = self._segment, self.context()
        generator = generator_for(arguments).clone_state() if operator.has(Role.RANDOM) else None
        plain, views = self._arguments(operator, arguments)
        subjects = operator.subjects(arguments) if context[2] < 0 else []
        if operator.written & operator.deciding:
            subjects = [each.amax() for each in subjects]

        def end(result: Any, failed: bool) -> None:
            results = list(tensors_in(result))
            gives_integers = any(not (each.is_floating_point() or each.is_complex()) for each in results)
            if (gives_integers or operator.has(Role.ALWAYS_DECIDES)) and not failed:
                segment.peaks += [(len(segment), each.amax()) for each in subjects]
            value = result if operator.has(Role.READS) and isinstance(result, float) else None
            made = [segment.add_result(each, operator) for each in results]
            segment.append(operator, plain, views, made, *context, failed, generator, value)
            if value is not None and not math.isfinite(value):
                self._notify(Role.READS, operator, None)
            if len(segment) % _ENTRIES_BETWEEN_POLLS == 0 or segment.bytes_since_poll >= _BYTES_BETWEEN_POLLS:
                segment.bytes_since_poll = 0
                self._notify(0, None, None)

        return end

    def _guarded(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with paused():
            try:
                return work(*arguments)
            except Exception as error:
                self._fail(repr(error))
                return None

    @uncompiled
    def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # A child of `fork` may have been left with the lock of a thread that it lacks.
        is_over = self._has_stopped or os.getpid() != self._process
        if is_over or is_paused() or not isinstance(overload, torch._ops.OpOverload):
            return overload(*args, **kwargs)
        tensors = list(tensors_in([args, list(kwargs.values())]))
        if any(map(_is_subclass, tensors)):
            return NotImplemented
        operator = describe_overload(overload)
        if operator.has(Role.COMPOSITE) and overload.namespace == "aten":
            # Only autograd, which inference mode turns off, would have taken it apart.
            with self:
                return overload._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        if operator.has(Role.HIDDEN | Role.COMPOSITE) or not all(map(_is_plain, tensors)):
            return overload(*args, **kwargs)
        with self._lock:
            end = self._guarded(self._begin, operator, operator.bind(args, kwargs))
            result, failed = None, True
            try:
                result, failed = overload(*args, **kwargs), False
            finally:
                if end is not None:
                    self._guarded(end, result, failed)
        return result
