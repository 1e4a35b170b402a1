"""Ten workloads that were written after the compiler was tuned on the rest, and are summed up apart."""

from .definition import DOUBLE, SINGLE, Array, Input, Library, Workload, alike, lines


def kl_divergence(xp: Library, student: Array, teacher: Array) -> list[Array]:
    """The loss of distillation, for each token."""
    target = xp.softmax(teacher * 0.5)
    shifted = student * 0.5 - xp.amax(student * 0.5, axis=-1, keepdims=True)
    logs = shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))
    return [(target * (xp.log(target) - logs)).sum(axis=-1)]


def quantize_blocks(xp: Library, weights: Array) -> list[Array]:
    """Rounds each block of 32 to 255 levels, as quantisation-aware training does."""
    blocks = weights.reshape(-1, 32)
    scale = xp.amax(abs(blocks), axis=-1, keepdims=True) / 127.0
    return [xp.floor(blocks / scale + 0.5) * scale, scale]


def box_overlaps(xp: Library, boxes: Array, others: Array) -> list[Array]:
    """Intersection over union for all pairs of boxes, each a corner and a size."""
    overlap: Array = 1.0
    for axis in range(2):
        low = xp.maximum(boxes[:, None, axis], others[:, axis])
        high = -xp.maximum(
            -(boxes[:, axis] + boxes[:, axis + 2])[:, None], -(others[:, axis] + others[:, axis + 2])
        )
        overlap = overlap * xp.clip(high - low, 0.0, 9.0)
    return [overlap / ((boxes[:, 2] * boxes[:, 3])[:, None] + others[:, 2] * others[:, 3] - overlap)]


def pixel_shuffle(xp: Library, x: Array) -> list[Array]:
    channels, rows, columns = x.shape
    squares = x.reshape(channels // 4, 2, 2, rows, columns).swapaxes(1, 3).swapaxes(2, 3).swapaxes(3, 4)
    return [xp.clip(squares.reshape(channels // 4, 2 * rows, 2 * columns), 0.0, 1.0)]


def standardize(xp: Library, table: Array) -> list[Array]:
    centred = table - table.mean(axis=0)
    return [centred / xp.sqrt((centred * centred).mean(axis=0))]


def moving_average(xp: Library, prices: Array) -> list[Array]:
    sums = xp.cumsum(prices, axis=1)
    return [(sums[:, 20:] - sums[:, :-20]) / 20.0]


def upwind(xp: Library, density: Array, wind: Array) -> list[Array]:
    """One step of advection round a ring, from whichever side the wind comes."""
    flux = wind * xp.where(wind > 0, density, xp.roll(density, -1, 1))
    return [density - 0.1 * (flux - xp.roll(flux, 1, 1))]


def sparse_product(xp: Library, entries: Array, columns: Array, x: Array) -> list[Array]:
    """A matrix with 27 entries in each row, times a vector."""
    return [(entries * x[columns]).sum(axis=1)]


def springs(xp: Library, places: Array, first: Array, second: Array) -> list[Array]:
    """The force on each node of a mesh, from the edges that begin there."""
    apart = places[second] - places[first]
    length = xp.sqrt((apart * apart).sum(axis=1, keepdims=True) + 1e-3)
    return [xp.add_at(xp.zeros_like(places), first, apart * (1.0 - 0.5 / length))]


def route_tokens(xp: Library, logits: Array) -> list[Array]:
    """The weights of the best 4 of 60 experts."""
    best = xp.top_k(xp.softmax(logits), 4)
    return [best / best.sum(axis=-1, keepdims=True)]


def sparse_inputs(side: int) -> list[Input]:
    rows = lines(side, 2 * 27)
    return [Input((rows, 27)), Input((rows, 27), 0, rows, kind="integers"), Input((rows,), seed=1)]


def mesh(side: int) -> list[Input]:
    nodes = lines(side, 64)
    return [Input((nodes, 3)), *(Input((6 * nodes,), 0, nodes, seed, "integers") for seed in range(2))]


WORKLOADS = {
    "kl_divergence": Workload(kl_divergence, lambda side: alike(2, (lines(side, 32_000), 32_000)), SINGLE),
    "quantize_blocks": Workload(
        quantize_blocks, lambda side: [Input((lines(side, 4096), 4096), kind="fine")]
    ),
    "box_overlaps": Workload(
        box_overlaps,
        lambda side: [Input((side - 1, 4), 0.25, 2), Input((side // 2 + 3, 4), 0.25, 2, 1)],
        SINGLE,
    ),
    "pixel_shuffle": Workload(pixel_shuffle, lambda side: [Input((12, lines(side, 12 * 961), 961))]),
    "standardize": Workload(standardize, lambda side: [Input((lines(side, 2 * 54), 54))], DOUBLE),
    "moving_average": Workload(
        moving_average, lambda side: [Input((lines(side, 2 * 2521), 2521), 1, 2)], DOUBLE
    ),
    "upwind": Workload(upwind, lambda side: alike(2, (lines(side, 1441), 1441)), SINGLE),
    "sparse_product": Workload(sparse_product, sparse_inputs, DOUBLE),
    "springs": Workload(springs, mesh, SINGLE),
    "route_tokens": Workload(
        route_tokens, lambda side: [Input((lines(side, 4 * 60), 60), kind="fine")], SINGLE
    ),
}
