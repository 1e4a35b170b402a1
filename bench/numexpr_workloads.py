"""The workloads that numexpr can express, in as few expressions as it allows."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import Array


def evaluate(expression: str, out: Array = None, **names: Any) -> Array:
    """Numbers go in by name, as float32, because a literal would make the whole expression float64."""
    typed = {name: np.float32(value) if isinstance(value, float) else value for name, value in names.items()}
    return importlib.import_module("numexpr").evaluate(expression, typed, out=out)


def bias_gelu(x: Array, bias: Array) -> list[Array]:
    expression = "h * y * (1 + tanh(s * (y + c * y * y * y)))".replace("y", "(x + b)")
    return [evaluate(expression, x=x, b=bias, h=0.5, s=0.7978845608, c=0.044715)]


def normal_cdf(d: Array) -> Array:
    k = evaluate("1 / (1 + p * abs(d))", d=d, p=0.2316419)
    weights = {"a": 0.31938153, "b": -0.356563782, "c": 1.781477937, "e": -1.821255978, "f": 1.330274429}
    tail = "(n * exp(-d * d / 2) * k * (a + k * (b + k * (c + k * (e + k * f)))))"
    return evaluate(f"where(d > 0, 1 - {tail}, {tail})", None, d=d, k=k, n=0.39894228, **weights)


def black_scholes(spot: Array, strike: Array, years: Array) -> list[Array]:
    d1 = evaluate("(log(s / k) + g * t) / (v * sqrt(t))", s=spot, k=strike, t=years, g=0.065, v=0.3)
    d2 = evaluate("d - v * sqrt(t)", d=d1, t=years, v=0.3)
    discounted = evaluate("k * exp(-r * t)", k=strike, t=years, r=0.02)
    call = evaluate("s * a - k * b", s=spot, k=discounted, a=normal_cdf(d1), b=normal_cdf(d2))
    return [call, evaluate("c - s + k", c=call, s=spot, k=discounted)]


def gray_scott(now_u: Array, now_v: Array, next_u: Array, next_v: Array) -> list[Array]:
    middle = {"u": now_u[1:-1, 1:-1], "v": now_v[1:-1, 1:-1]}
    for z, field, expression, diffusion, rate in (
        (now_u, next_u, "u + (d * (n + s + w + e - 4 * u) - u * v * v + r * (1 - u))", 0.16, 0.035),
        (now_v, next_v, "v + (d * (n + s + w + e - 4 * v) + u * v * v - r * v)", 0.08, 0.1),
    ):
        around = {"n": z[:-2, 1:-1], "s": z[2:, 1:-1], "w": z[1:-1, :-2], "e": z[1:-1, 2:]}
        evaluate(expression, field[1:-1, 1:-1], d=diffusion, r=rate, **middle, **around)
        field[[0, -1]] = field[[-2, 1]]
        field[:, [0, -1]] = field[:, [-2, 1]]
    return [next_u, next_v]


def monte_carlo(x: Array, y: Array) -> list[Array]:
    """Its own reductions use one thread, so NumPy's are faster."""
    return [evaluate("where(x * x + y * y < 1, exp(-(x * x + y * y)), 0)", x=x, y=y).mean()]


def softmax(x: Array) -> list[Array]:
    powers = evaluate("exp(x - m)", x=x, m=x.max(-1, keepdims=True))
    return [evaluate("p / s", powers, p=powers, s=powers.sum(-1, keepdims=True))]


def layer_norm(x: Array, weight: Array, bias: Array) -> list[Array]:
    mean = x.mean(-1, keepdims=True)
    scale = 1 / np.sqrt(evaluate("(x - m) ** 2", x=x, m=mean).mean(-1, keepdims=True) + 1e-5)
    return [evaluate("(x - m) * s * w + b", x=x, m=mean, s=scale, w=weight, b=bias)]


def transposed_add(a: Array, b: Array) -> list[Array]:
    return [evaluate("a + b", a=a, b=b.T)]


FUNCTIONS: dict[str, Callable[..., list[Array]]] = {
    "bias_gelu": bias_gelu,
    "black_scholes": black_scholes,
    "gray_scott": gray_scott,
    "monte_carlo": monte_carlo,
    "softmax": softmax,
    "layer_norm": layer_norm,
    "transposed_add": transposed_add,
}
