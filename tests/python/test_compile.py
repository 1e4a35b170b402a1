"""A compiled function does what the plain one does, call after call."""

import array
import collections
import cProfile
import dataclasses
import functools
import gc
import itertools
import math
import os
import queue
import random
import sys
import time
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pellucid as pel
import pytest


def both_ways(scenario):
    """The scenario is given a decorator, and gives what it saw."""
    assert scenario(pel.compile) == scenario(lambda function: function)


@pytest.mark.parametrize("xp", [pel, np])
def test_it_sees_later_writes_to_an_array_from_outside(device, xp):
    def scenario(decorate):
        weights = xp.ones((2, 2))
        row = weights[1]
        scale = decorate(lambda x: x * (row * 2) + weights.sum())
        for step in range(4):
            weights[1, step % 2] += step
            yield scale(pel.ones(2)).tolist()

    both_ways(lambda decorate: list(scenario(decorate)))


def test_an_array_from_outside_that_changes_is_not_recorded_again(capsys):
    weights = pel.ones(2)

    @pel.compile
    def descend(rate):
        print("recorded")
        weights[:] -= rate * weights
        return weights.sum()

    totals = [float(descend(pel.asarray(0.5))) for _ in range(3)]
    weights[:] = 8
    assert (totals, float(descend(pel.asarray(0.25))), weights.tolist()) == ([1, 0.5, 0.25], 12, [6, 6])
    assert capsys.readouterr().out == "recorded\n"


def test_it_sees_names_that_are_bound_anew():
    class Layer:
        __slots__ = ("bias",)

        def __call__(self, x):
            return x + self.bias

    def scenario(decorate):
        kept, layer, table, gain = [], Layer(), {}, 1.0
        apply = decorate(lambda x: layer(x) * table["scale"][0] * gain)
        for step in range(1, 5):
            kept += [pel.full(2, step), pel.full(2, 10 * step)]
            if step != 2:
                layer.bias = kept[-2]
            if step != 3:
                table["scale"] = [kept[-1]]
            yield apply(pel.ones(2)).tolist()
        gain = 3.0
        yield apply(pel.ones(2)).tolist()

    both_ways(lambda decorate: list(scenario(decorate)))


def test_it_may_read_the_value_of_an_array_from_outside():
    def scenario(decorate):
        count = pel.asarray([1])
        repeat = decorate(lambda x: pel.tile(x, int(count[0])))
        for _ in range(4):
            yield repeat(pel.ones(1)).tolist()
            count += 1

    both_ways(lambda decorate: list(scenario(decorate)))


def test_it_draws_the_numbers_that_the_plain_function_would(every_device):
    def scenario(decorate):
        rng = pel.random.default_rng(7)
        noisy = decorate(lambda x: x + rng.random(3, "float32") + rng.integers(9, size=3, dtype="int32"))
        x = pel.zeros(3, "float32")
        seen = [noisy(x).tolist() for _ in range(2)]
        seen.append(rng.random(2, "float32").tolist())
        seen.append(noisy(x).tolist())
        rng.seed(7)
        return [*seen, noisy(x).tolist()]

    both_ways(scenario)


@pytest.mark.parametrize(
    "draw",
    [
        lambda _: pel.random.rand(2),
        lambda _: pel.random.default_rng().random(2),
        lambda _: np.random.rand(2),
        lambda _: random.random(),
        lambda _: np.random.default_rng().normal(),
        lambda _: np.random.RandomState().rand(),
        lambda _: random.Random().random(),
        lambda _: time.perf_counter_ns() % 10**9,
        lambda rng: rng.random(2),
    ],
)
def test_other_generators_give_new_numbers_too(draw):
    rng = np.random.default_rng(0)
    noisy = pel.compile(lambda x: x + draw(rng))
    assert len({tuple(noisy(pel.zeros(2)).tolist()) for _ in range(4)}) == 4


def test_a_generator_that_is_seeded_inside_repeats():
    noisy = pel.compile(lambda x: x + pel.random.default_rng(3).random(2))
    assert (
        noisy(pel.zeros(2)).tolist()
        == noisy(pel.zeros(2)).tolist()
        == pel.random.default_rng(3).random(2).tolist()
    )


@pytest.mark.parametrize("xp", [pel, np])
def test_writes_to_lists_dicts_and_numpys_arrays_take_effect(xp):
    def scenario(decorate):
        @decorate
        def step(state, log):
            state["x"] = state["x"] + pel.ones(2)
            state["inner"][0] += 1
            state["inner"].reverse()
            state.pop("gone", None)
            log.append(state["x"].sum())
            return state

        first = xp.zeros(2)
        inner, log = [first, xp.ones(2)], []
        state = {"x": xp.zeros(2), "inner": inner, "gone": 1}
        for _ in range(5):
            assert step(state, log=log) is state
        assert (state["inner"] is inner, inner[1] is first) == (True, True)
        return list(state), [each.tolist() for each in (state["x"], *inner, *log)]

    both_ways(scenario)


def test_writes_to_an_objects_attributes_take_effect():
    def scenario(decorate):
        class Optimizer:
            def __init__(self):
                self.w, self.m, self.steps = pel.ones(2), pel.zeros(2), 0

            @decorate
            def in_place(self, gradient):
                self.w -= gradient

            def rebinding(self, gradient):
                self.steps += 1
                self.m = self.m * 0.5 + gradient
                self.w = self.w - self.m / self.steps

        optimizer = Optimizer()
        rebinding = decorate(optimizer.rebinding)
        for _ in range(4):
            optimizer.in_place(pel.full(2, 0.25))
            rebinding(pel.ones(2))
        return optimizer.w.tolist(), optimizer.m.tolist(), optimizer.steps

    both_ways(scenario)


def test_arrays_that_it_leaves_behind_have_their_values():
    @dataclasses.dataclass
    class Result:
        total: pel.Array

    def scenario(decorate):
        history, a, b = [], pel.zeros(1), pel.ones(1)

        def step(x, by):
            nonlocal a, b
            a, b = b, a
            history.append(x * by + a)
            return Result(x.sum())

        twice = decorate(functools.partial(step, by=2))
        return [float(twice(pel.full(1, k)).total) for k in range(4)], [each.tolist() for each in history]

    both_ways(scenario)


def test_a_write_that_cannot_be_kept_raises():
    def add_to_first(a, b):
        a += b

    host = np.zeros(3)
    with pytest.raises(NotImplementedError, match="overlaps"):
        pel.compile(add_to_first)(host[1:], host[:-1])
    host.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        pel.compile(add_to_first)(host, np.ones(3))


class Schedule:
    def __init__(self):
        self.step = 0

    def __getitem__(self, _):
        return self.step

    def __next__(self):
        self.step += 1
        return self.step


class Doubled(Schedule):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)


def counted(state):
    state["t"] += 1
    return state["t"]


def imported(_):
    import settings_of_a_run

    return settings_of_a_run.dt


def stored_module():
    sys.modules["settings_of_a_run"] = types.ModuleType("settings_of_a_run")
    sys.modules["settings_of_a_run"].dt = 0
    return sys.modules["settings_of_a_run"]


def unchanged(_state, _step):
    pass


#: How some state is made, how the function reads it, and how the program changes it between calls.
STATES = {
    "counter": (lambda: {"t": 0}, counted, unchanged),
    "own list": (list, lambda s: s.append(1) or len(s), unchanged),
    "iterator": (lambda: iter([pel.full(1, k) for k in range(9)]), next, unchanged),
    "generator": (lambda: (k for k in range(9)), next, unchanged),
    "bound method": (lambda: itertools.count().__next__, lambda s: s(), unchanged),
    "own iterator": (Schedule, next, unchanged),
    "subscript": (Doubled, lambda s: s[0], lambda s, k: setattr(s, "step", k)),
    "deque": (lambda: collections.deque([0], 2), lambda s: s[-1], lambda s, k: s.append(pel.full(1, k))),
    "set": (set, len, set.add),
    "UserDict": (collections.UserDict, len, lambda s, k: s.update({k: k})),
    "queue": (queue.Queue, lambda s: s.qsize(), queue.Queue.put),
    "array": (lambda: array.array("d"), sum, array.array.append),
    "new attribute": (Schedule, lambda s: getattr(s, "late", 0), lambda s, k: setattr(s, "late", k)),
    "namespace": (types.SimpleNamespace, lambda s: sum(vars(s).values()), lambda s, k: setattr(s, "a", k)),
    "import": (stored_module, imported, lambda s, k: setattr(s, "dt", k)),
    "environment": (
        lambda: os.environ.update(A_TESTS_STEP="0"),
        lambda _: int(os.environ["A_TESTS_STEP"]),
        lambda _, k: os.environ.update(A_TESTS_STEP=str(k)),
    ),
}


@pytest.mark.parametrize("name", STATES)
def test_no_replay_is_stale(name):
    make, read, change = STATES[name]

    def scenario(decorate):
        state = make()
        # The module is to be found by its import alone.
        function = decorate((lambda x: x + read(None)) if name == "import" else (lambda x: x + read(state)))
        for step in range(1, 7):
            yield function(pel.zeros(1)).item()
            change(state, step)

    both_ways(lambda decorate: list(scenario(decorate)))


def test_a_variable_that_it_advances_goes_on(tmp_path):
    def scenario(decorate):
        now, path = 0.0, tmp_path / "rate"

        @decorate
        def step(x):
            nonlocal now
            now += 0.5
            return x + 1

        load = decorate(lambda x: x + float(path.read_text()))
        for rate in range(5):
            path.write_text(str(rate))
            yield load(step(pel.zeros(1))).item(), now

    both_ways(lambda decorate: list(scenario(decorate)))


def test_usual_surroundings_leave_it_replayed(capsys):
    @dataclasses.dataclass
    class Layer:
        weights: pel.Array
        axes: range

        def __call__(self, x):
            print("recorded")
            return np.tanh(x @ self.weights).sum(tuple(self.axes)) * math.sqrt(2) + pel.random.rand(1)

    layers = [Layer(pel.eye(2), range(1))]

    @pel.compile
    def apply(x):
        with pel.scope("layer"), np.errstate(all="ignore"):
            return layers[0](x.T) * np.finfo(x.dtype).eps + np.arange(2)

    with cProfile.Profile() as profile:
        for _ in range(4):
            apply(pel.ones((2, 4))[:, ::2])
        time.monotonic()
    assert capsys.readouterr().out == "recorded\n"
    assert any("monotonic" in str(entry.code) for entry in profile.getstats())


LAYOUTS = {
    "whole": lambda x: x[:2, :4].copy(),
    "rows": lambda x: x[1:3],
    "transposed": lambda x: x[:2].T,
    "block": lambda x: x[1:3, 1:5],
    "steps": lambda x: x[::2, ::2],
    "reversed": lambda x: x[::-1, ::-1],
    "mixed": lambda x: x[::-2, 4:0:-1].T,
}


def write_through_flat(x):
    x.reshape(-1)[0] = -5
    x.T.ravel()[1] = -6
    return [x.sum()[None]]


def twice(x):
    y = x * 2
    return y, y[::-1], y[0].view("int64")


VIEWS = {
    "slice": lambda x: [x[1:, ::-1]],
    "all": lambda x: [x[...], x.T],
    "flat": lambda x: [x.reshape(-1), x.T.reshape(-1)],
    "written": lambda x: [x.__iadd__(1)[0]],
    "bits": lambda x: [x.view("int64")[1:]],
    "hidden write": write_through_flat,
    "each other": twice,
    "result's layout": lambda x: [(x + 1).T, (x + 2)[:, 1:]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", VIEWS)
def test_views_stay_views(name, layout, device):
    def scenario(decorate):
        function = decorate(VIEWS[name])
        for _ in range(3):
            base = pel.arange(24.0).reshape(4, 6)
            x = LAYOUTS[layout](base)
            results = function(x)
            for number, result in enumerate(results):
                result[0] = 100 + number
                result.reshape(-1)[-1] = 200 + number
            x[-1, 0] = 300
            yield [each.tolist() for each in (base, x, *results)]

    both_ways(lambda decorate: list(scenario(decorate)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["slice", "all", "flat", "written", "hidden write", "itself", "bits"])
@pytest.mark.parametrize("is_replayed", [True, False])
def test_views_of_numpys_arguments_stay_views(name, layout, is_replayed):
    plain = {**VIEWS, "itself": lambda x: [x]}[name]

    def scenario(decorate):
        calls = []
        function = decorate(plain if is_replayed else lambda x: calls.append(0) or plain(x))
        for _ in range(4):
            base = np.arange(24.0).reshape(4, 6)
            x = LAYOUTS[layout](base)
            results = function(x)
            for number, result in enumerate(results):
                result[0] = 100 + number
            x[-1, 0] = 300
            yield [each.tolist() for each in (base, x, *results)], [each is x for each in results]

    both_ways(lambda decorate: list(scenario(decorate)))


def test_a_view_of_numpys_argument_that_it_keeps_stays_one():
    def scenario(decorate):
        kept, x = [], np.zeros((2, 3)).T
        keep = decorate(lambda x: kept.append(x[1:]))
        for step in range(4):
            keep(x)
            kept[-1][0] += 1
            x[2] += step
        return x.tolist(), [each.tolist() for each in kept]

    both_ways(scenario)


def test_a_kept_view_of_numpys_argument_with_gaps_refuses_writes():
    kept, x = [], np.zeros(6)
    pel.compile(lambda x: kept.append(x[1:]))(x[::2])
    x[2] = 5
    with pytest.raises(ValueError, match="cannot write"):
        kept[0][1] = 1
    assert kept[0].tolist() == [5, 0]


def test_a_view_of_an_array_from_outside_or_one_that_it_keeps_stays_one():
    def scenario(decorate):
        table, kept = pel.zeros((2, 2)), []
        row, keep = decorate(lambda: table[1]), decorate(lambda x: kept.append(x + 1) or kept[-1])
        for _ in range(4):
            row()[0] += 1
            keep(table)[0] = 7
        return table.tolist(), [each.tolist() for each in kept]

    both_ways(scenario)


def test_a_view_of_an_argument_that_it_keeps_stays_one():
    def scenario(decorate):
        kept, x = [], pel.zeros((2, 3)).T
        keep = decorate(lambda x: kept.append(x[1:]))
        for step in range(4):
            keep(x)
            kept[-1][0] += 1
            x[2] += step
        return x.tolist(), [each.tolist() for each in kept]

    both_ways(scenario)


def test_each_call_gives_an_object_of_its_own():
    labels = pel.compile(lambda x: (x + 1, np.zeros(1), set()))
    for _ in range(4):
        _, counts, seen = labels(pel.ones(1))
        assert (counts.tolist(), seen) == ([0], set())
        counts += 1
        seen.add(1)


@pytest.mark.parametrize("xp", [pel, np])
def test_writes_before_an_exception_take_effect(xp):
    def scenario(decorate):
        @decorate
        def step(x, log):
            x += 1
            log.append(0)
            raise KeyError

        x, log = xp.zeros(2), []
        for _ in range(4):
            with pytest.raises(KeyError):
                step(x, log)
        return x.tolist(), log

    both_ways(scenario)


def test_a_view_that_could_not_pass_a_write_on_refuses_it():
    views = (
        pel.compile(lambda x: pel.broadcast_to(x + 1, (2, 3)))(pel.zeros(3)),
        pel.compile(lambda x: x[:])(pel.broadcast_to(pel.zeros(3), (2, 3))),
    )
    for view in views:
        with pytest.raises(ValueError, match="cannot write"):
            view[...] = 1


@pytest.mark.parametrize("way", ["argument", "outside", "scatter"])
def test_threads_that_write_their_own_rows_lose_nothing(way, device):
    def add_one(row):
        row += 1
        return row.sum()

    compiled = pel.compile(add_one)

    def work(x, k):
        steps = {
            "argument": lambda: compiled(x[k]),
            "outside": pel.compile(lambda: add_one(x[k])),
            "scatter": lambda: x.__setitem__([k], x[[k]] + 1) or x[k, 0],
        }
        for _ in range(200):
            x[k] += 1
            steps[way]().item()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            for x in (pel.zeros((4, 3)) for _ in range(5)):
                list(threads.map(work, [x] * 4, range(4)))
                assert x.tolist() == [[400] * 3] * 4
    finally:
        sys.setswitchinterval(interval)


def test_a_replay_is_in_the_scopes_of_its_call(capsys):
    pel.debug.nan_check = True

    @pel.compile
    def loss(x):
        print("recorded")
        with pel.scope("loss"):
            return pel.log(x)

    with pel.scope("train"):
        loss(pel.ones(1))
    for name in ("eval", "train", "eval"):
        with pel.scope(name):
            y = loss(-pel.ones(1))
        assert pel.inspect(y=y).faults[0].scopes == (name, "loss")
    assert pel.inspect(y=loss(-pel.ones(1))).faults[0].scopes == ("loss",)
    assert capsys.readouterr().out == "recorded\n"


def test_a_finalizer_that_runs_during_a_recording_does_not_keep_it_from_being_replayed(capsys):
    @pel.compile
    def double(x):
        print("recorded")
        gc.collect()
        return x * 2

    gc.disable()
    try:
        garbage = []
        garbage += [garbage, lambda: None]
        weakref.finalize(garbage[-1], os.getcwd)
        del garbage
        assert [double(pel.ones(1)).item() for _ in range(2)] == [2, 2]
    finally:
        gc.enable()
    assert capsys.readouterr().out == "recorded\n"


def test_nor_does_a_callback_that_times_the_collector(capsys):
    @pel.compile
    def double(x):
        print("recorded")
        gc.collect()
        return x * 2

    gc.callbacks.append(lambda *_: time.perf_counter())
    try:
        assert [double(pel.ones(1)).item() for _ in range(2)] == [2, 2]
    finally:
        gc.callbacks.pop()
    assert capsys.readouterr().out == "recorded\n"
