"""A loop that reads at each turn needs no `realize`, and a read still fuses."""

import numpy as np
import pytest
from support import Counters, assert_matches, normal, numbered

import quorem as qm
from quorem import _core


def steps_behind(tensor):
    return len(_core._program(tensor).splitlines())


def regression(optimizer):
    x, y = qm.asarray(normal(32, 16)), qm.asarray(normal(32, 1))
    w = qm.zeros((16, 1))
    state = optimizer.init(w)
    while True:
        loss, gradient = qm.value_and_grad(lambda w: ((x @ w - y) ** 2).mean())(w)
        w, state = optimizer.update(w, gradient, state)
        yield loss


def relaxation(size):
    u = qm.zeros(size)
    while True:
        u[1:-1] = (u[2:] + u[:-2]) / 2 + 1
        yield u.max()


def conjugate_gradients(xp=qm):
    a = xp.asarray(np.diag(numbered(41, dtype=np.float64) ** 2))
    r = p = xp.ones(41, dtype=xp.float64)
    while True:
        step = (r @ r) / (p @ a @ p)
        r, last = r - step * (a @ p), r
        p = r + (r @ r) / (last @ last) * p
        yield r @ r


def rotation():
    x = qm.asarray(numbered(3, 5))
    while True:
        x = x.T
        yield x[0].sum()


LOOPS = {
    "SGD": lambda: regression(qm.nn.SGD(0.01)),
    "AdamW": lambda: regression(qm.nn.AdamW(0.01)),
    "small state": lambda: relaxation(37),
    "large state": lambda: relaxation(1_100_003),
    "conjugate gradients": conjugate_gradients,
    "views alone": rotation,
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_turn_costs_no_more_than_the_first_ones(loop):
    lengths = []
    for turn, value in zip(range(70), LOOPS[loop](), strict=False):
        if turn == 20:
            counters = Counters()
        lengths.append(steps_behind(value))
        value.item()
    assert max(lengths[20:]) <= max(lengths[:20])
    assert counters.compilations == 0


def test_what_is_stored_on_the_way_is_right():
    for _, ours, theirs in zip(
        range(12), conjugate_gradients(), conjugate_gradients(np), strict=False
    ):
        assert ours.item() == pytest.approx(theirs, rel=1e-9)


def test_state_that_is_never_read_does_not_hold_every_turn():
    step = qm.jit(lambda w: w + 1)
    w, total = qm.asarray(numbered(200_003) % 7), qm.zeros(200_003)
    counters = Counters()
    for _ in range(300):
        w = step(w)
        total = total + w
    assert counters.peak_bytes < 50 * w.nbytes
    assert_matches(total, 300 * (numbered(200_003) % 7) + 300 * 301 / 2)


def test_a_large_intermediate_is_not_stored_for_having_a_name():
    points = normal(3001)
    x = qm.asarray(points)
    counters = Counters()
    distances = abs(x[:, None] - x)
    weights = qm.exp(-distances)
    for _ in range(4):
        assert distances.max().item() == np.ptp(points)
        assert weights.max().item() == 1
    assert counters.peak_bytes < distances.nbytes / 100


def test_a_first_read_stores_only_its_result():
    doubled = qm.asarray(numbered(5)) * 2
    assert (doubled.sum().item(), doubled.is_realized) == (30, False)


@pytest.mark.parametrize("shape", [(23, 7), (1201, 1009)])
@pytest.mark.parametrize(
    "text", ["xp.cumsum(x, axis=0) + 1", "x - x.max(axis=0)", "xp.sort(x, axis=0)"]
)
def test_rows_of_a_pending_tensor_do_not_each_compute_it_whole(text, shape):
    array = numbered(*shape) % 13
    rows = iter(eval(text, {"xp": qm, "x": qm.asarray(array)}))
    for number, (row, expected) in enumerate(
        zip(rows, eval(text, {"xp": np, "x": array})[:8], strict=False)
    ):
        whole = [word for word in ("scan", "reduce", "sort") if word in _core._program(row)]
        assert bool(whole) == (number < 2)
        assert_matches(row, expected)
