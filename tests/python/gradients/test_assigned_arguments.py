"""What a differentiated or checked function assigns to its arguments reaches the caller."""

import numpy as np
import pytest

import quorem as qm

BATCH = np.float32([[2, 1], [6, 5], [7, 0]])


def loss(layer):
    y = qm.nn.batch_norm(
        qm.asarray(BATCH), layer["mean"], layer["var"], layer["weight"], None, True, 0.5
    )
    return (y**3).sum()


def with_rule(function):
    ruled = qm.custom_vjp(function)
    ruled.defvjp(lambda layer: (function(layer), None), lambda *_: (None,))
    return ruled


@pytest.mark.parametrize(
    "transform",
    [
        qm.grad,
        lambda function: qm.jit(qm.grad(function)),
        lambda function: qm.grad(lambda layer: qm.grad(function)(layer)["weight"].sum()),
        lambda function: lambda layer: qm.vjp(function, layer),
        with_rule,
        qm.contract("c, c, c -> "),
    ],
)
@pytest.mark.parametrize("make", [qm.asarray, np.float32])
def test_running_statistics_among_the_parameters_are_updated(transform, make):
    layer = {"weight": make([1.0, 2.0]), "mean": make([0.0, 4.0]), "var": make([1.0, 3.0])}
    transform(loss)(layer)
    assert layer["mean"].tolist() == pytest.approx(np.add([0, 4], BATCH.mean(0)) / 2)
    assert layer["var"].tolist() == pytest.approx(np.add([1, 3], BATCH.var(0, ddof=1)) / 2)
    assert layer["weight"].tolist() == [1, 2]


def test_changes_that_could_not_reach_the_caller_are_refused():
    def rebind(layer):
        layer["w"] = layer["w"] * 2
        return layer["w"].sum()

    def write(first, second):
        first[0] = 5
        return (first * second).sum()

    x = qm.asarray([1.0, 2.0])
    with pytest.raises(RuntimeError, match="changed a list or dict"):
        qm.grad(rebind)({"w": x})
    for function in qm.grad(write), qm.grad(write, (0, 1)), qm.contract("n, n -> ")(write):
        with pytest.raises(RuntimeError, match="by another name"):
            function(x, x)
    ruled = qm.custom_vjp(write)
    ruled.defvjp(lambda *args: (write(*args), None), lambda *_: (None, None))
    with pytest.raises(RuntimeError, match="its rule does not cover"):
        qm.grad(ruled)(x, qm.ones(2))
    assert x.tolist() == [1, 2]
