"""Plain NumPy, with a fault that prints no NaN but a wrong answer. Try `pellucid check kmeans.py`."""

import numpy as np

CLUSTERS = 4

generator = np.random.default_rng(0)
points = np.concatenate([generator.normal(centre, 0.5, (100, 2)) for centre in (-3, 0, 3)])
centres = np.array([[-2.0, -2.0], [1.0, 1.0], [9.0, -9.0], [2.0, 2.0]])

for _ in range(10):
    distances = np.square(points[:, None] - centres).sum(axis=2)
    members = np.eye(CLUSTERS)[distances.argmin(axis=1)]
    totals, counts = members.T @ points, members.sum(axis=0)
    # No point is nearest to the third centre.
    centres = totals / counts[:, None]

print("cluster sizes:", counts)
