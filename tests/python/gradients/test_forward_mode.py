"""`jvp` against central differences for every op, and the Jacobians against closed forms."""

import gradient_cases
import numpy as np
import pytest
from gradient_cases import CASES, evaluate
from support import assert_matches, normal
from test_finite_differences import interpreted, slope, tensors, values_in, weighted_sum

import quorem as qm
from quorem import nn


def directions_for(values, names):
    return {
        name: normal(*value.shape, dtype=np.float64, seed=k) * (name in names)
        for k, (name, value) in enumerate(values.items())
    }


def flattened(text):
    return lambda variables: qm.concat(
        [x.unnamed().reshape(-1) for x in evaluate(f"({text},)", variables)]
    )


@pytest.mark.parametrize("text", CASES)
def test_every_op_matches_finite_differences(text):
    values, function = values_in(text), flattened(text)
    for names in [set(values), *({name} for name in values if len(values) > 1)]:
        direction = directions_for(values, names)
        fixed = tensors(values)
        _, tangent = qm.jvp(
            lambda moved, fixed=fixed: function(fixed | moved),
            [{name: fixed[name] for name in names}],
            [{name: direction[name] for name in names}],
        )
        np.testing.assert_allclose(
            interpreted(tangent), slope(function, values, direction), 1e-6, 1e-7
        )


@pytest.mark.parametrize("text", CASES)
def test_forward_and_reverse_mode_compose(text):
    values, function = values_in(text), weighted_sum(text)
    direction = directions_for(values, values)
    over_reverse = qm.jvp(qm.grad(function), [tensors(values)], [direction])[1]
    over_forward = qm.grad(lambda x: qm.jvp(function, [x], [direction])[1])(tensors(values))
    for name in values:
        expected = slope(lambda x, name=name: qm.grad(function)(x)[name], values, direction)
        np.testing.assert_allclose(interpreted(over_reverse[name]), expected, 1e-5, 1e-6)
        np.testing.assert_allclose(interpreted(over_forward[name]), expected, 1e-5, 1e-6)


@pytest.mark.usefixtures("device")
def test_compiled_tangents():
    for text in gradient_cases.COMPILED:
        values, function = values_in(text), flattened(text)
        direction = directions_for(values, values)
        found = qm.jit(lambda x, t, f=function: qm.jvp(f, [x], [t])[1])(
            tensors(values, qm.float32), tensors(direction, qm.float32)
        )
        expected = slope(function, values, direction).astype(np.float32)
        assert_matches(found, expected, text, tolerance=2e-5)


def test_results_aux_and_roles():
    def function(pair, scale):
        y = (pair["x"] * scale).named("t")
        return (y, y.argmax(), qm.stop_gradient(y), 2.0), "aux"

    x = qm.asarray([1.0, 3.0])
    results, tangents, aux = qm.jvp(function, ({"x": x}, 2.0), ({"x": [1, 0]}, 10.0), has_aux=True)
    assert [y.tolist() for y in results] == [[2, 6], 1, [2, 6], 2]
    assert [y.tolist() for y in tangents] == [[12, 30], 0, [0, 0], 0]
    assert (aux, tangents[0].names) == ("aux", ("t",))


def test_nested_derivatives_keep_their_tangents_apart():
    def derivative(function, x):
        return qm.jvp(function, [x], [1.0])[1]

    assert derivative(lambda x: x * derivative(lambda y: x + y, 2.0), 3.0).item() == 1
    assert derivative(lambda x: derivative(lambda y: x * y**3, x), 2.0).item() == 36


def test_a_value_that_does_not_move_adds_nothing():
    found = qm.jacfwd(qm.sqrt)(qm.asarray([0.0, 4.0]))
    assert found.tolist() == qm.jacrev(qm.sqrt)(qm.asarray([0.0, 4.0])).tolist()
    assert found.tolist() == [[np.inf, 0], [0, 0.25]]


def test_a_custom_rule_is_transposed():
    @qm.custom_vjp
    def function(x, y):
        return qm.round(x).sum() + y

    function.defvjp(lambda x, y: (function(x, y), x), lambda x, g: (g.sum() * x, 5 * g))
    x, y = qm.asarray([1.5, 2.5]), qm.zeros(3)
    assert qm.jvp(function, (x, y), ([2, 4], [0, 1, 2]))[1].tolist() == [13, 18, 23]


def test_the_tangent_of_a_product_is_two_contractions():
    x, y = (qm.asarray(normal(96, 96, seed=k)) for k in range(2))
    tangent = qm.jvp(qm.matmul, (x, y), (y, x))[1]
    names = [[kernel.name for kernel in qm.plan(z).kernels] for z in (tangent, y @ y + x @ x)]
    assert names[0] == names[1]


@pytest.mark.parametrize("jacobian", [qm.jacfwd, qm.jacrev, qm.jacobian])
def test_jacobians_of_pytrees(jacobian):
    w, x = normal(2, 3), normal(3)

    def function(params, scale, x):
        return {"y": qm.tanh(params["w"] @ x) * scale, "total": x.sum()}, "aux"

    found, aux = jacobian(function, (0, 2), has_aux=True)({"w": w}, 2, x)
    slopes = 2 * (1 - np.tanh(w @ x) ** 2)
    assert aux == "aux"
    assert_matches(found["y"][0]["w"], np.diag(slopes)[:, :, None] * x, tolerance=1e-6)
    assert_matches(found["y"][1], slopes[:, None] * w, tolerance=1e-6)
    assert_matches(found["total"][0]["w"], np.zeros_like(w))
    assert_matches(found["total"][1], np.ones_like(x))


def test_hessians_under_vmap_and_jit():
    x = normal(4, 3)
    p = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    expected = p[:, None] * np.eye(3, dtype=np.float32) - p[:, None] * p[:, :, None]
    assert_matches(qm.jit(qm.vmap(qm.hessian(qm.logsumexp)))(x), expected, tolerance=1e-6)
    s = 1 / (1 + np.exp(-x[0]))
    found = qm.hessian(lambda y: nn.sigmoid(y).sum())(x[0])
    assert_matches(found, np.diag(s * (1 - s) * (1 - 2 * s)), tolerance=1e-5)
    assert qm.hessian(lambda y: y**3)(2.0).item() == 12


def test_a_jacobian_over_a_dim():
    function = qm.jit(qm.jacfwd(qm.cumsum), shapes=[(qm.Dim("n", 1, 9),)])
    for count in 1, 4:
        assert_matches(function(qm.ones(count)), np.tri(count, dtype=np.float32))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        ("qm.jvp(qm.exp, x, x)", TypeError, "primals must be a tuple"),
        ("qm.jvp(qm.exp, [x], [x, x])", qm.ShapeError, "tangent of a tuple with length 1"),
        ("qm.jvp(qm.exp, [x], [x[:1]])", qm.ShapeError, r"shape \(2,\), so its tangent must too"),
        ("qm.jvp(qm.exp, [qm.arange(2)], [x])", qm.DTypeError, "cannot differentiate by"),
        ("qm.jacobian(qm.argmax)(x)", qm.DTypeError, "must return floats"),
    ],
)
def test_errors(call, error, text):
    with pytest.raises(error, match=text):
        eval(call, {"qm": qm, "x": qm.ones(2)})
