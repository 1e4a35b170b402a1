"""Models on the CPU beside ONNX Runtime, each in a new process on one core: the peak memory of the
benchmark's, and the time to the first check of two voices. Building the former needs torch and torchvision.
"""

import argparse
import importlib
import multiprocessing
import os
import resource
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from networks import NETWORKS, Inputs, export_network, network_inputs, network_path

LIBRARIES = ("pellucid", "onnxruntime")
#: As many as a sentence has.
PHONEMES = np.random.default_rng(0).integers(1, 100, (1, 100))
VOICES: dict[str, tuple[str, str, Inputs]] = {
    "piper": (
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        {"input": PHONEMES, "input_lengths": np.array([PHONEMES.size]), "scales": np.array([0, 1, 0], "f4")},
    ),
    "Kokoro, int8": (
        "onnx-community/Kokoro-82M-v1.0-ONNX",
        "onnx/model_quantized.onnx",
        {"input_ids": PHONEMES, "style": np.full((1, 256), 0.05, "f4"), "speed": np.ones(1, "f4")},
    ),
}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def onnx_runtime_session(path: Path) -> Any:
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def peak_bytes(library: str, path: Path, name: str, batch: int) -> int:
    """Of the whole process, over three runs. Pellucid's are checked."""
    inputs = network_inputs(name, batch, "float32")
    if library == "onnxruntime":
        session = onnx_runtime_session(path)
        for _ in range(3):
            session.run(None, inputs)
    else:
        pel = importlib.import_module(library)
        pel.debug.nan_check = True
        model = pel.Model(path)
        for _ in range(3):
            list(map(np.asarray, model.execute(inputs).values()))
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def processor_seconds() -> float:
    """With those of the compilers that this process has run."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def first_seconds(library: str, path: Path, inputs: Inputs) -> float:
    module = importlib.import_module(library)
    with tempfile.TemporaryDirectory() as os.environ["PELLUCID_CACHE_DIR"]:
        start = processor_seconds()
        if library == "onnxruntime":
            onnx_runtime_session(path).run(None, inputs)
        elif not (report := module.Model(path).check(inputs)).clean:
            raise RuntimeError(report)
        return processor_seconds() - start


def report_memory(folder: Path) -> None:
    ratios = []
    print("| Model | Batch | Peak memory, MB | Over ONNX Runtime's |\n|---|---|---|---|")
    for name, network in NETWORKS.items():
        path = network_path(folder, name, "float32")
        if not path.exists():
            in_new_process(export_network, folder, name, "float32")
        for batch in network.cpu_batches:
            ours, theirs = (in_new_process(peak_bytes, each, path, name, batch) for each in LIBRARIES)
            ratios.append(ours / theirs)
            print(f"| {name} | {batch} | {ours / 1e6:,.0f} | {ratios[-1]:.2f}× |", flush=True)
    print(f"Peak memory: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


def report_first_checks(rounds: int) -> None:
    for name, (repository, file, inputs) in VOICES.items():
        path = Path(importlib.import_module("huggingface_hub").hf_hub_download(repository, file))
        ours, theirs = (
            min(in_new_process(first_seconds, each, path, inputs) for _ in range(rounds))
            for each in LIBRARIES
        )
        print(
            f"{name}: the first check takes {ours:.2f} s, or {ours / theirs:.2f} of ONNX Runtime's first run"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["memory", "voices"], help="default: both")
    parser.add_argument("--models", type=Path, help="keep the exported models in this folder")
    parser.add_argument("--rounds", type=int, default=3, help="the least time of each first run counts")
    chosen = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ["PELLUCID_DEVICE"] = "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        if chosen.part != "voices":
            report_memory(chosen.models or Path(scratch))
    if chosen.part != "memory":
        report_first_checks(chosen.rounds)
