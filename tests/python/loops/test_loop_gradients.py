"""Reverse mode through scan, fori_loop and cond."""

import json

import numpy as np
import optree
import pytest
from loop_cases import DIFFERENTIABLE, recurrent, unrolled
from support import Counters, assert_matches, normal

import quorem as qm
from quorem import _core


def weighted_sum(case, lax, xp):
    def loss(arguments):
        leaves = optree.tree_leaves(case(lax, xp, *arguments))
        weights = (normal(*x.shape, dtype=np.float64, seed=k) for k, x in enumerate(leaves))
        return sum((x * weight).sum() for x, weight in zip(leaves, weights, strict=True))

    return loss


def slope(function, arguments, directions, step=1e-6):
    ahead, behind = (
        function([x + sign * step * d for x, d in zip(arguments, directions, strict=True)])
        for sign in (1, -1)
    )
    return (ahead - behind) / (2 * step)


def dot(tensors, directions):
    return sum((x * d).sum() for x, d in zip(tensors, directions, strict=True))


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=lambda case: case.__name__)
def test_two_derivatives_match_finite_differences(case):
    arguments = DIFFERENTIABLE[case]
    directions = [normal(*x.shape, dtype=np.float64, seed=9) for x in arguments]
    plain, loss = weighted_sum(case, unrolled(np), np), weighted_sum(case, qm, qm)
    gradients = qm.jit(qm.grad(loss))(arguments)
    for k, gradient in enumerate(gradients):
        alone = [d * (j == k) for j, d in enumerate(directions)]
        found = (gradient.numpy() * directions[k]).sum()
        assert found == pytest.approx(slope(plain, arguments, alone), rel=1e-6, abs=1e-8)

    def first(arguments):
        return dot(qm.grad(loss)(arguments), directions)

    expected = slope(lambda at: _core._interpret(first(at)).item(), arguments, directions)
    second = dot(qm.grad(first)(arguments), directions)
    assert _core._interpret(second).item() == pytest.approx(expected, rel=1e-5, abs=1e-7)


def test_a_gradient_over_a_dim(device):
    def loss(lax, w, h, xs):
        return (recurrent(lax, qm, w, h, xs)[1][0] ** 2).sum()

    n = qm.Dim("n", 1, 40)
    jitted = qm.jit(
        lambda *args: qm.grad(loss, (1, 2, 3))(qm, *args), shapes=[None, None, (3, n, 5)]
    )
    for length in (1, 4):
        arguments = normal(5, 5), normal(3, 5), normal(3, length, 5)
        expected = qm.grad(loss, (1, 2, 3))(unrolled(qm), *arguments)
        for found, wanted in zip(jitted(*arguments), expected, strict=True):
            assert_matches(found, _core._interpret(wanted), tolerance=1e-5)


def test_rules_and_stops_in_a_body_hold():
    @qm.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, g: (qm.clip(g, -0.25, 0.25),))

    def loss(w, lax):
        def step(h, x):
            h = qm.nn.softmax(clipped(h) * qm.stop_gradient(w * h) + clipped(w) * x) * h * 5
            return h, h

        return lax.scan(step, w, qm.asarray(normal(3, 4, dtype=np.float64)))[1].sum()

    def stopped(w, lax):
        return lax.fori_loop(0, 3, lambda _, h: h * h * qm.stop_gradient(h * w), w).sum()

    w = normal(4, dtype=np.float64)
    for derivative in (
        qm.grad(loss),
        qm.grad(lambda w, lax: (qm.grad(stopped)(w, lax) ** 2).sum()),
    ):
        expected = _core._interpret(derivative(w, unrolled(qm)))
        assert_matches(derivative(w, qm), expected, tolerance=1e-12)


def test_unused_values_give_no_nan():
    def loss(x):
        step = lambda s, _: ((s[0] * x, qm.sqrt(s[1] * x)), None)  # noqa: E731
        last = qm.scan(step, (x, x * 0), length=2)[0][0]
        return last + qm.cond(x > 0, lambda: x, lambda: qm.sqrt(-x))

    assert qm.grad(loss)(2.0).item() == 13

    def step(v, is_last):
        return qm.cond(is_last, lambda: qm.where(v > 0, v, 0), lambda: qm.sqrt(v)), None

    masked = lambda x: qm.scan(step, x, qm.asarray([False, True]))[0].sum()  # noqa: E731
    assert qm.grad(masked)(qm.asarray([4.0, 0.0])).tolist() == [0.25, 0]


def test_a_gradient_within_a_body():
    descend = lambda _, x: x - 0.25 * qm.grad(lambda v: (v - 3) ** 2)(x)  # noqa: E731
    value, derivative = qm.value_and_grad(lambda x: qm.fori_loop(0, 2, descend, x))(7.0)
    assert (value.item(), derivative.item()) == (4, 0.25)


def test_memory_is_that_of_what_is_saved():
    w = qm.asarray(normal(64, 64))

    def peak_bytes(length):
        def loss(w, h):
            step = lambda s, _: ((qm.tanh(qm.sin(s[0]) @ s[1]) * 2, s[1]), None)  # noqa: E731
            return qm.scan(step, (h, w), length=length)[0][0].sum()

        counters = Counters()
        qm.realize(*qm.value_and_grad(loss)(w, w[:8]))
        return counters.peak_bytes

    # Each step saves its carry and its product, but not the weights that it passes on.
    assert peak_bytes(1000) - peak_bytes(100) <= 900 * 3 * (8 * 64 * 4)


def test_a_while_loop_has_no_reverse_mode():
    halved = lambda x: qm.while_loop(lambda v: v > 1, lambda v: v / 2, x)  # noqa: E731
    with pytest.raises(RuntimeError, match="while_loop.* has no reverse-mode gradient"):
        qm.grad(halved)(5.0)
    assert qm.grad(lambda x: x * qm.stop_gradient(halved(x)))(5.0).item() == 0.625


def test_a_step_that_reads_one_row_adds_to_one_row():
    table = qm.asarray(normal(5000, 40))

    def total(table):
        return qm.fori_loop(0, 7, lambda i, s: s + table[i * i % 5] * i, table[0] * 0).sum()

    gradient = qm.grad(total)(table)
    assert gradient[:6, 3].tolist() == [5, 11, 0, 0, 5, 0]
    with qm.viz.trace() as trace:
        qm.plan(qm.grad(total)(table))
    plans = [plan for plan in json.loads(trace.json())["plans"] if plan["place"]]
    assert 0 < max(stage["bytes"] for plan in plans for stage in plan["stages"]) < 10_000


def test_a_captured_tensor_that_is_only_compared():
    def loss(x, limit):
        return qm.fori_loop(0, 3, lambda _, v: qm.where(v < limit, v * 2, v), x)

    assert [each.item() for each in qm.grad(loss, (0, 1))(1.0, 3.0)] == [4, 0]
