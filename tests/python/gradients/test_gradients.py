"""What the transforms promise besides slopes."""

import collections
import copy
import pickle
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import Batch, assert_matches, normal

import quorem as qm
from quorem import _core, nn

Pair = collections.namedtuple("Pair", "left right")


def vector(*values):
    return qm.asarray(np.array(values, np.float64))


def listed(tensor):
    """Without compiling."""
    return np.asarray(_core._interpret(tensor)).tolist()


def gradient(function, *values):
    return listed(qm.grad(lambda x: function(x).sum())(vector(*values)))


def test_a_gradient_is_nested_like_its_argument():
    def loss(scale, params, power):
        first, pair = params["layers"]
        return scale * (first * pair.left**power).sum() + pair.right, {"seen": first}

    params = {"layers": [vector(2, 3), Pair(vector(1, 2), 4.0)], "unused": (vector(1), None)}
    (value, aux), (by_params, by_scale) = qm.value_and_grad(loss, (1, 0), has_aux=True)(
        0.5, params, power=2
    )
    assert (listed(value), listed(aux["seen"]), listed(by_scale)) == (11, [2, 3], 14)
    first, pair = by_params["layers"]
    assert (listed(first), listed(pair.left), listed(pair.right)) == ([0.5, 2], [2, 6], 1)
    assert (type(pair), pair.right.dtype) == (Pair, qm.float32)
    assert (listed(by_params["unused"][0]), by_params["unused"][1]) == ([0], None)


def test_one_tensor_in_two_places_has_two_gradients():
    x = vector(3)
    by_first, by_second = qm.grad(lambda a, b: (a * b**2 * x).sum(), (0, 1))(x, x)
    assert (listed(by_first), listed(by_second)) == ([27], [54])


def test_any_order():
    function = lambda x: x**5  # noqa: E731
    found = []
    for _ in range(6):
        function = qm.grad(function)
        found.append(listed(function(2.0)))
    assert found == [80, 160, 240, 240, 120, 0]


def test_nested_derivatives_keep_their_arguments_apart():
    assert listed(qm.grad(lambda x: x * qm.grad(lambda y: x + y)(x))(3.0)) == 1
    assert listed(qm.grad(lambda x: x * qm.grad(lambda y: x * y)(x))(3.0)) == 6


def test_a_second_derivative_where_the_first_cotangent_is_zero():
    inner = qm.grad(lambda x: (qm.where(x > -1, qm.sin(x), 0) ** 2).sum())
    assert gradient(inner, 0, -2) == [2, 0]


def test_a_pullback_serves_many_cotangents():
    result, pullback, aux = qm.vjp(
        lambda a, b: ({"product": a * b, "order": a.argsort(), "same": a}, "note"),
        vector(1, 2),
        vector(3, 4),
        has_aux=True,
    )
    assert (result["product"].realize().tolist(), aux) == ([3, 8], "note")
    result["same"][0] = 9
    for scale in (1, 2):
        a, b = pullback({"same": [10, 20], "order": None, "product": vector(scale, 0)})
        assert (listed(a), listed(b)) == ([10 + 3 * scale, 20], [scale, 0])


def test_stop_gradient():
    assert gradient(lambda x: x * qm.stop_gradient({"x": [x]})["x"][0], 2, 3) == [2, 3]
    assert gradient(lambda x: x * qm.stop_gradient(x).sum().item(), 2, 3) == [5, 5]
    assert gradient(qm.grad(lambda x: (x**2 * qm.stop_gradient(x)).sum()), 3) == [6]


def test_a_custom_rule_replaces_the_derivative():
    @qm.custom_vjp
    def scaled(nest, count, *, factor):
        return {"y": nest[0] * nest[1] * count * factor}

    assert listed(scaled([vector(2), vector(3)], 2, factor=5)["y"]) == [60]
    function = lambda x: scaled([x, x * x], 2, factor=5)["y"]  # noqa: E731
    with pytest.raises(RuntimeError, match="defvjp"):
        gradient(function, 1)
    scaled.defvjp(
        lambda nest, count, factor: (scaled(nest, count, factor=factor), nest[0]),
        lambda x, g: ([7 * x * g["y"], None], None),
    )
    assert gradient(function, 1, 2) == [7, 14]
    assert gradient(qm.grad(lambda x: function(x).sum()), 1, 2) == [7, 7]


def test_a_custom_rule_is_used_at_every_order():
    @qm.custom_vjp
    def growth(x):
        return qm.stop_gradient(x + 1)

    growth.defvjp(lambda x: (growth(x), growth(x)), lambda y, g: (2 * y * g,))
    assert listed(qm.grad(qm.grad(qm.grad(growth)))(2.0)) == 24


def test_a_custom_rule_cannot_lose_a_captured_gradient():
    def function(x):
        scaled = qm.custom_vjp(lambda y: x * y)
        scaled.defvjp(lambda y: (x * y, None), lambda _, g: (g,))
        return scaled(x)

    with pytest.raises(RuntimeError, match="captures"):
        gradient(function, 1)


def test_realising_and_moving_keep_the_gradient(device):
    other = "vulkan" if device == "cpu" else "cpu"

    def function(x):
        y = (x * x).realize()
        assert "4.0" in repr(y)
        y[0] = y[1]
        y.realize()
        y = copy.deepcopy(qm.jit(lambda a: a * x)(y))
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: y.to_device(other).to_device(device).sum()).result()

    assert qm.grad(function)(qm.asarray([2.0, 3.0])).tolist() == [9, 39]


@pytest.mark.parametrize(
    "read",
    [float, np.asarray, np.from_dlpack, pickle.dumps, qm.Tensor.item, qm.Tensor.tolist, np.sin],
)
def test_values_cannot_leave_without_their_gradient(read):
    def function(x):
        leaked = read(x.sum())
        return leaked if isinstance(leaked, qm.Tensor) else x * 0

    try:
        assert gradient(function, 0) == [1]
    except (RuntimeError, BufferError) as error:
        assert "stop_gradient" in str(error)


def test_python_may_branch_on_values():
    assert gradient(lambda x: x * 2 if x[0] > 0 else x, 1) == [2]


def test_the_side_not_taken_brings_no_nan(device):
    x = qm.asarray(np.array([-4, 0, 4, np.nan], np.float32))
    cases = {
        "qm.where(x > 0, qm.sqrt(x), 0)": [0, 0, 0.25, 0],
        "qm.where(x > 0, qm.log(x) * x**0.5, x)": [1, 1, 0.5 + np.log(4) / 4, 1],
        "qm.where(x[:, None] > 0, qm.sqrt(x)[:, None] * [1.0, 3.0], 0)": [0, 0, 1, 0],
        "qm.where(x[::-1] > 0, (1 / x)[::-1], 0)": [0, 0, -1 / 16, 0],
        "qm.log(x[2:3].pad([(1, 1)]))[1]": [0, 0, 0.25, 0],
        "qm.sqrt(x).pad([(1, 1)])[3:4]": [0, 0, 0.25, 0],
        "qm.sqrt(x)[[2, 2]] + qm.sqrt(x)[2::3]": [0, 0, 1, 0],
        "qm.maximum(qm.log(abs(x[:3])), 1)": [-0.25, 0, 0.25, 0],
        "qm.sqrt(x[1:3]).max()": [0, 0, 0.25, 0],
    }
    with Batch() as batch:
        for text, expected in cases.items():
            found = qm.grad(lambda x, text=text: eval(text, {"qm": qm, "x": x}).sum())(x)
            batch.expect(text, found, np.array(expected, np.float32), ulps=16)


def test_the_side_that_is_taken_keeps_its_nan():
    found = gradient(lambda x: qm.where(x < 9, qm.sqrt(x), 0), -1, 0, 16)
    np.testing.assert_array_equal(found, [np.nan, np.inf, 0])


def test_ties_and_kinks():
    assert gradient(qm.max, 2, 1, 2) == [0.5, 0, 0.5]
    assert gradient(lambda x: qm.minimum(x, 1), 0, 1, 2) == [1, 0.5, 0]
    assert gradient(lambda x: abs(x) + nn.relu(x) + qm.hypot(x, x) + x**0, 0) == [0]
    assert gradient(qm.prod, 0, 2, 3) == [6, 0, 0]


def test_a_spread_or_a_norm_of_zero_has_a_gradient_of_zero():
    x = qm.asarray([[0.0, 0.0], [3.0, 3.0], [1.0, 5.0]])
    for spread in (qm.std, qm.nanstd):
        found = qm.grad(lambda x, spread=spread: spread(x, -1).sum())(x)
        assert found.tolist() == [[0, 0], [0, 0], [-0.5, 0.5]]
    norms = qm.grad(lambda x: sum(qm.vector_norm(x, ord=p) for p in (2, 1, 0.5, -1, 3, qm.inf)))
    assert norms(x[0]).tolist() == [0, 0]


def test_gradients_have_the_roles_and_dtypes_of_their_arguments():
    x = qm.ones((2, 6), qm.bfloat16).named("b (h d)", h=2)
    w = qm.ones((3, 4)).named("d m")
    by_x, by_w = qm.grad(lambda x, w: (x.rearrange("h b d") @ w).sum("m").sum(), (0, 1))(x, w)
    assert (by_x.names, by_x.dtype, by_w.names) == (x.names, qm.bfloat16, w.names)
    with pytest.raises(qm.RoleError):
        x.rearrange("b (d h)") - by_x


def test_half_gradients_are_summed_in_float32():
    by_bias = qm.grad(lambda b: (qm.zeros(3000, qm.float16) + b).astype(qm.float32).sum())
    assert listed(by_bias(qm.zeros((), qm.float16))) == 3000


def test_quantised_weights_are_constants(device):
    weight = qm.quantize(qm.asarray(normal(3, 32)), "Q8_0").realize()
    x, decoded = qm.asarray(normal(2, 32)), np.asarray(weight)
    by_x, by_weight = qm.grad(lambda x, w: nn.linear(x, w).sum(), (0, 1))(x, weight)
    assert_matches(by_x, np.tile(decoded.sum(0), (2, 1)), tolerance=1e-6)
    assert_matches(by_weight, np.tile(normal(2, 32).sum(0), (3, 1)), tolerance=1e-6)


def test_one_trace_serves_the_gradients_of_every_size(device):
    def loss(x, w):
        return (nn.conv1d(x[None, 1:], w, padding=1) ** 2).sum() + x[0] * x[:1].sum() + x.mean()

    function = qm.grad(loss, (0, 1))
    jitted = qm.jit(function, shapes=[(qm.Dim("n", 2, 99),), None])
    for size in (2, 19):
        arguments = qm.asarray(normal(size)), qm.asarray(normal(2, 1, 3))
        for found, expected in zip(jitted(*arguments), function(*arguments), strict=True):
            assert_matches(found, _core._interpret(expected), tolerance=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: qm.grad(qm.sin)(vector(1, 2)), qm.ShapeError, "sum it"),
        (lambda: qm.grad(qm.argmax)(vector(1, 2)), qm.DTypeError, "must return a float"),
        (lambda: qm.grad(qm.sum)(qm.arange(2)), qm.DTypeError, "cast it"),
        (lambda: qm.grad(qm.sum)(2), qm.DTypeError, "give floats"),
        (lambda: qm.grad(lambda x: 1.0)(2.0), TypeError, "must return a Tensor"),
        (lambda: qm.grad(qm.sin, has_aux=True)(2.0), TypeError, "a pair"),
        (lambda: qm.grad(qm.sin, 1)(2.0), TypeError, "argnums"),
        (lambda: qm.grad(qm.add, (0, -2))(2.0, 1.0), TypeError, "different arguments"),
        (lambda: qm.grad(3), TypeError, "expected a function"),
        (lambda: qm.vjp(qm.sin, vector(1, 2))[1](vector(1)), qm.ShapeError, r"shape \(2,\)"),
        (lambda: qm.vjp(lambda x: [x], 1.0)[1]({"x": 1}), qm.ShapeError, "nested like"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert not _core._is_nested()


def test_a_custom_rule_is_never_passed_by():
    rounded = qm.custom_vjp(lambda t: qm.round(t))
    rounded.defvjp(lambda t: (rounded(t), None), lambda _, g: (g,))
    with pytest.raises(RuntimeError, match="by position"):
        qm.grad(lambda t: rounded(t=t))(2.5)


def test_a_method_may_have_a_custom_rule():
    class Layer:
        slope = 3

        @qm.custom_vjp
        def apply(self, t):
            return qm.round(t)

        apply.defvjp(lambda self, t: (self.apply(t), self.slope), lambda s, g: (None, s * g))

    assert listed(qm.grad(Layer().apply)(2.5)) == 3


class Holder:
    def __init__(self, held):
        self.held = held

    def __eq__(self, other):
        return self.held == other.held


@pytest.mark.parametrize("hide", [Holder, lambda t: types.SimpleNamespace(layers=[{"w": t}])])
def test_tensors_in_other_objects_are_refused(hide):
    x = vector(1, 2)
    for name, call in {
        "stop_gradient": lambda: qm.stop_gradient([x, hide(x)]),
        "vjp": lambda: qm.vjp(hide, x),
        "custom_vjp": lambda: qm.custom_vjp(hide)(x),
        "jit": lambda: qm.jit(hide)(x),
    }.items():
        with pytest.raises(TypeError, match=f"^{name}: cannot reach the tensors in a"):
            call()
    assert qm.jit(lambda t: (t, hide("text")))(x)[1] == hide("text")


def test_lists_of_traced_tensors_become_tensors():
    turn = qm.jit(lambda t: qm.asarray([[t[1], 0], -t]))
    assert listed(turn(vector(1, 2))) == [[2, 0], [-1, -2]]


def test_nests_are_realised():
    x = vector(1, 2)
    params, state = {"w": [x + 1], "none": None}, (x + 2, {"step": x + 3})
    qm.realize(params, state)
    assert all(t.is_realized for t in (params["w"][0], state[0], state[1]["step"]))
