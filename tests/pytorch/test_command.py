"""`pellucid check train.py`, alone and on several ranks."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CHECKED = ("-m", "pellucid", "--debug", "nan-check")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)


def check(*arguments, **options):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return run(os.environ["PELLUCID_CLI"], "check", *arguments, env=os.environ | {"PATH": path}, **options)


def test_the_readme_shows_what_its_command_prints():
    root = HERE.parents[1]
    shown = (root / "README.md").read_text().split("$ pellucid check examples/contrastive.py\n")[1]
    done = check("examples/contrastive.py", cwd=root)
    assert done.returncode == 1 and done.stderr.endswith("\n" + shown.partition("```")[0]), done.stderr


def test_a_script_with_its_page_and_a_reproducer_that_needs_only_pytorch(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import sys\nimport numpy as np\nimport torch\n"
        "x = torch.from_numpy(np.array([1.0, float(sys.argv[1])]))\n"
        "print(x.log().sum().item())\n"
    )
    flags = ("--json", "--html", tmp_path / "page.html", "--repro", tmp_path / "repro")
    done = check(*flags, script, "-3")
    (fault,) = json.loads(done.stdout)["faults"]
    assert done.returncode == 1 and "nan\n" in done.stderr
    assert (fault["op"], fault["line"], fault["operands"], fault["phase"]) == ("log", 5, [-3], "forward")
    assert "log gave NaN" in (tmp_path / "page.html").read_text()
    assert run(sys.executable, tmp_path / "repro/repro.py").stdout == "element (1,) is nan\n"


def test_gaps_in_numpys_data_are_not_taken_for_a_tensors_nan(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import numpy as np\nimport torch\n"
        "data = np.array([1, np.nan])\n"
        "loss = torch.tensor(-1.0).log().item()\n"
        "print(loss, np.nanmean(data))\n"
        "print(data.mean())\n"
    )
    faults = json.loads(check("--json", script).stdout)["faults"]
    assert sorted(fault["line"] for fault in faults) == [3, 4]


def test_an_inf_that_numpy_made_is_a_fault_when_a_tensor_prints_it(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import numpy as np\nimport torch\n"
        "unused = torch.from_numpy(np.log(np.zeros(2)))\n"
        "print(torch.from_numpy(np.full(2, np.inf)))\n"
        "ratio = 1 / np.zeros(2)\n"
        "x = torch.tensor(ratio)\n"
        "print(x)\n"
    )
    faults = json.loads(check("--json", script).stdout)["faults"]
    assert [(fault["op"], fault["line"]) for fault in faults] == [("divide", 5)]


TOTALS = ["sum(losses)", "np.mean(losses)", "running / 2", "np.min(losses)"]
DECISIONS = ["np.argmin(losses)", "np.array(losses).astype(int)"]


@pytest.mark.parametrize("total", [*TOTALS, *DECISIONS, "np.nanmean(losses), np.nanargmin(losses), losses"])
def test_a_skipped_loss_is_a_fault_if_it_spoils_a_total_or_decides(total, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "import numpy as np\nimport torch\n"
        "losses, running = [], 0\n"
        "for first in (1.0, -1.0):\n"
        "    loss = torch.tensor(first).sqrt()\n"
        "    losses.append(loss.item())\n"
        "    running += losses[-1]\n"
        "    if loss.isnan():\n"
        "        print('skipped', losses[-1])\n"
        f"print({total})\n"
    )
    faults = json.loads(check("--json", script).stdout)["faults"]
    assert [(fault["op"], fault["line"]) for fault in faults] == [("sqrt", 5)] * ("nan" not in total)


def test_a_module_and_the_process_that_it_starts(tmp_path):
    (tmp_path / "job.py").write_text(
        "import torch\n"
        "def work():\n"
        "    torch.tensor(-1.0).sqrt().item()\n"
        "child = torch.multiprocessing.get_context('fork').Process(target=work)\n"
        "child.start()\n"
        "child.join()\n"
    )
    done = run(sys.executable, *CHECKED, "--json", "-m", "job", cwd=tmp_path)
    assert done.returncode == 1 and json.loads(done.stdout)["faults"][0]["line"] == 3, done.stderr


@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
def test_the_rank_of_the_birth_reports_and_the_other_points_to_it(kind, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    )
    logs = ("--redirects=2", f"--log-dir={tmp_path}")
    done = run(
        sys.executable,
        *launcher,
        *logs,
        *CHECKED,
        HERE / "ranks_job.py",
        kind,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    other, birth = (next(tmp_path.glob(f"**/{rank}/stderr.log")).read_text() for rank in (0, 1))
    assert done.returncode != 0
    assert "fault: the derivative of sqrt is Inf, in the backward pass of step 2\n  rank     1" in birth, (
        birth
    )
    assert "# cause" in birth and "element  [1, 0]" in birth
    assert "came from rank 1, where the derivative of sqrt" in other, other


def test_a_script_with_numpy_and_pytorch_has_the_faults_of_both(tmp_path):
    script = tmp_path / "both.py"
    script.write_text(
        "import math, numpy as np, torch\n"
        "total = 0.0 + torch.tensor(-1.0).log().item()\n"
        "print(math.exp(total / 2))\n"
        "print(np.sqrt(-np.ones(2)))\n"
    )
    faults = json.loads(run(sys.executable, *CHECKED, "--json", script).stdout)["faults"]
    assert sorted((fault["op"], fault["line"]) for fault in faults) == [("log", 2), ("sqrt", 4)]
