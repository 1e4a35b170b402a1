"""Running sums. Each group scans its block; the blocks' totals are scanned in turn, and added back."""

import numpy as np
import pellucid as pel

BLOCK = 256
DOUBLINGS = (1, 2, 4, 8, 16, 32, 64, 128)


@pel.kernel(group=BLOCK)
def scan_blocks(out: pel.Array, totals: pel.Array, x: pel.Array) -> None:
    i, own = pel.global_index(), pel.local_index()
    sums = pel.shared_array(BLOCK, x.dtype)
    total = x[i] if i < len(x) else 0
    for distance in DOUBLINGS:
        sums[own] = total
        pel.barrier()  # Every partial sum is in place.
        if own >= distance:
            total += sums[own - distance]
        pel.barrier()
    if i < len(x):
        out[i] = total
    if own == BLOCK - 1:
        totals[pel.group_index()] = total


@pel.kernel(group=BLOCK)
def add_earlier_blocks(out: pel.Array, totals: pel.Array) -> None:
    block = pel.group_index()
    if block > 0:
        out[pel.global_index()] += totals[block - 1]


def running_sums(x: pel.Array) -> pel.Array:
    out, totals = pel.empty_like(x), pel.empty(-(-x.size // BLOCK), x.dtype)
    scan_blocks.launch(x.size, out, totals, x)
    if totals.size > 1:
        add_earlier_blocks.launch(x.size, out, running_sums(totals))
    return out


def main() -> None:
    x = np.random.default_rng(0).integers(-9, 10, 700, np.int32)
    np.testing.assert_array_equal(running_sums(pel.asarray(x)), np.cumsum(x))
    print("the sums match NumPy's")


if __name__ == "__main__":
    main()
