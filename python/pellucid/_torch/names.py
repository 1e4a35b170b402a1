"""The names of modules, parameters and buffers. Only a report looks them up, so a run needs no hooks."""

import functools
import gc
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch

from .scan import plain_parts

_WRAPPERS = re.compile(r"\b(_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\b\.?")


class State(NamedTuple):
    """A tensor that lasts from step to step."""

    #: "parameter", "buffer", or a key of an optimizer's state.
    kind: str
    name: str
    tensor: torch.Tensor
    #: It has a gradient, and belongs to no module or optimizer. The script may update it by hand.
    is_loose: bool = False

    def __str__(self) -> str:
        if self.kind in ("parameter", "buffer"):
            return f'the {self.kind} "{self.name}"'
        return f'the optimizer\'s {self.kind} for "{self.name}"'


def _variables() -> Iterator[tuple[str, Any]]:
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == "__main__":
            yield from list(frame.f_locals.items())
        frame = frame.f_back


class Names:
    """Holds the program's modules, so it must not be kept."""

    @functools.cached_property
    def _objects(self) -> list[Any]:
        wanted = (torch.nn.Module, torch.optim.Optimizer, torch.amp.GradScaler, torch.Tensor)
        return [each for each in gc.get_objects() if issubclass(type(each), wanted)]

    def _all(self, kind: type) -> list[Any]:
        return [each for each in self._objects if isinstance(each, kind)]

    @functools.cached_property
    def _modules(self) -> dict[int, tuple[str, Any]]:
        whole = [each for each in self._all(torch.nn.Module) if "_modules" in vars(each)]
        children = {id(child) for each in whole for child in each._modules.values()}
        trees = [list(each.named_modules()) for each in whole if id(each) not in children]
        return {id(each): (path, each) for tree in sorted(trees, key=len) for path, each in tree}

    def module(self, identity: int | str) -> str | None:
        if isinstance(identity, str) or identity not in self._modules:
            return identity if isinstance(identity, str) and identity else None
        path, module = self._modules[identity]
        variables = (name for name, value in _variables() if value is module and name != "self")
        return _WRAPPERS.sub("", path).rstrip(".") or next(variables, None) or type(module).__name__

    @functools.cached_property
    def _owned(self) -> dict[int, State]:
        found = {}
        for path, module in self._modules.values():
            for kind, members in (("parameter", module._parameters), ("buffer", module._buffers)):
                for name, tensor in members.items():
                    if tensor is not None and not torch.nn.parameter.is_lazy(tensor):
                        found[id(tensor)] = State(
                            kind, _WRAPPERS.sub("", f"{path}.{name}".lstrip(".")), tensor
                        )
        return found

    def parameter(self, tensor: torch.Tensor) -> str:
        if state := self._owned.get(id(tensor)):
            return state.name
        return next(
            (name for name, value in _variables() if value is tensor), f"of shape {list(tensor.shape)}"
        )

    def _of_optimizers(self) -> Iterator[State]:
        for optimizer in self._all(torch.optim.Optimizer):
            for group in vars(optimizer).get("param_groups", ()):
                for parameter in group["params"]:
                    if id(parameter) not in self._owned:
                        yield State("parameter", self.parameter(parameter), parameter)
                    for key, value in vars(optimizer).get("state", {}).get(parameter, {}).items():
                        if isinstance(value, torch.Tensor):
                            yield State(key, self.parameter(parameter), value)

    @functools.cached_property
    def _by_storage(self) -> dict[int, list[State]]:
        found: dict[int, list[State]] = {}
        states = [*self._owned.values(), *self._of_optimizers()]
        known = {id(state.tensor) for state in states}
        for each in self._all(torch.Tensor):
            is_plain = type(each) in (torch.Tensor, torch.nn.Parameter) and id(each) not in known
            if is_plain and each.is_leaf and each.grad is not None:
                states.append(State("parameter", self.parameter(each), each, is_loose=True))
        for state in states:
            try:
                parts = plain_parts(state.tensor)
            except TypeError:
                continue
            for part in parts:
                found.setdefault(part.untyped_storage()._cdata, []).append(state._replace(tensor=part))
        return found

    def states_in(self, address: int) -> Iterable[State]:
        return self._by_storage.get(address, ()) if address else ()

    def has_scaler(self) -> bool:
        return any(each.is_enabled() for each in self._all(torch.amp.GradScaler))
