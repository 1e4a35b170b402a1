"""Times fused kernels against a device copy on a GPU, and against NumPy on the CPU, and prints one table.

Needs only NumPy and a built pellucid_bench. Exits with 1 if a result is wrong.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
# Computes the results from inputs that it has already been given.
Peer = Callable[[], list[Floats]]

GPU_SIDE = 8192
CPU_SIDE = 4096
# The results are of order 1, and float16 rounds after each of about a dozen operations.
TOLERANCE = {"float32": 1e-5, "float16": 1e-2}
HEADINGS = ["workload", "device", "dtype", "elements", "kernels", "ms", "GB/s", "of a copy", "NumPy ms"]
HEADINGS += ["vs NumPy", "nan-check ms", "vs unchecked", "max error"]


def bias_gelu(x: Floats, bias: Floats) -> Peer:
    def run() -> list[Floats]:
        y = x + bias
        return [0.5 * y * (1.0 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y * y * y)))]

    return run


def softmax(x: Floats, bias: Floats) -> Peer:
    def run() -> list[Floats]:
        y = x + bias
        powers = np.exp(y - y.max(-1, keepdims=True))
        return [powers / powers.sum(-1, keepdims=True)]

    return run


def laplacian(z: Floats) -> Floats:
    result: Floats = z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4.0 * z[1:-1, 1:-1]
    return result


def gray_scott(now_u: Floats, now_v: Floats) -> Peer:
    next_u, next_v = np.zeros_like(now_u), np.zeros_like(now_v)
    time_step = 1.0

    def run() -> list[Floats]:
        u, v = now_u[1:-1, 1:-1], now_v[1:-1, 1:-1]
        reaction = u * v * v
        next_u[1:-1, 1:-1] = u + time_step * (0.16 * laplacian(now_u) - reaction + 0.035 * (1.0 - u))
        next_v[1:-1, 1:-1] = v + time_step * (0.08 * laplacian(now_v) + reaction - (0.035 + 0.065) * v)
        return [next_u, next_v]

    return run


def make_inputs(workload: str, side: int) -> list[Floats]:
    random = np.random.default_rng(0)
    if workload != "gray_scott":
        return [random.standard_normal(shape, np.float32) for shape in ((side, side), (side,))]
    return [random.random((side, side), np.float32) for _ in range(2)]


@dataclass
class Row:
    cells: list[str]
    correct: bool


def run_program(program: Path, *arguments: str | Path) -> str:
    finished = subprocess.run([program.resolve(), *arguments], stdout=subprocess.PIPE, text=True)
    if finished.returncode != 0:
        sys.exit(f"{program} failed with status {finished.returncode}")
    return finished.stdout


def measure(
    program: Path, make_peer: Callable[..., Peer], device: str, side: int, folder: Path
) -> Iterator[Row]:
    workload = make_peer.__name__
    inputs = make_inputs(workload, side)
    files = [folder / "first.npy", folder / "second.npy"]
    for file, values in zip(files, inputs, strict=True):
        np.save(file, values)
    peer = make_peer(*inputs)
    expected = peer()
    on_cpu = device == "cpu"

    for dtype in ["float32"] if on_cpu else ["float32", "float16"]:
        result = json.loads(run_program(program, workload, device, dtype, *files, folder / "output.npz"))
        with np.load(folder / "output.npz") as outputs:
            error = np.max([np.abs(outputs[str(n)] - values).max() for n, values in enumerate(expected)])
        seconds, checked = result["unchecked"], result["checked"]
        bandwidth = result["bytes"] / seconds
        if on_cpu:
            numpy_seconds = statistics.median(timeit.repeat(peer, number=1, repeat=7))
            against = ["", f"{numpy_seconds * 1e3:.1f}", f"{numpy_seconds / seconds:.1f}x"]
        else:
            against = [f"{bandwidth / result['copy_bandwidth']:.0%}", "", ""]
        cells = [workload, device, dtype, f"{side}x{side}", str(result["launches"]), f"{seconds * 1e3:.3f}"]
        cells += [f"{bandwidth / 1e9:.0f}", *against, f"{checked * 1e3:.3f}", f"{checked / seconds:.2f}x"]
        correct = bool(error <= TOLERANCE[dtype]) and result["same"]
        yield Row([*cells, f"{error:.1e}" + ("" if correct else " WRONG")], correct)


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/pellucid_bench"))
    parser.add_argument("--device", action="append", help="only this device; may be repeated")
    parser.add_argument("--side", type=int, help=f"of the square arrays (GPU: {GPU_SIDE}, CPU: {CPU_SIDE})")
    options = parser.parse_args()

    devices = []
    for line in run_program(options.program, "devices").splitlines():
        name, available, description = line.split("\t", 2)
        if name != "reference":
            print(f"{name}: {description}")
            if available == "1" and ", software, " not in description:
                devices.append(name)
    print(f"NumPy {np.__version__}\n", flush=True)

    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder:
        for device in options.device or devices:
            side = options.side or (CPU_SIDE if device == "cpu" else GPU_SIDE)
            for make_peer in (bias_gelu, gray_scott, softmax):
                rows += measure(options.program, make_peer, device, side, Path(folder))
    print_table([HEADINGS, *(row.cells for row in rows)])
    print()
    for device in options.device or devices:
        seconds = float(run_program(options.program, "dispatch", device))
        print(f"{device}: {seconds * 1e6:.2f} microseconds for each launch in a batch")
        side = options.side or (CPU_SIDE if device == "cpu" else GPU_SIDE)
        print(run_program(options.program, "unwritten", device, str(side)), end="")
    return 0 if all(row.correct for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
