"""A matrix product whose groups stage tiles of both operands in shared memory."""

import numpy as np
import pellucid as pel

TILE = 16


@pel.kernel(group=(TILE, TILE))
def multiply(out: pel.Array, a: pel.Array, b: pel.Array) -> None:
    row, column = pel.global_index()
    y, x = pel.local_index()
    rows, inner = a.shape
    columns = b.shape[1]
    left = pel.shared_array((TILE, TILE), a.dtype)
    right = pel.shared_array((TILE, TILE), b.dtype)
    total = 0.0
    for start in range(0, inner, TILE):
        left[y, x] = a[row, start + x] if row < rows and start + x < inner else 0.0
        right[y, x] = b[start + y, column] if start + y < inner and column < columns else 0.0
        pel.barrier()  # The tiles are full.
        for k in range(TILE):
            total = pel.fma(left[y, k], right[k, x], total)
        pel.barrier()  # They may be filled again.
    if row < rows and column < columns:
        out[row, column] = total


def product(a: pel.Array, b: pel.Array) -> pel.Array:
    out = pel.empty((a.shape[0], b.shape[1]), a.dtype)
    multiply.launch(out.shape, out, a, b)
    return out


def main() -> None:
    random = np.random.default_rng(0)
    a, b = random.random((20, 37), np.float32), random.random((37, 18), np.float32)
    np.testing.assert_allclose(product(pel.asarray(a), pel.asarray(b)), a @ b, rtol=1e-5)
    print("the product matches NumPy's")


if __name__ == "__main__":
    main()
