import gc
import re
import sys
from collections import deque

import numpy as np
import pytest
from support import DTYPES, assert_matches, numbered, run_python

import quorem as qm


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_arrays_go_in_and_out(dtype, shape):
    array = numbered(*shape, dtype=dtype)
    x = qm.asarray(array)
    assert (x.shape, x.ndim, x.size, x.device) == (shape, len(shape), array.size, "cpu")
    assert (x.dtype.name, x.dtype.itemsize) == (dtype.name, dtype.itemsize)
    assert_matches(x.numpy(), array)
    assert x.tolist() == array.tolist()


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        (0.1, None, np.float32(0.1)),
        ([[1, 2.5]], None, np.float32([[1, 2.5]])),
        (range(3), None, np.int64([0, 1, 2])),
        ((True, False), None, np.array([True, False])),
        ([], None, np.float32([])),
        ([0.1], qm.float64, np.float64([0.1])),
        ([2**64 - 1, 1], qm.uint64, np.uint64([2**64 - 1, 1])),
        ([2**53 + 1], int, np.int64([2**53 + 1])),
        ([np.float64(0.1)], None, np.float64([0.1])),
        ([qm.asarray(np.int8(1))] * 2, None, np.int8([1, 1])),
        (np.float64([1e9, np.nan, -1.5]), "int8", np.int8([127, 0, -1])),
        (np.int64([257]), np.uint8, np.uint8([1])),
    ],
    ids=lambda _: "",
)
def test_default_and_requested_dtypes(data, dtype, expected):
    assert_matches(qm.asarray(data, dtype=dtype), expected)
    assert_matches(qm.Tensor(data, dtype=dtype), expected)


AWKWARD_ARRAYS = {
    "row-major": [
        numbered(3, 4).T,
        numbered(3, 4)[::-1, ::2],
        np.broadcast_to(numbered(2), (3, 2)),
    ],
    "aligned": [np.frombuffer(b"\0" + numbered(3).tobytes(), np.float32, offset=1)],
    "byte order": [numbered(3, dtype=">f4" if sys.byteorder == "little" else "<f4")],
}


@pytest.mark.parametrize("obstacle", AWKWARD_ARRAYS)
def test_awkward_arrays_are_copied_but_not_shared(obstacle):
    for array in AWKWARD_ARRAYS[obstacle]:
        assert qm.asarray(array).tolist() == array.tolist()
        with pytest.raises(ValueError, match=obstacle):
            qm.asarray(array, copy=False)


def arrays_that_users_hold(folder):
    records = np.zeros(5, [("flag", "u1"), ("value", ">f8"), ("count", "<i2")])
    records["value"], records["count"] = numbered(5) / 7, -numbered(5)
    np.save(folder / "saved.npy", np.asfortranarray(numbered(3, 5, dtype=">i4")))
    swapped = numbered(2, 3, 5, dtype=">u2")
    return {
        "a field of packed records": records["value"],
        "another": records["count"][::-2],
        "mapped read-only": np.load(folder / "saved.npy", mmap_mode="r"),
        "swapped, flipped and permuted": swapped[:, ::-1].transpose(2, 0, 1),
        "swapped, 0-d": np.array(258, ">i8"),
        "swapped and unaligned": np.frombuffer(b"\0" + swapped.tobytes(), ">u2", offset=1),
        "windows": np.lib.stride_tricks.sliding_window_view(numbered(7), 3),
        "a real part": (numbered(3) * (2 + 1j)).real,
        "a column of one": numbered(1, 5)[:, 2],
        "a matrix": numbered(2, 3).view(np.matrix).T,
        "masked nowhere": np.ma.array(numbered(3), mask=False),
        "bools of any byte": np.uint8([0, 255, 2, 1]).view(bool),
        "C's long long": numbered(3, dtype=np.longlong),
    }


def test_arrays_that_users_hold_are_read_right(tmp_path, device):
    for label, array in arrays_that_users_hold(tmp_path).items():
        x = qm.asarray(array)
        assert (x.dtype.name, x.tolist()) == (array.dtype.name, array.tolist()), label


def test_masked_values_are_not_taken_for_data():
    with pytest.raises(ValueError, match="filled"):
        qm.asarray(np.ma.array([1.0, 2.0], mask=[False, True]))


def test_numpy_asks_for_a_copy_or_for_none():
    x = qm.asarray(numbered(3))
    assert np.shares_memory(np.asarray(x, copy=False), x.numpy())
    assert not np.shares_memory(np.asarray(x, copy=True), x.numpy())
    assert_matches(np.asarray(x, np.int8), np.int8([1, 2, 3]))
    for refused in x.to_device("vulkan"), qm.quantize(qm.ones(32), "Q8_0"):
        with pytest.raises(ValueError, match="copy=False"):
            np.asarray(refused, copy=False)


def test_asarray_copies():
    array = numbered(3)
    x = qm.asarray(array)
    array[0] = 9
    assert x.tolist() == [1, 2, 3]


def test_shared_memory_is_read_only_and_outlives_its_maker():
    array = numbered(1000)
    x = qm.asarray(array, copy=False)
    assert np.shares_memory(x.numpy(), array)
    assert not array.flags.writeable
    del array
    out = (x + 1).numpy()
    del x
    gc.collect()
    assert_matches(out, numbered(1000) + 1)
    with pytest.raises(ValueError, match="WRITEABLE"):
        out.flags.writeable = True
    assert np.array(qm.asarray(out)).flags.writeable


def test_bfloat16_without_ml_dtypes():
    """In a process of its own, since the dtype's hash depends on that package, and is cached."""
    code = """
import sys
sys.modules["ml_dtypes"] = None
import quorem as qm
x = qm.asarray([1.5, 257], dtype=qm.bfloat16)
print(x.tolist())
x.numpy()"""
    run = run_python("-c", code)
    assert run.stdout == "[1.5, 256.0]\n"
    assert re.search("DTypeError: .*install ml_dtypes", run.stderr)


def test_numpys_functions_read_tensors():
    array = numbered(2, 3)
    x = qm.asarray(array)
    assert_matches(np.sum(x), array.sum())
    assert_matches(np.mean(a=x, axis=0), array.mean(0))
    assert_matches(np.concatenate([x, array]), np.tile(array, (2, 1)))
    assert_matches(np.sqrt(x), np.sqrt(array))


def test_python_numbers():
    assert [value in qm.asarray(numbered(2, 3)) for value in (5, 7)] == [True, False]
    x = qm.asarray([[2.75]])
    assert (x.item(), float(x), int(x), bool(x), f"{x:.1f}") == (2.75, 2.75, 2, True, "2.8")
    assert (round(x), round(x, 1), type(round(x))) == (3, 2.8, int)
    assert type(int(qm.asarray(True))) is int
    assert "abc"[qm.asarray(1)] == "b"


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (qm.asarray(True), "Tensor(True, shape=(), dtype=bool)"),
        (qm.zeros((2, 0)), "Tensor([], shape=(2, 0), dtype=float32)"),
        (
            qm.asarray([0.1, -np.inf, np.nan, 2], dtype=qm.float16),
            "Tensor([ 0.1, -inf,  nan,  2.0], shape=(4,), dtype=float16)",
        ),
        (
            qm.asarray([[1, -20], [3, 4]]),
            "Tensor([[  1, -20],\n        [  3,   4]], shape=(2, 2), dtype=int64)",
        ),
        (
            qm.arange(2000),
            "Tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=(2000,), dtype=int64)",
        ),
        (
            qm.arange(10**12) % 7,
            "Tensor([0, 1, 2, ..., 5, 6, 0], shape=(1000000000000,), dtype=int64)",
        ),
    ],
    ids=["0-d", "empty", "half", "matrix", "long", "too large to hold"],
)
def test_repr(tensor, text):
    assert repr(tensor) == text


def test_equal_dtypes_hash_alike():
    for theirs in [*DTYPES, np.dtype(np.longlong)]:
        ours = qm.DType(theirs)
        assert ours in {theirs}
        assert theirs in {ours}
    assert qm.int32 != np.dtype(np.int32).newbyteorder()


def test_masked_values_are_refused_wherever_they_lie():
    holed = np.ma.array([1.5, 2.5, 4.0], mask=[False, True, False])

    class Variable:
        def __array__(self, dtype=None, copy=None):
            return holed

    for given in ([holed], ([[0, 1, 2]], [holed]), [1.0, np.ma.masked], deque([holed]), Variable()):
        with pytest.raises(ValueError, match="a tensor has no mask"):
            qm.asarray(given)
    with pytest.raises(ValueError, match="a tensor has no mask"):
        qm.add(qm.ones(3), [holed])
    with pytest.raises(ValueError, match="a tensor has no mask"):
        qm.from_dlpack(holed)
    assert qm.asarray([np.ma.array([1, 2], mask=False)]).tolist() == [[1, 2]]
