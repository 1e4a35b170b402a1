"""What a model costs besides its kernels: memory, compiling, loading, `precision`, and being traced."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pellucid as pel
from onnx import TensorProto, helper, numpy_helper


def save_stack(path: Path, layers: int, width: int) -> None:
    """Residual layers of four nodes, each with a square weight of its own."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for k in range(layers):
        weight = random.standard_normal((width, width), np.float32) / np.float32(width**0.5)
        weights.append(numpy_helper.from_array(weight, f"w{k}"))
        nodes += [
            helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"h{k}"]),
            helper.make_node("Tanh", [f"h{k}"], [f"t{k}"]),
            helper.make_node("Add", [f"t{k}", f"x{k}"], [f"s{k}"]),
            helper.make_node("LpNormalization", [f"s{k}"], [f"x{k + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{k}", TensorProto.FLOAT, ["rows", width]) for k in (0, layers)
    )
    graph = helper.make_graph(nodes, "stack", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        pel.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def resident_peak() -> int:
    """`ru_maxrss` would begin at the parent's."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def measure_one_run(path: str) -> None:
    pel.eval(pel.ones((64, 64), "float32") @ pel.ones((64, 64), "float32"))
    before = resident_peak()
    model = pel.Model(path)
    inputs = model.seeded_inputs({"x0": (2048, 1024)})
    model.execute(inputs)
    pel.synchronize()
    used = resident_peak() - before if str(model.device) == "cpu" else pel.memory_usage().peak_bytes
    print(json.dumps([used / model.explain(inputs).lifetimes.peak_bytes, pel.stats().compiles]))


def report_memory(folder: Path) -> None:
    save_stack(folder / "wide.onnx", 64, 1024)
    environment = os.environ | {
        "PELLUCID_CACHE_DIR": str(folder / "cache"),
        "PELLUCID_DEVICE": str(pel.Device()),
    }
    for cache in ("cold", "warm"):
        command = [sys.executable, __file__, "--one-run", str(folder / "wide.onnx")]
        ratio, compiles = json.loads(subprocess.check_output(command, env=environment))
        print(f"{cache} cache: {compiles} kernels compiled; peak memory {ratio:.2f}x the planned")


def report_scaling(folder: Path) -> None:
    def load_and_plan() -> None:
        model = pel.Model(folder / "deep.onnx")
        model.execute(model.seeded_inputs())

    times = []
    for nodes in (2_000, 20_000):
        save_stack(folder / "deep.onnx", nodes // 4, 4)
        times.append(seconds(load_and_plan, 1))
        save_stack(
            folder / "deep.onnx", nodes // 4 + 1, 4
        )  # Its kernels are compiled by now, but not its plan.
        times[-1] = seconds(load_and_plan, 1)
    print(f"loading and planning 2,000 nodes: {times[0]:.2f} s; 20,000: {times[1] / times[0]:.1f}x that")


def report_precision(model: pel.Model, inputs: dict[str, Any]) -> None:
    model.precision(inputs)
    plain = seconds(lambda: model.execute(inputs))
    few, many = (seconds(lambda count=count: model.precision([inputs] * count), 1) for count in (2, 12))  # type: ignore[misc]
    print(
        f"precision: {(many - few) / 10 / plain:.1f} plain runs for each more input set; {few:.2f} s for two"
    )


def report_precision_memory(folder: Path) -> None:
    for layers in (8, 64):
        save_stack(folder / "deep.onnx", layers, 64)
        model = pel.Model(folder / "deep.onnx")
        inputs = model.seeded_inputs({"x0": (16384, 64)})
        pel.reset_peak_memory()
        before = pel.memory_usage().live_bytes
        model.precision(inputs, tolerance=1)
        print(
            f"precision on {layers} layers: {(pel.memory_usage().peak_bytes - before) / 1e6:.1f} MB at most"
        )


def report_tracing(folder: Path, model: pel.Model, inputs: dict[str, Any]) -> None:
    def runs() -> None:
        for _ in range(10):
            model.execute(inputs)

    pel.debug.profiling_active_steps = 0
    pel.debug.profiling_output_path = folder / "trace.json"
    rounds = []
    for _ in range(5):
        before = seconds(runs, 2)
        with pel.profiler:
            traced = seconds(runs, 2)
        rounds.append((traced / before, seconds(runs, 2) / before))
    traced, after = map(statistics.median, zip(*rounds, strict=True))
    print(f"profiling: {traced:.3f}x when on; {after:.3f}x once it is off again")

    step: Callable[[pel.Array], pel.Array] = pel.compile(lambda x: x + 1)
    x = pel.zeros(8)
    peaks = []
    with pel.profiler:
        for launches in (100_000, 900_000):
            for _ in range(launches):
                step(x)
            peaks.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize())
    print(
        f"a trace of a million launches: {(peaks[1] - peaks[0]) / 1e6:+.1f} MB resident after the first tenth"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minilm", type=Path, help="its ONNX file; by default it is downloaded")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--one-run", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one_run:
        return measure_one_run(options.one_run)
    if options.minilm is None:
        from huggingface_hub import hf_hub_download

        options.minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model = pel.Model(options.minilm)
    inputs = model.seeded_inputs({model.inputs[0].name: (options.batch, 128)})
    print(f"On {model.device}, with MiniLM at batch {options.batch}:")
    with tempfile.TemporaryDirectory() as scratch:
        report_memory(Path(scratch))
        report_scaling(Path(scratch))
        report_precision(model, inputs)
        report_precision_memory(Path(scratch))
        report_tracing(Path(scratch), model, inputs)


if __name__ == "__main__":
    main()
