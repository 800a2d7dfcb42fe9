"""How `shapes` finds its arguments, and the arithmetic of a Size."""

import builtins
import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
from counting import numbered
from support import assert_matches

import quorem as qm

n, m = qm.Dim("n", 1, 70000), qm.Dim("m", 1, 9)


def tensor(*shape):
    return qm.asarray(numbered(*shape))


@pytest.mark.parametrize("shapes", [[(n, 2), (n,), m], {"x": (n, 2), "y": (n,), "count": m}])
def test_entries_follow_arguments_by_position_or_keyword(shapes):
    seen = []

    @qm.jit(shapes=shapes)
    def function(x, y, count, scale=2):
        seen.append(str((x.shape, y.shape, count)))
        return x.sum(axis=1) * y * count * scale

    for length, count in (3, 4), (5, 7):
        x, y = tensor(length, 2), tensor(length)
        expected = (x.sum(axis=1) * y * count * 2).tolist()
        assert function(x, y, count).tolist() == expected
        assert function(x, count=count, y=y).tolist() == expected
    assert seen == ["((n, 2), (n,), m)"] * 2


class Pair(NamedTuple):
    tokens: qm.Tensor
    count: int


@dataclasses.dataclass(frozen=True)
class Record:
    tokens: qm.Tensor
    count: int


@pytest.mark.parametrize("kind", [dict, Pair, Record])
def test_entries_nest_like_their_arguments(kind):
    seen = []

    @qm.jit(shapes={"batch": [{"tokens": (n,), "count": m}, None, (2, n)]})
    def function(*, batch):
        inner, scale, rows = batch
        tokens, count = inner.values() if kind is dict else (inner.tokens, inner.count)
        seen.append(str((tokens.shape, count)))
        return rows * tokens * count + scale.sum()

    for length, count in (3, 4), (5, 7):
        batch = kind(tokens=tensor(length), count=count), tensor(4), tensor(2, length)
        expected = numbered(2, length) * numbered(length) * count + 10
        assert function(batch=batch).tolist() == expected.tolist()
    assert seen == ["((n,), m)"]


def test_an_argument_with_an_entry_may_be_left_out_or_none():
    function = qm.jit(
        lambda x, mask=None: x if mask is None else x * mask["a"],
        shapes={"x": (n,), "mask": {"a": (n,)}},
    )
    assert function(tensor(2)).tolist() == function(tensor(2), None).tolist() == [1, 2]
    assert function(tensor(2), {"a": tensor(2)}).tolist() == [1, 4]


def test_entries_that_do_not_fit():
    with pytest.raises(qm.ShapeError, match=r"names 'z', but the function's parameters are \('x',"):
        qm.jit(lambda x: x, shapes={"z": (n,)})
    with pytest.raises(qm.ShapeError, match=r"0\['a'\] is a list of length 2, which does not fit"):
        qm.jit(lambda x: x, shapes=[{"a": [(n,), None]}])({"a": [tensor(2)]})
    with pytest.raises(qm.ShapeError, match=r"keys \('b',\), which does not fit a dict"):
        qm.jit(lambda x: x, shapes=[{"b": (n,)}])({"a": tensor(2)})
    with pytest.raises(qm.ShapeError, match="2 entries, but the call has 1"):
        qm.jit(lambda x, y=0: x, shapes=[(n,), None])(x=tensor(2))
    with pytest.raises(RuntimeError, match="changed a list or dict"):
        qm.jit(lambda x: x.update(count=x["count"] + 1), shapes=[{"count": m}])({"count": 3})


FORMULAS = (
    "1 / k, k / 3, k**0.5, k**-0.5, k**-1, k**2, 0.5 * k, 1 - 1 / k, (k + 0.5) / (k * k), "
    "-(k / 7), 1.00001**k, min(k, 5), max(k, 5, 3), min([k, 2 * k - 4]), min(1.0, k / 8)"
)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64"])
def test_a_size_computes_as_an_int_does(dtype):
    def function(x):
        return [x[:1] * value for value in eval(FORMULAS, {"k": x.shape[0]})]

    jitted = qm.jit(function, shapes=[(n,)])
    for length in 1, 7, 66001:
        x = qm.full(length, 3, dtype)
        for found, expected in zip(jitted(x), function(x), strict=True):
            assert found.dtype == expected.dtype
            np.testing.assert_allclose(found, expected, rtol=1e-15)


def test_floats_of_a_size_on_each_device(device):
    function = qm.jit(lambda x: (x / x.shape[0] ** 0.5, 1 / x.shape[0]), shapes=[(n,)])
    scaled, share = function(tensor(7))
    assert_matches(scaled, numbered(7) / np.float32(7**0.5), tolerance=1e-6)
    assert share.item() == pytest.approx(1 / 7, 1e-6)


def test_min_of_a_size_is_a_size_and_the_built_in_comes_back():
    before = builtins.min

    @qm.jit(shapes=[(m,)])
    def function(x):
        keep = min(x.shape[0], 4)
        assert min("b", "a") == "a"
        assert max(iter([-3, 2]), key=abs) == -3
        assert min((), default=6) == 6
        return x[:keep] * tensor(4)[:keep]

    assert function(tensor(2)).tolist() == [1, 4]
    assert function(tensor(9)).tolist() == [1, 4, 9, 16]
    assert builtins.min is before


@pytest.mark.parametrize(
    "text", ["1 / (k - 1)", "1 / k > 0.5", "float(1 / k)", "bool(k / 2)", "1 / k == 1", "k**k"]
)
def test_what_depends_on_the_value_is_refused(text):
    function = qm.jit(lambda x: x * eval(text, {"k": x.shape[0]}), shapes=[(m,)])
    with pytest.raises(qm.ShapeError, match="depends on the value of a Dim"):
        function(tensor(2))
