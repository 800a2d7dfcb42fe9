"""Lengths that vary with no Dim: they share a plan, and no result depends on that."""

import itertools
import types

import numpy as np
import pytest
from counting import Counters, numbered
from support import assert_matches, normal

import quorem as qm
from quorem import _core, _jit, nn

LENGTHS = 37, 90, 53, 22, 131, 64, 17, 75, 108, 41, 29, 150
TABLE = qm.asarray(normal(150, 3, seed=5))

_marks = itertools.count(1)


def in_new_family(function):
    """Its programs are unlike any that ran before, since each use has another chain at the end."""
    mark = f"{next(_marks):b}"

    def marked(*args):
        result = function(*args)
        for bit in mark:
            result = (qm.maximum if bit == "1" else qm.minimum)(result, result)
        return result

    return marked


def check(function, calls, jitted=False):
    """Compares each call with the interpreter, which has no plans. Returns the plans compiled."""
    marked = in_new_family(function)
    run = qm.jit(marked) if jitted else marked
    counters = Counters()
    for shapes in calls:
        args = [qm.asarray(normal(*shape, seed=k)) for k, shape in enumerate(shapes)]
        expected = np.asarray(_core._interpret(function(*args)))
        assert_matches(run(*args), expected, str(shapes), tolerance=1e-5)
    return counters.compilations


def convolution_gradient(x):
    taps = qm.asarray(normal(2, 3, 3))
    return qm.grad(lambda y: (nn.conv1d(y.T[None], taps, stride=2, padding=1) ** 2).sum())(x)


def attention(x):
    return nn.scaled_dot_product_attention(x[None], x[None], x[None], is_causal=True)


SHARED = {
    "mean": lambda x: x - x.mean(axis=0),
    "differences": lambda x: qm.concat([x[1:] - x[:-1], x[-1:], x]),
    "a table of positions": lambda x: x + TABLE[: x.shape[0]],
    "merged axes": lambda x: (x @ x.T).reshape(-1) * 2,
    "padded to one length": lambda x: qm.pad(x, ((0, 200 - len(x)), (0, 0))),
    "ints and floats of the length": lambda x: x.argmax(axis=0) * len(x) + len(x) ** -0.5,
    "attention": attention,
    "a convolution's gradient": convolution_gradient,
}


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("name", SHARED)
def test_new_lengths_share_a_plan(name, jitted):
    assert check(SHARED[name], [[(n, 3)] for n in LENGTHS], jitted) <= 4


def test_new_lengths_on_each_device(device):
    assert check(lambda x: nn.softmax(x, 0), [[(n, 3)] for n in LENGTHS]) == 2


def test_two_lengths_and_a_split_one():
    pairs = zip(LENGTHS, reversed(LENGTHS[3:]), strict=False)
    assert check(lambda x, y: x @ y.T, [[(n, 3), (m, 3)] for n, m in pairs]) == 5
    assert check(lambda x: x.reshape(-1, 4, 3).max(axis=1), [[(4 * n, 3)] for n in LENGTHS]) == 2


def test_a_few_unrelated_shapes_each_get_their_own_plan():
    shapes = [(11, 20, 3), (30, 6, 7), (9, 41, 5), (17, 13, 19)]
    assert check(lambda x: x.permute(2, 0, 1) + 1, [[shape] for shape in shapes]) == len(shapes)


def test_a_length_that_keeps_growing():
    assert check(lambda x: x.sum(axis=0), [[(int(1.5**k), 3)] for k in range(2, 26)]) <= 6


def filled(x):
    y = qm.zeros((160, 3)).realize()
    y[160 - len(x) :] = x
    return y


def doubled_if_long(x):
    try:
        return x * 2 if x.shape[0] > 60 else x * 3
    except ValueError:
        return x


KIND = type
IRREGULAR = {
    "a branch": lambda x: x * 2 if len(x) > 100 else x * 3,
    "a type": lambda x: x * 2 if type(x.shape[0]) is int else x,
    "text": lambda x: x * len(f"{len(x)}") + x[int(str(len(x))[-1])],
    "another name for a type": lambda x: x * 2 if KIND(x.shape[0]) is int else x,
    "an attribute": lambda x: x * 2 if hasattr(x.shape[0], "bit_length") else x,
    "a caught error": doubled_if_long,
    "the text of a shape": lambda x: x * len(str(x.shape)),
    "min with a float": lambda x: (x > 0) * min(x.shape[0], 60.0),
    "a slice that clamps": lambda x: x[:100] * 2,
    "a slice at a remainder": lambda x: x[len(x) % 7 :][: len(x) // 3] * 2,
    "an assignment": filled,
    "a diagonal": lambda x: qm.diagonal(x @ x.T, len(x) % 3),
}


@pytest.mark.parametrize("name", IRREGULAR)
def test_any_use_of_a_size_stays_right(name):
    check(IRREGULAR[name], [[(n, 3)] for n in LENGTHS], jitted=True)


def test_sizes_of_zero_and_one_stay_right():
    check(
        lambda x, y: (x * y).sum(axis=0),
        [[(n, 3), (m, 3)] for n, m in [(5, 5), (7, 7), (9, 1), (0, 0), (1, 1), (2, 2), (6, 1)]],
    )


def test_an_index_is_checked_against_the_length_of_its_own_call():
    take = qm.jit(in_new_family(lambda x, i: x[i]))
    at = qm.asarray([0, 19])
    for n in LENGTHS[:4]:
        assert take(qm.asarray(numbered(n)), at).tolist() == [1, 20]
    with pytest.raises(IndexError, match="19"):
        take(qm.asarray(numbered(18)), at)


@pytest.mark.parametrize("way", ["lazy", "one trace", "a trace for each"])
def test_a_length_that_keeps_coming_gets_its_own_plan(way):
    function = in_new_family(lambda x: x - x.mean(axis=0))
    if way != "lazy":
        inner = function
        function = qm.jit(inner if way == "one trace" else lambda x: inner(x[: len(x)]))
    for n in LENGTHS[:3]:
        function(qm.asarray(numbered(n, 3))).realize()
    x = numbered(71, 3)
    compiled = []
    for _ in range(80):
        counters = Counters()
        assert_matches(function(qm.asarray(x)), x - x.mean(axis=0), tolerance=1e-6)
        compiled.append(counters.compilations)
    assert sum(compiled[:20]) == 0
    assert sum(compiled[20:40]) == 1
    assert sum(compiled[40:]) == 0


def test_a_donated_argument_is_updated_in_place_at_any_length():
    @qm.jit(donate_argnums=0)
    def mark_last(x):
        x[-1] = x[0] * -3
        return x

    for n in LENGTHS[:5]:
        expected = numbered(n, 3)
        found = mark_last(qm.asarray(expected))
        expected[-1] = expected[0] * -3
        assert found.tolist() == expected.tolist()


@pytest.fixture
def traces(monkeypatch):
    """Gains an item for each trace. A function that counted its own would be seen to run."""
    made, trace = [], _jit.trace
    monkeypatch.setattr(_jit, "trace", lambda *args: made.append(1) or trace(*args))
    return made


class Model:
    def __init__(self):
        self.weight = qm.asarray(normal(3))

    def step(self, batch):
        def loss(weight):
            rows, _ = batch["x"].shape
            return (((batch["x"] + TABLE[:rows]) @ weight - batch["y"][1:]) ** 2).sum() / rows

        self.weight -= 0.01 * qm.grad(loss)(self.weight)


def test_new_lengths_share_a_trace(traces):
    jitted, plain = Model(), Model()
    step = qm.jit(jitted.step)
    for n in LENGTHS:
        batch = {"x": qm.asarray(normal(n, 3)), "y": qm.asarray(normal(n + 1))}
        step(batch)
        plain.step(batch)
        assert_matches(jitted.weight, plain.weight, tolerance=1e-5)
    assert (
        len(traces) == 3
    )  # Without a Dim, with one too long for the table, and with one that fits.


def test_a_shared_trace_follows_the_state_that_it_read():
    state = types.SimpleNamespace(scale=2, is_noisy=False, calls=0)

    @qm.jit
    def function(x):
        if state.is_noisy:
            state.calls += 1
        return x * state.scale

    for k, n in enumerate(LENGTHS):
        state.scale, state.is_noisy = 2 + k // 4, k >= 9
        assert function(qm.asarray(numbered(n))).tolist() == (numbered(n) * state.scale).tolist()
    assert state.calls == 3


def test_a_function_is_never_seen_to_have_a_dim(capsys):
    log, state = [], types.SimpleNamespace()
    returns = qm.jit(lambda x: (x + 1, x.shape[0]))
    logs = qm.jit(lambda x: log.append(x.shape[0]) or x + 1)
    prints = qm.jit(lambda x: print(x.shape[0]) or x + 1)

    @qm.jit
    def stores(x):
        state.found = [x + 1, x.shape[0]]

    for n in LENGTHS[:4]:
        x = qm.asarray(numbered(n))
        logs(x), prints(x), stores(x)
        for _, length in returns(x), state.found:
            assert (type(length), length) == (int, n)
    assert log == list(map(int, capsys.readouterr().out.split())) == list(LENGTHS[:4])
