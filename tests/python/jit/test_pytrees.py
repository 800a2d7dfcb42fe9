"""Dataclasses and registered classes are containers of tensors."""

import dataclasses

import numpy as np
import pytest
from support import Counters, numbered

import quorem as qm


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    weight: qm.Tensor
    rest: list
    gain: float = 3.0


@dataclasses.dataclass
class Mutable:
    weight: qm.Tensor
    rest: list
    gain: float = 3.0

    def __post_init__(self):
        assert isinstance(self.rest, list)


class Registered:
    def __init__(self, weight, rest, gain=3.0):
        self.weight, self.rest, self.gain = weight, rest, gain


qm.register_pytree_node(
    Registered,
    lambda node: ((node.weight, node.rest), node.gain),
    lambda gain, children: Registered(*children, gain),
)
KINDS = [Frozen, Mutable, Registered]


def make(kind, gain=3.0):
    return kind(qm.asarray([1.0, 2.0]), [{"bias": qm.asarray(5.0)}], gain)


def loss(layer):
    return (layer.gain * layer.weight**2 * layer.rest[0]["bias"]).sum()


@pytest.mark.parametrize("wrap", [lambda function: function, qm.jit])
@pytest.mark.parametrize("kind", KINDS)
def test_a_gradient_has_the_type_of_its_argument(kind, wrap):
    slope = wrap(qm.grad(loss))
    for gain in (3.0, 7):
        found = slope(make(kind, gain))
        assert (type(found), found.gain) == (kind, gain)
        assert found.weight.tolist() == [10 * gain, 20 * gain]
        assert found.rest[0]["bias"].item() == 5 * gain


@pytest.mark.parametrize("kind", KINDS)
def test_a_training_step_traces_once(kind):
    optimizer, traces = qm.nn.SGD(0.01, momentum=0.5), []

    @qm.jit(donate_argnums=(0, 1))
    def step(layer, state):
        traces.append(0)
        return optimizer.update(layer, qm.grad(loss)(layer), state)

    layer = make(kind)
    state = optimizer.init(layer)
    qm.realize(layer, state)
    weight, bias, moments = np.array([1.0, 2.0]), 5.0, (0, 0)
    for _ in range(3):
        layer, state = step(layer, state)
        moments = moments[0] / 2 + 6 * weight * bias, moments[1] / 2 + 3 * weight @ weight
        weight, bias = weight - 0.01 * moments[0], bias - 0.01 * moments[1]
    assert layer.weight.tolist() == pytest.approx(weight, rel=1e-5)
    assert len(traces) == 1


@pytest.mark.parametrize("kind", [Frozen, Registered])
def test_shapes_and_donation_reach_inside(kind):
    @qm.jit(shapes=[(qm.Dim("n", 1, 9000),)], donate_argnums=0)
    def clear(layer):
        layer.weight[0] = 0
        return layer

    clear(kind(qm.asarray(numbered(3)), []))
    layer = kind(qm.asarray(numbered(9000)), [])
    counters = Counters()
    assert clear(layer).weight.numpy()[:3].tolist() == [0, 2, 3]
    assert (counters.compilations, counters.peak_bytes < 9000) == (0, True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cotangent_is_nested_like_the_result(kind):
    _, pullback = qm.vjp(lambda x: kind(x * 2, [x.sum()]), qm.ones(2))
    assert pullback(kind(qm.asarray([1.0, 3.0]), [qm.asarray(10.0)]))[0].tolist() == [12, 16]
    with pytest.raises(qm.ShapeError, match="nested like it"):
        pullback(kind(qm.ones(2), []))


def test_fields_that_only_a_transform_reads_are_followed():
    layer = make(Mutable)
    frozen = qm.jit(lambda: qm.stop_gradient(layer))
    for value in (3.0, 4.0):
        layer.rest[0]["bias"] = qm.asarray(value)
        assert frozen().rest[0]["bias"].item() == value


def test_a_dataclass_without_tensors_is_returned_as_it_is():
    options = Mutable(None, [])
    assert qm.jit(lambda x: (x, options))(qm.ones(1))[1] is options


def test_an_export_names_the_fields(tmp_path):
    qm.export(tmp_path / "loss.c", loss, make(Frozen))
    assert "layer_weight" in (header := (tmp_path / "loss.h").read_text())
    assert "layer_rest_0_bias" in header
