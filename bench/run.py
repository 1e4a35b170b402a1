"""Times Pellucid and every peer that is installed on the same workloads, compares their results, and prints
one table for each kind of device. Exits with 1 if one of Pellucid's results is wrong or missing.
"""

import argparse
import fnmatch
import importlib
import importlib.util
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numexpr_workloads
import numpy as np
from libraries import INPUTS_FOLDER, Case
from networks import NETWORKS, export_network, network_path
from table import Measurement, print_tables
from workers import Job, Outcome, Runner, Worker
from workloads import ALSO_SMALL, NONFINITE, WORKLOADS

ROUNDS = 5
SMALL_SIDE = 64
#: Every library keeps its own arrays for these on the device.
CASES_AT_ONCE = 24
#: The norm of the error over the norm of the expected result.
TOLERANCE = {"float64": 1e-6, "float32": 1e-4, "float16": 2e-2, "int8": 2e-2}
#: Processes for each library, on a machine with cores to spare. Some take seconds to compile each case.
SHARDS = {"torch": 8, "jax": 3, "cupy": 2, "numpy": 3, "onnxruntime": 2, "pellucid": 3}


def cases_for(on_cpu: bool, options: argparse.Namespace, models: Path) -> list[Case]:
    """float16 is left out on the CPU, where the peers have no fast path for it."""
    side = options.side or (4096 if on_cpu else 8192)
    cases = [
        Case(name, size, dtype, models)
        for size, names in ((side, WORKLOADS), (SMALL_SIDE, ALSO_SMALL))
        for name in names
        for dtype in WORKLOADS[name].dtypes
        if not (on_cpu and dtype == "float16")
    ]
    if is_installed("torch") and is_installed("torchvision"):
        dtype = "float32" if on_cpu else "float16"
        for name, network in NETWORKS.items():
            batches = network.cpu_batches if on_cpu else network.gpu_batches
            cases += [Case(name, batch, dtype, models) for batch in batches]
    else:
        print("The models are left out: building them needs torch and torchvision.")
    return [
        case for case in cases if any(fnmatch.fnmatch(case.workload, name) for name in options.only or "*")
    ]


def peers_for(case: Case, device: str) -> list[Runner]:
    if case.workload in NONFINITE:
        return []
    if device == "cpu":
        names = ["onnxruntime"] if case.is_model else ["numpy", "jax"]
        names += ["numexpr"] if case.workload in numexpr_workloads.FUNCTIONS else []
        return [Runner(name, device) for name in names]
    peers = [Runner("torch", device)]
    if case.is_model or case.size == SMALL_SIDE:
        peers.append(Runner("torch", device, "graphs"))
    else:
        peers.append(Runner("torch", device, "eager"))
    if not case.is_model:
        peers += [Runner("jax", device), Runner("cupy", device)]
    if case.workload in ("bias_gelu", "gray_scott") and case.size != SMALL_SIDE and case.dtype == "float32":
        checkers = (("torch", "nan_asserts"), ("jax", "checkify"), ("jax", "debug_nans"))
        peers += [Runner(library, device, variant) for library, variant in checkers]
    return peers


def is_installed(library: str) -> bool:
    return importlib.util.find_spec(library) is not None


def reference_for(case: Case) -> Job:
    wide = replace(case, dtype="float32") if case.dtype == "float16" else case
    return Runner("onnxruntime" if case.is_model else "numpy", "cpu"), wide


def jobs_for(case: Case, devices: list[str], with_peers: bool) -> list[Job]:
    # The first of a model's variants loads the libraries and compiles what the two share.
    variants = ("nan-check", "") if case.is_model else ("", "nan-check")
    runners = [Runner("pellucid", device, variant) for device in devices for variant in variants]
    peer_device = next((device for device in devices if not device.startswith("vulkan")), None)
    if peer_device and with_peers:
        runners += peers_for(case, peer_device)
    if peer_device not in (None, "cpu") and case.workload == "bias_gelu" and case.size != SMALL_SIDE:
        runners.append(Runner("cupy", "cuda:0", "copy"))
    return [(runner, case) for runner in runners if is_installed(runner.library)]


def export_networks(cases: list[Case]) -> None:
    wanted = {(c.models, c.workload, dtype) for c in cases if c.is_model for dtype in (c.dtype, "float32")}
    if missing := [arguments for arguments in wanted if not network_path(*arguments).exists()]:
        with multiprocessing.get_context("spawn").Pool(
            min(len(missing), len(os.sched_getaffinity(0)))
        ) as pool:
            pool.starmap(export_network, missing, chunksize=1)


def deal_out(jobs: list[Job], workers: dict[tuple[str, str, int], Worker]) -> None:
    """Starts the workers that are lacking. The variants of a case share one, and so its inputs."""
    cases: dict[tuple[str, str], list[Case]] = {}
    shares: dict[tuple[str, str, int], list[Job]] = {key: [] for key in workers}
    for runner, case in dict.fromkeys(jobs):
        shards = SHARDS.get(runner.library, 1) if len(os.sched_getaffinity(0)) >= 8 else 1
        seen = cases.setdefault((runner.library, runner.device), [])
        seen += [] if case in seen else [case]
        shares.setdefault((runner.library, runner.device, seen.index(case) % shards), []).append(
            (runner, case)
        )
    for key, share in shares.items():
        if key not in workers:
            workers[key] = Worker(*key[:2])
        workers[key].begin(share)


def complaint_about(outcome: Outcome, expected: Outcome, case: Case) -> str:
    if outcome.failure or expected.failure:
        return outcome.failure or f"no reference: {expected.failure}"
    if outcome.sample is None or expected.sample is None:
        return ""
    if not np.array_equal(np.isnan(outcome.sample), np.isnan(expected.sample)):
        return "wrong: its NaNs differ"
    ours, theirs = np.nan_to_num(outcome.sample), np.nan_to_num(expected.sample)
    error = float(np.linalg.norm(ours - theirs) / (np.linalg.norm(theirs) or 1))
    dtype = "int8" if case.is_model and NETWORKS[case.workload].is_int8 else case.dtype
    return "" if error <= TOLERANCE[dtype] else f"wrong: relative error {error:.1e}"


def measure_together(
    jobs: dict[Case, list[Job]], workers: dict[tuple[str, str, int], Worker]
) -> list[Measurement]:
    deal_out([job for case in jobs for job in (*jobs[case], reference_for(case))], workers)
    outcomes = {job: outcome for worker in workers.values() for job, outcome in worker.outcomes().items()}
    worker_of = {job: worker for worker in workers.values() for job in worker.jobs}
    measurements = []
    for case, rivals in jobs.items():
        running = [job for job in rivals if not outcomes[job].failure]
        # They take turns, so that a drift in the machine's speed falls on all.
        rounds = [{job: worker_of[job].time(job) for job in running} for _ in range(ROUNDS)]
        for job in rivals:
            runner, outcome = job[0], outcomes[job]
            seconds = statistics.median(times[job] for times in rounds) if job in running else None
            complaint = complaint_about(outcome, outcomes[reference_for(case)], case)
            what = (case.workload, case.size, case.dtype, runner.library, runner.device, runner.variant)
            measurements.append(Measurement(*what, seconds, outcome.first_seconds, complaint))
    return measurements


def measure(cases: list[Case], devices: list[str], with_peers: bool) -> list[Measurement]:
    export_networks(cases)
    workers: dict[tuple[str, str, int], Worker] = {}
    measurements = []
    try:
        for first in range(0, len(cases), CASES_AT_ONCE):
            jobs = {
                case: jobs_for(case, devices, with_peers) for case in cases[first : first + CASES_AT_ONCE]
            }
            measurements += measure_together(jobs, workers)
        return measurements
    finally:
        for worker in workers.values():
            worker.close()


def real_devices() -> list[str]:
    names = []
    for device in importlib.import_module("pellucid").devices():
        if device.name != "reference":
            print(f"{device.name}: {device.description}")
            if device.available and ", software, " not in device.description:
                names.append(device.name)
    return names


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="only this device; may be repeated")
    parser.add_argument("--only", action="append", help="only the workloads that match; may be repeated")
    parser.add_argument("--side", type=int, help="of the large square arrays (GPU: 8192, CPU: 4096)")
    parser.add_argument("--no-peers", action="store_true", help="time Pellucid alone")
    parser.add_argument("--models", type=Path, help="keep the exported models in this folder")
    parser.add_argument("--json", type=Path, help="also write every measurement here, for bench/plot.py")
    options = parser.parse_args()

    found = real_devices()
    devices = options.device or found
    measurements: list[Measurement] = []
    with tempfile.TemporaryDirectory() as scratch:
        # Every first call is timed with a cold cache.
        os.environ["PELLUCID_CACHE_DIR"] = f"{scratch}/pellucid"
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        os.environ[INPUTS_FOLDER] = scratch
        models = options.models or Path(scratch)
        models.mkdir(parents=True, exist_ok=True)
        for on_cpu in (False, True):
            if chosen := [device for device in devices if (device == "cpu") == on_cpu]:
                found_now = measure(cases_for(on_cpu, options, models), chosen, not options.no_peers)
                print_tables(found_now)
                measurements += found_now
    if options.json:
        options.json.write_text(json.dumps([asdict(measurement) for measurement in measurements]))
    return int(any(m.complaint for m in measurements if m.library == "pellucid"))


if __name__ == "__main__":
    sys.exit(main())
