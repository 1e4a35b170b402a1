"""Bodies under gravity, integrated by leapfrog. Try `python -m pellucid --debug nan-check n_body.py`."""

import numpy as np
from numpy.typing import NDArray

BODIES = 48
STEPS = 100
TIME_STEP = 0.005
SOFTENING = 0.1

np.random.seed(17)
masses = np.full(BODIES, 10.0 / BODIES)
positions = np.random.randn(BODIES, 3)
velocities = np.random.randn(BODIES, 3)
velocities -= np.mean(masses[:, None] * velocities, axis=0) / masses.mean()


def accelerations(at: NDArray[np.float64]) -> NDArray[np.float64]:
    offsets = at[np.newaxis, :, :] - at[:, np.newaxis, :]
    inverse_cubes = (np.sum(offsets**2, axis=-1) + SOFTENING**2) ** -1.5
    pull: NDArray[np.float64] = np.einsum("ijk,ij,j->ik", offsets, inverse_cubes, masses)
    return pull


acceleration = accelerations(positions)
for _ in range(STEPS):
    velocities += 0.5 * TIME_STEP * acceleration
    positions += TIME_STEP * velocities
    acceleration = accelerations(positions)
    velocities += 0.5 * TIME_STEP * acceleration

kinetic_energy = 0.5 * masses @ (velocities**2).sum(axis=1)
distances = np.linalg.norm(positions, axis=1)
print(f"kinetic energy {kinetic_energy:.6f}")
print(f"body {distances.argmax()} is farthest, at", positions[distances.argmax()])
