"""Index maps and plans, and what they show about copies and kernels."""

import numpy as np
import pytest
from support import Counters, assert_matches, normal, numbered

import quorem as qm


def test_a_reshape_and_back_is_the_plain_address_and_runs_nothing():
    x = qm.Tensor.arange(24).reshape(2, 3, 4).realize()
    assert str(qm.index_map(x).index) == "12*i0 + 4*i1 + i2"
    back = x.reshape(2, 12).reshape(2, 3, 4)
    assert str(qm.index_map(back).index) == "12*i0 + 4*i1 + i2"
    assert qm.plan(back).kernels == []
    counters = Counters()
    assert np.shares_memory(back.numpy(), x.numpy())
    assert counters.kernel_launches == 0
    assert x.permute(1, 0, 2).reshape(3, 8).tolist() == [
        [0, 1, 2, 3, 12, 13, 14, 15],
        [4, 5, 6, 7, 16, 17, 18, 19],
        [8, 9, 10, 11, 20, 21, 22, 23],
    ]


def test_an_index_map_is_python_that_finds_each_cell():
    array = numbered(4, 6)
    view = qm.asarray(array).T.pad([(1, 0), (0, 2)]).reshape(2, 21)[:, ::-2]
    expected = np.pad(array.T, [(1, 0), (0, 2)]).reshape(2, 21)[:, ::-2]
    counters = Counters()
    found = qm.index_map(view)
    assert (found.shape, found.source_shape) == ((2, 11), (4, 6))
    for (i0, i1), value in np.ndenumerate(expected):
        cell = {"i0": i0, "i1": i1}
        assert eval(str(found.valid), cell) == (value != 0)
        if value == 0:
            assert found.at(i0, i1) is None
        else:
            assert array[found.at(i0, i1)] == array.flat[eval(str(found.index), cell)] == value
    assert (counters.kernel_launches, counters.compilations, counters.peak_bytes) == (0, 0, 0)
    with pytest.raises(IndexError):
        found.at(2, 0)


def test_the_source_is_the_nearest_that_is_not_a_view_unless_given():
    computed = qm.asarray(numbered(6)) + 1
    matrix = computed.reshape(2, 3)
    assert qm.index_map(matrix.T).at(2, 1) == (5,)
    assert qm.index_map(matrix.T, source=matrix).at(2, 1) == (1, 2)


def test_an_index_map_over_a_dim():
    found = qm.index_map(qm.ones((qm.Dim("n", 1, 9), 4)).contiguous().flip(0))
    assert eval(str(found.index), {"n": 5, "i0": 1, "i1": 2}) == 14
    assert found.at(1, 2, n=5) == (3, 2)


def test_a_plan_compiles_and_runs_nothing():
    y = qm.exp(qm.asarray(numbered(3, 41)))
    counters = Counters()
    (kernel,) = qm.plan(y).kernels
    assert kernel.name in kernel.source
    assert (counters.kernel_launches, counters.compilations, y.is_realized) == (0, 0, False)


def test_a_chain_of_movements_copies_nothing():
    x = qm.asarray(numbered(64, 96))
    counters = Counters()
    view = qm.roll(x.T.reshape(48, 128), 5, axis=1).flip(0).pad(3)[::2].expand(2, -1, -1)
    assert counters.peak_bytes == 0
    plan = qm.plan(view)
    assert (len(plan.kernels), plan.temporary_bytes) == (1, 0)
    expected = np.pad(np.roll(numbered(64, 96).T.reshape(48, 128), 5, axis=1)[::-1], 3)[::2]
    assert_matches(view, np.stack([expected, expected]))


def test_splitting_into_heads_before_a_matmul_adds_no_kernel():
    query, key = normal(2, 40, 48), normal(2, 40, 48, seed=1)

    def heads(x):
        return x.reshape(2, 40, 3, 16).transpose((0, 2, 1, 3))

    split_here = heads(qm.asarray(query)) @ heads(qm.asarray(key)).mT
    split_before = qm.asarray(heads(query)) @ qm.asarray(heads(key).mT)
    assert len(qm.plan(split_here).kernels) == len(qm.plan(split_before).kernels)
    assert_matches(split_here, heads(query) @ heads(key).mT, tolerance=2e-6)


def shifted_windows(x):
    return qm.roll(x, (-3, -3), axis=(1, 2)).reshape(8, 8, 7, 8, 7, 96).permute(0, 1, 3, 2, 4, 5)


def rope(x, cos, sin):
    x = x.transpose(1, 2)
    return x * cos + qm.concat([-x[..., 32:], x[..., :32]], axis=-1) * sin


def blur(x):
    return sum(x.pad(1)[i : i + 2048, j : j + 2048] for i in range(3) for j in range(3)) / 9


def pad_flip_add(x):
    padded = x.pad([(2, 2), (3, 5)])
    return padded + padded.flip(1)


ONE_KERNEL = {
    "transpose": (lambda x: x.T, (2048, 2048)),
    "split_heads": (lambda x: x.reshape(8, 512, 12, 64).transpose(1, 2), (8, 512, 768)),
    "nchw_to_nhwc": (lambda x: x.permute(0, 2, 3, 1), (16, 64, 56, 56)),
    "patchify": (
        lambda x: x.reshape(16, 3, 14, 16, 14, 16).permute(0, 2, 4, 3, 5, 1).reshape(16, 196, 768),
        (16, 3, 224, 224),
    ),
    "pixel_shuffle": (
        lambda x: (
            x.reshape(4, 16, 2, 2, 128, 128).permute(0, 1, 4, 2, 5, 3).reshape(4, 16, 256, -1)
        ),
        (4, 64, 128, 128),
    ),
    "shifted_windows": (shifted_windows, (8, 56, 56, 96)),
    "pad_flip_add": (pad_flip_add, (2048, 2048)),
    "rope": (rope, (4, 512, 32, 64), (512, 64), (512, 64)),
    "blur": (blur, (2048, 2048)),
    "bias_gelu": (lambda x, bias: qm.nn.gelu(x + bias, "tanh"), (4096, 1024), (1024,)),
    "softmax": (qm.nn.softmax, (4096, 1024)),
    "layer_norm": (lambda x, *p: qm.nn.layer_norm(x, 1024, *p), (4096, 1024), (1024,), (1024,)),
    "column_sum": (lambda x: x.sum(axis=0), (4096, 4096)),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_a_workload_is_one_kernel(name):
    function, *shapes = ONE_KERNEL[name]
    inputs = [qm.asarray(np.zeros(shape, np.float32), copy=False) for shape in shapes]
    plan = qm.plan(function(*inputs))
    if name == "column_sum":  # A second may combine partial sums.
        assert len(plan.kernels) <= 2
        assert plan.temporary_bytes < inputs[0].size * 4 / 50
    else:
        assert (len(plan.kernels), plan.temporary_bytes) == (1, 0)
