"""Cells that are moved and moved back raise no RoleError, and those left out of place still do."""

import pickle
import random

import numpy as np
import pytest
from support import assert_matches, numbered

import quorem as qm
from quorem import _core


def scope():
    x = qm.asarray(numbered(5, 6)).named("t d")
    one = qm.asarray(numbered(1, 9)).named("b t").reshape(9)
    return {"qm": qm, "pickle": pickle, "x": x, "flat": x.reshape(30), "one": one}


@pytest.mark.parametrize(
    "text",
    [
        "qm.concat([part * 1 for part in qm.array_split(flat, 7)])",
        "qm.concat(qm.split(flat, [1, 6, 12, 14, 29]))",
        "qm.concat([qm.concat(qm.array_split(part, 3)) for part in qm.array_split(flat, 4)])",
        "qm.pad(flat, (4, 7))[4:-7]",
        "qm.pad(qm.pad(flat, 1), 3)[2:-1][2:-3]",
        "qm.pad(flat, (0, 2)).reshape(4, 8).T.T.reshape(32)[:30]",
        "qm.roll(qm.roll(flat, 4), -4)",
        "qm.roll(qm.roll(flat, 4, 0), -4, 0)",
        "qm.concat(qm.array_split(x.reshape(3, 10), 2)).reshape(30)",
    ],
)
def test_the_inverse_gives_the_roles_back(text):
    found = eval(text, scope())
    assert found.names == ("(t d)",)
    assert_matches(_core._interpret(found.rearrange("d t")), numbered(5, 6).T)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("flat", "qm.stack([flat[::2], flat[1::2]], 1).reshape(30)"),
        ("flat", "qm.concat([qm.zeros(2), flat])[2:]"),
        ("flat", "qm.pad(flat, 2, 'reflect')[2:-2]"),
        ("flat", "qm.pad(flat, 1)[::-1][1:-1][::-1]"),
        ("flat", "qm.concat([flat[:1], flat[1:] - (flat[:-1] - flat[:-1])])"),
        ("flat", "pickle.loads(pickle.dumps(qm.pad(flat, 1)))[1:-1]"),
        ("flat", "qm.jit(lambda padded: padded[1:-1])(qm.pad(flat, 1))"),
        ("x", "x.reshape(3, 10).flip(0).flip(0).reshape(5, 6)"),
        ("x[:, 0]", "flat[::6]"),
        ("x[1, 1:4]", "flat[7:10]"),
        ("x[:, ::2]", "x.reshape(5, 3, 2)[..., 0]"),
        ("x[:, :2]", "x.reshape(5, 3, 2)[:, 0]"),
        ("x[:, :4]", "x.reshape(5, 3, 2)[:, :2].reshape(5, 4)"),
        ("one", "qm.concat(qm.split(one, 3))"),
    ],
)
def test_the_same_cells_reached_two_ways_agree(first, second):
    first, second = eval(first, scope()), eval(second, scope())
    assert not np.any(_core._interpret(first - second))
    assert not np.any(_core._interpret(second - first))


@pytest.mark.parametrize(
    "text",
    [
        "flat + qm.pad(flat, 1)[2:]",
        "flat[:12] + flat[1:13]",
        "flat + qm.roll(flat, 1, 0)",
        "flat + qm.concat(qm.array_split(flat, 4)[::-1])",
        "flat + qm.concat(qm.array_split(x.T.reshape(30), 4))",
        "flat + qm.pad(x.T.reshape(30), 1)[::-1][1:-1]",
        "flat[::5] + x.rename(d='e')[0]",
        "x[0] + x[0].reshape(3, 2).T.reshape(6)",
        "x[0, :4] + x[0].reshape(3, 2)[:2].T.reshape(4)",
        "flat[:18:2].reshape(3, 3) + flat[:18:2].reshape(3, 3).T",
    ],
)
def test_cells_that_stay_out_of_place_are_refused(text):
    with pytest.raises(qm.RoleError):
        eval(text, scope())


def random_move(rng, shape):
    """A function and its inverse."""
    axis = rng.randrange(len(shape))
    size, before, amount = shape[axis], (slice(None),) * axis, rng.randint(1, 5)
    widths = [(amount, rng.randint(0, 3)) if k == axis else (0, 0) for k in range(len(shape))]
    cuts = sorted(rng.randint(0, size) for _ in range(amount))
    count = int(np.prod(shape))
    rows = rng.choice([k for k in range(1, count + 1) if count % k == 0])
    return rng.choice(
        [
            (lambda y: qm.pad(y, widths), lambda y: y[(*before, slice(amount, amount + size))]),
            (lambda y: qm.roll(y, amount, axis), lambda y: qm.roll(y, -amount, axis)),
            (lambda y: qm.flip(y, axis),) * 2,
            (lambda y: qm.swapaxes(y, 0, -1),) * 2,
            (lambda y: y.reshape(rows, -1), lambda y: y.reshape(shape)),
            (lambda y: qm.concat(qm.split(y, cuts, axis), axis), lambda y: y),
        ]
    )


def test_random_moves_that_are_undone():
    rng = random.Random(7)
    for case in range(4000):
        x = qm.zeros([rng.randint(1, 5) for _ in range(3)]).named("a b c")
        x = y = x.reshape(rng.choice([x.shape, (-1,), (x.shape[0], -1)]))
        inverses = []
        for _ in range(rng.randint(1, 4)):
            move, inverse = random_move(rng, y.shape)
            y = move(y)
            inverses.append(inverse)
        for inverse in reversed(inverses):
            y = inverse(y)
        assert (x + y).shape == (y + x).shape == x.shape, case


def test_slices_from_many_places_share_a_trace():
    traces = []
    double = qm.jit(lambda part: traces.append(None) or part * 2)
    flat = scope()["flat"]
    joined = qm.concat([double(flat[start : start + 5]) for start in range(0, 30, 5)])
    assert_matches(joined - flat, numbered(30))
    assert len(traces) == 1
