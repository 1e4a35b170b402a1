"""An Inf that a model casts to an integer is no fault where a Where throws it away, as in T5's buckets."""

import numpy as np
import onnx.parser
import onnxruntime
import pellucid as pel
import pytest

BUCKETS = """
<ir_version: 10, opset_import: ["": 18]>
buckets (float[4] distance, float limit) => (int64[4] bucket{more}) <int64 two = {{2}}> {{
    is_near = {comparison}(distance, limit)
    logarithm = Log(distance)
    whole = Cast<to = 7>(logarithm)
    far = Add(whole, two)
    near = Cast<to = 7>(distance)
    bucket = Where(is_near, {branches})
}}
"""


def inputs(limit):
    return {"distance": np.float32([0, 1, 8, 100]), "limit": np.array(limit, "f4")}


@pytest.mark.parametrize(("comparison", "branches"), [("Less", "near, far"), ("Greater", "far, near")])
def test_only_an_integer_that_is_chosen_is_a_fault(device, comparison, branches):
    file = onnx.parser.parse_model(BUCKETS.format(comparison=comparison, branches=branches, more=""))
    model = pel.Model(file.SerializeToString())
    (expected,) = onnxruntime.InferenceSession(file.SerializeToString()).run(None, inputs(2))
    pel.debug.nan_check = True
    np.testing.assert_array_equal(np.asarray(model.execute(inputs(2))["bucket"]), expected)
    with pytest.raises(pel.Fault) as caught:
        np.asarray(model.execute(inputs(-1))["bucket"])
    assert (caught.value.op, caught.value.index) == ("Log", (0,))


def test_another_use_of_the_integer_keeps_it_a_fault():
    text = BUCKETS.format(comparison="Less", branches="near, far", more=", int64[4] far")
    model = pel.Model(onnx.parser.parse_model(text).SerializeToString())
    pel.debug.nan_check = True
    with pytest.raises(pel.Fault):
        np.asarray(model.execute(inputs(2))["bucket"])
