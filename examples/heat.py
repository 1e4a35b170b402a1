"""A stencil: heat spreading through a plate. Try `python -m pellucid --debug nan-check heat.py`."""

import numpy as np

SIZE = 96
STEPS = 400
DIFFUSIVITY = 0.2

plate = np.zeros((SIZE, SIZE), dtype=np.float32)
plate[0, :] = 100.0
plate[40:56, 40:56] = 50.0

for _ in range(STEPS):
    inner = plate[1:-1, 1:-1]
    neighbours = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
    inner += DIFFUSIVITY * (neighbours - 4 * inner)

print(f"mean {plate.mean():.4f}, centre {plate[SIZE // 2, SIZE // 2]:.4f}")
print(plate[1:6, SIZE // 2])
