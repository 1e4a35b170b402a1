"""`python -m pellucid SCRIPT` against `python SCRIPT`."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
PELLUCID = ("-m", "pellucid")
CHECKED = (*PELLUCID, "--debug", "nan-check")

# For each example: the edit that plants a fault, and the operation and the line that must be blamed.
PLANTED = {
    "heat": ("DIFFUSIVITY = 0.2", "DIFFUSIVITY = 0.6", "subtract", "inner += DIFFUSIVITY"),
    "n_body": ("SOFTENING = 0.1", "SOFTENING = 0.0", "pow", "inverse_cubes ="),
    "monte_carlo": ("VOLATILITY = 0.02", "VOLATILITY = 0.3", "log", "log_returns ="),
    "black_scholes": ("np.linspace(0.25,", "np.linspace(-0.25,", "sqrt", "spread ="),
    "training": ("logits - logits.max(axis=1, keepdims=True)", "logits + 1000", "exp", "weights = np.exp"),
}


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)


def assert_same_output(script, *options):
    expected, actual = python(script), python(*PELLUCID, *options, script)
    assert (expected.returncode, actual.returncode) == (0, 0), expected.stderr + actual.stderr
    assert NUMBER.sub("#", actual.stdout).split() == NUMBER.sub("#", expected.stdout).split()
    ours, theirs = ([float(each) for each in NUMBER.findall(run.stdout)] for run in (actual, expected))
    assert ours == pytest.approx(theirs, rel=1e-5)
    return actual


@pytest.mark.parametrize("name", PLANTED)
def test_an_example_matches_numpy_and_checks_clean(name):
    assert_same_output(EXAMPLES / f"{name}.py", "--debug", "nan-check")


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_names_its_line(name, tmp_path):
    healthy, faulty, operation, culprit = PLANTED[name]
    source = (EXAMPLES / f"{name}.py").read_text()
    script = tmp_path / f"{name}.py"
    script.write_text(source.replace(healthy, faulty))
    run = python(*PELLUCID, "--debug", "nan-check", "--json", script)
    assert run.returncode == 1, run.stderr
    fault = json.loads(run.stdout)["faults"][0]
    line = source[: source.index(culprit)].count("\n") + 1
    assert (fault["op"], fault["file"], fault["line"]) == (operation, str(script), line)


def test_the_readme_shows_what_its_command_prints():
    shown = (EXAMPLES.parent / "README.md").read_text().split("$ pellucid check examples/kmeans.py\n")[1]
    run = python(*CHECKED, EXAMPLES / "kmeans.py")
    assert run.returncode == 1 and run.stderr.endswith("\n" + shown.partition("```")[0]), run.stderr


def test_the_habits_of_numpy_scripts():
    assert_same_output(Path(__file__).with_name("habits.py"))


def written(folder, name, body):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("import numpy as np\n" + textwrap.dedent(body).strip() + "\n")
    return path


def first_fault(run):
    assert run.returncode == 1, run.stderr
    fault = json.loads(run.stdout)["faults"][0]
    return Path(fault["file"]).name, fault["line"], fault["op"]


def test_it_starts_and_ends_as_python_does(tmp_path):
    body = """
        import atexit, sys, __main__
        atexit.register(lambda: print(sys.modules["__main__"].x, "ml_dtypes" in sys.modules))
        x = np.ones(1)
        print(type(x), sys.argv[1:], sys.path[0], __main__.x is x, sorted(globals()), __file__)
        import broken
    """
    script = written(tmp_path, "main.py", body)
    written(tmp_path, "broken.py", "def f(x):\n    return x @ x\nf(np.ones((1, 2)))")
    expected, actual = (python(*how, script, "--device", "x") for how in ((), CHECKED))
    assert (actual.returncode, actual.stdout, actual.stderr) == (1, expected.stdout, expected.stderr)


def test_all_code_that_is_not_installed_is_checked(tmp_path):
    written(tmp_path, "beside/model.py", "def level(x):\n    return np.log(x)")
    written(tmp_path, "site-packages/library.py", "def level(x):\n    return np.log(x)")
    written(
        tmp_path,
        "job/run.py",
        "import sys, importlib\nprint(importlib.import_module(sys.argv[1]).level(-np.ones(1)))",
    )
    path = os.pathsep.join([str(tmp_path), str(tmp_path / "site-packages"), *sys.path])
    own, installed = (
        python(*CHECKED, "--json", "-m", "job.run", name, PYTHONPATH=path)
        for name in ("beside.model", "library")
    )
    assert first_fault(own) == ("model.py", 3, "log")
    assert first_fault(installed) == ("run.py", 3, "library.level")


WORKERS = {
    "spawn": "print(multiprocessing.get_context('spawn').Pool(1).map(work, [1, -2]))",
    "fork": "for each in futures.ProcessPoolExecutor(1).map(work, [1, -2]): print(each)",
    "printed in a worker": "multiprocessing.get_context('forkserver').Process(target=show).start()",
    "loaded by a fork server": "multiprocessing.set_forkserver_preload(['job']); import job\n"
    "            os.chdir(os.path.dirname(__file__))\n"
    "            multiprocessing.get_context('forkserver').Process(target=job.show).start()",
    "thread": "threading.Timer(0.1, show).start()",
    "joblib": "import joblib; print(joblib.Parallel(2)(joblib.delayed(work)(k) for k in [1, -2]))",
    "exit": "with contextlib.suppress(Exception): show()\n            os._exit(0)",
}


@pytest.mark.parametrize("name", WORKERS)
def test_a_fault_anywhere_in_the_job_sets_the_verdict(name, tmp_path):
    body = f"""
        def work(shift):
            return float(np.log(np.arange(2) + shift).mean())
        def show():
            print(work(-2))
        if __name__ == "__main__":
            import contextlib, multiprocessing, os, threading
            from concurrent import futures
            os.system("echo this is not the report")
            {WORKERS[name]}
    """
    assert first_fault(python(*CHECKED, "--json", written(tmp_path, "job.py", body))) == ("job.py", 3, "log")


def test_a_workers_nan_that_is_skipped_is_summed_up_as_a_note(tmp_path):
    body = """
        import multiprocessing
        if __name__ == "__main__":
            print(np.nansum(multiprocessing.Pool(1).map(__import__("job").work, [1, -1])))
        def work(x):
            return np.sqrt(x)
    """
    run = python(*CHECKED, written(tmp_path, "job.py", body))
    assert (run.returncode, run.stdout) == (0, "1.0\n")
    assert run.stderr.endswith("decided nothing:\n  job.py:6: sqrt gave NaN\n")


def test_functions_that_other_tools_compile_still_work(tmp_path):
    body = """
        import numba, pellucid as pel
        def square(x):
            return x * x + 0
        square = numba.njit(square)
        @numba.njit
        def grow(a):
            for i in range(len(a)):
                a[i] = square(a[i])
        print(pel.compile(lambda x: x * np.sqrt(4) + 1)(pel.ones(1)))
        a = np.array([2, 1e200])
        grow(a)
        print(a)
    """
    run = python(*CHECKED, "--json", written(tmp_path, "fast.py", body), PELLUCID_DEVICE="reference")
    assert first_fault(run) == ("fast.py", 12, "grow")
    assert run.stderr == "[3.]\n"


def test_a_jitted_functions_own_nans_are_told_from_its_padding_and_from_gaps(tmp_path):
    steps = {
        "(v[i] + v[i - 1]) ** 2 / 2": "clean",
        "np.sqrt(v[i] - 3)": "fault",
        "abs(np.sqrt(v[i] - 3))": "unknown",
        "np.log(v[i] - 2.5)": "unknown fault",  # The sign of these is up to the C library and LLVM.
        "(v[i] - 3) ** 0.5": "unknown fault",
    }
    body = "import numba, numpy as np, pellucid as pel\nx = np.arange(1.0, 25)\nx[9] = np.nan\n"
    for step in steps:
        body += f"""
@numba.njit
def smooth(v):
    out = np.full(len(v), np.nan)
    for i in range(1, len(v)):
        out[i] = {step}
    return out
print(pel.inspect(y=smooth(x)).verdict)
"""
    verdicts = python(*CHECKED, written(tmp_path, "windows.py", body)).stdout.split()
    for verdict, allowed in zip(verdicts, steps.values(), strict=True):
        assert verdict in allowed.split()


def test_the_profiler_and_the_dumps_show_a_scripts_kernels(tmp_path):
    options = f"profiling-enabled,profiling-output-path={tmp_path}/trace.json,ir-output-dir={tmp_path}/ir"
    assert_same_output(EXAMPLES / "black_scholes.py", "--debug", options)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(event.get("cat") == "kernel" and "black_scholes.py" in str(event["args"]) for event in events)
    assert list((tmp_path / "ir").glob("kernel-*.c"))


def test_a_notebook_shows_each_report_under_its_cell(tmp_path):
    body = """
        import json
        from IPython.core.interactiveshell import InteractiveShell
        shell, shown = InteractiveShell.instance(), []
        shell.display_pub.publish = lambda data: shown[-1].append(data)
        for cell in json.loads(__import__("sys").argv[1]):
            shown.append([])
            shell.run_cell(cell, store_history=True)
        print(json.dumps(shown))
    """
    cells = [
        "%load_ext pellucid", "import numpy as np\ndef f(x):\n    return 1 / x",
        "y = f(np.arange(3.0))\ny[1:]",
        "y", "%time assert np.isfinite(y).all()", "1 + 1",
        "%time np.sqrt(-np.ones(2)).argmax()", "%%time\nz = np.log(-np.ones(2))\nprint(z)",
        "%unload_ext pellucid", "y",
    ]  # fmt: skip
    run = python(written(tmp_path, "shell.py", body), json.dumps(cells), IPYTHONDIR=str(tmp_path))
    shown = json.loads(run.stdout.splitlines()[-1])
    assert list(map(len, shown)) == [0, 0, 0, 1, 1, 0, 1, 1, 0, 0], run.stdout + run.stderr
    assert "return 1 / x" in shown[3][0]["text/plain"] and "divide gave Inf" in shown[3][0]["text/html"]
    assert "array([1. , 0.5])" in run.stdout and "array([inf, 1. , 0.5])" in run.stdout


def test_inspect_reports_on_a_scripts_arrays(tmp_path):
    script = tmp_path / "look.py"
    script.write_text(
        "import numpy as np, pellucid as pel\nroots = np.sqrt(np.arange(3.0) - 1)\n"
        "print([[(each.op, each.index) for each in pel.inspect(x=x).faults] for x in (roots, roots[1:])])\n"
    )
    run = python(*PELLUCID, "--debug", "nan-check", script)
    assert (run.stdout, run.returncode) == ("[[('sqrt', (0,))], []]\n", 0), run.stderr


def test_a_fault_that_nothing_reads_is_reported_at_the_end(tmp_path):
    script = tmp_path / "quiet.py"
    script.write_text("import numpy as np\nroot = np.sqrt(-1.0)\nlarge = np.ones(3) > root\n")
    run = python(*PELLUCID, "--device", "reference", "--debug", "nan-check", script)
    assert run.returncode == 1
    assert "quiet.py:2" in run.stderr
    assert "root = np.sqrt(-1.0)" in run.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "absent.py"),
        (["--debug", "nan-chek", EXAMPLES / "heat.py"], "nan-check"),
        (["--device", "tpu", EXAMPLES / "heat.py"], "tpu"),
    ],
)
def test_what_cannot_run_exits_with_2(arguments, message):
    run = python(*PELLUCID, *arguments)
    assert run.returncode == 2
    assert message in run.stderr
    assert message in json.loads(python(*PELLUCID, "--json", *arguments).stdout)["error"]


@pytest.mark.parametrize(("ending", "status"), [("", 2), ("raise SystemExit(7)", 7)])
def test_something_left_unchecked_makes_the_verdict_unknown(tmp_path, ending, status):
    script = tmp_path / "doubt.py"
    script.write_text(f"import pellucid\npellucid._core.note_unchecked('a part went unseen')\n{ending}")
    checked = (*PELLUCID, "--device", "reference", "--debug", "nan-check")
    run = python(*checked, script)
    assert (run.returncode, run.stderr) == (status, "unknown: a part went unseen\n")
    report = json.loads(python(*checked, "--json", script).stdout)
    assert (report["verdict"], report["reason"]) == ("unknown", "a part went unseen")


def test_a_nan_that_a_worker_leaves_in_shared_memory_is_not_clean(tmp_path):
    script = tmp_path / "shared.py"
    script.write_text(
        textwrap.dedent("""
        import mmap, multiprocessing
        import numpy as np
        shared = np.ndarray(1, float, mmap.mmap(-1, 8))
        def work():
            shared[:] = np.log([-1.0])
        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
        print(shared)
        """)
    )
    run = python(*CHECKED, script)
    assert run.returncode == 2 and "log at shared.py:6" in run.stderr, run.stderr
