"""A script whose large arrays are kept on a device is the same program."""

import re
from pathlib import Path

import pellucid as pel
import pytest
import test_script_faults
import test_script_health
from scripts import checked, line_of, plain

#: It leaves the values of `a` on the device alone.
AHEAD = "a = np.arange(12.0).reshape(3, 4)\nview = a[1]\na += a * 2 + 1\n"

LOOKS = [
    "print(a, view, a[2, 1], a.T[1:], a[:, ::-2], a[a > 9], a.flat[5], a.real, 4 in a, f'{a}', '%s' % a)",
    "print(list(view), [row.sum() for row in a], *view, a.tolist(), bytes(a.data)[-8:], a.tobytes()[-8:])",
    "for v in view:\n    view += v\n    print(v)", "p, q, r, s = view; print(q)", "print(list(zip(view, a[0])))",
    "it = np.nditer(a); a *= a + 1; print(next(it))", "flat = a.flat; a *= a + 1; print(flat[3])",
    "m = memoryview(view); a *= a + 1; print(m[1])", "a[0, 0] = 7; a *= a + 1; print(a)", "a.sort(axis=0); a -= a * a; print(a)",
    "np.fill_diagonal(a, 0); print(a * a + 1)", "np.negative(a, out=a); print(a * a + a)", "np.add(a, 1, a); print(a * a + a)",
    "a[1:] = a[:-1] * 2 + 1; print(a)", "a[a > 9] = 0; print(a + a * a)", "a.flat = 3; print(a + a * a)",
    "a.shape = 12; print(a + a * a)", "b = a.copy(); b += b * b; print(a, b, b.flags.owndata, (a.T * 2 + 1).strides)",
    "i = (a * 0 + 1).astype(int) + 0; print(np.arange(9)[i + 1], i << 2, a.view(np.int64) > 0)",
    "items = [0] * 4; items[:] = view; items += [1]; print(items)", "print(eval('a + 1'))",
    "import pickle, copy; print(pickle.loads(pickle.dumps({'a': a})), copy.deepcopy([a]))",
    "import hashlib; print(hashlib.md5(a).hexdigest())", "print(np.linalg.norm(a), np.cumsum(a), a @ a.T, a.max(axis=1))",
    "print(np.apply_along_axis(lambda row: row * view + 1, 1, a))", "print(np.fromfunction(lambda i, j: a * 2 + i, a.shape))",
    "import threading\nt = threading.Thread(target=lambda: print(a * 2 + 1))\nt.start()\nt.join()",
    "import pandas as pd\nt = pd.DataFrame(a, copy=False)\na *= a + 1\nprint(t.iloc[1, 1], t + a)",
    "from scipy.sparse import csr_array\nm = csr_array(a)\nm.data *= m.data + 1\nprint(m @ np.ones(4))",
    "from scipy.optimize import fsolve\nprint(fsolve(lambda x: x * 2 - view, view).round(3))",
    "with np.errstate(divide='raise'):\n    a * 2 / (a - a)", "a * 2 + np.ones(5)", "a.flags.writeable = False\na += a * 2",
    "print(sum(a * k + 1 for k in (2, 3)))", "d = {1: a * 2 + 1, 2: a}; print(sum(d.values()))",
    "class F:\n    def __array__(self, dtype=None, copy=None): return a\nprint(np.ones(4) * F())",
    "print(list(map(a.item, [3])))", "print(a.__getitem__((1, 1)), a.__add__(1))",
    "print(np.piecewise(a, [a > -1], [lambda x: x * 2 + 11]))", "b = a * 2 + 1; b.resize(14, refcheck=False); print(b)",
    "import copy\nclass P:\n    def __getstate__(self): return {'q': a * 2 + 1}\nprint(copy.deepcopy(P()).q)",
    "print(np.fromiter((v for row in [a * 2 + 1] for v in row[0]), float), list(map(sum, [a * a + 1])))",
    "i = np.arange(4)\ni += view * 2", "class A(np.ndarray): pass\nprint(repr(a.view(A) * 2 + 1))",
]  # fmt: skip


def assert_same_program(body, device="reference"):
    expected, actual = plain(body), checked(body, device=device)
    assert actual.report.clean, actual.report
    assert (actual.printed, repr(actual.ending)) == (expected.printed, repr(expected.ending))


@pytest.mark.parametrize("look", LOOKS)
def test_whatever_looks_at_an_array_finds_its_values(look):
    assert_same_program(AHEAD + look)


@pytest.mark.parametrize("body", test_script_health.INTENDED)
def test_intended_values_raise_no_alarm(body):
    assert_same_program(body)


def test_the_habits_of_numpy_scripts():
    body = Path(__file__).with_name("habits.py").read_text()
    expected, actual = plain(body), checked(body, "nan-check=off", "reference")
    number = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
    assert (expected.ending, actual.ending) == (None, None)
    assert number.sub("#", actual.printed).split() == number.sub("#", expected.printed).split()
    ours, theirs = (list(map(float, number.findall(run.printed))) for run in (actual, expected))
    assert ours == pytest.approx(theirs, rel=1e-5)


def test_a_loop_over_large_arrays_copies_them_once_each_way(every_device, monkeypatch):
    body = """
        u = np.linspace(0, 1, 400, dtype="float32").reshape(20, 20) ** 2
        v = u.copy()
        for step in range(10):
            v[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
            v[0, :] = step
            u, v = v, u
            u -= 0.125 * (u - v)
        print(u.tobytes())
    """
    copies = []
    upload, read = pel._core.upload, pel.Array._read_into
    monkeypatch.setattr(pel._core, "upload", lambda *given: copies.append("up") or upload(*given))
    monkeypatch.setattr(pel.Array, "_read_into", lambda *given: copies.append("down") or read(*given))
    launches = pel.stats().launches
    assert_same_program(body, every_device.name)
    assert pel.stats().launches >= launches + 20
    assert copies[:2] == ["up", "down"] and len(copies) <= 3


def test_only_a_small_result_comes_home_to_a_small_array(monkeypatch):
    body = """
        a, w = np.ones((200, 200)), np.ones(200)
        a += a * 2 + 1
        w += 0.5 * a @ np.ones(200)
        total = 0.0
        total += float(a.sum())
        print(w[0], total)
    """
    sizes, read = [], pel.Array._read_into
    monkeypatch.setattr(pel.Array, "_read_into", lambda *given: sizes.append(given[0].size) or read(*given))
    assert checked(body, device="reference", large=1000).printed == plain(body).printed
    assert sizes[:2] == [200, 1] and sizes.count(1) == 1


@pytest.mark.parametrize("use", test_script_faults.USES[:24] + ["assert not np.isnan(x).any()"])
def test_a_birth_on_a_device_is_blamed_once_it_does_harm(use):
    body = "x = np.sqrt(np.array([4.0, -1.0, 9.0, 1.0]) * 1)  # cause\n" + use
    fault = checked(body, device="reference").report.faults[0]
    assert (fault.op, fault.line, fault.index, fault.operands) == ("sqrt", line_of(body), (1,), (-1,))


def test_a_sum_that_overflows_on_a_device_is_blamed():
    fault = checked("x = np.full(4, 1e38, 'f4')\nprint((x * 2).sum())", device="reference").report.faults[0]
    assert (fault.op, fault.line) == ("sum", 3)


@pytest.mark.parametrize("use", test_script_health.HARMLESS[:10])
def test_a_birth_on_a_device_that_does_no_harm_is_quiet(use):
    assert_same_program(test_script_health.BORN + use)
