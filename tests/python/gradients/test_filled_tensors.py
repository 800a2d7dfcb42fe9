"""Gradients of loops that assign to a tensor part by part."""

import random

import numpy as np
import pytest
from support import assert_matches, normal

import quorem as qm
from quorem import _core

ROWS, WIDTH = 61, 509


def by_rows(xp, x):
    out = xp.zeros((ROWS, WIDTH), dtype=x.dtype)
    for i in range(ROWS):
        out[i] = x * (i + 1.0)
    return out


def by_columns_backwards(xp, x):
    out = xp.tile(x[:, None], (1, ROWS + 2))
    for i in reversed(range(ROWS)):
        out[:, i] = x * (x + i)
    return out


def by_strides(xp, x):
    out = xp.zeros(ROWS * WIDTH, dtype=x.dtype)
    for i in range(ROWS):
        out[i::ROWS] = x * (i + 1.0)
    return out


def by_adding(xp, x):
    out = xp.tile(x, (ROWS, 1))
    for i in range(ROWS):
        out[i] += x * x * (i + 1.0)
    return out


def through_a_view(xp, x):
    flat = xp.tile(x, ROWS)
    out = flat.reshape(ROWS, WIDTH)
    for i in range(ROWS):
        out[i] += x * x * (i + 1.0)
    return out


def by_recurrence(xp, x):
    out = xp.zeros((ROWS, WIDTH), dtype=x.dtype)
    for i in range(1, ROWS):
        out[i] = xp.tanh(out[i - 1] * x + 0.3)
    return out


@pytest.mark.parametrize(
    "fill", [by_rows, by_columns_backwards, by_strides, by_adding, through_a_view, by_recurrence]
)
def test_the_gradient_keeps_no_copy_for_each_assignment(fill):
    x, direction = normal(WIDTH, dtype=float) / 3, normal(WIDTH, dtype=float, seed=1)
    found = qm.grad(lambda x: (fill(qm, x) ** 2).sum())(qm.asarray(x))
    assert qm.plan(found).temporary_bytes < 8 * ROWS * WIDTH * x.itemsize
    # The complex step gives a directional derivative to the last digits.
    expected = (fill(np, x + 1e-20j * direction) ** 2).sum().imag / 1e-20
    np.testing.assert_allclose(found.numpy() @ direction, expected, 1e-10)


def test_reads_among_overlapping_assignments():
    rng = random.Random(0)

    def part(counts):
        steps = [rng.choice([1, 1, 2]) for _ in counts]
        starts = [rng.randrange(6 - (n - 1) * step) for n, step in zip(counts, steps, strict=True)]
        return tuple(
            slice(start, start + (n - 1) * step + 1, step)
            for start, n, step in zip(starts, counts, steps, strict=True)
        )

    for _ in range(60):
        sizes = [(rng.randint(1, 3), rng.randint(1, 3)) for _ in range(8)]
        moves = [(part(counts), part(counts)) for counts in sizes]

        def loss(xp, x, moves=moves):
            out = x * 1.0
            for target, source in moves:
                out[target] = xp.sin(out[source]) + out[target] / 2
            return (out * out).sum()

        x = normal(6, 6, dtype=float)
        value, found = qm.value_and_grad(lambda x, loss=loss: loss(qm, x))(qm.asarray(x))
        expected = [
            loss(np, x + 1e-20j * unit).imag / 1e-20 for unit in np.eye(36).reshape(-1, 6, 6)
        ]
        assert_matches(_core._interpret(value), loss(np, x), tolerance=1e-12)
        assert_matches(_core._interpret(found), np.reshape(expected, (6, 6)), tolerance=1e-12)
