"""The value at risk of a share, by simulation. Try `python -m pellucid --debug nan-check monte_carlo.py`."""

import numpy as np

PATHS = 4000
DAYS = 60
DRIFT = 0.0003
VOLATILITY = 0.02

generator = np.random.default_rng(7)
shocks = generator.standard_normal((PATHS, DAYS))
log_returns = np.log(1 + DRIFT + VOLATILITY * shocks)
prices = 100 * np.exp(np.cumsum(log_returns, axis=1))

losses = 100 - prices[:, -1]
value_at_risk = np.percentile(losses, 95)
print(f"value at risk {value_at_risk:.4f}")
print(f"expected shortfall {losses[losses >= value_at_risk].mean():.4f}")
print(f"paths that fell below 80: {np.count_nonzero(prices.min(axis=1) < 80)}")
print(f"standard error {losses.std(ddof=1) / np.sqrt(PATHS):.5f}")
