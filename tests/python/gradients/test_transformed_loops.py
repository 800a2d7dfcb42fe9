"""`vmap` and forward mode through loops and branches, against the same code unrolled in Python."""

import types

import numpy as np
import pytest
from support import assert_matches, normal
from test_finite_differences import interpreted

import quorem as qm
from quorem import nn


def python_scan(f, carry, xs, reverse=False):
    ys = [None] * len(xs)
    for k in reversed(range(len(xs))) if reverse else range(len(xs)):
        carry, ys[k] = f(carry, xs[k])
    return carry, qm.stack(ys)


def python_while(holds, step, carry):
    while holds(carry):
        carry = step(carry)
    return carry


PYTHON = types.SimpleNamespace(
    scan=python_scan,
    while_loop=python_while,
    cond=lambda holds, first, second, x: first(x) if holds else second(x),
)


@qm.custom_vjp
def rounded(x):
    return qm.round(x)


rounded.defvjp(lambda x: (qm.round(x), x), lambda x, g: (g * qm.cos(x),))


def recurrent(lax, w, x):
    def step(carry, row):
        h, count = carry
        h = nn.sigmoid(w @ h + row) * (count + 1)
        return (h, count + 1), h.sum() * row

    (h, _), ys = lax.scan(step, (qm.zeros(3, qm.float64), qm.asarray(0)), x, reverse=True)
    return ys + h


def nested(lax, w, x):
    def step(h, row):
        h = lax.cond(row[0] > 0, lambda y: qm.tanh(y @ w), lambda y: y * row, h)
        return lax.scan(lambda y, line: (qm.sin(y + line), y[0]), h, w)

    return qm.concat([each.reshape(-1) for each in lax.scan(step, x[0], x)])


def with_rules(lax, w, x):
    def step(h, row):
        h = lax.cond(row[1] > 0, lambda y: rounded(3 * y) * w[0], qm.sin, h)
        return rounded(h + row) + qm.stop_gradient(h) * w[1], h

    return lax.scan(step, x[0], x)[1]


def shared_branch(lax, w, x):
    return lax.cond(w[0, 0] > 0, lambda y: y @ w, lambda y: qm.exp(y), x)


def until_large(lax, w, x):
    def step(carry):
        y, count = carry
        return y * 1.3 + qm.sin(w @ y) ** 2 * y, count + 1

    y, count = lax.while_loop(lambda carry: abs(carry[0]).sum() < 9, step, (x[0], qm.asarray(0)))
    return y * count


def counted(lax, w, x):
    start = qm.asarray(0), x[1]
    return lax.while_loop(
        lambda c: c[0] < 3, lambda c: (c[0] + 1, qm.tanh(w @ c[1]) + x[c[0]]), start
    )[1]


REVERSIBLE = [recurrent, nested, with_rules, shared_branch]
ALL = [*REVERSIBLE, until_large, counted]
W, X = (qm.asarray(normal(4, *shape, dtype=np.float64, seed=2)) for shape in ((3, 3), (5, 3)))
AXES = [(0, 0), (0, None), (None, 0)]


def arguments(axes):
    return [x if axis == 0 else x[0] for x, axis in zip((W, X), axes, strict=True)]


def looped(function, axes):
    def mapped(*given):
        rows = [
            [x if axis is None else x[k] for x, axis in zip(given, axes, strict=True)]
            for k in range(4)
        ]
        return qm.stack([function(*row) for row in rows])

    return mapped


def check(found, expected):
    assert_matches(found, interpreted(expected), tolerance=1e-10)


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("case", ALL)
def test_vmap(case, axes):
    given = arguments(axes)
    expected = looped(lambda *x: case(PYTHON, *x), axes)(*given)
    check(qm.jit(qm.vmap(lambda *x: case(qm, *x), axes))(*given), expected)


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("case", REVERSIBLE)
def test_gradients_inside_and_outside_vmap(case, axes):
    def gradient(function):
        return lambda *given: qm.concat(
            [x.reshape(-1) for x in qm.grad(lambda *x: qm.sin(function(*x)).sum(), (0, 1))(*given)]
        )

    ours, theirs = (lambda *x: case(qm, *x)), (lambda *x: case(PYTHON, *x))
    given = arguments(axes)
    check(gradient(qm.vmap(ours, axes))(*given), gradient(looped(theirs, axes))(*given))
    check(qm.vmap(gradient(ours), axes)(*given), looped(gradient(theirs), axes)(*given))


@pytest.mark.parametrize("case", ALL)
def test_forward_mode(case):
    def derivatives(lax, mapped):
        def function(w, x):
            return case(lax, w, x)

        return [
            *qm.jvp(function, (W[0], X[0]), (W[1], X[1])),
            qm.jacfwd(function)(W[1], X[1]),
            qm.jvp(lambda x: qm.jvp(function, (W[2], x), (W[0], x))[1], [X[2]], [X[0]])[1],
            qm.jvp(mapped(function, (0, 0)), (W, X), (W[::-1], X[::-1]))[1],
            mapped(lambda w, x: qm.jvp(function, (w, x), (W[0], x))[1], (0, 0))(W, X),
        ]

    for found, expected in zip(derivatives(qm, qm.vmap), derivatives(PYTHON, looped), strict=True):
        check(found, expected)


@pytest.mark.parametrize("case", [recurrent, nested, shared_branch])
def test_hessians(case):
    found, expected = (
        qm.hessian(lambda w, lax=lax: qm.sin(case(lax, w, X[0])).sum())(W[0])
        for lax in (qm, PYTHON)
    )
    check(found, expected)


def test_a_loop_with_tangents_runs_once():
    plain = qm.plan(until_large(qm, W[0], X[0]))
    both = qm.plan(*qm.jvp(lambda x: until_large(qm, W[0], x), [X[0]], [X[1]]))
    separate = qm.plan(
        until_large(qm, W[0], X[0]), qm.jvp(lambda x: until_large(qm, W[0], x), [X[0]], [X[1]])[1]
    )
    assert len(plain.kernels) <= len(both.kernels) < len(separate.kernels)


def test_an_example_that_has_ended_or_took_the_other_branch_cannot_fail():
    table = qm.asarray([5, 7, 11])

    def total_from(start):
        def step(carry):
            return carry[0] + 1, carry[1] + table[carry[0]]

        return qm.while_loop(lambda c: c[0] < 3, step, (start, qm.asarray(0)))[1]

    def guarded(i):
        return qm.cond(i < 3, lambda: table[i], lambda: i)

    def count_down(i):
        return qm.cond(
            i >= 0, lambda: qm.while_loop(lambda k: k != 0, lambda k: k - 1, i), lambda: i
        )

    starts = qm.asarray([0, 2, 9])
    assert qm.vmap(total_from)(starts).tolist() == [23, 11, 0]
    assert qm.vmap(guarded)(starts).tolist() == [5, 11, 9]
    assert qm.vmap(count_down)(starts - 2).tolist() == [-2, 0, 0]
    with pytest.raises(IndexError):
        qm.vmap(guarded)(starts - 4).realize()
