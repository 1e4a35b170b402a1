import pellucid as pel
import pytest


def test_explain_lists_the_lines_and_runs_nothing():
    x = pel.asarray([[1.0, 2.0], [3.0, 4.0]])
    before = pel.stats().launches
    y = x * 2.0
    z = y[1:] + 1.0
    explanation = pel.explain(z)
    (kernel,) = explanation.kernels
    assert kernel.label == "add(mul(in0, 2.0), 1.0)"
    assert [statement.source for statement in kernel.statements] == ["y = x * 2.0", "z = y[1:] + 1.0"]
    assert kernel.inputs[0].parent_shape == [2, 2]
    assert "y = x * 2.0" in str(explanation)
    assert pel.stats().launches == before


def test_lifetimes_of_placeholders_for_an_absent_device():
    x = pel.placeholder((1 << 20, 1 << 10), pel.float16, "cuda")
    lifetimes = pel.show_lifetimes(pel.softmax(x) + x)
    assert lifetimes.peak_bytes == 2 * x.nbytes
    with pytest.raises(pel.Error, match="stand-in for cuda"):
        (x[0, 0] + 1).item()


def test_an_unwritten_element_is_named_and_filling_the_rest_is_no_read():
    pel.debug.uninitialized_read_check = True
    a = pel.empty(4)
    a[:3] = 1.0
    with pytest.raises(pel.Fault) as caught:
        float(a.sum())
    assert (caught.value.kind, caught.value.index) == ("uninitialized", (3,))
    assert "made at  test_explain.py:" in str(caught.value)
    a[pel.arange(4) > 2] = 2.0
    assert float(a.sum()) == 5
