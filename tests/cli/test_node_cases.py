"""ONNX's own test cases for each operator that Pellucid has."""

import importlib
import pkgutil
import re
import warnings

import numpy as np
import onnx.backend.test.case.node as node_cases
import pytest
from driver import REPOSITORY, assert_same
from onnx import TensorProto, numpy_helper

MANUAL = (REPOSITORY / "docs" / "models.md").read_text()
OPERATORS = set(
    re.findall(r"\b[A-Z]\w+(?=,| \|$)", MANUAL.split("## Operators")[1].split("\n## ")[0], re.MULTILINE)
)


def collect():
    """Importing a module computes its cases, so only those named like one of our operators are imported."""
    stems = {name.lower() for name in OPERATORS} | {"batchnorm", "instancenorm", "greaterequal", "lessequal"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(node_cases.__path__):
            if module.name.replace("_", "") in stems:
                importlib.import_module(f"{node_cases.__name__}.{module.name}")
    by_operator = {}
    for case in node_cases._NodeTestCases:
        if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in OPERATORS:
            by_operator.setdefault(case.model.graph.node[0].op_type, []).append(case)
    return by_operator


CASES = collect()


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def is_in_scope(case):
    """Tensors of Pellucid's dtypes, with no random numbers."""
    ours = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}
    values = [*case.model.graph.input, *case.model.graph.output]
    is_random = case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name
    return all(value.type.tensor_type.elem_type in ours for value in values) and not is_random


@pytest.mark.parametrize("operator", sorted(CASES))
def test_node_cases(cli, operator):
    failures = []
    for case in CASES[operator]:
        given, expected = case.data_sets[0]
        if not is_in_scope(case):
            if operator != "Dropout":
                assert "does not support" in cli.error("run", *cli.files(case.model)), case.name
            continue
        inputs = {
            info.name: as_array(value) for info, value in zip(case.model.graph.input, given, strict=True)
        }
        try:
            outputs = cli.outputs(case.model, inputs)
            for actual, wanted in zip(outputs.values(), expected, strict=True):
                assert_same(actual, as_array(wanted), 1e-2 if actual.itemsize == 2 else 1e-4)
        except AssertionError as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)


def test_nearly_every_operator_has_cases():
    on_tensors = {name for name in OPERATORS if "Sequence" not in name}
    assert len(on_tensors & set(CASES)) >= 0.95 * len(on_tensors), on_tensors - set(CASES)
