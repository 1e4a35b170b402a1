"""The scripts in cases/, most of which restate a public report. Their answers are model-labelled."""

import json
import runpy
from pathlib import Path

import pytest
from watching import report_of

CASES = Path(__file__).with_name("cases")
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))
HEALTHY = [name for name in EXPECTED if name.startswith("healthy_")]


def run(name):
    return runpy.run_path(str(CASES / f"{name}.py"), run_name="__main__")


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - HEALTHY))
def test_a_fault_is_blamed_on_its_line(name, device, tape, monkeypatch):
    if name == "sft_all_labels_ignored":
        pytest.importorskip("transformers")
    if (name, device) == ("multinomial_low_temperature", "cuda"):
        pytest.skip("PyTorch's own assertion would stop the GPU for the tests that follow")
    monkeypatch.setenv("DEVICE", device)
    report = report_of(run, name, raises=(RuntimeError, ValueError))
    assert report.faults and not report.reason, report
    cause, expected = report.faults[0], EXPECTED[name]
    assert cause.code.endswith("# cause") or cause.line == expected.get("also_line"), report
    assert cause.phase in expected["phase"] and cause.op in expected["op"] and cause.hint, report


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_script_is_clean_and_prints_the_same(name, device, tape, monkeypatch, capsys):
    monkeypatch.setenv("DEVICE", device)
    run(name)
    plain = capsys.readouterr().out
    report = report_of(run, name, raises=())
    assert report.clean, report
    # Some of a GPU's sums have no fixed order.
    assert capsys.readouterr().out == plain or device != "cpu"
