"""Counts, histograms, medians and running extremes, none of which may fall back to NumPy."""

import numpy as np
import pellucid as pel
import pytest

pytestmark = pytest.mark.filterwarnings("error::pellucid.FallbackWarning")
RANDOM = np.random.default_rng(0)
REALS = RANDOM.normal(size=(5, 6, 7))
WHOLE = RANDOM.integers(0, 40, 300)


def assert_alike(function, *arrays, **keywords):
    ours, theirs = function(*map(pel.asarray, arrays), **keywords), function(*arrays, **keywords)
    for own, other in zip(
        *(each if type(each) is tuple else (each,) for each in (ours, theirs)), strict=True
    ):
        assert isinstance(own, pel.Array)
        np.testing.assert_allclose(
            own.numpy(), other, 8 * np.finfo(np.result_type(other, np.float16)).eps, strict=True
        )


def test_bincount(device):
    for x in WHOLE, WHOLE.astype(np.uint8), WHOLE > 9, WHOLE[:0]:
        assert_alike(np.bincount, x, minlength=3)
    assert_alike(np.bincount, WHOLE, np.arange(300, dtype=np.float32), minlength=50)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1, -2],), ValueError, "cannot count -2, which is negative"),
        (([[1]],), ValueError, r"only count a vector, not int64\[1, 1\]"),
        (([1.0],), TypeError, "only count integers"),
        (([1], [1.0, 2.0]), ValueError, r"the weights, float64\[2\], do not match int64\[1\]"),
        (([1], None, -1), ValueError, "-1, is negative"),
        (([2**63 - 1],), ValueError, "bincount"),
    ],
)
def test_what_cannot_be_counted_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        pel.bincount(*arguments)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_histogram(dtype):
    edges = np.linspace(-1.1, 2.3, 18).astype(dtype)
    x = np.concatenate([REALS.ravel() * 3, edges, np.nextafter(edges, -9), np.nextafter(edges, 9)]).astype(
        dtype
    )
    for keywords in {}, {"bins": 17, "range": (-1.1, 2.3)}, {"bins": [-2, 0, 0, 1, 2]}:
        assert_alike(np.histogram, x, **keywords)
        assert_alike(
            lambda x, weights, **rest: np.histogram(x, weights=weights, **rest), x, x // 1, **keywords
        )
    assert_alike(np.histogram, x.reshape(2, -1), bins=3, density=True)
    assert_alike(np.histogram, x[:0])
    assert_alike(np.histogram, x[:1])


def test_a_histogram_with_a_range_compiles_and_leaves_out_what_is_not_finite(device):
    x = np.array([0.5, np.inf, 1.5, 2, -np.inf, np.nan, 7], np.float32)
    assert pel.compile(lambda x: pel.histogram(x, 2, (0, 2))[0])(pel.asarray(x)).tolist() == [1, 2]
    with pytest.raises(ValueError, match="not finite"):
        pel.histogram(x)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64"])
def test_median(dtype):
    x = (REALS * 40).astype(dtype)
    if x.dtype.kind == "f":
        x[1, 2, 3] = np.nan
    for axis in None, 0, 1, -1, (2, 0):
        assert_alike(np.median, x, axis=axis)
        assert_alike(np.median, x, axis=axis, keepdims=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32"])
def test_running_extremes(device, dtype):
    x = (abs(REALS).reshape(5, 42) * 40).astype(dtype)
    if x.dtype.kind == "f":
        x[2, 30] = np.nan
    assert_alike(np.maximum.accumulate, x)
    assert_alike(np.minimum.accumulate, x, axis=1)


@pytest.mark.parametrize(
    "function",
    [
        np.median,
        np.maximum.accumulate,
        lambda x: np.histogram(x, 4, (0, 9))[0],
        lambda x: np.bincount(WHOLE, x),
    ],
)
def test_a_nan_is_traced_through_each(device, function):
    pel.debug.nan_check = True
    x = np.ones(300)
    assert np.isfinite(function(pel.sqrt(pel.asarray(x))).numpy()).all()
    x[123] = -1
    with pytest.raises(pel.Fault) as caught:
        function(pel.sqrt(pel.asarray(x))).numpy()
    assert (caught.value.op, caught.value.index) == ("sqrt", (123,))


def test_a_running_extreme_has_only_the_causes_of_what_came_before(device):
    pel.debug.nan_check = True
    x = np.ones(300, np.float32)
    x[:50], x[100], x[200] = -np.inf, -3e38, 3e38
    peaks = np.maximum.accumulate(pel.asarray(x) * 2)
    assert peaks[:200].tolist() == [-np.inf] * 50 + [2] * 150
    with pytest.raises(pel.Fault) as caught:
        peaks[-1].item()
    assert (caught.value.op, caught.value.index) == ("multiply", (200,))
