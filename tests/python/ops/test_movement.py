import itertools

import numpy as np
import pytest
from support import DTYPES, Batch, numbered

import quorem as qm
from quorem import _core

pytestmark = pytest.mark.usefixtures("device")


def test_functions():
    texts = [
        "xp.reshape(x, (5, -1))",
        "xp.permute_dims(x, (2, 0, -2))",
        "x.T",
        "x.mT",
        "x.transpose(1, 2, 0)",
        "xp.matrix_transpose(x)",
        "xp.moveaxis(x, 0, -1)",
        "xp.moveaxis(x, (0, 2), (1, 0))",
        "xp.expand_dims(x, -2)",
        "xp.squeeze(x[:1, :, 2:3])",
        "xp.squeeze(x[:1, :, 2:3], axis=-1)",
        "xp.flip(x)",
        "xp.flip(x, axis=(0, -1))",
        "xp.broadcast_to(x[:, :1], (2, 2, 4, 5))",
        "xp.broadcast_arrays(x[0, 0], x[:, :, :1])[1]",
        "xp.pad(x, 2)",
        "xp.pad(x, (1, 2), constant_values=-1.5)",
        "xp.pad(x[:0], ((1, 0), (0, 0), (0, 1)), constant_values=3)",
        "xp.roll(x, 7)",
        "xp.roll(x, (-1, 12), axis=(1, 2))",
        "xp.roll(x, 1, axis=(1, 1))",
        "xp.roll(x[:0], 1, axis=0)",
        "xp.tile(x, (2, 1, 3, 2))",
        "xp.tile(x, (0,))",
        "xp.repeat(x, 2)",
        "xp.repeat(x, 3, axis=1)",
        "xp.concat([x, x[:, :0], x[:, ::-2]], axis=1)",
        "xp.concat([x, x.T], axis=None)",
        "xp.stack([x, -x, x], axis=-1)",
        "xp.stack([x[0, 0, 0], x[1, 1, 1]])",
        "xp.unstack(x, axis=1)[2]",
        "xp.tril(x)",
        "xp.triu(x, k=-1)",
    ]
    with Batch() as batch:
        for text in texts:
            batch.same(text, x=numbered(2, 3, 5))


def test_methods():
    array = numbered(2, 3, 5)
    x = qm.asarray(array)
    with Batch() as batch:
        batch.expect("two axes swap", x.transpose(0, -1), array.swapaxes(0, -1))
        batch.expect("a pair permutes", x[0].transpose((0, 1)), array[0])
        batch.expect("permute", x.permute(1, 2, 0), array.transpose(1, 2, 0))
        batch.expect("expand", x[:1].expand(4, 2, -1, 5), np.broadcast_to(array[0], (4, 2, 3, 5)))
        batch.expect("flip", x.flip(0, 1), array[::-1, ::-1])
        batch.expect("shrink", x.shrink([(1, 2), (0, 3), (2, 4)]), array[1:, :, 2:4])
        batch.expect("pad", x[0, 0].pad([(1, 0)], value=9), np.float32([9, 1, 2, 3, 4, 5]))
        batch.expect("contiguous", x.T.contiguous()[1], array.T[1])


def test_every_dtype_moves():
    with Batch() as batch:
        for dtype in DTYPES:
            x = (numbered(19, 35, dtype=np.int64) % 13).astype(dtype)
            batch.same("xp.pad(x.T[::-1], ((1, 0), (2, 1)), constant_values=1)", x=x)


@pytest.mark.parametrize("size", [0, 1, 5])
def test_every_slice_reads_and_writes_what_numpy_does(size):
    array = numbered(size)
    edges = [None, -(2**70), -6, -5, -2, -1, 0, 1, 4, 5, 6, 2**70]
    for key in itertools.starmap(
        slice, itertools.product(edges, edges, [1, 2, 3, -1, -2, -(2**70)])
    ):
        x, written = qm.asarray(array), array.copy()
        assert _core._interpret(x[key]).tolist() == array[key].tolist(), key
        x[key] = written[key] = -numbered(len(array[key]))
        assert _core._interpret(x).tolist() == written.tolist(), key


def test_subscripts():
    keys = ["1", "-1, 2", "..., 0", "None, 1, ..., None, ::-2", "()", "1, 2, 3, 4", "np.int8(1)"]
    keys += ["i", ":, i", "i, j", "i, :, j", ":, i, j", "0, :, i", ":, 0, i", "i, None, j"]
    keys += [":, i, ..., j, :", "::-1, [2, 0], 1:", "[]", "i[0, 0]", "..., j.astype('uint8')"]
    indices = {"i": np.array([[1], [-2]]), "j": np.array([2, 0, 1], np.int32)}
    with Batch() as batch:
        for key in keys:
            batch.same(f"x[{key}]", x=numbered(2, 3, 4, 5), **indices)


def test_gathers():
    texts = [
        "xp.take(x, i)",
        "xp.take(x, i, axis=0)",
        "xp.take(x.T, i[0, 1], axis=1)",
        "xp.take(x, i[:0], axis=1)",
        "xp.take_along_axis(x, i[:1], axis=1)",
        "xp.take_along_axis(x[:, :1], i, axis=0)",
    ]
    with Batch() as batch:
        for text in texts:
            batch.same(text, x=numbered(3, 7), i=np.array([[2, -3, 0], [-1, 1, 1]]))


@pytest.mark.parametrize(
    "index", [np.int64(3), np.int64(-4), np.int64(2**62), np.int64(-(2**63)), np.uint64(2**64 - 1)]
)
def test_a_gather_out_of_range_raises_when_read(index):
    x = qm.asarray(numbered(3, 3))
    indices = np.array([0, index], index.dtype)
    for lazy in (x[indices], x[np.array([0, 0]), indices], qm.take(x, indices, axis=1).sum()):
        with pytest.raises(IndexError):
            _core._interpret(lazy)
        with pytest.raises(IndexError):
            lazy.numpy()
    assert x.tolist() == numbered(3, 3).tolist()


def test_creation():
    texts = [
        "xp.zeros((2, 3), dtype=xp.float32)",
        "xp.ones(4, dtype=xp.bool)",
        "xp.full((), 7)",
        "xp.full((2, 0), 1.5, dtype=xp.float16)",
        "xp.full_like(x, 2.5)",
        "xp.zeros_like(x, dtype=xp.uint8)",
        "xp.ones_like(x)",
        "xp.arange(5)",
        "xp.arange(3, 20, 4, dtype=xp.int8)",
        "xp.arange(10, -3, -3)",
        "xp.arange(5, 2)",
        "xp.arange(2**62, 2**62 + 3)",
        "xp.arange(1, 3, 0.25, dtype=xp.float64)",
        "xp.arange(4, dtype=xp.float32)",
        "xp.eye(3, dtype=xp.float32)",
        "xp.eye(2, 5, k=2, dtype=xp.int32)",
    ]
    with Batch() as batch:
        for text in texts:
            batch.same(text, x=numbered(3))
    assert {x.dtype for x in (qm.zeros(1), qm.full(1, 0.5), qm.arange(2.0), qm.eye(1))} == {
        qm.float32
    }


def test_iteration():
    x = qm.asarray(numbered(3, 2))
    assert len(x) == 3
    assert [row.tolist() for row in x] == numbered(3, 2).tolist()
    with pytest.raises(TypeError, match="no length"):
        iter(x[0, 0])
