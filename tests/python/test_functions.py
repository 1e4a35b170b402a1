"""Creation, reductions, manipulation, products and sorting against NumPy."""

import numpy as np
import pellucid as pel
import pytest
from comparing import FLOATS, INTEGERS, agree, arrays, assert_same, axes_of, dtypes, shapes, small_arrays
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

small = st.integers(-5, 5)
matrices = npst.array_shapes(min_dims=2, max_dims=3, min_side=0, max_side=4)
some_axes = npst.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4)


@given(start=small, stop=small, step=st.sampled_from([1, 2, -1, -3, 0.25, -0.3]), count=st.integers(-1, 7))
def test_ranges(start, stop, step, count):
    agree(lambda xp: xp.arange(start, stop, step))
    agree(lambda xp: xp.linspace(start, stop, count, endpoint=step > 0))


@given(shape=shapes, dtype=dtypes, rows=st.integers(0, 4), k=small)
def test_creation(shape, dtype, rows, k):
    agree(lambda xp: [xp.zeros(shape, dtype), xp.full(shape, 3, dtype), xp.ones_like(xp.empty(shape, dtype))])
    agree(
        lambda xp: [
            xp.eye(rows, 3, k, dtype),
            xp.diag(xp.arange(rows), k),
            xp.tril(xp.ones((rows, 3), dtype), k),
        ]
    )
    agree(lambda xp: xp.meshgrid(xp.arange(rows), xp.ones(2, dtype), indexing="xy" if k > 0 else "ij"))


def test_nested_lists_of_arrays():
    agree(lambda xp, x: xp.array([[x[0], 2.5], x[:2], (x.sum(), True)]), np.arange(3))


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "count_nonzero", "nansum"])
@given(x=small_arrays(), keepdims=st.booleans(), data=st.data())
def test_totals(name, x, keepdims, data):
    # NumPy rounds these after every step, where Pellucid rounds once.
    assume(x.dtype != "float16" or name not in ("prod", "var", "std"))
    axis = data.draw(st.none() | axes_of(x) | npst.valid_tuple_axes(x.ndim))
    agree(lambda xp, x: getattr(xp, name)(x, axis, keepdims=keepdims), x, ulps=16)


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "all", "any", "nanmax"])
@given(x=arrays(), keepdims=st.booleans(), data=st.data())
def test_extremes(name, x, keepdims, data):
    axis = data.draw(st.none() | axes_of(x))
    agree(lambda xp, x: getattr(xp, name)(x, axis, keepdims=keepdims), x)


@pytest.mark.parametrize("name", ["nanmean", "nanvar", "nanstd", "nanmin"])
def test_reductions_that_skip_nan(name):
    agree(lambda xp, x: getattr(xp, name)(x, 1), np.array([[1, np.nan, 4], [np.nan] * 3], "float32"), ulps=4)


@given(x=small_arrays(), data=st.data())
def test_running_totals_and_differences(x, data):
    axis = data.draw(axes_of(x))
    agree(lambda _, x: x.cumsum(axis), x)
    agree(lambda xp, x: xp.cumulative_sum(x, axis=axis, include_initial=True), x)
    agree(lambda _, x: x.cumprod(axis, "float64"), x, ulps=16)
    if axis is not None:
        agree(lambda xp, x: xp.diff(x, 2, axis, prepend=x), x)


MANIPULATIONS = {
    "reshape": lambda xp, x, axis, n: x.reshape(abs(n), -1),
    "column-major": lambda xp, x, axis, n: x.reshape((-1, 2), order="F"),
    "ravel": lambda xp, x, axis, n: x.T.ravel(),
    "moveaxis": lambda xp, x, axis, n: xp.moveaxis(x, axis, 0),
    "swapaxes": lambda xp, x, axis, n: x.swapaxes(axis, -1),
    "expand_dims": lambda xp, x, axis, n: xp.expand_dims(x, axis),
    "squeeze": lambda xp, x, axis, n: x.squeeze(axis),
    "flip": lambda xp, x, axis, n: xp.flip(x, axis),
    "roll": lambda xp, x, axis, n: (xp.roll(x, n, axis), xp.roll(x, n), xp.roll(x, (n, 1), (axis, 0))),
    "tile": lambda xp, x, axis, n: xp.tile(x, (2, abs(n))),
    "repeat": lambda xp, x, axis, n: (x.repeat(abs(n), axis), x.repeat(xp.arange(x.size) % 3)),
    "concatenate": lambda xp, x, axis, n: xp.concatenate([x, x > 0, x], axis),
    "stack": lambda xp, x, axis, n: (xp.stack([x, x], axis), xp.hstack([x, x]), xp.vstack([x, x])),
    "split": lambda xp, x, axis, n: xp.array_split(x, 3, axis % x.ndim) + xp.split(x, [1, n]),
    "take": lambda xp, x, axis, n: x.take([0, -1], axis) if x.size else x,
    "broadcast_to": lambda xp, x, axis, n: xp.broadcast_to(x, (2, *x.shape[:-1], abs(n))),
}


@pytest.mark.parametrize("name", MANIPULATIONS)
@given(x=small_arrays(shape=some_axes), n=small, data=st.data())
def test_manipulation(name, x, n, data):
    agree(MANIPULATIONS[name], x, data.draw(axes_of(x)), n)


@given(x=small_arrays(shape=matrices), k=small)
def test_diagonals(x, k):
    agree(lambda xp, x: (x.diagonal(k), x.trace(k), xp.triu(x, k), x.mT), x)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@given(x=small_arrays(shape=some_axes), before=st.integers(0, 6), after=st.integers(0, 6))
def test_pad(mode, x, before, after):
    agree(lambda xp, x: xp.pad(x, (before, after), mode), x)


@given(data=st.data())
def test_matmul(data):
    fitting = npst.mutually_broadcastable_shapes(
        signature=np.matmul.signature, min_side=0, max_side=3, max_dims=2
    )
    a, b = (data.draw(small_arrays(shape=shape)) for shape in data.draw(fitting).input_shapes)
    agree(lambda _, a, b: a @ b, a, b)


@pytest.mark.parametrize("name", ["dot", "inner", "outer", "matmul"])
@given(a=small_arrays(), b=small_arrays())
def test_products_of_any_shapes(name, a, b):
    agree(lambda xp, a, b: getattr(xp, name)(a, b), a, b)


@given(data=st.data(), dtype=st.sampled_from(["bool", "int32", "float64"]))
def test_einsum(data, dtype):
    extents = {"a": 2, "b": 3, "c": 1, "D": 4}
    terms = data.draw(st.lists(st.text("abcD", max_size=3), min_size=1, max_size=3))
    used = sorted(set("".join(terms)))
    output = "".join(data.draw(st.permutations(used))[: data.draw(st.integers(0, len(used)))])
    dots = data.draw(st.sampled_from(["", "..."]))
    subscripts = ",".join(dots + term for term in terms) + data.draw(
        st.sampled_from(["", f"->{output}{dots}"])
    )
    batches = st.sampled_from([(), (2,), (3, 1)] if dots else [()])
    operands = [
        data.draw(small_arrays(st.just(dtype), data.draw(batches) + tuple(extents[label] for label in term)))
        for term in terms
    ]
    agree(lambda xp, *operands: xp.einsum(subscripts, *operands), *operands)


@pytest.mark.parametrize("subscripts", ["ij,jk", "i", "ij->k", "ij->ii", "ii", "i1", "...i->i", "i.j"])
def test_einsum_refuses_what_numpy_does(subscripts):
    with pytest.raises(ValueError, match="einsum"):
        pel.einsum(subscripts, pel.ones((2, 3)))


@given(x=arrays(shape=some_axes), data=st.data())
def test_sorting(x, data):
    axis = data.draw(st.none() | axes_of(x))
    agree(lambda xp, x: (xp.sort(x, axis), xp.argsort(x, axis, stable=True)), x)
    agree(lambda xp, x: xp.nonzero(x), x)


@given(x=arrays(st.sampled_from(INTEGERS + FLOATS)), side=st.sampled_from(["left", "right"]))
def test_searching_and_sets(x, side):
    agree(lambda xp, x: xp.searchsorted(xp.sort(x.ravel()[::2]), x, side), x)
    agree(lambda xp, x: xp.isin(x, x.ravel()[::2]), x)
    agree(lambda xp, x: xp.unique(x, True, True, True), x)


def test_ufunc_methods():
    def methods(xp, x):
        totals = xp.zeros(3)
        xp.add.at(totals, [0, 2, 0], x[0])
        xp.subtract.at(totals, 1, 5)
        return totals, xp.maximum.reduce(x), xp.add.accumulate(x, 1), xp.subtract.outer(x[0], x)

    agree(methods, np.arange(6).reshape(2, 3))


def test_random_numbers_repeat_on_every_device(device):
    def draws(on):
        generator = pel.random.default_rng(5, on)
        return [generator.random(33), generator.integers(-3, 9, (3, 4)), generator.permutation(20)]

    assert_same(draws(device), [each.numpy() for each in draws("reference")])


def test_random_numbers_have_their_distributions():
    generator = pel.random.default_rng(1, "cpu")
    count = 200_000
    normal, other = generator.normal(3, 2, count).numpy(), generator.normal(3, 2, count).numpy()
    assert np.percentile(normal, [2.275, 50, 84.134]) == pytest.approx([-1, 3, 5], abs=0.04)
    assert abs(np.corrcoef(normal, other)[0, 1]) < 0.01
    assert generator.random(count, "float16").max() < 1
    assert np.bincount(generator.integers(4, size=count).numpy()) / count == pytest.approx(
        [0.25] * 4, abs=0.005
    )
    assert sorted(generator.permutation(50).tolist()) == list(range(50))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_with_one_row_or_column_takes_any_strides(device, dtype):
    whole = np.random.default_rng(0).integers(-3, 4, (2, 611, 903)).astype(dtype)
    ours = pel.asarray(whole)
    for product in [
        lambda x: x[0] @ x[1, 7],
        lambda x: x[0].T @ x[1, :, 7],
        lambda x: x[1, :, 7] @ x[0],
        lambda x: x[1, 7] @ x[0].T,
        lambda x: x[0, 3] @ x[1, 4],
        lambda x: x[:, 5:9, :611] @ x[:, :, 3:4],
    ]:
        np.testing.assert_array_equal(product(ours).numpy(), product(whole))


def test_a_zero_in_a_vector_hides_no_inf_in_the_matrix(device):
    matrix = np.ones((70, 70), np.float32)
    matrix[3, 5] = np.inf
    for ours in (
        pel.asarray(matrix) @ pel.zeros(70, "float32"),
        pel.zeros(70, "float32") @ pel.asarray(matrix),
    ):
        assert np.isnan(ours.numpy()).sum() == 1


def test_a_matrix_times_a_vector_is_right_and_blamed(every_device):
    pel.debug.nan_check = True
    rows, vector = np.arange(900, dtype=np.float32).reshape(3, 300) % 7, np.ones(300, np.float32)
    np.testing.assert_array_equal((pel.asarray(rows) @ pel.asarray(vector)).numpy(), rows @ vector)
    rows[1, :2] = 3e38
    with pytest.raises(pel.Fault) as caught:
        (pel.asarray(rows) @ pel.asarray(vector)).numpy()
    assert (caught.value.op, caught.value.index[0]) == ("matmul", 1)
