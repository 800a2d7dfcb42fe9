"""Sorting, searching and sets."""

import numpy as np
import pytest
from support import DTYPES, FLOATS, Batch, assert_matches, normal

import quorem as qm
from quorem import _core

pytestmark = pytest.mark.usefixtures("device")


def with_ties(*shape, dtype=np.float32):
    """Any bits, each value several times, and among floats both zeros, infinities and NaNs."""
    dtype, generator = np.dtype(dtype), np.random.default_rng(shape)
    if dtype.kind == "b":
        return generator.random(shape) < 0.5
    values = np.frombuffer(generator.bytes((1 + max(shape) // 3) * dtype.itemsize), dtype)
    if dtype in FLOATS:
        values = np.append(values, np.array([0, -0.0, np.inf, -np.inf, np.nan, -np.nan], dtype))
    return generator.choice(values, shape)


def order_of(x, axis=-1, descending=False):
    with np.errstate(invalid="ignore"):
        x = x.astype(np.float64) if x.dtype in FLOATS else x
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(order_of(np.flip(x, axis), axis), axis)


def test_every_dtype_is_ordered():
    with Batch() as batch:
        for number, dtype in enumerate(DTYPES):
            x, descending = with_ties(131 if number % 3 else 37, dtype=dtype), number % 2 == 1
            batch.expect(dtype, qm.argsort(x, descending=descending), order_of(x, -1, descending))


@pytest.mark.parametrize(
    ("shape", "axis"), [((5, 1), 1), ((3, 0), 1), ((7, 9, 2), 1), ((601, 3), 0), ((70_001,), 0)]
)
def test_sort(shape, axis):
    x = with_ties(*shape)
    order = order_of(x, axis)
    found, positions = qm.sort(x, axis), qm.argsort(x, axis)
    assert_matches(positions, order)
    assert found.numpy().tobytes() == np.take_along_axis(x, order, axis).tobytes()


def assert_sorted_stably(found, x, axis=-1, descending=False):
    expected = np.take_along_axis(x, order_of(x, axis, descending), axis)
    assert found.numpy().tobytes() == expected.tobytes(), (x.dtype, x.shape)


def test_every_dtype_is_sorted_to_the_bit():
    cases = [(with_ties(2, 300, dtype=dtype), k % 2 == 1) for k, dtype in enumerate(DTYPES)]
    found = [qm.sort(x, descending=descending) for x, descending in cases]
    for result, (x, descending) in zip(found, cases, strict=True):
        assert_sorted_stably(_core._interpret(result), x, -1, descending)
    qm.realize(*found)
    for result, (x, descending) in zip(found, cases, strict=True):
        assert_sorted_stably(result, x, -1, descending)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_one_plan_sorts_every_length(dtype):
    """Threads share the line, and at short lengths most of its parts are only padding."""
    function = qm.jit(qm.sort, shapes=[(qm.Dim("n", 0, 30_000),)])
    for length in (0, 1, 63, 64, 65, 257, 1000, 8193, 29_989):
        rising = np.arange(length).astype(dtype)
        for x in (with_ties(length, dtype=dtype), rising, -rising, rising % 2):
            assert_sorted_stably(function(x), x)


def test_keys_that_share_digits():
    with Batch() as batch:
        for x in (np.arange(300)[::-1] % 7 << 24, np.full(300, 5)):
            batch.expect(x[0], qm.argsort(x), order_of(x))


def test_topk():
    x = with_ties(4, 50)
    with Batch() as batch:
        for k, axis, largest in [(3, -1, True), (4, 0, False), (0, 1, True)]:
            found = qm.topk(x, k, axis, largest=largest)
            order = np.take(order_of(x, axis, largest), np.arange(k), axis)
            batch.expect(k, found.indices, order)
            batch.expect(k, found.values, np.take_along_axis(x, order, axis))


def test_topk_of_few_among_many():
    """Ties cross blocks, and keys at the end of the order tie with the last block's padding."""
    last_is_best = np.r_[np.full(1030, 255), 7].astype(np.uint8)
    cases = [
        (with_ties(3, 2053), 5, -1, True),
        (normal(1031, 3), 16, 0, False),
        (normal(2, 521, dtype=np.float64), 1, 1, True),
        (last_is_best, 9, 0, False),
    ]
    with Batch() as batch:
        for x, k, axis, largest in cases:
            found = qm.topk(x, k, axis, largest=largest)
            order = np.take(order_of(x, axis, largest), np.arange(k), axis)
            batch.expect(x.shape, found.indices, order)
            batch.expect(x.shape, found.values, np.take_along_axis(x, order, axis))


def test_topk_of_few_keeps_roles_and_follows_a_symbolic_batch():
    x = normal(5, 777)
    assert qm.topk(qm.asarray(x).named("b v"), 3).indices.names == ("b", "v")
    function = qm.jit(lambda x: qm.topk(x, 3).indices, shapes=[(qm.Dim("b", 0, 9), 777)])
    for rows in (0, 1, 5):
        assert_matches(function(qm.asarray(x[:rows])), np.argsort(-x[:rows])[:, :3])


def test_searching():
    texts = [
        "xp.searchsorted(s, x)",
        "xp.searchsorted(s[:32], x[0], side='right')",
        "xp.searchsorted(s[::-1], 0.5, sorter=xp.arange(41)[::-1])",
        "xp.searchsorted(s[:0], x)",
        "xp.searchsorted(xp.arange(3), x[0])",
        "xp.isin(x, s[::-1])",
        "xp.isin(x, s[::4], invert=True)",
        "xp.isin(x, s[:0])",
    ]
    x = with_ties(2, 41)
    with Batch() as batch:
        for text in texts:
            batch.same(text, x=x, s=np.sort(x[0]))
        batch.expect("a number", qm.isin(2, qm.arange(3)), np.True_)


@pytest.mark.parametrize("shape", [(70,), (3, 4, 5), (2, 0)])
def test_nonzero(shape):
    x = np.round(normal(*shape))
    for found, expected in zip(qm.where(x), np.nonzero(x), strict=True):
        assert_matches(found, expected)


@pytest.mark.parametrize("x", [with_ties(3, 30), np.int8(4), np.zeros((0, 2))], ids=np.shape)
def test_unique(x):
    found = qm.unique_all(x)
    qm.realize(*found)
    values, indices, inverse, counts = np.unique_all(x)
    assert_matches(found.values, values)
    assert_matches(found.indices, indices)
    assert_matches(found.inverse_indices, inverse)
    assert_matches(found.counts, counts)


def test_the_other_uniques_are_parts_of_it():
    x = qm.asarray([3, 1, 3])
    assert qm.unique_values(x).tolist() == [1, 3]
    assert qm.unique_counts(x).counts.tolist() == [1, 2]
    assert qm.unique_inverse(x).inverse_indices.tolist() == [1, 0, 1]


def test_one_compilation_serves_every_length():
    def ordered(x, sought):
        rising = qm.sort(x)
        return rising, qm.searchsorted(rising, sought)

    function = qm.jit(ordered, shapes=[(qm.Dim("n", 0, 600),), None])
    for size in (0, 1, 65, 600):
        rising, places = function(normal(size), normal(5))
        assert_matches(rising, np.sort(normal(size)))
        assert_matches(places, np.searchsorted(np.sort(normal(size)), normal(5)))
