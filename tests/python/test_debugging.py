"""The tools of docs/debugging.md, from Python."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pellucid as pel
import pytest


def script(source, *flags, debug=""):
    environment = os.environ | {"PELLUCID_DEBUG": debug, "PELLUCID_DEVICE": "reference"}
    command = [sys.executable, *flags, "-c", f"import pellucid as pel\n{source}"]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)


def root(x):
    return np.sqrt(-x)


def step(x):
    return root(x) + 1


def fault_of(function):
    with pytest.raises(pel.Fault) as caught:
        float(function(pel.ones(2)).sum())
    return caught.value


@pytest.mark.parametrize("function", [step, pel.compile(step)])
def test_tracebacks_hold_the_users_frames_only_when_on(function):
    pel.debug.nan_check = True
    assert fault_of(function).stack == ()
    pel.debug.source_tracebacks = True
    fault = fault_of(function)
    assert [frame.function for frame in fault.stack[:3]] == ["root", "step", "fault_of"]
    assert fault.stack[0].line == fault.line
    assert f"test_debugging.py:{step.__code__.co_firstlineno + 1}, in step" in str(fault)
    assert json.loads(fault.report.json)["faults"][0]["stack"][1]["function"] == "step"


def test_sync_mode_raises_at_the_call():
    pel.debug.set("sensible,nan-check=strict")
    x = pel.ones(2)
    with pytest.raises(pel.Fault, match="sqrt"):
        root(x)
    with pytest.raises(IndexError):
        x[pel.asarray([5])] = 0
    with pytest.raises(pel.Fault, match="divide"):
        x /= 0


def test_errors_and_faults_carry_the_native_stack_only_when_on():
    pel.debug.nan_check = True
    for on in (False, True):
        pel.debug.stack_trace_on_error = on
        with pytest.raises(ValueError, match="matmul") as caught:
            pel.ones(2) @ pel.ones(3)
        assert ("pellucid::matmul(" in str(caught.value)) == on
        assert "PyEval" not in str(caught.value)
        assert ("C++ stack:" in str(fault_of(step))) == on


def test_prints_go_through_sys_stdout_at_the_next_wait(capsys):
    x = pel.arange(3)
    pel.debug_print(x, "x")
    line = sys._getframe().f_lineno - 1
    x[0] = 7
    print("first")
    assert int(x[0]) == 7
    assert capsys.readouterr().out == f"first\nx: int64[3] (test_debugging.py:{line}) = [0 1 2]\n"


def test_a_compiled_function_prints_files_that_numpy_reads(tmp_path):
    @pel.compile
    def double(x):
        pel.debug_print(x + 1, "inner")
        return {"result": x * 2}

    pel.debug.print_style, pel.debug.print_dir = "binary", tmp_path
    assert double(double(pel.arange(3))["result"])["result"].tolist() == [0, 4, 8]
    assert [np.load(path).tolist() for path in sorted(tmp_path.iterdir())] == [[1, 2, 3], [1, 3, 5]]


def test_what_is_queued_is_printed_at_exit():
    done = script("pel.debug_print(pel.arange(3) * 2, 'last')")
    assert (done.returncode, done.stdout, done.stderr) == (0, "last: int64[3] (<string>:2) = [0 2 4]\n", "")


@pytest.mark.parametrize("debug", ["", "stack-trace-on-crash"])
def test_a_crash_is_reported_and_then_reaches_faulthandler(debug):
    source = (
        "import ctypes, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "pel.eval(pel.arange(3) * 2); ctypes.string_at(0)"
    )
    done = script(source, "-X", "faulthandler", debug=debug)
    assert done.returncode == -signal.SIGSEGV
    ours, _, pythons = done.stderr.partition("Fatal Python error")
    assert "string_at" in pythons
    assert ("multiply at <string>:3" in ours and "C++ stack:" in ours) if debug else ours == ""
