"""Static arguments, ints as Dims, and donation."""

import copy

import numpy as np
import pytest
from support import Counters, assert_matches, normal, numbered

import quorem as qm

pytestmark = pytest.mark.usefixtures("device")


def tensor(*shape):
    return qm.asarray(numbered(*shape))


def test_static_arguments_select_the_trace():
    seen = []

    @qm.jit(static_argnums=1, static_argnames="axes")
    def total(x, shape, *, axes):
        seen.append((shape, axes))
        return x.reshape(shape).sum(tuple(axes))

    for _ in range(2):
        assert total(tensor(6), (2, 3), axes=[0]).tolist() == [5, 7, 9]
        assert total(tensor(6), (2, 3), axes=[1]).tolist() == [6, 15]
    assert seen == [((2, 3), [0]), ((2, 3), [1])]
    with pytest.raises(TypeError, match="cannot hold a tensor"):
        total(tensor(6), qm.asarray([2, 3]), axes=[0])
    with pytest.raises(TypeError, match="must hash"):
        total(tensor(6), (2, 3), axes={0})


def test_an_int_declared_as_a_dim_traces_once():
    seen = []

    @qm.jit(shapes=[None, qm.Dim("start", 0, 3)])
    def pair(x, start):
        seen.append(start)
        return x[start : start + 2]

    assert [pair(tensor(5), start).tolist() for start in (0, 3)] == [[1, 2], [4, 5]]
    assert len(seen) == 1
    with pytest.raises(qm.ShapeError, match="widen the Dim"):
        pair(tensor(5), 4)


@qm.jit(donate_argnums=0)
def written(state, row):
    cache = state["cache"].copy()
    cache[1] = row
    return {"cache": cache}


def test_a_donated_buffer_becomes_the_result():
    state, row = {"cache": tensor(300, 100)}, qm.zeros(100).realize()
    state = written(state, row)
    counters = Counters()
    old, state = state, written(state, row + 1)
    assert counters.peak_bytes < 300 * 100
    expected = numbered(300, 100)
    expected[1] = 1
    assert_matches(state["cache"], expected)
    for use in (np.asarray, lambda x: (x + 1).realize(), qm.jit(qm.sum)):
        with pytest.raises(RuntimeError, match="donated"):
            use(old["cache"])
    with pytest.raises(RuntimeError, match="donated"):
        written(old, row)


@pytest.mark.parametrize("see", [copy.copy, np.asarray, lambda x: x + 0, lambda x: x.T.T.realize()])
def test_donation_spares_what_else_sees_the_buffer(see):
    cache = tensor(300, 100)
    seen = see(cache)
    assert not np.asarray(written({"cache": cache}, qm.zeros(100))["cache"])[1].any()
    assert_matches(seen, numbered(300, 100))


def test_a_tensor_may_be_both_donated_and_read():
    swap = qm.jit(lambda a, b: (a + 1, b[::-1] * 2, a), donate_argnums=0)
    x = tensor(3)
    assert [result.tolist() for result in swap(x, x)] == [[2, 3, 4], [6, 4, 2], [1, 2, 3]]


def test_a_donated_argument_that_is_assigned_to_has_the_new_value():
    @qm.jit(donate_argnums=0)
    def clear(x):
        x[0] = 0

    x = tensor(3)
    clear(x)
    assert x.tolist() == [0, 2, 3]


def test_a_call_that_is_refused_takes_nothing():
    cache = tensor(300, 100)
    with pytest.raises(qm.ShapeError):
        written({"cache": cache}, tensor(7))
    assert_matches(cache, numbered(300, 100))


def test_donated_blocks_spare_another_owner_of_their_bytes():
    @qm.jit(donate_argnums=0)
    def overwrite(weight):
        total = weight.sum().contiguous()
        return qm.zeros((2, 34), qm.uint8) + (total == total).astype(qm.uint8)

    blocks = qm.to_blocks(qm.quantize(qm.asarray(normal(2, 32)), "Q8_0")).realize()
    before = np.array(blocks)
    assert np.asarray(overwrite(qm.from_blocks(blocks, "Q8_0"))).all()
    assert_matches(blocks, before)
