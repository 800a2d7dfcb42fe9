"""Python's own loops, which give the right answers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.workloads import Array

xp = np


def sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


def stop_gradient(x: Array) -> Array:
    return x


def scan(f: Callable[..., Any], carry: Any, xs: Any, reverse: bool = False) -> tuple[Any, Array]:
    rows = list(zip(*xs, strict=True) if isinstance(xs, tuple) else xs)
    order, ys = -1 if reverse else 1, []
    for row in rows[::order]:
        carry, y = f(carry, row)
        ys.append(y)
    return carry, np.stack(ys[::order])


def fori_loop(lower: int, upper: int, step: Callable[..., Any], value: Any) -> Any:
    for i in range(lower, upper):
        value = step(i, value)
    return value


def while_loop(holds: Callable[..., Any], step: Callable[..., Any], value: Any) -> Any:
    while holds(value):
        value = step(value)
    return value


def edit_distance(_: object, a: Array, b: Array) -> Array:
    """Row by row, where a running minimum stands for the insertions."""
    row = columns = np.arange(len(b) + 1)
    for i, letter in enumerate(a, 1):
        best = np.concat([[i], np.minimum(row[1:] + 1, row[:-1] + (b != letter))])
        row = np.minimum.accumulate(best - columns) + columns
    return np.asarray(row[-1])
