"""`check --repro`."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from samples import ATTENTION, FAULTY, batch, normalizing_model, words_for

WRITTEN = ["small/model.onnx", "--inputs", "small/inputs.npz"]


@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case.name)
def test_each_fault_is_reproduced_by_a_valid_model(cli, case):
    original = cli.json("check", *words_for(case), "--repro", "small", status=1)["faults"][0]
    again = cli.json("check", *WRITTEN, status=1)["faults"][0]
    assert [again[key] for key in ("kind", "node", "source")] == [
        original[key] for key in ("kind", "node", "source")
    ]
    small = onnx.load(cli.folder / "small" / "model.onnx")
    onnx.checker.check_model(small, full_check=True)
    assert len(small.graph.node) <= 2


def test_a_silent_overflow_comes_down_to_one_element(cli):
    cli.check(normalizing_model(), batch(300), "--precision", "f16", "--repro", "small", status=1)
    inputs = dict(np.load(cli.folder / "small" / "inputs.npz"))
    with np.errstate(over="ignore"):
        [output] = ReferenceEvaluator(str(cli.folder / "small" / "model.onnx")).run(None, inputs)
    assert output.tolist() == [[np.inf]] and np.isfinite(inputs["h"]).all()


def test_nothing_is_written_without_a_fault_or_over_other_files(cli):
    words = cli.files(normalizing_model(), batch(1))
    assert "no reproducer" in cli("check", *words, "--repro", "small").stderr
    assert not (cli.folder / "small").exists()
    before = (cli.folder / "model.onnx").read_bytes()
    done = cli("check", *ATTENTION, "--repro", ".", status=2)
    assert "is there already" in done.stderr and "MatMul overflowed" in done.stdout
    assert (cli.folder / "model.onnx").read_bytes() == before
    for _ in range(2):
        cli("check", *ATTENTION, "--repro", "small", status=1)
