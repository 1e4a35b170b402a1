"""Runs libraries in processes of their own. They compile side by side, and are then timed one at a time."""

import contextlib
import multiprocessing
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from libraries import LIBRARIES, Call, Case, NumPy
from numpy.typing import NDArray

SECONDS_PER_ROUND = 0.01
#: Of a large result, one element in this many is compared. It is prime, so every row and column has some.
SAMPLE_STEP = 61


@dataclass(frozen=True)
class Runner:
    library: str
    device: str
    variant: str = ""


Job = tuple[Runner, Case]


@dataclass
class Outcome:
    """What the first call gave, or why it failed."""

    sample: NDArray[np.float32] | None = None
    first_seconds: float = 0.0
    failure: str = ""


def first_call(library: NumPy, job: Job, calls: dict[Job, Call]) -> Outcome:
    runner, case = job
    try:
        if case.is_model:
            library.make_model(case)
        with library.mode(runner.variant):
            start = time.perf_counter()
            call = calls[job] = library.prepare(case, runner.variant)
            results = call()
            library.wait(results)
            seconds = time.perf_counter() - start
        flat = [library.download(result).ravel() for result in results]
    except Exception as error:
        return Outcome(failure=f"{type(error).__name__}: {error}")
    pieces = [values[:: SAMPLE_STEP if values.size > 1 << 16 else 1] for values in flat]
    return Outcome(np.concatenate(pieces, dtype=np.float32) if pieces else None, seconds)


def time_calls(library: NumPy, call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count - 1):
        call()
    library.wait(call())
    return (time.perf_counter() - start) / count


def time_round(library: NumPy, call: Call) -> float:
    """The seconds for one call, when enough run back to back to hide the final wait."""
    once = time_calls(library, call, 1)
    if once > 5 * SECONDS_PER_ROUND:
        return once
    return time_calls(library, call, int(SECONDS_PER_ROUND / time_calls(library, call, 3)) + 3)


def serve(connection: Connection, name: str, device: str) -> None:
    """A list of jobs takes the place of the last one, and a single job is timed."""
    library = LIBRARIES[name](device)
    calls: dict[Job, Call] = {}
    while True:
        request = connection.recv()
        if isinstance(request, list):
            calls.clear()
            library.release()
            connection.send({job: first_call(library, job, calls) for job in request})
            continue
        with library.mode(request[0].variant):
            seconds = time_round(library, calls[request])
        if name == "onnxruntime":
            time.sleep(0.2)  # Its threads spin for a while, on the cores that the next job needs.
        connection.send(seconds)


class Worker:
    """One process, for some jobs of one library on one device."""

    def __init__(self, library: str, device: str) -> None:
        self.jobs: list[Job] = []
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, library, device))
        self.process.start()
        theirs.close()

    def begin(self, jobs: list[Job]) -> None:
        self.jobs = jobs
        with contextlib.suppress(ConnectionError):
            self.connection.send(jobs)

    def outcomes(self) -> dict[Job, Outcome]:
        try:
            return dict(self.connection.recv())
        except (EOFError, ConnectionError):
            return {job: Outcome(failure="its process ended") for job in self.jobs}

    def time(self, job: Job) -> Any:
        self.connection.send(job)
        return self.connection.recv()

    def close(self) -> None:
        self.process.terminate()
        self.process.join()
