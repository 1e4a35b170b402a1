"""NumPy's own functions on our arrays: under nan-check they raise only for values that they use."""

import numpy as np
import pellucid as pel
import pytest

pytestmark = pytest.mark.filterwarnings("ignore")

X = np.array([-1.0, 0, 4, 9])


def after(write):
    def written(x, y):
        y = y.reshape(2, 2)
        write(x, y)
        return y

    return written


#: Each gets `X`, and its square roots, of which the first is NaN.
HEALTHY = {
    "fill_diagonal": after(lambda x, y: np.fill_diagonal(y, 0)),
    "putmask": after(lambda x, y: np.putmask(y, (x < 0).reshape(2, 2), 7)),
    "put": after(lambda x, y: y.put([0], 7)),
    "select": lambda x, y: np.select([x >= 0, x < 0], [y, np.sqrt(-x)]),
    "choose": lambda x, y: np.choose((x < 0).astype(int), [y, x]),
    "compress": lambda x, y: np.compress(x >= 0, y),
    "extract": lambda x, y: np.extract(x >= 0, y),
    "delete": lambda x, y: np.delete(y, 0),
    "dropped later": lambda x, y: np.insert(y, 2, 5)[1:],
    "view": lambda x, y: np.hsplit(y, 2)[1],
    "nanmedian": lambda x, y: np.nanmedian(y),
    "nanpercentile": lambda x, y: np.nanpercentile(y, [25, 50]),
    "nanargmax": lambda x, y: np.nanargmax(y),
    "nanstd": lambda x, y: np.nanstd(y, ddof=1),
    "mean": lambda x, y: np.mean(y, where=x >= 0),
    "max": lambda x, y: y.max(where=x >= 0, initial=0),
    "reduce": lambda x, y: np.add.reduce(y, where=x >= 0),
    "isposinf": lambda x, y: np.isposinf(1 / y),
}
FAULTY = {
    "fill_diagonal": after(lambda x, y: np.fill_diagonal(y[::-1], 0)),
    "select": lambda x, y: np.select([x < 0], [y]),
    "delete": lambda x, y: np.delete(y[::-1], 1) + 1,
    "one element": lambda x, y: np.choose(0, [y[0], y[1]]),
    "into integers": lambda x, y: np.insert(x.astype(int), 0, y[:1]),
    "into NumPy's": lambda x, y: np.put(np.zeros(1), [0], y),
    "mean": lambda x, y: np.mean(y, where=x < 1),
    "median": lambda x, y: np.median(y),
}


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("name", HEALTHY)
def test_a_nan_that_is_not_used_is_no_fault(name, dtype):
    pel.debug.nan_check = True
    host, x = X.astype(dtype), pel.asarray(X, dtype)
    np.testing.assert_array_equal(
        np.array(HEALTHY[name](x, pel.sqrt(x))), HEALTHY[name](host, np.sqrt(host)), strict=True
    )


@pytest.mark.parametrize("name", FAULTY)
def test_one_that_is_used_is_traced_to_its_birth(name):
    pel.debug.nan_check = True
    x = pel.asarray(X)
    with pytest.raises(pel.Fault) as raised:
        np.array(FAULTY[name](x, pel.sqrt(x)))
    assert (raised.value.op, raised.value.index) == ("sqrt", (0,))


def test_a_report_names_the_function_that_read():
    assert (
        "read by numpy.percentile at "
        in pel.check(lambda x: np.percentile(pel.sqrt(x), 50), X).faults[0].harm
    )


@pytest.mark.parametrize("name", ["nanmax", "nanmin", "nanmean", "nanvar", "nanstd", "nanmedian"])
def test_a_slice_of_only_nans_is_blamed_on_the_call(name):
    def work(x):
        return getattr(np, name)(x, axis=0) * 2

    cause = pel.check(work, np.array([[1, np.nan], [2, np.nan]])).faults[0]
    assert (cause.op.removeprefix("numpy."), cause.index) == (name, (1,))
    assert "every element of the slice was NaN" in cause.hint
    assert pel.check(work, np.array([[1, np.nan], [2, 3]])).clean


def test_a_mask_made_by_multiplying_has_a_hint():
    assert "where(mask" in pel.check(lambda mask: (1 - mask) * -pel.inf, np.float32([1, 0])).faults[0].hint


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_numpys_shuffle_keeps_every_row(make):
    host = np.arange(24.0).reshape(6, 2, 2)
    x = pel.asarray(host)
    for each in (host, x):
        make(1).shuffle(each)
        each[0], each[1] = each[1], each[0]  # Written in Python, this loses a row in NumPy too.
    assert x.tolist() == host.tolist()
