"""Strategies for NumPy arrays, and running one function under both libraries."""

import sys
import warnings

import numpy as np
import pellucid as pel
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, np.inf, -np.inf, np.nan]
REFUSALS = (np.exceptions.AxisError, IndexError, OverflowError, TypeError, ValueError)

dtypes = st.sampled_from(DTYPES)
shapes = npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)


def arrays(dtype=dtypes, shape=shapes):
    """Any values at all, with the special ones often."""

    def of(name):
        elements = npst.from_dtype(np.dtype(name))
        return npst.arrays(
            name, shape, elements=st.sampled_from(SPECIAL) | elements if name in FLOATS else elements
        )

    return dtype.flatmap(of)


@st.composite
def small_arrays(draw, dtype=dtypes, shape=shapes):
    """Small whole numbers, whose sums are exact in any order."""
    extents = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    values = np.random.default_rng(draw(st.integers(0, 1000))).integers(-3, 4, extents)
    return np.asarray(values).astype(draw(dtype))


def axes_of(x):
    """Mostly valid."""
    return st.integers(-x.ndim - 1, x.ndim) if x.ndim else st.none()


def assert_same(actual, expected, ulps=0):
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, ulps)
        return
    assert isinstance(actual, pel.Array)
    actual, expected = actual.numpy(), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if ulps and expected.dtype.kind == "f":
        info = np.finfo(expected.dtype)
        tolerance = {"rtol": ulps * float(info.eps), "atol": ulps * float(info.smallest_subnormal)}
        np.testing.assert_allclose(actual.astype("float64"), expected.astype("float64"), **tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def agree(function, *arguments, ulps=0):
    """`function(xp, ...)` gives the same under both libraries, or raises the same kind of exception."""
    ours = [pel.asarray(each) if isinstance(each, np.ndarray) else each for each in arguments]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = function(
                np, *[each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
            )
    except REFUSALS as error:
        with pytest.raises(next(kind for kind in REFUSALS if isinstance(error, kind))):
            function(pel, *ours)
        return
    with warnings.catch_warnings():
        warnings.simplefilter("error", pel.FallbackWarning)
        assert_same(function(pel, *ours), expected, ulps)


def this_line():
    return sys._getframe(1).f_lineno
