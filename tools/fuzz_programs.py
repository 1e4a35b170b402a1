"""Runs random array programs on a device and in NumPy, and exits with 1 if they differ.

Values are small whole numbers, so every result is exact and the two must agree to the bit. In half of the
programs one NaN is planted, and the report must name its operation, scope and element. Others must be silent.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import sys
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import pellucid as pel

FLOATS = [np.dtype(each) for each in ("float16", "float32", "float64", ml_dtypes.bfloat16)]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*FLOATS, *FLOATS, *INTEGERS, np.dtype(bool)]
LARGEST = 7


class Program:
    """Each value is a pair: NumPy's array and Pellucid's."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.values = [self.fresh(self.shape()) for _ in range(2)]
        self.planted: tuple[int, ...] | None = None
        #: The NaN entered a comparison or a cast, which is a fault unless nothing needs the result.
        self.decided = False

    def shape(self) -> tuple[int, ...]:
        lines = self.random.choices([1, 2, 3, 5], k=self.random.randrange(3))
        return (*lines, self.random.choice([1, 3, 4, 8, 17, 32, 70]))

    def fresh(self, shape: tuple[int, ...]) -> tuple[Any, Any]:
        numbers = np.random.default_rng(self.random.getrandbits(32)).integers(0, LARGEST + 1, shape)
        array = np.asarray(numbers).astype(self.random.choice(DTYPES))
        return array, pel.asarray(array)

    def pick(self) -> tuple[Any, Any]:
        return self.random.choice(self.values[-4:])

    def both(self, function: Callable[..., Any], *pairs: tuple[Any, Any]) -> tuple[Any, Any]:
        theirs, ours = zip(*pairs, strict=True)
        return np.asarray(function(np, *theirs)), function(pel, *ours)[...]

    def cast(self, pair: tuple[Any, Any], dtype: Any) -> tuple[Any, Any]:
        if dtype in FLOATS:
            return self.both(lambda _, x: x.astype(dtype), pair)
        self.decided |= bool(np.isnan(pair[0].astype(float)).any())
        defined = np.nan_to_num(pair[0].astype(float), nan=float(dtype.kind == "b"))
        return np.asarray(defined).astype(dtype), pair[1].astype(dtype)

    def bounded(self, pair: tuple[Any, Any], dtype: Any) -> tuple[Any, Any]:
        return self.cast(
            self.both(lambda xp, x: xp.minimum(abs(x), LARGEST), self.cast(pair, FLOATS[1])), dtype
        )

    def partner(self, shape: tuple[int, ...], dtype: Any) -> tuple[Any, Any]:
        """A value that broadcasts to `shape`."""
        fitting = [pair for pair in self.values if pair[0].shape == shape[len(shape) - pair[0].ndim :]]
        if fitting and self.random.random() < 0.7:
            return self.cast(self.random.choice(fitting), dtype)
        return self.cast(self.fresh(tuple(self.random.choice([1, n, n]) for n in shape)), dtype)

    def slices(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        def one(extent: int) -> Any:
            start = self.random.randrange(extent)
            return self.random.choice(
                [slice(None), slice(None), start, slice(start, None, self.random.choice([1, 2, -1, -3]))]
            )

        return (*map(one, shape), ...)

    def combine(self) -> tuple[Any, Any]:
        a = self.pick()
        a = self.cast(a, np.dtype("int16")) if a[0].dtype.kind == "b" else a
        b = self.partner(a[0].shape, a[0].dtype)
        name = self.random.choice(["add", "subtract", "multiply", "maximum", "minimum", "where"])
        if name != "where":
            return self.bounded(self.both(lambda xp, x, y: getattr(xp, name)(x, y), a, b), a[0].dtype)
        self.decided |= any(np.isnan(pair[0].astype(float)).any() for pair in (a, b))
        return self.both(lambda xp, x, y: xp.where(x < y, x, y), a, b)

    def view(self) -> tuple[Any, Any]:
        pair = self.pick()
        index, order = self.slices(pair[0].shape), self.random.sample(range(pair[0].ndim), pair[0].ndim)
        views = [
            lambda _, x: x[index],
            lambda xp, x: xp.transpose(x, order),
            lambda _, x: x.reshape(-1).copy(),
        ]
        return self.both(self.random.choice(views), pair)

    def write(self) -> tuple[Any, Any]:
        target = self.pick()
        index = self.slices(target[0].shape)
        for array, value in zip(target, self.partner(target[0][index].shape, target[0].dtype), strict=True):
            array[index] = value
        return target

    def reduce(self) -> tuple[Any, Any]:
        pair = self.pick()
        if pair[0].ndim == 0:
            return self.fresh(self.shape())
        name, axis = self.random.choice(["sum", "max", "min", "cumsum"]), self.random.randrange(pair[0].ndim)
        keywords = {} if name == "cumsum" else {"keepdims": self.random.random() < 0.5}
        wide = self.cast(pair, FLOATS[1]) if pair[0].dtype == FLOATS[3] else pair
        return self.bounded(
            self.both(lambda xp, x: getattr(xp, name)(x, axis=axis, **keywords), wide), pair[0].dtype
        )

    def gather(self) -> tuple[Any, Any]:
        pair = self.pick()
        if pair[0].ndim == 0:
            return self.cast(pair, self.random.choice(DTYPES))
        axis = self.random.randrange(pair[0].ndim)
        indices = np.array(self.random.choices(range(-pair[0].shape[axis], pair[0].shape[axis]), k=4))
        return self.both(lambda xp, x, i: xp.take(x, i, axis=axis), pair, (indices, pel.asarray(indices)))

    def take_root(self, plants: bool) -> tuple[Any, Any]:
        pair = self.cast(self.pick(), self.random.choice(FLOATS))
        index = tuple(self.random.randrange(extent) for extent in pair[0].shape)
        squares = self.both(lambda _, x: x * x, pair)
        if plants:
            self.planted = index
            squares[0][index] = squares[1][index] = -1
        with pel.scope("planted"):
            return self.both(lambda xp, x: xp.sqrt(x), squares)

    def trouble(self) -> str:
        steps = self.random.choices(
            [self.combine, self.view, self.write, self.reduce, self.gather],
            [4, 3, 2, 2, 1],
            k=self.random.randint(3, 9),
        )
        steps.insert(self.random.randrange(len(steps)), lambda: self.take_root(self.random.random() < 0.5))
        for step in steps:
            self.values.append(step())
        outputs, self.values = self.values[-3:], []
        report = pel.inspect(**{f"y{k}": ours for k, (_, ours) in enumerate(outputs)})
        reached = any(np.isnan(theirs.astype(float)).any() for theirs, _ in outputs)
        found = [(fault.op, fault.scopes, fault.index) for fault in report.faults]
        allowed = [[("sqrt", ("planted",), self.planted)]] * (reached or self.decided) + [[]] * (not reached)
        if found not in allowed:
            return f"expected {allowed}, but the report is\n{report}"
        with pel.allow_nonfinite():
            for theirs, ours in outputs:
                if ours.dtype != theirs.dtype or not np.array_equal(
                    ours.numpy().astype(float), theirs.astype(float), True
                ):
                    return f"expected {theirs!r}, not {ours!r}"
        return ""


def trouble_with(seed: int, device: str) -> str:
    pel.set_device(device)
    pel.debug.nan_check = True
    try:
        with np.errstate(all="ignore"):
            trouble = Program(seed).trouble()
    except Exception as error:
        trouble = repr(error)
    with contextlib.suppress(pel.Fault):
        pel.synchronize()  # What the outputs did not need.
    return trouble and f"seed {seed} on {device}: {trouble}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    work = [(seed, options.device) for seed in range(options.first, options.first + options.count)]
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        troubles = list(filter(None, pool.starmap(trouble_with, work, chunksize=4)))
    print(
        *troubles[:10],
        f"{len(troubles)} of {options.count} programs went wrong on {options.device}",
        sep="\n",
    )
    return int(bool(troubles))


if __name__ == "__main__":
    sys.exit(main())
