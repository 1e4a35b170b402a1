"""An array shares memory with another exactly where NumPy's does, whatever made it."""

import copy
import os
import pickle
import random

import numpy as np
import pellucid as pel
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::pellucid.FallbackWarning")


def axis_of(x, r):
    return r.randrange(x.ndim)


def shuffled(x, r):
    return r.sample(range(x.ndim), x.ndim)


def some_shape(x, r):
    shape, rest = [], x.size
    while len(shape) < 3 and r.random() < 0.6:
        shape.append(r.choice([n for n in range(1, rest + 1) if rest % n == 0]))
        rest //= shape[-1]
    return (*shape, rest)


def some_slice(extent, r):
    return r.choice(
        [slice(None)] * 4 + [slice(None, None, -1), slice(None, None, 2), slice(extent > 1, None)]
    )


def on_host(shape, r):
    """A NumPy array with its axes in any order, and at times broadcast."""
    axes = r.sample(range(len(shape)), len(shape))
    host = (
        np.arange(np.prod(shape, dtype=int))
        .reshape([shape[axis] for axis in axes])
        .transpose(np.argsort(axes))
    )
    return np.broadcast_to(host[:1], shape) if r.random() < 0.2 else host


def partner(xp, x, r):
    """An operand that broadcasts with `x`."""
    shape = [1 if r.random() < 0.2 else extent for extent in x.shape[r.randrange(x.ndim) * r.randrange(2) :]]
    host = on_host(shape, r)
    return host if r.random() < 0.3 else xp.array(host)


def chosen(xp, x, r):
    shape = r.choice([(2,), (1,), (2, 3), (3, 2, 2)][: 7 - x.ndim])
    key = [some_slice(extent, r) for extent in x.shape]
    for axis in r.sample(range(x.ndim), min(x.ndim, r.choice([1, 1, 2]))):
        indices = on_host(shape, r) % x.shape[axis]
        key[axis] = r.choice([indices, indices.tolist(), xp.array(indices)])
    axis = axis_of(x, r)
    if isinstance(key[axis], slice):
        key[axis] = r.choice([key[axis], 0, ...])
    if r.random() < 0.2:
        key.insert(axis_of(x, r), None)
    return x[tuple(key)]


def masked(xp, x, r):
    axis = axis_of(x, r)
    mask = on_host(x.shape[axis : axis + r.choice([1, 2])], r) != 1
    return x[(*[slice(None)] * axis, r.choice([mask, xp.array(mask)]))]


def contracted(xp, x, r):
    labels = "abcdefgh"[: x.ndim]
    kept = "".join(r.sample(labels, r.randint(1, x.ndim)))
    operands = [x, xp.array(on_host(x.shape, r))][: r.choice([1, 2])]
    return xp.einsum(f"{','.join([labels] * len(operands))}->{kept}", *operands)


def called(function):
    """The third call, which is a replay."""

    def step(xp, x, r):
        wrapped = pel.compile(function) if xp is pel else function
        return [wrapped(x) for _ in range(3)][r.randrange(3)]

    return step


def reduced(name):
    return lambda xp, x, r: getattr(xp, name)(x, axis_of(x, r), keepdims=r.random() < 0.5)


def zeroed(step):
    """For a result whose last bits may differ."""
    return lambda xp, x, r: step(xp, x, r) * 0


def written_inside(x):
    y = x + 1
    y.T.ravel()[0] = 5
    y.ravel()[-1] = 6
    return y


VIEWS = {
    "T": lambda xp, x, r: x.T,
    "transpose": lambda xp, x, r: x.transpose(shuffled(x, r)),
    "slice": lambda xp, x, r: x[tuple(some_slice(extent, r) for extent in x.shape)],
    "row": lambda xp, x, r: xp.moveaxis(x, axis_of(x, r), 0)[-1, ...],
    "reshape": lambda xp, x, r: x.reshape(some_shape(x, r), order=r.choice("CCFA")),
    "ravel": lambda xp, x, r: x.ravel(r.choice("CCFAK")),
    "ravel transposed": lambda xp, x, r: x.transpose(shuffled(x, r)).ravel(),
    "expand_dims": lambda xp, x, r: xp.expand_dims(x, axis_of(x, r)),
    "squeeze": lambda xp, x, r: x.squeeze(),
    "broadcast_to": lambda xp, x, r: xp.broadcast_to(x[..., None, :], (*x.shape[:-1], 2, x.shape[-1])),
    "view": lambda xp, x, r: x.view("uint64").view(x.dtype) if x.itemsize == 8 else x.view(),
    "asarray": lambda xp, x, r: xp.asarray(x, order=r.choice([None, *"CFAK"])),
    "ascontiguousarray": lambda xp, x, r: xp.ascontiguousarray(x),
    "asfortranarray": lambda xp, x, r: xp.asfortranarray(x),
    "astype": lambda xp, x, r: x.astype(
        r.choice(["int64", "float64"]), r.choice("KKCFA"), copy=r.random() < 0.5
    ),
    "conj": lambda xp, x, r: x.conj(),
    "lent": lambda xp, x, r: xp.from_dlpack(np.asarray(x)),
    "view in NumPy": lambda xp, x, r: np.rollaxis(np.atleast_3d(x), 2),
    "flat": lambda xp, x, r: xp.from_dlpack(np.asarray(x.flat)),
    "compiled view": called(lambda x: x.T.reshape(-1)),
}
MAKERS = {
    "unary": lambda xp, x, r: r.choice([xp.negative, xp.abs, xp.conj, xp.rint, xp.fabs, lambda x: +x])(x),
    "scaled": lambda xp, x, r: x * 2,
    "binary": lambda xp, x, r: r.choice([xp.add, xp.maximum, lambda a, b: b - a])(x, partner(xp, x, r)),
    "ufunc with dtype": lambda xp, x, r: xp.add(x, partner(xp, x, r), dtype="float64"),
    "outer": lambda xp, x, r: xp.add.outer(x, xp.array(on_host((2, 2), r))),
    "where": lambda xp, x, r: xp.where(partner(xp, x, r) > 1, x, partner(xp, x, r)),
    "clip": lambda xp, x, r: xp.clip(x, partner(xp, x, r), r.choice([None, 900])),
    "isclose": lambda xp, x, r: xp.isclose(x, partner(xp, x, r)) * 1,
    "round": lambda xp, x, r: xp.round(x, r.choice([0, 1, -1])),
    "nan_to_num": lambda xp, x, r: xp.nan_to_num(x),
    "copy": lambda xp, x, r: x.copy(r.choice("CFAK")),
    "copied": lambda xp, x, r: r.choice([xp.copy, xp.array, copy.copy, copy.deepcopy])(x),
    "array": lambda xp, x, r: xp.array(x, order=r.choice("CFAK"), ndmin=r.randrange(4)),
    "list": lambda xp, x, r: xp.array([x, x]),
    "flatten": lambda xp, x, r: x.flatten(r.choice("CFAK")),
    "like": lambda xp, x, r: r.choice([xp.zeros_like, xp.ones_like])(x, order=r.choice("KKCFA")),
    "full": lambda xp, x, r: xp.full(x.shape, 3, order=r.choice("CF")),
    "pickle": lambda xp, x, r: pickle.loads(pickle.dumps(x, r.choice([4, 5]))),
    "through NumPy": lambda xp, x, r: xp.array(np.array(x)),
    **{name: reduced(name) for name in ("sum", "max", "argmax", "ptp", "nansum", "nanmax")},
    **{name: zeroed(reduced(name)) for name in ("mean", "std", "any", "nanmean", "nanvar")},
    "count_nonzero": reduced("count_nonzero"),
    "norm": lambda xp, x, r: np.linalg.norm(x, axis=axis_of(x, r)) * 0,
    "cumsum": lambda xp, x, r: xp.cumulative_sum(x, axis=axis_of(x, r), include_initial=r.random() < 0.5),
    "diff": lambda xp, x, r: xp.diff(x, r.randrange(2), axis_of(x, r)),
    "concatenate": lambda xp, x, r: xp.concatenate([x, r.choice([x, on_host(x.shape, r)])], axis_of(x, r)),
    "stack": lambda xp, x, r: xp.stack([x, x], axis_of(x, r)),
    "joined": lambda xp, x, r: r.choice([xp.hstack, xp.vstack, xp.column_stack])([x, x]),
    "pad": lambda xp, x, r: xp.pad(x, (0, 1), r.choice(["constant", "edge"])),
    "roll": lambda xp, x, r: xp.roll(x, r.randrange(2), r.choice([None, axis_of(x, r)])),
    "tile": lambda xp, x, r: xp.tile(x, r.choice([1, 2, (1, 1), (2, 1)])),
    "repeat": lambda xp, x, r: xp.repeat(x, r.choice([1, 2]), axis_of(x, r)),
    "tril": lambda xp, x, r: xp.tril(x),
    "sort": lambda xp, x, r: r.choice([xp.sort, xp.argsort])(x, axis_of(x, r), kind="stable"),
    "isin": lambda xp, x, r: xp.isin(x, [1, 2]) * 1,
    "searchsorted": lambda xp, x, r: xp.searchsorted(xp.arange(9), x),
    "take": lambda xp, x, r: xp.take(x, r.choice([0, [0, 0], xp.zeros((2, 2), int).T]), axis_of(x, r)),
    "take_along_axis": lambda xp, x, r: xp.take_along_axis(
        x, xp.array(on_host(x.shape, r) * 0), axis_of(x, r)
    ),
    "nonzero": lambda xp, x, r: r.choice(xp.nonzero(x)),
    "append": lambda xp, x, r: xp.append(x, x[: r.randrange(2)], 0),
    "chosen": chosen,
    "masked": masked,
    "matmul": lambda xp, x, r: x @ xp.array(on_host((*x.shape[:-2], x.shape[-1], 2)[-r.choice([2, 9]) :], r)),
    "dot": lambda xp, x, r: xp.dot(x, r.choice([2, xp.ones((x.shape[-1], 2), int)])),
    "vecdot": lambda xp, x, r: xp.vecdot(x, x, axis=axis_of(x, r)),
    "einsum": contracted,
    "meshgrid": lambda xp, x, r: r.choice(xp.meshgrid(x.ravel()[:3], xp.arange(2))),
    "in NumPy": lambda xp, x, r: np.nancumsum(x, axis_of(x, r)),
    "compiled": called(lambda x: x.T * 2),
    "compiled write": called(written_inside),
}


def write(x, number, r):
    way = r.randrange(5)
    if way == 0:
        x += 1
    elif way == 1:
        x[[0]] = number
    elif way == 2:
        x.flat[r.randrange(x.size)] = number
    else:
        x[tuple(map(r.randrange, x.shape))] = number


def long_strides(x):
    return [stride // x.itemsize for stride, extent in zip(x.strides, x.shape, strict=True) if extent > 1]


def run_program(seed):
    r = random.Random(seed)
    start = on_host([r.choice([1, 2, 2, 3, 4]) for _ in range(r.choice([2, 2, 3, 3, 4]))], r)
    live, steps = [(np.array(start), pel.array(start))], []
    for number in range(1000, 1012):
        which = r.choice([len(live) - 1, r.randrange(len(live))])
        theirs, ours = live[which]
        state = r.random()
        if r.random() < 0.7:
            table = r.choice([VIEWS, MAKERS])
            steps.append((name := r.choice(list(table)), which, theirs.shape, theirs.strides))
            expected = table[name](np, theirs, random.Random(state))
            if np.ndim(expected) not in range(1, 6) or not 0 < expected.size < 400:
                continue
            found = table[name](pel, ours, random.Random(state))
            assert (found.shape, long_strides(found)) == (expected.shape, long_strides(expected)), (
                seed,
                steps,
            )
            live.append((expected, found))
        elif theirs.flags.writeable:
            steps.append(("write", which))
            write(theirs, number, random.Random(state))
            write(ours, number, random.Random(state))
            for expected, found in live:
                assert found.tolist() == expected.tolist(), (seed, steps)


def test_random_programs_share_what_numpy_shares():
    for seed in range(25 * int(os.environ.get("PELLUCID_TEST_EXAMPLES", "40"))):
        run_program(seed)


def test_a_write_through_the_ravel_of_a_transposed_result_is_kept(device):
    y = pel.ones((2, 3)).T * 2
    y.T.ravel()[1] = 7
    y.ravel()[0] = 9
    assert y.tolist() == [[2, 2], [7, 2], [2, 2]]


needs_reuse = pytest.mark.skipif(
    "PELLUCID_TEST_SANITIZED" in os.environ, reason="NumPy reuses no temporary under a sanitizer"
)


def test_a_write_through_the_ravel_of_a_reused_temporary_is_kept():
    a = b = pel.ones((400, 400))
    y = a.T * 2 + b
    y.T.ravel()[1] = 7
    y.ravel()[0] = 9
    assert y[:2, 0].tolist() == [3, 7]


@needs_reuse
@pytest.mark.parametrize("sign", ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "<"])
@pytest.mark.parametrize("side", [181, 182])
def test_a_large_temporary_gives_its_order_to_the_operators_that_reuse_it(sign, side):
    forms = ["(a.T + 0) @ b", "b @ (a.T + 0)", "(b + 0) @ (a.T + 0)", "(b + 0)[:] @ (a.T + 0)",
             "(a + 0).T @ b", "(a.T + 0) @ host", "(a.T + 0) @ b[:1]", "(a.T + 0) @ b.astype('int8')",
             "named @ b"]  # fmt: skip
    floats = [] if sign in "<<>>&|^" else [("float64", "int64"), ("int64", "float64")]
    for dtypes in [("int64", "int64"), *floats]:
        host = np.ones((side, side), dtypes[1])
        for form in forms:
            strides = []
            for xp in (np, pel):
                a = xp.ones((side, side), dtypes[0])
                names = {"a": a, "b": xp.array(host), "host": host, "named": a.T + 0}
                strides.append(long_strides(eval(form.replace("@", sign), names)))
            assert strides[0] == strides[1], (form, dtypes)


@needs_reuse
@pytest.mark.parametrize("name", [name for name in VIEWS | MAKERS if name != "outer"])
def test_a_result_is_reused_where_numpys_is(name):
    step = (VIEWS | MAKERS)[name]
    for seed in range(int(os.environ.get("PELLUCID_TEST_EXAMPLES", "40")) // 10):
        r = random.Random(seed)
        start = on_host(r.choice([(192, 200), (32, 33, 34), (2, 130, 130), (130, 130, 2)]), r)
        made = step(np, np.array(start), random.Random(seed))
        if made.ndim < 2 or made.size > 10**6:
            continue
        other, strides = np.array(on_host(made.shape, r), made.dtype), []
        for xp in (np, pel):
            x, b = xp.array(start), xp.array(other)
            # An assert would keep the temporaries.
            strides.append(long_strides(step(xp, x, random.Random(seed)) + b))
            strides.append(long_strides(step(xp, x, random.Random(seed)) + b.T.copy().T * 1))
        assert strides[:2] == strides[2:], seed


@pytest.mark.parametrize("optimize", [False, True, "optimal", ["einsum_path", (1, 2), (0, 1)]])
def test_a_contraction_of_three_has_the_order_of_numpys_path(optimize):
    r = random.Random(0)
    for _ in range(int(os.environ.get("PELLUCID_TEST_EXAMPLES", "40"))):
        extents = {label: r.choice([2, 3, 17]) for label in "abcde"}
        terms = ["".join(r.sample("abcde", r.choice([2, 3]))) for _ in range(3)]
        subscripts = f"{','.join(terms)}->{''.join(r.sample(sorted(set(''.join(terms))), 2))}"
        operands = [np.array(on_host([extents[label] for label in term], r), float) for term in terms]
        expected = np.einsum(subscripts, *operands, optimize=optimize)
        found = pel.einsum(subscripts, *map(pel.array, operands), optimize=optimize)
        assert long_strides(found) == long_strides(expected), subscripts


@pytest.mark.parametrize("read", [pel.Array.tolist, np.array, np.asarray, lambda y: y.T.ravel().tolist()])
def test_a_fault_in_a_transposed_result_has_the_programs_coordinates(read, device):
    pel.debug.nan_check = "on"
    y = pel.sqrt(pel.asarray([[1.0, 1.0, -1.0], [1.0, 1.0, 1.0]]).T)
    with pytest.raises(pel.Fault) as caught:
        read(y)
    assert [(fault.op, fault.index) for fault in caught.value.report.faults] == [("sqrt", (2, 0))]


def test_an_order_takes_no_kernel(device):
    x = pel.asarray(np.ones((4, 3), order="F"))
    before = pel.stats().launches
    pel.eval(pel.exp(x * 2 + x).astype("float32"))
    assert pel.stats().launches == before + 1


def test_unwritten_elements_are_followed_into_another_order():
    pel.debug.uninitialized_read_check = True
    x = pel.empty((2, 3), order="F")
    x.T.ravel()[:2] = 1
    assert x[:, 0].sum() == 2
    with pytest.raises(pel.Fault):
        x.sum().item()
    x[...] = 3
    assert x.T.ravel().sum() == 18


def test_a_compiled_function_writes_through_the_ravel_of_an_array_from_outside():
    table = pel.zeros((2, 3)).T + 1

    @pel.compile
    def count():
        table.T.ravel()[1] += 1

    for _ in range(3):
        count()
        table += 1
    assert table.tolist() == [[4, 4], [7, 4], [4, 4]]


def test_a_checked_function_gets_its_argument_in_the_same_order():
    def repaired(x):
        y = pel.log(x)
        y.T.ravel()[:] = 1
        return y

    assert pel.check(repaired, -pel.ones((2, 3)).T).clean


def test_a_compiled_function_cannot_miss_its_own_write_to_an_array_that_it_then_moves():
    table = pel.zeros((2, 3)).T + 1

    @pel.compile
    def count():
        table[0, 0] += 1
        return table.T.ravel() * 2

    with pytest.raises(NotImplementedError, match="overlaps"):
        count()
    assert table.tolist() == [[1, 1]] * 3
