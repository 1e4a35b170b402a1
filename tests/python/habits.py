"""A script of things that NumPy's users do. Its output must not change under `python -m pellucid`."""

import io
import json
import math
import pickle

import numpy as np
import numpy.linalg as la
from numpy import pi, sin
from numpy.random import default_rng

np.set_printoptions(precision=4, suppress=True)
np.random.seed(3)
a = np.random.rand(3, 3) + np.eye(3)
for _ in range(2):
    print(la.solve(a, np.ones(3)), la.det(a), la.norm(a), la.norm(a, 1))
deck = np.arange(8)
np.random.shuffle(deck)
print(deck, default_rng(1).choice(deck, 3), np.random.RandomState(2).randint(9, size=2))
print(isinstance(a, np.ndarray), isinstance(np.sqrt(2), float), np.isscalar(3.0), a.dtype == np.float64)
print(
    isinstance(default_rng(), np.random.Generator), np.isscalar(a.sum()), np.issubdtype(a.dtype, np.floating)
)

x = np.linspace(0, 2 * pi, 8, endpoint=False)
spectrum = np.fft.fft(sin(x))
print(np.abs(spectrum).round(3), np.fft.ifft(spectrum).real.round(3) + 0, np.exp(1j * x[:2]))
print(np.r_[0, x[:2], 9], np.c_[x[:2], x[:2]], np.mgrid[0:2, 0:2], a[np.ix_([0, 2], [1])])
print(np.array(["a", "b"]), np.zeros(2, dtype=complex), np.zeros((2, 2), order="F"), np.float32(1.5) * x[:2])
print(
    np.histogram(x, 3), np.interp(1.0, x, x**2), np.median(x), np.polyfit(x, 2 * x + 1, 1), np.argwhere(x > 4)
)
print(
    np.vectorize(lambda v: v + 1)(x[:2]), np.apply_along_axis(np.sum, 0, a), np.cbrt(x[:2]), np.add.reduce(x)
)
print([round(float(v), 2) for v in x if v > 4], max(x), sum(x), sorted(deck)[:2], math.floor(x[3]), x[1] in x)
print(f"{x.mean():8.3f} {deck[0]:3d} {x[:2]}", list(zip(deck[:2], x, strict=False)))
print("%.2f %d" % (x[1], deck[1]))  # noqa: UP031

grid = np.zeros((3, 3), int)
grid.flat[::4] = 1
grid.shape = (9,)
for index, value in enumerate(deck[:3]):
    grid[value] += index
rows, columns = np.where(a > 1)
print(grid, rows, columns, np.unique(grid, return_counts=True), np.bincount(grid), grid.nbytes, len(grid))

with np.errstate(divide="ignore"):
    print(1 / x[:2], np.finfo(x.dtype).eps, np.iinfo(np.int32).max, np.inf, np.nanmax([1, np.nan]))
file = io.BytesIO()
np.save(file, a)
file.seek(0)
np.testing.assert_allclose(np.load(file), pickle.loads(pickle.dumps(a)))
print(np.ma.masked_greater(x, 2).mean(), np.array_equal(a, a.T.T), np.array([[1, 2], [3, 4]]).tolist())
print(json.dumps({"mean": x.mean()}), isinstance(x.sum(), float), isinstance(deck.max(), np.integer))
print(list(reversed(deck[:2])), math.trunc(x[3]), x[0].is_integer(), deck == "a", np.shares_memory(x, x[1:]))
print(np.matrix(a) * a[:, :1], type(np.clip(np.ma.masked_less(x, 1), 0, 2)), np.isclose(x, 0, atol=x / 2))
print(np.lib.stride_tricks.as_strided(deck, (2, 2), deck.strides * 2), deck[:1].view(np.uint8))
