"""Each limit in docs/settings.md holds up to its value, and raises beyond it."""

import functools

import numpy as np
import pytest
from caps import capped

import quorem as qm


def nested(core, wrap, depth):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), core)


def test_a_tensor_has_at_most_64_axes():
    x = qm.asarray(nested(2.0, lambda inner: [inner], 64))
    assert (x + 1).numpy().shape == (1,) * 64
    for text in ("x[None]", "qm.stack([x, x])", "x.reshape((1,) * 65)", "qm.ones((1,) * 10**6)"):
        with pytest.raises(qm.ShapeError, match=r"^.{,99}axes are more than the limit of 64"):
            eval(text, {"qm": qm, "x": x})


def test_a_tensor_has_at_most_two_to_the_59_elements():
    x = qm.arange(2**59)
    assert x[::-1][:: 2**58].tolist() == [2**59 - 1, 2**58 - 1]
    wide = "qm.ones((2**20, 2**20))"
    for text in ("x.pad(1)", "qm.stack([x, x])", "qm.Dim('n', 0, 2**60)", f"{wide} @ {wide}"):
        with pytest.raises(qm.ShapeError, match=r"at most 2\*\*59 elements"):
            eval(text, {"qm": qm, "x": x})


def test_a_size_nests_at_most_400_deep():
    def deeper(size):
        return (size * 7 + 1) // 3 % 1001

    with pytest.raises(OverflowError, match="nested more than 400 deep"):
        nested(qm.Dim("n", 1, 1000), deeper, 1000)


def test_a_kernel_whose_index_could_overflow_is_refused():
    def function(x):
        return qm.asarray(x.shape[0] * 2**40 // 3)

    assert qm.jit(function, shapes=[(qm.Dim("n", 0, 2**22),)])(np.ones(5)).item() == 5 * 2**40 // 3
    with pytest.raises(qm.ShapeError, match="may overflow 64 bits"):
        qm.jit(function, shapes=[(qm.Dim("n", 0, 2**26),)])(np.ones(5))


@capped()
def test_nesting_raises_before_the_stack_ends():
    x = qm.asarray(0.5)
    deep = nested(x, lambda inner: [inner], 100_000)
    endless = []
    endless.append(endless)
    for nest in (deep, endless):
        for function in (qm.asarray, qm.stack, x.__add__, x.__getitem__):
            with pytest.raises(qm.ShapeError, match="64"):
                function(nest)
        for function in (qm.realize, qm.jit(lambda _: x), qm.grad(lambda _: x)):
            with pytest.raises(RecursionError):
                function(nest)
        with pytest.raises(RecursionError):
            qm.jit(lambda _, nest=nest: nest)(x)
    for transform in (qm.jit, qm.grad):
        with pytest.raises(RecursionError):
            nested(qm.sin, transform, 5000)(x)

    # None of those has left a trace or a tape open.
    assert nested(qm.sin, qm.jit, 50)(x).is_realized
    assert nested(qm.sin, qm.grad, 9)(x).item() == pytest.approx(np.cos(0.5))
    assert qm.jit(lambda nest: nest)(nested(x, lambda inner: (inner,), 100))[0][0][0]
