"""A histogram of bytes. Each group counts in shared memory, and then adds its counts to the result."""

import numpy as np
import pellucid as pel

BINS = 256
VALUES_PER_THREAD = 64


@pel.kernel(group=BINS)
def count(counts: pel.Array, values: pel.Array) -> None:
    own = pel.local_index()
    partial = pel.shared_array(BINS, pel.int32)
    partial[own] = 0
    pel.barrier()
    first = pel.group_index() * BINS * VALUES_PER_THREAD
    for i in range(first + own, min(first + BINS * VALUES_PER_THREAD, len(values)), BINS):
        pel.atomic_add(partial, values[i], 1)
    pel.barrier()
    pel.atomic_add(counts, own, partial[own])


def histogram(values: pel.Array) -> pel.Array:
    counts = pel.zeros(BINS, pel.int32)
    count.launch(-(-values.size // VALUES_PER_THREAD), counts, values)
    return counts


def main() -> None:
    values = np.random.default_rng(0).integers(0, BINS, 20_000, np.uint8)
    np.testing.assert_array_equal(histogram(pel.asarray(values)), np.bincount(values, minlength=BINS))
    print("the histogram matches NumPy's")


if __name__ == "__main__":
    main()
