"""Random nests of loops and branches, whose values alias, swap and are assigned to."""

import random

import numpy as np
import pytest
from loop_cases import assigned, unrolled
from support import assert_matches, normal

import quorem as qm
from quorem import _core

MOVES = [
    lambda xp, x, y: x,
    lambda xp, x, y: xp.sin(x) + y * 0.5,
    lambda xp, x, y: x * xp.cos(y),
    lambda xp, x, y: x[::-1],
    lambda xp, x, y: xp.reshape(xp.reshape(x, (-1,)), x.shape),
    lambda xp, x, y: xp.roll(x, 1, axis=1) - y.mean(),
    lambda xp, x, y: xp.broadcast_to(y[1], x.shape),
    lambda xp, x, y: xp.tanh(x @ y.T),
    lambda xp, x, y: assigned(x, 0, y[1] * 0.5),
    lambda xp, x, y: assigned(x, xp.argmax(xp.sin(y[0] * 7 + xp.arange(len(y)))), x[0]),
    lambda xp, x, y: xp.where(y > 0.3, x, 0.25),
]


def block(lax, xp, seed, values, depth, count, with_while):
    """`count` values, each of which may be one of `values`. A seed always gives the same code."""
    generator, values = random.Random(seed), list(values)
    for _ in range(generator.randint(0, 4) + (depth == 2)):
        kinds = ["move"] * 3 + ["scan", "fori", "cond", "while" if with_while else "move"] * (
            depth > 0
        )
        kind, inner = generator.choice(kinds), generator.random()
        carry = generator.choices(values, k=generator.randint(1, 3))
        x, y = generator.choices(values, k=2)

        def body(given, more=0, seed=inner, seen=(x, y), count=len(carry)):  # noqa: B008
            return block(lax, xp, seed, [*seen, *given], depth - 1, count + more, with_while)

        def step(carry, row, body=body):
            *carry, result = body([*carry, xp.broadcast_to(row, carry[0].shape)], 1)
            return carry, result[1]

        if kind == "move":
            values.append(generator.choice(MOVES)(xp, x, y))
        elif kind == "scan":
            carry, ys = lax.scan(step, carry, x, reverse=generator.random() < 0.5)
            values += [*carry, ys]
        elif kind == "fori":
            values += lax.fori_loop(0, generator.randint(0, 3), lambda _, v, f=body: f(v), carry)
        elif kind == "cond":
            values += lax.cond(
                x[0, 1] > 0.1, body, lambda v, f=body, s=inner: f(v, 0, s + 1), carry
            )
        else:
            state = xp.asarray(generator.randint(0, 2)), carry
            values += lax.while_loop(
                lambda s: s[0] < 2, lambda s, f=body: (s[0] + 1, f(s[1])), state
            )[1]
    return generator.choices(values[-5:], k=count)


def inputs_for(seed):
    side = (2, 5, 6)[seed % 3]
    return [normal(side, side, dtype=np.float64, seed=seed + k) for k in range(3)]


@pytest.mark.parametrize("seed", range(24))
def test_values(seed):
    inputs = inputs_for(seed)
    run = qm.jit(lambda values: block(qm, qm, seed, values, 2, 3, True), donate_argnums=0)
    expected = block(unrolled(np), np, seed, inputs, 2, 3, True)
    for found, wanted in zip(run(list(map(qm.asarray, inputs))), expected, strict=True):
        assert_matches(found, wanted, tolerance=1e-9)


@pytest.mark.parametrize("seed", range(100, 108))
def test_gradients(seed):
    def loss(values, lax):
        results = block(lax, qm, seed, values, 2, 2, False)
        return (results[0] * qm.sin(results[1])).sum()

    inputs = inputs_for(seed)
    found = qm.jit(lambda values: qm.grad(loss)(values, qm))(inputs)
    for one, other in zip(found, qm.grad(loss)(inputs, unrolled(qm)), strict=True):
        assert_matches(one, _core._interpret(other), tolerance=1e-9)
