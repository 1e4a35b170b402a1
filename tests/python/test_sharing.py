"""Memory that is shared: with other libraries, between dtypes, and with the functions that run in NumPy."""

import ctypes
import gc
import weakref

import ml_dtypes
import numpy as np
import pellucid as pel
import pytest
from comparing import DTYPES, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::pellucid.FallbackWarning")


@pytest.mark.parametrize("dtype", DTYPES)
def test_dlpack_round_trips_share_memory(dtype):
    host = np.arange(6).reshape(2, 3).astype(dtype)
    back = np.from_dlpack(pel.from_dlpack(host))
    assert np.shares_memory(back, host)
    np.testing.assert_array_equal(back, host, strict=True)


@pytest.mark.parametrize(
    "view", [np.transpose, lambda x: x[::-1, 1::2], lambda x: x[0, 0, 0, ...], lambda x: x[:0]]
)
def test_dlpack_takes_any_strides(view):
    host = view(np.arange(24.0).reshape(2, 3, 4))
    assert_same(pel.from_dlpack(host) + 1, host + 1)
    assert_same(
        pel.from_dlpack(view(pel.arange(24.0).reshape(2, 3, 4)) if view is not np.transpose else host), host
    )


@pytest.mark.parametrize("take", [pel.asarray, pel.from_dlpack])
@pytest.mark.parametrize("on", ["reference", "cpu"])
def test_writing_to_taken_memory_leaves_pending_results_alone(take, on):
    host = np.ones(4)
    x = take(host, device=on)
    doubled, duplicate = x * 2, x.copy()
    host[:] = 9
    assert (doubled.tolist(), duplicate.tolist()) == ([2] * 4, [1] * 4)
    x += 1
    assert host.tolist() == [9 if take is pel.asarray else 10] * 4


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
@pytest.mark.parametrize("on", ["reference", "cpu"])
def test_writing_to_exported_memory_leaves_pending_results_alone(export, on):
    x = pel.arange(3.0, device=on)
    before, duplicate = x * 2, x.copy()
    host = export(x)
    after = x + 1
    host[:] = 9
    assert (before.tolist(), duplicate.tolist(), after.tolist()) == ([0, 2, 4], [0, 1, 2], [1, 2, 3])
    assert x.tolist() == [9] * 3
    x[0] = 5
    assert (x.tolist(), host.tolist()) == ([5, 9, 9], [5, 9, 9])


def test_a_requested_copy_is_independent():
    x = pel.arange(3.0)
    for host in (np.array(x), np.from_dlpack(x, device="cpu", copy=True)):
        host[:] = 9
        assert x.tolist() == [0, 1, 2]


def test_a_view_with_gaps_is_lent_in_place():
    pel.set_device("reference")  # NumPy can share only the memory of the host.
    x = pel.arange(6.0)
    for view in (x[2:], x[::2], x[::-1]):
        assert np.shares_memory(np.from_dlpack(view, copy=False), np.asarray(x, copy=False))
    np.from_dlpack(x[::-1])[0] = 9
    assert x[5] == 9


def test_a_capsule_says_when_it_holds_a_copy():
    def flags(array, **keywords):
        capsule = array.__dlpack__(max_version=(1, 0), **keywords)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        return ctypes.c_uint64.from_address(pointer(capsule, b"dltensor_versioned") + 24).value

    x, is_copied = pel.arange(6.0), flags(np.arange(6.0), copy=True)
    assert (flags(x), flags(x, copy=True), flags(x[::2]), flags(x[::-1])) == (0, is_copied, 0, 0)


def test_memory_of_an_unknown_kind_is_asked_for_on_the_host():
    class OnMetal:
        def __dlpack_device__(self):
            return 8, 0

        def __dlpack__(self, *, dl_device=None, **keywords):
            assert dl_device == (1, 0)
            return np.arange(3).__dlpack__(**keywords)

    assert pel.from_dlpack(OnMetal(), device="reference").tolist() == [0, 1, 2]
    for keywords in ({}, {"device": "reference", "copy": False}):
        with pytest.raises(BufferError, match="device type 8"):
            pel.from_dlpack(OnMetal(), **keywords)


def test_borrowed_memory_lives_as_long_as_the_array_and_no_longer():
    host = np.arange(3.0)
    alive = weakref.ref(host)
    x = pel.from_dlpack(host)
    del host
    assert x.sum() == 3
    assert alive() is not None
    del x
    pel.synchronize()
    gc.collect()
    assert alive() is None


VIEWS = [
    lambda x: x,
    np.transpose,
    lambda x: x[:, 1],
    lambda x: x[::-1, 1::2],
    lambda x: x[1:],
    lambda x: x[1, 2, ...],
]


@pel.kernel
def triple_first(x):
    x[0] *= 3


def write_in_every_way(xp, x):
    x += 1
    x[...] = x * x
    if x.ndim == 0:
        return
    x[...] = x[::-1]
    x[1:] = x[:-1]
    x[xp.asarray([0, -1])] = -2
    x[x > 20] = 4
    xp.add.at(x, [0, 0], 1)
    (pel.compile(lambda y: y.__isub__(3)) if xp is pel else lambda y: y.__isub__(3))(x)
    row = x[0] if x.ndim > 1 else x
    if xp is pel:
        triple_first.launch(1, row)
    else:
        row[0] *= 3


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("on", ["reference", "cpu"])
@pytest.mark.parametrize("owner", ["numpy", "pellucid"])
def test_each_side_sees_every_write_of_the_other(view, on, owner):
    pel.set_device(on)
    expected = np.arange(12.0).reshape(3, 4)
    whole = expected.copy() if owner == "numpy" else pel.asarray(expected)
    theirs = view(whole) if owner == "numpy" else np.asarray(view(whole))
    ours = pel.from_dlpack(theirs, copy=False) if owner == "numpy" else view(whole)
    write_in_every_way(pel, ours)
    write_in_every_way(np, view(expected))
    assert theirs.tolist() == view(expected).tolist()
    theirs *= 2
    view(expected)[...] *= 2
    assert (ours.tolist(), whole.tolist()) == (view(expected).tolist(), expected.tolist())


def test_two_arrays_over_overlapping_memory():
    host = np.arange(5.0)
    first, second = pel.from_dlpack(host[:-1]), pel.from_dlpack(host[1:])
    second[:] = first
    assert host.tolist() == [0, 0, 1, 2, 3]
    assert pel.may_share_memory(first, second)
    assert not pel.may_share_memory(first[:1], second)


def test_a_copy_keeps_its_values_across_loans():
    pel.set_device("reference")  # NumPy can share only the memory of the host.
    x = pel.arange(4.0)
    np.asarray(x)
    old = x.copy()
    doubled, passed_on = old * 2, pel.compile(lambda y: y.copy())(x)
    np.asarray(x)[:] = 0
    assert (old.tolist(), doubled.tolist(), passed_on.tolist()) == ([0, 1, 2, 3], [0, 2, 4, 6], [0, 1, 2, 3])


def test_a_nan_that_is_written_to_shared_memory_keeps_its_birth():
    pel.debug.nan_check = True
    x = pel.from_dlpack(np.asarray([4.0, -1.0]))
    x[:] = pel.sqrt(x)
    assert [(fault.op, fault.index) for fault in pel.inspect(x=x).faults] == [("sqrt", (1,))]


def test_bfloat16_is_shared_too():
    pel.set_device("reference")  # NumPy can share only the memory of the host.
    x = pel.zeros(2, pel.bfloat16)
    np.asarray(x)[1] = 3
    assert_same(x, np.array([0, 3], ml_dtypes.bfloat16))


def test_read_only_memory_stays_read_only():
    owner = bytes(32)
    x = pel.from_dlpack(np.frombuffer(owner))
    writes = [
        lambda: x.__setitem__(0, 1),
        lambda: x[1:].__iadd__(1),
        lambda: x.view("int64").fill(1),
        lambda: pel.add.at(x, [0], 1),
        lambda: triple_first.launch(1, x),
        lambda: pel.compile(lambda y: y.fill(1))(x),
        lambda: np.put(x, 0, 1),
        lambda: np.asarray(x).fill(1),
        lambda: np.from_dlpack(x).fill(1),
        lambda: np.from_dlpack(x, copy=False).fill(1),
    ]
    for write in writes:
        with pytest.raises(ValueError, match="read-only"):
            write()
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__(copy=False)
    duplicate = x.copy()
    duplicate[0] = 1
    assert (any(owner), duplicate.tolist()) == (False, [1, 0, 0, 0])


def test_numpy_gets_memory_that_is_shared_or_refuses_writes(every_device):
    x = pel.zeros((2, 2), "float32")
    host = np.asarray(x.T)
    if every_device.name in ("reference", "cpu"):
        host[0, 1] = 1
        assert x.tolist() == [[0, 0], [1, 0]]
    else:
        assert not host.flags.writeable


@pytest.mark.parametrize(
    ("dtype", "other"),
    [
        ("float32", "int32"),
        ("float32", "uint8"),
        ("int16", "float64"),
        ("uint8", "bool"),
        ("int64", "uint16"),
    ],
)
@pytest.mark.parametrize("part", [np.s_[...], np.s_[1::2, 4:], np.s_[2, 1:5]])
def test_a_view_in_another_dtype_is_a_view(device, dtype, other, part):
    arrays = [xp.arange(32).reshape(4, 8).astype(dtype) for xp in (np, pel)]
    views = [x[part].view(other) for x in arrays]
    for x, view in zip(arrays, views, strict=True):
        x += 1
        view[..., 0] = 0
        x[2] *= 2
    assert_same(views[1], views[0])
    assert_same(arrays[1], arrays[0])
    assert pel.may_share_memory(arrays[1], views[1])


def test_a_view_in_another_dtype_is_lent_compiled_and_refused_as_in_numpy():
    pel.set_device("reference")  # NumPy can share only the memory of the host.
    x = pel.ones(2, "float32")
    bits = x.view("uint32")
    flip = pel.compile(lambda: bits.__ixor__(1 << 31).sum())
    assert [(flip(), x.tolist())[1] for _ in range(3)] == [[-1, -1], [1, 1], [-1, -1]]
    np.asarray(bits)[0] = 0
    assert x.tolist() == [0, -1]
    for xp in (np, pel):
        with pytest.raises(ValueError):
            xp.ones((4, 4))[:, ::2].view("uint8")


@pytest.mark.parametrize(
    "view",
    [
        lambda x: np.hsplit(x, 2)[1],
        np.rot90,
        lambda x: np.rollaxis(x, 1),
        np.atleast_3d,
        lambda x: np.einsum("ij->ji", x),
        lambda x: np.einsum("ii->i", x[:2, :2]),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, axis=0, writeable=True)[0],
    ],
)
@pytest.mark.parametrize("base", [lambda x: x, lambda x: x.T[::-1, 1:5]])
def test_a_function_of_numpys_gives_a_view_where_numpy_does(device, view, base):
    arrays = [xp.arange(24.0).reshape(6, 4) for xp in (np, pel)]
    views = [view(base(x)) for x in arrays]
    for x, seen in zip(arrays, views, strict=True):
        seen += 100
        x *= 2
    assert_same(views[1], views[0])
    assert_same(arrays[1], arrays[0])


def test_a_result_that_cannot_be_a_view_refuses_writes():
    x = pel.arange(4.0)
    for result in (x.view("complex128"), np.lib.stride_tricks.sliding_window_view(x, 2)):
        with pytest.raises(ValueError, match="read-only"):
            result[0] = 9
    assert x.tolist() == [0, 1, 2, 3]
