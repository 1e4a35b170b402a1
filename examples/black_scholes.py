"""Prices of European options. Try `python -m pellucid --debug nan-check black_scholes.py`."""

import numpy as np
from numpy.typing import NDArray

RATE = 0.02
VOLATILITY = 0.3
# Of Abramowitz and Stegun's formula 26.2.17, from the highest power down.
COEFFICIENTS = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)


def normal_cdf(x: NDArray[np.float64]) -> NDArray[np.float64]:
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = np.zeros_like(x)
    for coefficient in COEFFICIENTS:
        series = (series + coefficient) * t
    tail = np.exp(-0.5 * x**2) / np.sqrt(2 * np.pi) * series
    probability: NDArray[np.float64] = np.where(x > 0, 1 - tail, tail)
    return probability


spot = 100.0
strikes, years = np.meshgrid(np.linspace(50, 150, 201), np.linspace(0.25, 3, 100))

spread = VOLATILITY * np.sqrt(years)
d1 = (np.log(spot / strikes) + (RATE + 0.5 * VOLATILITY**2) * years) / spread
d2 = d1 - spread
discounted = strikes * np.exp(-RATE * years)
calls = spot * normal_cdf(d1) - discounted * normal_cdf(d2)
puts = discounted * normal_cdf(-d2) - spot * normal_cdf(-d1)

print("put-call parity holds:", np.allclose(calls - puts, spot - discounted))
print(np.round(calls[::33, ::50], 4))
