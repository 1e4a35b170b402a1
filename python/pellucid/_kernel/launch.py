"""Users' own kernels: the decorator, launching, and what they print."""

import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, overload

import numpy as np

from .. import _core
from .._runtime.outside import Surroundings
from .source import parse
from .tracer import LearnedDtypeError, trace

__all__ = ["Kernel", "clear_kernel_output", "kernel", "kernel_output"]

Extents = int | Sequence[int]


class Kernel:
    """A function that `kernel` has been applied to."""

    def __init__(self, function: Callable[..., Any], group: Extents | None = None) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"kernel: expected a function, not {type(function).__name__}")
        parse(function)
        self._function = function
        self._group = group
        self._signature = inspect.signature(function)
        self._traced: tuple[Surroundings, _core.KernelDefinition] | None = None
        functools.update_wrapper(self, function)

    def _definition(self) -> _core.KernelDefinition:
        """It holds the traces, and so is new once anything that the function can reach has changed."""
        if (traced := self._traced) is None or traced[0].has_changed():
            surroundings = Surroundings(self._function, ())
            surroundings.end_recording()
            names = list(self._signature.parameters)
            traced = self._traced = surroundings, _core.KernelDefinition(self._function.__name__, names)
        return traced[1]

    def launch(
        self, threads: Extents, /, *arguments: Any, group: Extents | None = None, **named: Any
    ) -> None:
        """Records a launch of `threads`, along up to three axes, in groups of the shape `group`.

        An argument is a Pellucid array or view, or a number. A Python float is float64 if any array is, and
        otherwise float32. The body is traced once for each set of dtypes and ranks, and again when a value
        that it uses from outside has changed.
        """
        if named or len(arguments) != len(self._signature.parameters):
            try:
                bound = self._signature.bind(*arguments, **named)
            except TypeError as error:
                raise TypeError(f"{self._function.__name__}: {error}") from None
            bound.apply_defaults()
            arguments = tuple(bound.arguments.values())
        wide = any(_core.is_array(each) and each.dtype == np.float64 for each in arguments)
        given = [
            self._argument(*pair, wide) for pair in zip(self._signature.parameters, arguments, strict=True)
        ]
        shape = next((each for each in (group, self._group) if each is not None), ())
        learned: dict[Any, np.dtype[Any]] = {}
        while True:
            try:
                return self._definition().launch(
                    functools.partial(trace, self._function, learned), threads, shape, given
                )
            except LearnedDtypeError:
                continue

    def _argument(self, name: str, value: Any, wide: bool) -> Any:
        if _core.is_array(value):
            return value
        if isinstance(value, np.generic):
            return value.item(), value.dtype
        if isinstance(value, bool):
            return value, np.bool_
        if isinstance(value, int):
            return value, np.int32 if -(2**31) <= value < 2**31 else np.int64 if value < 2**63 else np.uint64
        if isinstance(value, float):
            return value, np.float64 if wide else np.float32
        advice = "; convert it with pellucid.asarray" if isinstance(value, np.ndarray | list) else ""
        raise TypeError(
            f"{self._function.__name__}: {name} must be a Pellucid array or a number, "
            f"not {type(value).__name__}{advice}"
        )

    def __call__(self, *_: Any, **__: Any) -> None:
        name = self._function.__name__
        raise TypeError(f"{name} is a kernel; run it with {name}.launch(threads, ...)")


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(*, group: Extents | None = None) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, /, *, group: Extents | None = None) -> Any:
    """Makes a kernel of a function that does the work of one thread. `group` is its launches' default."""
    return functools.partial(Kernel, group=group) if function is None else Kernel(function, group)


class KernelOutput(list[str]):
    """Lines, by launch, then by thread, then in the order of printing."""

    #: How many more there was no room for.
    dropped: int = 0


def kernel_output() -> KernelOutput:
    """What kernels have printed. Runs what is pending and waits, but raises no fault."""
    lines, dropped = _core.kernel_output()
    output = KernelOutput(lines)
    output.dropped = dropped
    return output


def clear_kernel_output() -> None:
    _core.clear_kernel_output()
