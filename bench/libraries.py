"""Pellucid and its peers behind one interface. Each is imported only by the process that runs it."""

import contextlib
import fcntl
import functools
import gc
import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numexpr_workloads
import numpy as np
from networks import NETWORKS, make_network, network_inputs, network_path
from workloads import WORKLOADS, Array, Input, Workload

#: Starts the work once, and gives its results.
Call = Callable[[], list[Array]]

#: The variable that tells each process where the inputs are kept.
INPUTS_FOLDER = "PELLUCID_BENCH_INPUTS"

#: A library's own, unless its class has another.
FUNCTIONS = (
    *(
        "amax",
        "clip",
        "concatenate",
        "cumsum",
        "exp",
        "floor",
        "log",
        "log1p",
        "maximum",
        "mean",
        "ones_like",
    ),
    *("pad", "repeat", "roll", "searchsorted", "sort", "sqrt", "take_along_axis", "tanh", "unique", "where"),
    "zeros_like",
)


@dataclass(frozen=True)
class Case:
    workload: str
    #: The side of the square arrays, or a model's batch.
    size: int
    dtype: str
    models: Path

    @property
    def is_model(self) -> bool:
        return self.workload in NETWORKS


class NumPy:
    """The others differ from this where they must. Workloads find their functions here."""

    module = "numpy"

    def __init__(self, device: str) -> None:
        self.device = device
        self.xp: Any = importlib.import_module(self.module)
        for name in FUNCTIONS:
            if not hasattr(self, name):
                setattr(self, name, getattr(self.xp, name))
        self.uploaded: dict[tuple[Input, str], Array] = {}

    def positions(self, count: int, like: Array) -> Array:
        return self.xp.arange(count, dtype=like.dtype)

    def as_indices(self, x: Array) -> Array:
        return x.astype(np.int64)

    def add_at(self, array: Array, index: Array, value: Array) -> Array:
        self.xp.add.at(array, index, value)
        return array

    def top_k(self, x: Array, count: int) -> Array:
        return self.xp.sort(self.xp.partition(x, -count)[..., -count:])[..., ::-1]

    def argsort(self, x: Array) -> Array:
        return self.xp.argsort(x, kind="stable")

    def softmax(self, x: Array) -> Array:
        powers = self.xp.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        return centred / self.xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * weight + bias

    def assign(self, array: Array, index: Any, value: Array) -> Array:
        array[index] = value
        return array

    def upload(self, values: Array) -> Array:
        return self.xp.array(values)

    def download(self, array: Array) -> Array:
        return np.asarray(array)

    def wait(self, results: list[Array]) -> None:
        pass

    def release(self) -> None:
        """Frees the memory of earlier cases."""
        self.uploaded.clear()
        gc.collect()

    def mode(self, variant: str) -> contextlib.AbstractContextManager[Any]:
        """In force around the calls of a variant."""
        return contextlib.nullcontext()

    def compile(self, function: Callable[..., Any], variant: str) -> Callable[..., Any]:
        return function

    def arguments(self, case: Case) -> list[Array]:
        workload = WORKLOADS[case.workload]
        inputs = workload.inputs(case.size)
        read = inputs[: len(inputs) - workload.writes]
        for spec in read:
            if (spec, case.dtype) not in self.uploaded:
                self.uploaded[spec, case.dtype] = self.upload(make_input(spec, case.dtype))
        written = [self.upload(np.zeros(spec.shape, case.dtype)) for spec in inputs[len(read) :]]
        return [self.uploaded[spec, case.dtype] for spec in read] + written

    def make_model(self, case: Case) -> None:
        """Draws what a user would have already, so that it is no part of the time to a first result."""
        self.model_inputs = network_inputs(case.workload, case.size, case.dtype)

    def prepare(self, case: Case, variant: str) -> Call:
        if case.is_model:
            return self.prepare_model(case, variant)
        return self.prepare_arrays(WORKLOADS[case.workload], self.arguments(case), variant)

    def prepare_arrays(self, workload: Workload, arguments: list[Array], variant: str) -> Call:
        def function(*arrays: Array) -> list[Array]:
            results = workload.function(self, *arrays)
            return [] if workload.writes else results

        compiled = function if workload.is_dynamic else self.compile(function, variant)
        return lambda: compiled(*arguments) or arguments[-workload.writes :]

    def prepare_model(self, case: Case, variant: str) -> Call:
        raise NotImplementedError


def make_input(spec: Input, dtype: str) -> Array:
    """It is made once, by the first process that asks."""
    path = Path(os.environ[INPUTS_FOLDER], f"{spec}{dtype}.npy")
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            np.save(path, spec.make() if spec.kind == "integers" else spec.make().astype(dtype, copy=False))
    return np.asarray(np.load(path, mmap_mode="r"))


class NumExpr(NumPy):
    def prepare(self, case: Case, variant: str) -> Call:
        return functools.partial(numexpr_workloads.FUNCTIONS[case.workload], *self.arguments(case))


class OnnxRuntime(NumPy):
    def prepare_model(self, case: Case, variant: str) -> Call:
        runtime = importlib.import_module("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        path = network_path(case.models, case.workload, case.dtype)
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return functools.partial(session.run, None, self.model_inputs)


class CuPy(NumPy):
    module = "cupy"

    def download(self, array: Array) -> Array:
        return array.get()

    def wait(self, results: list[Array]) -> None:
        self.xp.cuda.runtime.deviceSynchronize()

    def release(self) -> None:
        super().release()
        self.xp.get_default_memory_pool().free_all_blocks()

    def prepare(self, case: Case, variant: str) -> Call:
        if variant != "copy":
            return super().prepare(case, variant)
        source = self.arguments(case)[0]
        destination = self.xp.empty_like(source)
        return lambda: destination.data.copy_from_device_async(source.data, source.nbytes) or []


class Jax(NumPy):
    module = "jax.numpy"

    def __init__(self, device: str) -> None:
        os.environ["JAX_PLATFORMS"] = "cpu" if device == "cpu" else "cuda"
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        super().__init__(device)
        self.jax = importlib.import_module("jax")
        # Its default narrows float32 products, which none of the others does.
        self.jax.config.update("jax_default_matmul_precision", "highest")
        self.jax.config.update("jax_enable_x64", True)

    def add_at(self, array: Array, index: Array, value: Array) -> Array:
        return array.at[index].add(value)

    def top_k(self, x: Array, count: int) -> Array:
        return self.jax.lax.top_k(x, count)[0]

    def argsort(self, x: Array) -> Array:
        return self.xp.argsort(x, stable=True)

    def softmax(self, x: Array) -> Array:
        return self.jax.nn.softmax(x)

    def assign(self, array: Array, index: Any, value: Array) -> Array:
        return array.at[index].set(value)

    def wait(self, results: list[Array]) -> None:
        self.jax.block_until_ready(results)

    def mode(self, variant: str) -> Any:
        return self.jax.debug_nans(variant == "debug_nans")

    def prepare_arrays(self, workload: Workload, arguments: list[Array], variant: str) -> Call:
        function = functools.partial(workload.function, self)
        if variant == "checkify":
            checkify = importlib.import_module("jax.experimental.checkify")
            function = checkify.checkify(function, errors=checkify.float_checks)
        written = range(len(arguments) - workload.writes, len(arguments))
        compiled = function if workload.is_dynamic else self.jax.jit(function, donate_argnums=tuple(written))

        def call() -> list[Array]:
            results: list[Array] = compiled(*arguments)[1] if variant == "checkify" else compiled(*arguments)
            if written:
                arguments[written.start :] = results
            return results

        return call


class Torch(NumPy):
    module = "torch"

    def __init__(self, device: str) -> None:
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
        super().__init__(device)
        self.xp.set_grad_enabled(False)
        self.xp.backends.cudnn.allow_tf32 = False
        limits = importlib.import_module("torch._dynamo.config")
        limits.recompile_limit = limits.accumulated_recompile_limit = 1000  # type: ignore[attr-defined]

    def positions(self, count: int, like: Array) -> Array:
        return self.xp.arange(count, dtype=like.dtype, device=like.device)

    def as_indices(self, x: Array) -> Array:
        return x.long()

    def add_at(self, array: Array, index: Array, value: Array) -> Array:
        return array.index_add_(0, index, value)

    def top_k(self, x: Array, count: int) -> Array:
        return x.topk(count).values

    def sort(self, x: Array, axis: int) -> Array:
        return x.sort(axis).values

    def argsort(self, x: Array) -> Array:
        return x.argsort(stable=True)

    def repeat(self, x: Array, count: int, axis: int) -> Array:
        return x.repeat_interleave(count, axis)

    def take_along_axis(self, x: Array, indices: Array, axis: int) -> Array:
        return x.gather(axis, indices)

    def pad(self, x: Array, width: int, mode: str = "constant") -> Array:
        mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
        return self.xp.nn.functional.pad(x[None], (width,) * (2 * x.ndim), mode)[0]

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        return self.xp.nn.functional.layer_norm(x, weight.shape, weight, bias)

    def upload(self, values: Array) -> Array:
        array = self.xp.tensor(values, device=self.device)
        # Otherwise a CUDA graph would begin by copying it.
        importlib.import_module("torch._dynamo").mark_static_address(array, guard=False)
        return array

    def download(self, array: Array) -> Array:
        return array.cpu().numpy()

    def wait(self, results: list[Array]) -> None:
        if self.device != "cpu":
            self.xp.cuda.synchronize()

    def release(self) -> None:
        self.xp.compiler.reset()
        super().release()
        self.xp.cuda.empty_cache()

    def compile(self, function: Any, variant: str, is_whole: bool = False) -> Any:
        if variant == "eager":
            return function
        if hasattr(function, "__code__"):
            # Dynamo keeps its variants by code object, and tries their guards one after another.
            function.__code__ = function.__code__.replace()
        options = {"graphs": {"triton.cudagraphs": True}, "nan_asserts": {"nan_asserts": True}}
        return self.xp.compile(function, dynamic=False, fullgraph=is_whole, options=options.get(variant))

    def make_model(self, case: Case) -> None:
        super().make_model(case)
        self.network = make_network(case.workload, case.dtype, self.device)

    def prepare_model(self, case: Case, variant: str) -> Call:
        # A model that Dynamo had to cut into pieces would be many times slower, and no fair peer.
        network = self.compile(self.network, variant, is_whole=True)
        inputs = [self.upload(x) for x in self.model_inputs.values()]

        def call() -> list[Array]:
            results = network(*inputs)
            return list(results) if isinstance(results, tuple) else [results]

        return call


class Pellucid(NumPy):
    module = "pellucid"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.xp.set_device(device)

    def amax(self, x: Array, axis: int | tuple[int, ...], keepdims: bool = False) -> Array:
        return x.max(axis=axis, keepdims=keepdims)

    def top_k(self, x: Array, count: int) -> Array:
        return self.xp.top_k(x, count).values

    def softmax(self, x: Array) -> Array:
        return self.xp.softmax(x)

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        return self.xp.layer_norm(x, weight, bias)

    def prepare_arrays(self, workload: Workload, arguments: list[Array], variant: str) -> Call:
        call = super().prepare_arrays(workload, arguments, variant)

        def evaluated() -> list[Array]:
            results = call()
            self.xp.eval(*results)
            return results

        return evaluated if workload.is_dynamic else call

    def wait(self, results: list[Array]) -> None:
        self.xp.synchronize()

    def mode(self, variant: str) -> contextlib.AbstractContextManager[Any]:
        self.xp.debug.nan_check = variant == "nan-check"
        stack = contextlib.ExitStack()
        stack.callback(self.xp.debug.reset)
        return stack

    def compile(self, function: Callable[..., Any], variant: str) -> Any:
        return self.xp.compile(function)

    def prepare_model(self, case: Case, variant: str) -> Call:
        model = self.xp.Model(network_path(case.models, case.workload, case.dtype))
        inputs = {name: self.upload(x) for name, x in self.model_inputs.items()}
        return lambda: list(model.execute(inputs).values())


LIBRARIES: dict[str, type[NumPy]] = {
    "numpy": NumPy,
    "numexpr": NumExpr,
    "onnxruntime": OnnxRuntime,
    "cupy": CuPy,
    "jax": Jax,
    "torch": Torch,
    "pellucid": Pellucid,
}
