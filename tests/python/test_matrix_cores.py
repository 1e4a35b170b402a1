"""Products of float16 matrices, which a GPU's matrix cores take in tiles: every edge and layout."""

import numpy as np
import pellucid as pel
import pytest


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float16)


@pytest.mark.parametrize("every_device", ["cuda", "vulkan"], indirect=True)
@pytest.mark.parametrize(
    ("batch", "m", "n", "k", "transposed"),
    [
        (1, 1, 40, 200, ""),
        (3, 37, 29, 51, "a"),
        (2, 48, 72, 40, "ab"),
        (25, 70, 67, 33, "b"),
        (11, 264, 264, 72, ""),
        (11, 264, 264, 192, "ab"),
        (2, 40, 72, 256, ""),
        (1, 3, 72, 1536, ""),
        (1, 40, 24, 2048, "ab"),
        (23, 136, 144, 520, "b"),
        (45, 136, 40, 72, "a"),
        (10, 70, 72, 136, ""),
        (45, 264, 9, 20, ""),
    ],
)
def test_products_are_exact_and_an_inf_stays_in_its_row(every_device, batch, m, n, k, transposed):
    a = whole_numbers(batch, k, m).mT if "a" in transposed else whole_numbers(batch, m, k)
    b = whole_numbers(batch, n, k).mT if "b" in transposed else whole_numbers(batch, k, n)
    a[-1, -1, -1] = np.inf
    left = pel.asarray(a.mT).mT if "a" in transposed else pel.asarray(a)
    right = pel.asarray(b.mT).mT if "b" in transposed else pel.asarray(b)
    np.testing.assert_array_equal(np.asarray(left @ right), a.astype(np.float32) @ b.astype(np.float32))
