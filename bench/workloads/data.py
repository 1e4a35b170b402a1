"""Counting, ordering and choosing."""

from .definition import DOUBLE, SINGLE, Array, Input, Library, Workload, lines


def histogram(xp: Library, samples: Array) -> list[Array]:
    bins = xp.as_indices(xp.clip((samples + 2.0) * 64.0, 0.0, 255.0))
    return [xp.add_at(xp.zeros_like(samples[:256]), bins, xp.ones_like(samples))]


def segment_sum(xp: Library, rows: Array, groups: Array) -> list[Array]:
    return [xp.add_at(xp.zeros_like(rows[:1000]), groups, rows)]


def fine(*shape: int) -> list[Input]:
    return [Input(shape, kind="fine")]


WORKLOADS = {
    "histogram": Workload(histogram, lambda side: [Input((lines(side, 1),))], SINGLE),
    "segment_sum": Workload(
        segment_sum,
        lambda side: [Input((lines(side, 96), 96)), Input((lines(side, 96),), 0, 1000, kind="integers")],
        SINGLE,
    ),
    "cumsum_rows": Workload(
        lambda xp, x: [xp.cumsum(x, axis=1)], lambda side: [Input((lines(side, 4097), 4097))], SINGLE
    ),
    "cumsum_long": Workload(
        lambda xp, x: [xp.cumsum(x, axis=0)], lambda side: [Input((lines(side, 2) + 5,))], DOUBLE
    ),
    "cumsum_columns": Workload(
        lambda xp, x: [xp.cumsum(x, axis=0)], lambda side: [Input((lines(side, 4001), 4001))], SINGLE
    ),
    "count_in_band": Workload(
        lambda xp, x: [((x > -0.5) & (x < 1.0)).sum(axis=1)],
        lambda side: [Input((lines(side, 4097), 4097))],
        SINGLE,
    ),
    "hour_of_day": Workload(
        lambda xp, seconds: [seconds // 3600 % 24],
        lambda side: [Input((lines(side, 2),), -1e6, 1e7, kind="integers")],
        SINGLE,
    ),
    "sort_rows": Workload(
        lambda xp, x: [xp.sort(x, axis=-1)], lambda side: fine(lines(side, 1000), 1000), SINGLE
    ),
    "argsort_long": Workload(lambda xp, x: [xp.argsort(x)], lambda side: fine(lines(side, 4) + 1), SINGLE),
    "searchsorted": Workload(
        lambda xp, table, keys: [xp.searchsorted(table, keys)],
        lambda side: [Input((10_001,), seed=1, kind="ascending"), *fine(lines(side, 4))],
        SINGLE,
    ),
    "compress": Workload(
        lambda xp, x: [x[x > 1.0]], lambda side: [Input((lines(side, 1),))], SINGLE, is_dynamic=True
    ),
    "unique": Workload(
        lambda xp, x: [xp.unique(x)],
        lambda side: [Input((lines(side, 4),), 0, 100_000, kind="integers")],
        SINGLE,
        is_dynamic=True,
    ),
}
