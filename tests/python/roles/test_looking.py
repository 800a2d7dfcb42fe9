"""Reading a view leaves its map as it was, and does not keep its source."""

import gc
import pickle

import numpy as np
import pytest
from support import Counters, numbered

import quorem as qm

LOOKS = [repr, np.asarray, np.from_dlpack, pickle.dumps, qm.jit(qm.sum), qm.Tensor.tolist]


def views():
    x = qm.arange(24).reshape(2, 3, 4).named("b t d")
    y = x.permute(1, 0, 2).reshape(3, 8)
    return x, y, y.pad([(1, 0), (0, 0)], 7).flip(0)


def seen(x, y, z):
    explained = [str(qm.explain(view)) for view in (x, y, z)]
    maps = [str(qm.index_map(*pair)) for pair in [(y,), (z,), (z, x), (z, y)]]
    return (
        explained,
        maps,
        bool(qm.same_map(y, x.transpose(0, 1).reshape(3, 8))),
        bool(qm.same_map(x, x.T.T)),
    )


@pytest.mark.parametrize("look", LOOKS)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1,)])
def test_looking_changes_nothing(look, order):
    tensors = views()
    for position in order:
        look(tensors[position])
    assert seen(*tensors) == seen(*views())


def test_a_view_that_was_read_lets_go_of_its_source():
    gc.collect()
    counters = Counters()
    source = qm.asarray(numbered(300, 301))
    first, second = source.T[5, ::100], source[::100, 5]
    assert first.tolist() == second.tolist() == numbered(300, 301)[::100, 5].tolist()
    assert qm.explain(first).source.shape == (300, 301)
    del source
    assert counters.live_bytes < 1000
    assert qm.index_map(first).at(2) == (200, 5)
    assert qm.same_map(first, second)
    with pytest.raises(RuntimeError, match="nothing held it"):
        qm.explain(first).source.tolist()


def test_realize_makes_a_view_the_source_of_later_ones():
    x = qm.asarray(numbered(2, 3))
    y = x.T.realize()
    assert (qm.index_map(y).at(2, 1), qm.index_map(y[::-1]).at(0, 1)) == ((1, 2), (2, 1))
    assert qm.same_map(y, x.T) and qm.same_map(y.T.T, y)


def test_views_of_a_shared_array_have_it_for_their_source():
    x = qm.from_dlpack(numbered(2, 3))
    assert qm.index_map(x.T, source=x).at(2, 1) == (1, 2)
    assert qm.same_map(x.T.T, x)
