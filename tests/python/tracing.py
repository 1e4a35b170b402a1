"""Reading traces, and running programs that make them."""

import json
import os
import subprocess
import sys
import textwrap
import time
from itertools import pairwise
from pathlib import Path


class Trace:
    def __init__(self, path):
        self.whole = json.loads(Path(path).read_text(encoding="utf-8"))
        self.events = self.whole["traceEvents"]

    def of(self, category, name=None):
        return [e for e in self.events if e.get("cat") == category and name in (None, e["name"])]

    @property
    def steps(self):
        names = [event["name"].partition("ProfilerStep#") for event in self.of("user_annotation")]
        return [int(number) for _, found, number in names if found]

    def assert_well_formed(self):
        """Spans nest within each row, and no work starts before the call that gave it."""
        rows = {}
        for event in self.events:
            if event["ph"] == "X":
                assert type(event["ts"]) is type(event["dur"]) is int and event["dur"] >= 0
                rows.setdefault((event["pid"], event["tid"]), []).append(event)
        for row in rows.values():
            ends = []
            for event in sorted(row, key=lambda event: (event["ts"], -event["dur"])):
                ends = [end for end in ends if end > event["ts"]]
                assert not ends or end_of(event) <= ends[-1], event
                ends.append(end_of(event))
        calls = {event["args"]["correlation"]: event for event in self.of("cuda_runtime")}
        work = sorted(self.of("kernel") + self.of("gpu_memcpy"), key=lambda e: e["args"]["correlation"])
        assert [event["args"]["correlation"] for event in work] == sorted(calls)
        for event in work:
            call = calls[event["args"]["correlation"]]
            assert call["ts"] <= event["ts"] and call["bind_id"] == event["bind_id"]
        assert all(end_of(a) <= b["ts"] for a, b in pairwise(work) if a["tid"] == b["tid"])


def end_of(event):
    return event["ts"] + event["dur"]


def start_program(folder, source, launcher=(), **variables):
    """Runs `source` in `folder`, as program.py, whose first line imports pellucid as `pel`."""
    (folder / "program.py").write_text("import os, sys, time, pellucid as pel\n" + textwrap.dedent(source))
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry),
        "PELLUCID_DEVICE": os.environ.get("PELLUCID_TEST_DEVICE", "reference"),
        "OPENBLAS_NUM_THREADS": "1",
        **{name: str(value) for name, value in variables.items()},
    }
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*launcher, sys.executable, "-u", "program.py"]
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes)


def finish(process, status=0):
    """Its output and its errors. One that hangs is ended."""
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.terminate()
    assert status is None or process.returncode == status, output + errors
    return output, errors


def run_program(folder, source, status=0, **variables):
    return finish(start_program(folder, source, **variables), status)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
