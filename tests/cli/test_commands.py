"""The commands' flags, messages, JSON and exit statuses."""

import json
import os
import pty
import select
import shlex
import subprocess
import sys

import numpy as np
import pytest
from driver import REPOSITORY, assert_same, floats, identity_model, make_model, node
from onnx import TensorProto

EXAMPLE = [REPOSITORY / "examples/attention.onnx", "--inputs", REPOSITORY / "examples/attention.npz"]
X = floats(4, -1)
ROOT = make_model([node("Sqrt", "x", "r", "/net/Sqrt"), node("Neg", "r", "y", "/net/Neg")], {"x": X})
PAIR = make_model([node("Add", "a b")], {"a": ("f4", ["batch", 2]), "b": ("f4", ["batch", 2])})


def test_the_example_report(cli):
    report = cli("check", *EXAMPLE, status=1).stdout
    assert report.startswith("fault: MatMul overflowed float16\n")
    for part in [
        "/layer.2/attn/MatMul",
        "modeling.py:212, in forward",
        "[2, 3] of float16[4, 6]",
        '"context"',
    ]:
        assert part in report


def test_the_readme_shows_what_its_command_prints(cli):
    block = next(each for each in (REPOSITORY / "README.md").read_text().split("```") if ".onnx" in each)
    command, _, shown = block.strip().partition("\n")
    (cli.folder / "examples").symlink_to(REPOSITORY / "examples")
    assert cli(*command.split()[2:], "--device", "cpu", status=1).stdout.strip() == shown


def test_the_example_as_json(cli):
    report = cli.json("check", *EXAMPLE, status=1)
    assert (report["format"], report["verdict"], report["device"]) == (1, "fault", "reference")
    fault = report["faults"][0]
    assert (fault["kind"], fault["op"], fault["index"], fault["source"]) == ("inf", "MatMul", [2, 3], None)
    assert "Softmax" in [link["op"] for link in fault["chain"]]


def test_explain_lists_the_kernels_that_a_check_counts(cli):
    fault = cli("check", *EXAMPLE, status=1).stdout
    plan = cli.json("explain", *EXAMPLE, "--debug", "nan-check")
    (number,) = [
        kernel["number"]
        for kernel in plan["kernels"]
        if kernel["kind"] == "library" and kernel["statements"][0]["node"] == "/layer.2/attn/MatMul"
    ]
    assert f"kernel   {number} of {len(plan['kernels'])} on" in fault
    assert plan["peak_bytes"] > plan["new_bytes"] > 0


def test_explain_needs_no_gpu_to_plan_for_one(cli):
    text = cli("explain", *EXAMPLE, "--device", "cuda:99").stdout
    assert "on cuda:99 (planned)" in text
    assert "kernel 1: library" in text  # Its attention, which only a GPU has a kernel for.
    assert "peak:" in text


def test_check_is_on_whatever_the_options_say_and_can_be_strict(cli):
    assert cli.check(ROOT, {"x": X}, "--debug", "nan-check=off", status=1)["verdict"] == "fault"
    hidden = make_model([node("Exp", "x", "e"), node("Reciprocal", "e")], {"x": X})
    report = cli.check(hidden, {"x": floats(1, 1000)})
    assert (report["verdict"], report["notes"][0]["op"]) == ("clean", "Exp")
    strict = cli.check(hidden, {"x": floats(1, 1000)}, "--debug", "nan-check=strict", status=1)
    assert strict["faults"][0]["op"] == "Exp"


def test_allow(cli):
    for pattern in ["/net/Sqrt", "*/S?rt", "r"]:
        assert cli.check(ROOT, {"x": X}, "--allow", pattern)["verdict"] == "clean"
    assert cli.check(ROOT, {"x": X}, "--allow", "/net/Neg", status=1)["faults"][0]["node"] == "/net/Sqrt"
    assert '"/net/Sqr": no node' in cli.error("check", *cli.files(ROOT), "--allow", "/net/Sqr")


def test_run_checks_only_when_asked_and_saves_either_way(cli):
    words = ["run", *cli.files(ROOT, {"x": X}), "--output", "outputs.npz"]
    done = cli(*words)
    assert "1 NaN" in done.stdout
    assert "pellucid check" in done.stderr
    (cli.folder / "outputs.npz").unlink()
    assert "fault: Sqrt" in cli(*words, "--debug", "nan-check", status=1).stdout
    assert_same(cli.saved()["y"], floats(-2, np.nan))


def test_run_as_json(cli):
    report = cli.json("run", *cli.files(ROOT, {"x": X}), "--repeat", 3)
    assert report["outputs"] == [
        {"name": "y", "dtype": "float32", "shape": [2], "min": -2, "max": -2, "nan": 1, "inf": 0}
    ]
    assert len(report["milliseconds"]) == 3


def test_dump_adds_values_without_changing_the_verdict(cli):
    hidden = make_model([node("Exp", "x", "e", "grow"), node("Reciprocal", "e")], {"x": X})
    saved = cli.outputs(hidden, {"x": floats(0, 1000)}, "--dump", "*", "--debug", "nan-check")
    assert list(saved) == ["y", "e"]
    assert_same(saved["e"], floats(1, np.inf))


def test_a_run_that_fails_keeps_the_old_output(cli):
    (cli.folder / "old.npz").write_text("old")
    cli.error("run", *cli.files(ROOT, {"wrong": X}), "--output", "old.npz")
    assert (cli.folder / "old.npz").read_text() == "old"
    assert "absent/y.npz: cannot write" in cli.error("run", *cli.files(ROOT), "--output", "absent/y.npz")


def test_missing_and_misshapen_inputs_are_all_named(cli):
    message = cli.error("check", *cli.files(PAIR, {"a": np.ones((2, 3), "f4"), "B": np.ones((2, 2), "f4")}))
    assert 'input "a" is float32[2, 3], but the model needs float32[batch, 2]' in message
    assert 'input "b" is missing' in message
    assert 'no input named "B"' in message


def test_dynamic_axes_of_one_name_must_agree(cli):
    message = cli.error("run", *cli.files(PAIR, {"a": np.ones((3, 2), "f4"), "b": np.ones((1, 2), "f4")}))
    assert 'its axis 0 is batch, which is 3 in input "a"' in message


def test_a_single_input_replaces_the_archives(cli):
    np.save(cli.folder / "b=1.npy", floats([10, 20]))
    saved = cli.outputs(PAIR, {"a": floats([1, 2]), "b": floats([0, 0])}, "--input", "b=b=1.npy")
    assert_same(saved["y"], floats([11, 22]))


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        (np.array([0.1, -np.inf]), "f4"),
        (np.array([1, -2], "i4"), "i8"),
        (np.array([0, 1]), "?"),
        (np.array([3]), "f2"),
    ],
)
def test_inputs_are_converted_with_a_notice(cli, given, dtype):
    done = cli(
        "run", *cli.files(identity_model(given.astype(dtype)), {"x": given}), "--output", "outputs.npz"
    )
    assert f'input "x" was converted from {given.dtype} to {np.dtype(dtype)}' in done.stderr
    assert_same(cli.saved()["y"], given.astype(dtype))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1e300, "f4"), (2**31, "i4"), (-1, "u8"), (0.5, "i8"), (np.nan, "i8"), (2, "?"), (2**53 + 1, "f8")],
)
def test_values_that_do_not_fit_are_refused(cli, value, dtype):
    message = cli.error("run", *cli.files(identity_model((dtype, [2])), {"x": np.array([0, value])}))
    assert f"at [1] does not fit the model's {np.dtype(dtype)}" in message


def test_seeded_inputs_repeat_and_follow_shapes(cli):
    assert (
        "seeded (seed 0): a float32[5, 2], b float32[5, 2]"
        in cli("run", *cli.files(PAIR), "--shape", "b=5x2").stderr
    )
    first, again, other = (cli.outputs(PAIR, None, "--seed", seed)["y"] for seed in (1, 1, 2))
    assert_same(first, again)
    assert not np.array_equal(first, other)


def test_seeded_integers_stay_inside_their_tables(cli):
    nodes = [
        node("Cast", "ids", "wide", to=TensorProto.INT64),
        node("Gather", "words wide", "a"),
        node("Gather", "kinds wide", "b", axis=-1),
        node("Gather", "words position_ids", "c"),
    ]
    inputs = dict.fromkeys(["ids", "position_ids", "attention_mask"], ("i4", ["batch", "length"]))
    weights = {"words": np.ones((50, 2), "f4"), "kinds": np.ones((9, 3), "f4")}
    model = make_model(nodes, inputs, weights, "a b c ids position_ids attention_mask")
    saved = cli.outputs(model, None, "--shape", "ids=2x60")
    assert set(saved["ids"].ravel()) == {0, 1, 2}
    assert saved["position_ids"][1].tolist() == [position % 50 for position in range(60)]
    assert saved["attention_mask"].all()


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["--shape", "a=2x"], "expected whole numbers"),
        (["--shape", "a"], "expected the form NAME=1x128"),
        (["--shape", "c=1x2"], 'inputs are "a", "b"'),
        (["--shape", "a=1x3"], "needs float32[batch, 2]"),
        (["--shape", "a=999999999999999999x2"], "more elements than the limit"),
        (["--shape", "a=1x2", "--inputs", "x.npz"], "excludes"),
        (["--inputs", "absent.npz"], "absent.npz: No such file"),
        (["--inputs", ""], "empty"),
        (["--device", "abacus"], "abacus"),
        (["--debug", "nan-chek"], "nan-check"),
        (["--repeat", "0"], "--repeat"),
        (["--colour"], "--colour"),
    ],
)
def test_bad_flags_give_status_2_and_still_one_json_object(cli, words, reason):
    assert reason in cli.error("run", *cli.files(PAIR), *words)
    report = cli.json("run", *cli.files(PAIR), *words, status=2)
    assert reason in report["error"]
    assert report["verdict"] is None


def test_devices(cli):
    listing = cli.json("devices")
    assert listing["default"] == "reference"
    assert {"cpu", "reference"} <= {device["name"] for device in listing["devices"] if device["available"]}
    assert all(device["description"] for device in listing["devices"])
    cli.environment["PELLUCID_DEVICE"] = "abacus"
    done = cli("devices")
    assert "reference" in done.stdout
    assert "abacus" in done.stderr


def test_devices_in_detail(cli):
    listed = {device["name"]: device for device in cli.json("devices")["devices"]}
    assert int(listed["cpu"]["properties"]["threads"]) >= 1
    assert "memory_bytes: " in cli("devices", "--details").stdout


def test_validation_is_refused_where_it_would_do_nothing(cli):
    model = REPOSITORY / "examples" / "attention.onnx"
    assert "only a Vulkan device" in cli.error("run", model, "--validation", "core,synchronization")
    assert "no such feature" in cli.error("run", model, "--validation", "strict")


def test_config_says_where_each_value_came_from(cli):
    cli.environment["PELLUCID_DEBUG"] = "nan-check=strict,fusion=off"
    listing = cli.json("config", "--debug", "fusion=on")
    options = {option["name"]: (option["value"], option["source"]) for option in listing["options"]}
    assert options["nan-check"] == ("strict", "PELLUCID_DEBUG")
    assert options["fusion"] == ("on", "--debug")
    assert options["assert-level"] == ("safe", "default")
    assert "PELLUCID_DEBUG" in cli("config").stdout


def test_version_and_help(cli):
    assert cli("--version").stdout.startswith("pellucid 0.")
    assert "--allow" in cli("check", "--help").stdout
    assert "a command is needed" in cli.error()
    assert "chekc" in cli.error("chekc")


def test_a_terminal_sees_progress_and_a_pipe_does_not(cli):
    """The model comes through a named pipe, so loading lasts until the test has seen the line."""
    model = identity_model(floats(1)).SerializeToString()
    os.mkfifo(cli.folder / "slow.onnx")
    ours, theirs = pty.openpty()
    command = [cli.program, "check", "slow.onnx"]
    with subprocess.Popen(
        command, cwd=cli.folder, env=cli.environment, stdout=subprocess.PIPE, stderr=theirs
    ) as process:
        with open(cli.folder / "slow.onnx", "wb") as pipe:
            seen = os.read(ours, 100) if select.select([ours], [], [], 60)[0] else b""
            pipe.write(model)
        assert process.stdout.read().startswith(b"clean")
    os.close(ours)
    os.close(theirs)
    assert b"loading the model" in seen
    assert "\r" not in cli("check", *cli.files(identity_model(floats(1)))).stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("run a.py", "pellucid check a.py"),
        ("explain a.py --steps 3", "pellucid check a.py"),
        ("check --precision f16 a.py", "takes only --json"),
        ("check n.ipynb", "%load_ext pellucid"),
        ("check", "a Python script or an ONNX model"),
    ],
)
def test_a_script_is_not_taken_for_a_model(cli, words, advice):
    assert advice in cli.error(*words.split())


def test_a_script_cannot_be_checked_without_the_module(cli, tmp_path):
    cli.install_in(tmp_path)
    python = tmp_path / "bin" / "python3"
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -S "$@"\n')
    python.chmod(0o755)
    report = json.loads(cli("check", "--json", "a.py", status=2).stdout)
    assert report["verdict"] is None and "Python module" in report["error"]
