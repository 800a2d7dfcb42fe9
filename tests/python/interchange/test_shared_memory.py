"""A result is of the values that its inputs had when it was written."""

import array as arrays
import copy
import ctypes
import pickle

import numpy as np
import pytest
from support import Counters, assert_matches, numbered

import quorem as qm

SHARERS = {
    "dlpack": lambda array: (array, qm.from_dlpack(array)),
    "strided": lambda array: (array[::-1, ::2], qm.from_dlpack(array[::-1, ::2])),
    "buffer": lambda array: (array, qm.asarray(memoryview(array), copy=False)),
    "view made read-only": lambda array: (array, qm.asarray(array[:], copy=False)),
}
RESULTS = [
    "x + x",
    "x.sum(axis=0)",
    "x[1]",
    "x[:]",
    "x.T",
    "x[[2, 0]]",
    "x.reshape(x.shape)",
    "+x",
    "xp.concat([x])",
    "xp.asarray(x, copy=True)",
    "xp.astype(x, 'float32')",
    "x.copy()",
    "copy.copy(x)",
    "copy.deepcopy(x)",
    "xp.from_dlpack(x, copy=True)",
    "pickle.loads(pickle.dumps(x))",
    "next(iter(x))",
]


class Borrower:
    """Asks for the memory as a library does that may ignore the read-only flag."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **keywords):
        return self.tensor.__dlpack__(**keywords)


def assigned(x):
    y = qm.zeros(x.shape)
    y[...] = x
    return y


@pytest.mark.parametrize("rows", [3, 20_011])
@pytest.mark.parametrize("share", SHARERS)
def test_results_do_not_follow_a_shared_array(share, rows):
    memory = numbered(rows, 7) % 64
    array, x = SHARERS[share](memory)
    before = array.copy()
    scope = {"copy": copy, "pickle": pickle}
    pending = {text: eval(text, {**scope, "xp": qm, "x": x}) for text in RESULTS}
    same = [x.contiguous(), qm.Tensor(x), qm.jit(lambda y: y)(x), qm.jit(lambda: x)(), assigned(x)]
    gradient, pullback = qm.grad(lambda y: (y * y).sum() / 2)(x), qm.vjp(lambda w: w * x, x * 0)[1]
    memory += 100
    for text, result in pending.items():
        assert_matches(result, eval(text, {**scope, "xp": np, "x": before}), text)
    for result in (*same, gradient, pullback(qm.ones(x.shape))[0]):
        assert_matches(result, before)
    for _ in range(2):
        memory += 1
        for now in (x, x + 0, qm.jit(lambda y: y + 0)(x)):
            assert_matches(now, array)


def test_a_jitted_call_reads_shared_memory_in_place():
    array, traces = numbered(300, 301) % 7, []
    x = qm.from_dlpack(array)
    as_argument, as_captured = qm.jit(qm.sum), qm.jit(lambda: traces.append(0) or x.sum())
    as_captured()
    counters = Counters()
    for _ in range(3):
        array += 1
        assert as_argument(x).item() == as_captured().item() == array.sum()
    assert counters.peak_bytes < array.nbytes / 10
    assert len(traces) == 1


def test_parts_of_a_large_shared_array_cost_their_own_size():
    array = numbered(1000, 301) % 11
    x = qm.from_dlpack(array)
    counters = Counters()
    parts = [x[5], x[:, 7], x[[3, 9]], x.sum(), qm.from_dlpack(array[:, 2]) * 1]
    assert counters.peak_bytes < array.nbytes / 10
    assert [part.sum().item() for part in parts] == [
        part.sum() for part in (array[5], array[:, 7], array[[3, 9]], array, array[:, 2])
    ]
    uses = [x + k for k in range(10)]
    assert counters.peak_bytes < 1.1 * array.nbytes
    assert_matches(uses[9], array + 9)


@pytest.mark.parametrize(
    "make", [qm.asarray, lambda array: qm.asarray(array.ravel()).reshape(2, 3)]
)
def test_a_write_to_lent_memory_changes_that_tensor_alone(make):
    x = make(numbered(2, 3))
    others = [x.copy(), x + 0, x.reshape(-1).realize().reshape(2, 3)]
    lent = np.from_dlpack(Borrower(x))
    others += [x.copy(), x + 0, qm.jit(lambda y: y)(x)]
    ctypes.memset(lent.ctypes.data, 0, 4)  # As PyTorch's in-place ops do.
    assert x.tolist() == [[0, 2, 3], [4, 5, 6]]
    for other in others:
        assert_matches(other, numbered(2, 3))


def test_a_loan_to_numpy_costs_no_snapshot():
    x = qm.asarray(numbered(1000))
    counters = Counters()
    lent, pending = np.from_dlpack(x), x + 1
    assert (counters.peak_bytes, lent[0], pending.shape) == (0, 1, (1000,))


def test_any_buffer_may_be_shared():
    for buffer, dtype in (arrays.array("d", [1, 2]), qm.float64), (bytearray(b"\1\2"), qm.uint8):
        x = qm.asarray(buffer, copy=False)
        buffer[1] = 7
        assert (x.dtype, x.tolist()) == (dtype, [1, 7])
    with pytest.raises(ValueError, match="an array or a buffer, not list"):
        qm.asarray([1], copy=False)
