"""Tells a watch of what is no operator: optimizers' steps, reads from Python, and CUDA graphs."""

import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Protocol

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from .aside import is_paused, paused, set_paused, uncompiled
from .operators import SAVE, Operator, Role
from .patches import patch, when_imported


class Listener(Protocol):
    updates_begun: int

    def before_update(self, optimizer: Any) -> None: ...
    def before_closure(self, optimizer: Any) -> None: ...
    def after_update(self, optimizer: Any) -> None: ...
    def after_scaler(self, scaler: Any, optimizer: Any, has_stepped: bool) -> None: ...
    def before_read(self, operator: Operator, tensor: torch.Tensor) -> None: ...
    def note_unchecked(self, reason: str) -> None: ...


def _wrap(undo: ExitStack, owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Decorates a function that takes the original method, and then its arguments."""

    def install(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*arguments: Any, **keywords: Any) -> Any:
            return replacement(original, *arguments, **keywords)

        patch(undo, owner, name, uncompiled(method))

    return install


def _prepares_at_length(optimizer: Any) -> bool:
    """Whether its first write will be to count the step, with `torch._foreach_add_`."""
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW) or not optimizer.state:
        return False
    frame: Any = sys._getframe()
    while frame is not None and not frame.f_code.co_filename.endswith("_dynamo/eval_frame.py"):
        frame = frame.f_back
    is_compiled = frame is not None
    has_hooks = bool(optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
    return not (is_compiled or has_hooks) and all(group["fused"] for group in optimizer.param_groups)


def _watch_optimizers(undo: ExitStack, listener: Listener) -> None:
    late = undo.enter_context(ExitStack())

    def test_late(optimizer: Any) -> None:
        """The optimizer makes its lists while the device is still busy, and the wait comes after that."""
        late.callback(listener.before_update, optimizer)

        @_wrap(late, torch, "_foreach_add_")
        def count_steps(original: Any, *arguments: Any, **keywords: Any) -> Any:
            late.close()
            return original(*arguments, **keywords)

    def before(optimizer: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        closure = keywords.get("closure", arguments[1] if len(arguments) > 1 else None)
        if not callable(closure):
            return (
                test_late(optimizer) if _prepares_at_length(optimizer) else listener.before_update(optimizer)
            )

        # The gradients do not exist until the optimizer has called it.
        def watched(*given: Any, **named: Any) -> Any:
            uncompiled(listener.before_closure)(optimizer)
            result = closure(*given, **named)
            uncompiled(listener.before_update)(optimizer)
            return result

        if "closure" in keywords:
            return arguments, {**keywords, "closure": watched}
        return (arguments[0], watched, *arguments[2:]), keywords

    def after(optimizer: Any, arguments: Any, keywords: Any) -> None:
        late.close()
        listener.after_update(optimizer)

    undo.callback(register_optimizer_step_pre_hook(uncompiled(before)).remove)
    undo.callback(register_optimizer_step_post_hook(uncompiled(after)).remove)

    @_wrap(undo, torch.amp.GradScaler, "step")
    def step(original: Any, scaler: Any, optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
        begun = listener.updates_begun
        result = original(scaler, optimizer, *arguments, **keywords)
        if scaler.is_enabled():
            listener.after_scaler(scaler, optimizer, listener.updates_begun != begun)
        return result


def _watch_reads(undo: ExitStack, listener: Listener) -> None:
    def read(
        operator: Operator, original: Any, tensor: torch.Tensor, *arguments: Any, **keywords: Any
    ) -> Any:
        listener.before_read(operator, tensor)
        # Printing tests each element and reads it again.
        with paused():
            return original(tensor, *arguments, **keywords)

    saving = Operator(SAVE, Role.READS)
    for name in ("tolist", "numpy", "__repr__", "__dlpack__"):
        _wrap(undo, torch.Tensor, name)(functools.partial(read, Operator(name, Role.READS)))
    _wrap(undo, torch.Tensor, "__reduce_ex__")(functools.partial(read, saving))

    def save_all(original: Any, tensors: dict[str, torch.Tensor]) -> Any:
        for tensor in tensors.values():
            listener.before_read(saving, tensor)
        return original(tensors)

    def watch_safetensors(module: Any) -> None:
        # Its functions for saving all call this one, and may have been imported by name already.
        if hasattr(module, "_find_shared_tensors"):
            _wrap(undo, module, "_find_shared_tensors")(save_all)

    undo.callback(when_imported("safetensors.torch", watch_safetensors))


def before_single_reads(undo: ExitStack, then: Callable[[], None]) -> None:
    """For threads that the tape does not see. In the others, `item` and its kin are operators."""

    def read(original: Any, *arguments: Any) -> Any:
        then()
        return original(*arguments)

    for name in ("item", "__float__", "__int__", "__bool__"):
        _wrap(undo, torch.Tensor, name)(read)


def _watch_cuda_graphs(undo: ExitStack, listener: Listener) -> None:
    was_paused = []

    @_wrap(undo, torch.cuda.CUDAGraph, "capture_begin")
    def begin(original: Any, *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        was_paused.append(is_paused())
        set_paused(True)

    @_wrap(undo, torch.cuda.CUDAGraph, "capture_end")
    def end(original: Any, *arguments: Any, **keywords: Any) -> None:
        if was_paused:
            set_paused(was_paused.pop())
        original(*arguments, **keywords)

    @_wrap(undo, torch.cuda.CUDAGraph, "replay")
    def replay(original: Any, *arguments: Any, **keywords: Any) -> None:
        # Those that `torch.compile` captured run inside a region, which can be replayed.
        if not is_paused():
            listener.note_unchecked("a captured CUDA graph ran, and its work cannot be seen")
        original(*arguments, **keywords)


def install(undo: ExitStack, listener: Listener) -> None:
    _watch_optimizers(undo, listener)
    _watch_reads(undo, listener)
    _watch_cuda_graphs(undo, listener)
