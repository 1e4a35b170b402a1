"""A step of diffusion, written into the interior of a grid through a view."""

import numpy as np
import pellucid as pel


def laplacian(u: pel.Array, i: int, j: int) -> pel.Array:
    return u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j]


@pel.kernel
def diffuse(interior: pel.Array, u: pel.Array, rate: float) -> None:
    i, j = pel.global_index()
    interior[i, j] = u[i + 1, j + 1] + rate * laplacian(u, i + 1, j + 1)


def step(new: pel.Array, u: pel.Array, rate: float) -> None:
    interior = new[1:-1, 1:-1]
    diffuse.launch(interior.shape, interior, u, rate)


def main() -> None:
    u = np.random.default_rng(0).random((12, 40), np.float32)
    expected = u.copy()
    expected[1:-1, 1:-1] += 0.2 * (
        u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    )
    new = pel.array(u)
    step(new, pel.asarray(u), 0.2)
    np.testing.assert_allclose(new, expected, rtol=1e-6)
    print("the step matches NumPy's")


if __name__ == "__main__":
    main()
