"""One-off expressions on small tensors, as one types them to look at data."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from bench.workloads import Array

#: Each as NumPy spells it, with the library as `xp`, and then as PyTorch does if that differs.
EXPRESSIONS: dict[str, str | None] = {
    "x[0]": None,
    "x[3, 5]": None,
    "x[:, 7]": None,
    "x[5:20, ::3]": None,
    "x[i]": None,
    "x.T[:10]": None,
    "xp.flip(x, 1)": "xp.flip(x, (1,))",
    "xp.roll(v, 5)": None,
    "xp.concat([x, y])": None,
    "xp.stack([x[0], y[1]])": None,
    "xp.tril(x)": None,
    "x + y": None,
    "2 * x - 1": None,
    "xp.exp(x)": None,
    "xp.sqrt(x * x + y * y)": None,
    "xp.tanh(x) * xp.sin(y)": None,
    "xp.where(x > 0, x, y)": None,
    "xp.clip(x, -1, 1)": None,
    "xp.diff(v)": None,
    "x.sum()": None,
    "x.mean(0)": None,
    "x.max()": None,
    "x.min(1)": "x.amin(1)",
    "x.std()": "x.std(correction=0)",
    "x.var(1)": "x.var(1, correction=0)",
    "x.argmax(1)": None,
    "(x > 0).sum()": None,
    "abs(x - y).max()": None,
    "(x - x.mean(0)) / x.std(0)": "(x - x.mean(0)) / x.std(0, correction=0)",
    "xp.exp(x) / xp.exp(x).sum(1)[:, None]": None,
    "xp.cumsum(v, 0)": None,
    "xp.sort(v)": "v.sort().values",
    "xp.sort(x, axis=1)": "x.sort(1).values",
    "xp.argsort(v)[:10]": None,
    "xp.median(v)": None,
    "v @ v": None,
    "x @ y[0]": None,
    "x @ y.T": None,
    "x.T @ x": None,
    "xp.outer(x[0], y[1])": None,
}


def inputs() -> list[Array]:
    """The matrices `x` and `y`, the vector `v`, and `i`, which lists rows."""
    generator = np.random.default_rng(0)
    x, y, v = (generator.standard_normal(shape, np.float32) for shape in [(60, 50)] * 2 + [3001])
    return [x, y, v, generator.integers(len(x), size=9, dtype=np.int32)]


def function(expression: str, library: ModuleType) -> Callable[..., Any]:
    """An entry of `EXPRESSIONS`, as a function of `inputs()`."""
    in_torch = EXPRESSIONS[expression]
    text = in_torch if in_torch and library.__name__ == "torch" else expression
    made: Callable[..., Any] = eval(f"lambda x, y, v, i: {text}", {"xp": library})
    return made
