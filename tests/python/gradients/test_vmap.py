"""`vmap` against a Python loop: every op, then axes, pytrees, roles and the other transforms."""

import dataclasses
import itertools
import re

import gradient_cases
import numpy as np
import pytest
from gradient_cases import CASES, evaluate
from support import assert_matches, normal
from test_finite_differences import interpreted, values_in, weighted_sum

import quorem as qm
from quorem import nn

BATCH = 3
#: The ops that have no gradient, and so no case there.
DISCRETE = [
    "qm.nanargmax(x, 1), qm.nanargmin(qm.sqrt(x))",
    "qm.all(x > -0.7, axis=1), qm.any(x > 0.7, axis=0), qm.count_nonzero(x > 0)",
    "qm.argmax(x, axis=1), qm.argmin(t), qm.argsort(x, axis=0), qm.topk(t, 2).indices",
    "qm.allclose(x, y, atol=1.2), qm.isclose(x, y, atol=0.5), qm.array_equal(x > 0.8, y > 0.8)",
    *(
        f"qm.bitwise_{name}(qm.bitcast(x, qm.int64), (y * 9 + 9).astype(qm.int64))"
        for name in ("and", "or", "xor", "left_shift", "right_shift")
    ),
    *(f"qm.{name}(x, c)" for name in ("equal", "greater", "less")),
    *(f"qm.{name}_equal(x, c)" for name in ("not", "greater", "less")),
    *(f"qm.logical_{name}(x > 0, c > 0)" for name in ("and", "or", "xor")),
    "qm.logical_not(x > 0), qm.bitwise_invert(x > 0), qm.signbit(x)",
    "qm.isfinite(qm.log(x)), qm.isnan(qm.log(x)), qm.isinf(1 / (x > 0))",
    "qm.isin(qm.round(3 * x), qm.round(3 * u)), qm.searchsorted(qm.sort(v), x)",
    "nn.one_hot(x.argmax(axis=1), 5), y[x.argmax(axis=0)]",
    "qm.take_along_axis(y, qm.argsort(x), axis=1), qm.sort(t.reshape(10, 3), axis=0)",
    "assigned(y, x.argmax(axis=0), v), qm.scatter_add(y, qm.argsort(x) // 2, x, axis=1)",
    "qm.quantize(qm.arange(32.0), 'Q8_0') * s",
    "qm.to_blocks(qm.quantize(qm.tile(pair, 16).astype('float32'), 'Q8_0'))",
    "random.normal(random.fold_in(random.key(1), v.argmax()), (3,))",
]
#: These have shapes that depend on values, or on those of another array.
UNMAPPED = "argwhere flatnonzero nonzero"
DEPENDS_ON_VALUES = re.compile(r"x\[x > 0\]|unique_")


def batch_of(value):
    return np.stack([value * (1 - 0.01 * k) * (-1) ** k for k in range(BATCH)])


def choices_of(names):
    """All the variables, and each alone, so that every rule meets operands that are not mapped."""
    return [set(names), *({name} for name in names if len(names) > 1)]


@pytest.mark.parametrize("text", [*CASES, *DISCRETE])
def test_every_op_matches_a_loop(text):
    values = values_in(text)
    if DEPENDS_ON_VALUES.search(text):
        with pytest.raises(RuntimeError, match="vmap"):
            qm.vmap(lambda each: evaluate(f"({text},)", each))(
                {name: batch_of(value) for name, value in values.items()}
            )
        text = text.replace(", x[x > 0]", "")
        if "unique_" in text:
            return

    def function(variables):
        return [x.unnamed() for x in evaluate(f"({text},)", variables)]

    for mapped in choices_of(values):
        given = {k: qm.asarray(batch_of(x) if k in mapped else x) for k, x in values.items()}
        axes = {name: 0 if name in mapped else None for name in values}
        found = qm.vmap(function, (axes,))(given)
        rows = [
            function({name: x[k] if name in mapped else x for name, x in given.items()})
            for k in range(BATCH)
        ]
        for result, each in zip(found, zip(*rows, strict=True), strict=True):
            expected = np.stack([interpreted(x) for x in each])
            assert_matches(interpreted(result), expected, str(mapped), tolerance=1e-12)


def test_no_op_without_a_gradient_is_left_out():
    covered = set(re.findall(r"\.(\w+)", " ".join(DISCRETE))) | set(UNMAPPED.split())
    assert set(gradient_cases.WITHOUT_CASES["They give integers or bools"].split()) <= covered


@pytest.mark.parametrize("text", [text for text in CASES if not DEPENDS_ON_VALUES.search(text)])
def test_gradients_commute_with_vmap(text):
    """The first variable is mapped and the rest are shared, so their gradients are summed."""
    values, function = values_in(text), weighted_sum(text)
    first = next(iter(values))
    given = {k: qm.asarray(batch_of(x) if k == first else x) for k, x in values.items()}
    axes = ({name: 0 if name == first else None for name in values},)
    rows = [qm.grad(function)(given | {first: given[first][k]}) for k in range(BATCH)]
    inside = qm.vmap(qm.grad(function), axes)(given)
    outside = qm.grad(lambda x: qm.vmap(function, axes)(x).sum())(given)
    for name in values:
        each = np.stack([interpreted(row[name]) for row in rows])
        np.testing.assert_allclose(interpreted(inside[name]), each, 1e-9, 1e-11)
        total = each if name == first else each.sum(axis=0)
        np.testing.assert_allclose(interpreted(outside[name]), total, 1e-9, 1e-11)


@pytest.mark.usefixtures("device")
def test_compiled_per_example_gradients():
    def loss(params, tokens, label):
        hidden = qm.tanh(nn.embedding(tokens, params["table"]) @ params["w"]).mean(axis=0)
        return nn.cross_entropy(hidden[None], label[None])

    params = {"table": qm.asarray(normal(11, 6)), "w": qm.asarray(normal(6, 5))}
    tokens, labels = qm.asarray(np.arange(21).reshape(7, 3) * 4 % 11), qm.arange(7) % 5
    found = qm.jit(qm.vmap(qm.grad(loss), (None, 0, 0)))(params, tokens, labels)
    for name in params:
        expected = [
            interpreted(qm.grad(loss)(params, tokens[k], labels[k])[name]) for k in range(7)
        ]
        assert_matches(found[name], np.stack(expected), tolerance=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "out"), [*itertools.product([0, -1], [1, None], [0, 1, -1])]
)
def test_axes(first, second, out):
    x, y = normal(4, 3, 4), normal(3, 4) if second else normal(3)
    rows = [np.take(x, k, first).T.reshape(3, 4).T * (y[:, k] if second else y) for k in range(4)]
    found = qm.vmap(lambda a, b: a.T.reshape(3, 4).T * b, (first, second), out)(x, qm.asarray(y))
    assert_matches(found, np.stack(rows, out))


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: qm.Tensor
    bias: qm.Tensor
    power: int = 2


def test_pytrees_keywords_and_numbers():
    def function(layer, name, *, scale):
        return {
            name: (layer.weight**layer.power + layer.bias) * scale,
            "same": [layer.bias, 2],
        }, 1.5

    layer = Layer(qm.asarray([[1.0, 2.0], [3.0, 4.0]]), qm.asarray([10.0, 20.0]))
    mapped = qm.vmap(function, (Layer(1, None), None), ({"y": 0, "same": None}, 0))
    found, number = mapped(layer, "y", scale=np.array([1, -1], np.float32))
    assert found["y"].tolist() == [[11, 29], [-14, -36]]
    assert (found["same"][0].tolist(), found["same"][1]) == ([10, 20], 2)
    assert number.tolist() == [1.5, 1.5]
    assert qm.vmap(lambda: qm.arange(2), axis_size=3)().tolist() == [[0, 1]] * 3


def test_an_axis_may_be_a_role():
    x = qm.asarray(normal(2, 3, 4)).named("t b d")
    found = qm.vmap(lambda row: row.expect("t d").sum("d"), "b", 1)(x)
    assert_matches(found.expect("t b"), normal(2, 3, 4).sum(2), tolerance=1e-6)
    assert qm.vmap(lambda row: row.named("d"), 1, "b")(qm.ones((2, 3))).names == ("b", "d")
    with pytest.raises(qm.RoleError, match="the mapped axis"):
        qm.vmap(lambda a, b: a.sum() + b)(x, qm.ones(2).named("h"))
    with pytest.raises(qm.RoleError, match="vmap"):
        qm.vmap(lambda a: a, "h")(x)


def test_nested_maps_and_jitted_functions():
    x, y = normal(3, 5), normal(4, 5)
    distance = qm.jit(lambda a, b: ((a - b) ** 2).sum())
    table = qm.vmap(lambda a: qm.vmap(lambda b: distance(a, b))(y))(x)
    assert_matches(table, ((x[:, None] - y) ** 2).sum(2), tolerance=1e-6)


@pytest.mark.parametrize("count", [0, 1, 7])
def test_any_size_of_batch_and_a_dim(count):
    def function(row):
        return qm.sort(qm.cumsum(row))[::-1][qm.argmax(row)] + qm.arange(3)[qm.argmin(row)]

    x = normal(count, 3)
    expected = np.array([function(qm.asarray(row)).item() for row in x], np.float32)
    assert_matches(qm.vmap(function)(x), expected)
    assert_matches(qm.jit(qm.vmap(function), shapes=[(qm.Dim("n", 0, 9), 3)])(x), expected)


def test_stopped_gradients_and_custom_rules_pass_through():
    @qm.custom_vjp
    def product(w, x):
        return w * x

    product.defvjp(lambda w, x: (w * x, qm.exp(x)), lambda saved, g: (g * saved, 3 * g))

    def loss(w, x):
        inner = qm.vmap(lambda cell: product(w, cell) + qm.stop_gradient(cell * w))
        return (qm.vmap(inner)(x) * qm.arange(3)).sum()

    x = normal(2, 3)
    by_w, by_x = qm.grad(loss, (0, 1))(qm.asarray(2.0), qm.asarray(x))
    assert by_w.item() == pytest.approx((np.exp(x) * np.arange(3)).sum(), 1e-6)
    assert by_x.tolist() == [[0, 3, 6]] * 2


def test_a_shared_weight_has_one_contraction_for_a_gradient():
    w, x = qm.asarray(normal(64, 64)), qm.asarray(normal(8, 64, 64))
    gradient = qm.grad(lambda w: (qm.vmap(lambda a: a @ w)(x) ** 2).sum())(w)
    by_hand = qm.grad(lambda w: ((x @ w) ** 2).sum())(w)
    assert qm.plan(gradient).temporary_bytes <= qm.plan(by_hand).temporary_bytes
    assert_matches(gradient, by_hand, tolerance=1e-5)


def assigns(x, shared):
    shared += x
    return x


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        ("qm.vmap(qm.add)(x, x.T)", qm.ShapeError, r"size 2, but tensor 1 .* shape \(3, 2\)"),
        ("qm.vmap(qm.exp, 2)(x)", qm.AxisError, "vmap"),
        ("qm.vmap(qm.exp, 0, 2)(x)", qm.AxisError, "vmap"),
        ("qm.vmap(qm.exp, None)(x)", qm.ShapeError, "no argument is mapped"),
        ("qm.vmap(qm.exp, 0, None)(x)", qm.ShapeError, "depends on a mapped argument"),
        ("qm.vmap(qm.exp, (0, 0))(x)", qm.ShapeError, "in_axes is a tuple of length 2"),
        ("qm.vmap(qm.exp, 0.5)(x)", TypeError, "an int, a role, None or a pytree"),
        ("qm.vmap(qm.add)(x, 2)", TypeError, "maps an int, which has no axes"),
        ("qm.vmap(lambda a: a * a[0].item())(x)", RuntimeError, "vmap"),
        ("qm.vmap(assigns, (0, None))(x, x[0])", RuntimeError, "not mapped"),
        ("qm.vmap(lambda i: x[i])(qm.asarray([0, 2])).realize()", IndexError, "2"),
    ],
)
def test_errors(call, error, text):
    with pytest.raises(error, match=text):
        eval(call, {"qm": qm, "x": qm.ones((2, 3)), "assigns": assigns})


def test_a_number_in_the_result_goes_on_the_device_of_the_arguments(device):
    x = qm.asarray([1.0, 2.0, 3.0], device=device)
    same, twos = qm.vmap(lambda x: (x, 2.0))(x)
    assert (same * twos).tolist() == [2, 4, 6]
    (_, two), (_, zero) = qm.jvp(lambda x: (x, 2.0), (x,), (x,))
    assert (x * two + zero).tolist() == [2, 4, 6]
