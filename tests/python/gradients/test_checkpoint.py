"""`checkpoint`: the same derivatives, from less memory."""

import numpy as np
import pytest
from support import assert_matches, normal

import quorem as qm
from quorem import nn


def block(weights, x):
    return x + nn.sigmoid(qm.tanh(x @ weights[0]) @ weights[1]) * qm.stop_gradient(x)


def network(wrap, depth, width, hidden):
    weights = [
        [qm.asarray(normal(*shape, seed=k) / 8) for shape in ((width, hidden), (hidden, width))]
        for k in range(depth)
    ]

    def loss(weights, x):
        for layer in weights:
            x = wrap(layer, x)
        return (x**2).mean()

    return loss, weights


WRAPS = {
    "arguments": qm.checkpoint(block),
    "captured weights": lambda layer, x: qm.checkpoint(lambda y: block(layer, y))(x),
    "nested": qm.checkpoint(qm.checkpoint(block)),
    "under vmap": qm.vmap(qm.checkpoint(block), (None, 0)),
    "around vmap": qm.checkpoint(qm.vmap(block, (None, 0))),
    "in a scan": lambda layer, x: qm.scan(
        lambda y, _: (qm.checkpoint(block)(layer, y), None), x, length=1
    )[0],
}


@pytest.mark.parametrize("name", WRAPS)
def test_derivatives_are_unchanged(name):
    x = qm.asarray(normal(5, 3))

    def derivatives(wrap):
        loss, weights = network(wrap, 2, 3, 4)
        value, (by_weights, by_x) = qm.jit(qm.value_and_grad(loss, (0, 1)))(weights, x)
        tangent = qm.jvp(loss, (weights, x), (weights, x))[1]
        curvature = qm.hessian(loss, 1)(weights, x)
        return value, by_weights[0][0], by_weights[1][1], by_x, tangent, curvature

    for found, expected in zip(derivatives(WRAPS[name]), derivatives(block), strict=True):
        assert_matches(found, expected, tolerance=1e-5)


@pytest.mark.parametrize("name", ["arguments", "captured weights"])
def test_memory_does_not_hold_every_layer(name):
    rows, depth, hidden = 2048, 12, 512
    x = qm.asarray(normal(rows, 16))

    def temporary_bytes(wrap):
        loss, weights = network(wrap, depth, 16, hidden)
        value, gradients = qm.value_and_grad(loss)(weights, x)
        return qm.plan(value, *(each for layer in gradients for each in layer)).temporary_bytes

    activation = rows * hidden * 4
    assert temporary_bytes(block) >= depth * activation
    assert temporary_bytes(WRAPS[name]) <= 4 * activation


def test_the_function_runs_once_and_its_assignments_are_seen():
    calls = []

    @qm.checkpoint
    def function(x, state, *, name):
        calls.append(name)
        state["total"] += qm.stop_gradient(x).sum()
        return {name: x * x, "where": x.argmax()}

    state = {"total": qm.asarray(1.0)}
    gradient = qm.grad(lambda x: function(x, state, name="y")["y"].sum())(np.array([1.0, 2.0], "f"))
    assert (gradient.tolist(), state["total"].item(), calls) == ([2, 4], 4, ["y"])
