"""Tensors are values, however their storage is shared and reused."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import Batch, Counters, assert_matches, numbered

import quorem as qm

pytestmark = pytest.mark.usefixtures("device")


def test_assignment():
    cases = ["x[1] = 7", "x[:, ::-2] = x[:, :3]", "x[1:] = x[:-1]", "x[...] = x[0]", "x[2, 3] += 1"]
    cases += ["x[None, ::2, 1] = x[None, None, 0, :2]", "x[:0] = 1", "x[:, :4] = x[:, :4].T"]
    cases += ["x[0] = [1, 2, 3, 4, 5]", "x[0] = 1; x[:, 0] = x[0, 1:]; x[1:3, 1:3] *= 2"]
    with Batch() as batch:
        for statement in cases:
            names = [{"x": numbered(4, 5)}, {"x": qm.asarray(numbered(4, 5))}]
            for scope in names:
                exec(statement, scope)
            batch.expect(statement, names[1]["x"], names[0]["x"])


@pytest.mark.parametrize(
    "keep",
    [qm.asarray, copy.copy, lambda x: x.T.T, lambda x: x * 1, lambda x: x.numpy()],
    ids=["asarray", "copy", "view", "pending", "array"],
)
def test_what_was_made_earlier_keeps_what_it_saw(keep):
    x = qm.asarray(numbered(3, 4))
    earlier = keep(x)
    x[1] = 0
    assert x.tolist() == [[1, 2, 3, 4], [0, 0, 0, 0], [9, 10, 11, 12]]
    assert_matches(earlier, numbered(3, 4))


def test_a_realised_reshape_keeps_what_it_saw():
    x = qm.asarray(numbered(3, 4))
    flat = x.reshape(12).realize()
    x[1] = 0
    x.realize()
    assert_matches(flat, numbered(12))


def test_a_pending_step_between_two_assignments_keeps_what_it_saw():
    x = qm.asarray([1, 2, 3])
    x[0] = 10
    between = qm.asarray(x)
    x[1] = x[0] + x[1]
    x[0] = 0
    assert x.tolist() == [0, 12, 3]
    assert between.tolist() == [10, 2, 3]


def test_assigning_to_a_view_leaves_its_source():
    x = qm.asarray(numbered(2, 3))
    row = x[0]
    row[1] = 0
    assert row.tolist() == [1, 0, 3]
    assert_matches(x, numbered(2, 3))


def test_storage_that_nothing_else_sees_is_reused():
    x = qm.asarray(np.zeros((512, 512), np.float32))
    address = x.numpy().ctypes.data
    counters = Counters()
    x[7] = 1
    assert x.realize().numpy().ctypes.data == address
    assert counters.peak_bytes < x.size
    assert x.numpy().sum() == 512


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_borrowed_memory_is_never_written():
    array = numbered(8)
    x = qm.asarray(array, copy=False)
    x[2:] = 0
    assert x.tolist() == [1, 2, 0, 0, 0, 0, 0, 0]
    assert_matches(array, numbered(8))


def test_realising_lets_go_of_the_inputs():
    counters = Counters()
    total = qm.asarray(np.ones(1 << 20, np.float32)).sum()
    assert counters.live_bytes >= 4 << 20
    assert not total.is_realized
    assert total.realize().is_realized
    assert counters.live_bytes < 1 << 12


def test_a_long_chain_is_built_walked_and_dropped_without_recursion():
    x = qm.asarray([0])
    for _ in range(100_000):
        x = x + 1
    assert qm._core._interpret(x).item() == 100_000
    del x


def test_threads_share_pending_tensors():
    def work(k):
        return [(x + k).tolist() if k % 2 else (x.numpy() + k).tolist() for x in pending]

    pending = [qm.asarray(numbered(64)) for _ in range(200)]
    for x in pending:
        x[:32] += 100
    expected = numbered(64) + 100 * (np.arange(64) < 32)
    with ThreadPoolExecutor(4) as pool:
        for k, results in enumerate(pool.map(work, range(4))):
            assert results == [(expected + k).tolist()] * len(pending)
