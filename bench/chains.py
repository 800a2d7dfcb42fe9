"""Long lazy chains, written for NumPy and Quorem alike.

Each takes the namespace, a table of values from -1 to 1, and how many operations to make. Every
operation leaves its trace in the result, and none magnifies a rounding error.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any

#: Its cost in operations, and a function of the namespace, the value, an input and a scalar.
Move = tuple[int, Callable[[Any, Any, Any, Any], Any]]

FLOAT_MOVES: list[Move] = [
    (1, lambda xp, x, y, s: x * s),
    (1, lambda xp, x, y, s: x + s),
    (1, lambda xp, x, y, s: s - x),
    (1, lambda xp, x, y, s: x / (s + 2)),
    (1, lambda xp, x, y, s: x * y),
    (1, lambda xp, x, y, s: x + y),
    (1, lambda xp, x, y, s: y - x),
    (1, lambda xp, x, y, s: xp.maximum(x, y)),
    (1, lambda xp, x, y, s: xp.minimum(x, s)),
    (1, lambda xp, x, y, s: xp.hypot(x, y)),
    (1, lambda xp, x, y, s: -x),
    (1, lambda xp, x, y, s: xp.sin(x)),
    (1, lambda xp, x, y, s: xp.cos(x)),
    (1, lambda xp, x, y, s: xp.tanh(x)),
    (1, lambda xp, x, y, s: xp.atan(x)),
    (2, lambda xp, x, y, s: xp.log1p(abs(x))),
    (2, lambda xp, x, y, s: xp.where(y > s, x, y)),
    (3, lambda xp, x, y, s: xp.exp(-abs(x))),
    (3, lambda xp, x, y, s: xp.sqrt(x * x + 1)),
]

INTEGER_MOVES: list[Move] = [
    (1, lambda xp, x, y, s: x + s),
    (1, lambda xp, x, y, s: x * (2 * s + 1)),
    (1, lambda xp, x, y, s: x ^ s),
    (1, lambda xp, x, y, s: x + y),
    (1, lambda xp, x, y, s: y - x),
    (1, lambda xp, x, y, s: ~x),
    (2, lambda xp, x, y, s: x ^ (y << s % 31)),
    (2, lambda xp, x, y, s: x + (x >> s % 31)),
    (2, lambda xp, x, y, s: x - x // (s + 2)),
    (2, lambda xp, x, y, s: x ^ (y % (s + 1))),
]


def _at_random(
    xp: Any, inputs: Sequence[Any], count: int, moves: list[Move], scalar: Callable[[float], Any]
) -> Any:
    generator = random.Random(count)
    x = total = inputs[0]
    while count > 0:
        for cost, move in generator.choices(moves, k=3):
            x = move(xp, x, generator.choice(inputs), scalar(generator.random()))
            count -= cost
        total = total + x
        count -= 1
    return total


def repeating(xp: Any, table: Any, count: int) -> Any:
    """`x * a + b`, again and again."""
    x = table[0]
    for _ in range(count // 2):
        x = x * 0.99999 + 0.001
    return x


def counting(xp: Any, table: Any, count: int) -> Any:
    """`x + k` for every integer `k`."""
    x = xp.astype(table[0] * 1000, xp.int64)
    for k in range(count):
        x = x + k
    return x


def rows(xp: Any, table: Any, count: int) -> Any:
    """A running total, of rows that are picked at random."""
    generator = random.Random(count)
    x = table[0]
    for _ in range(count):
        x = table[generator.randrange(table.shape[0])] + x
    return x


def floats(xp: Any, table: Any, count: int) -> Any:
    """Arithmetic and transcendental functions at random, of several inputs and many scalars."""
    inputs = [table[k] * 0.5 for k in range(4)]
    return _at_random(xp, inputs, count, FLOAT_MOVES, lambda share: 2 * share - 1)


def integers(xp: Any, table: Any, count: int) -> Any:
    """The same for int32."""
    inputs = [xp.astype(table[k] * 1e9, xp.int32) for k in range(4)]
    return _at_random(xp, inputs, count, INTEGER_MOVES, lambda share: int(share * 10**6))


def centring(xp: Any, table: Any, count: int) -> Any:
    """A loop with a reduction in each turn."""
    x = table[0]
    for k in range(count // 4):
        x = x - xp.sum(x) * 1e-6 + 1 / (k + 2)
    return x


CHAINS = {
    chain.__name__: chain for chain in (repeating, counting, rows, floats, integers, centring)
}
