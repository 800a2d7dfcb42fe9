"""Cumulative sums, products and extremes, and scatter_add."""

import numpy as np
import pytest
from support import Batch, assert_matches, normal, numbered

import quorem as qm

pytestmark = pytest.mark.usefixtures("device")


def integers(*shape, low=-9, high=10, dtype=np.int32):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def test_scans_along_every_axis():
    texts = [
        "xp.cumsum(x)",
        "xp.cumsum(x, 0)",
        "xp.cumulative_sum(x, axis=1, include_initial=True)",
        "xp.cumsum(x.T[::-1], 1)",
        "xp.cumsum(xp.broadcast_to(x[0, :, :1], (67, 9)), 0)",
        "xp.cumsum(x.sum(1), -1) * 2",
        "xp.cumsum(x[:, :1], 1)",
        "xp.cumulative_prod(x[:, :0], axis=1, include_initial=True)",
    ]
    with Batch() as batch:
        for text in texts:
            batch.same(text, x=integers(3, 67, 37, dtype=np.float32))


def test_running_extremes():
    x = normal(3, 1100)
    x[1, 500], x[2, :3] = np.nan, -np.inf
    arrays = x, x.T, x.astype(np.float16), integers(5, 67, dtype=np.int8), x < -2, x[:, :0]
    with Batch() as batch:
        for array in arrays:
            for ours, theirs in ((qm.cumulative_max, np.maximum), (qm.cumulative_min, np.minimum)):
                batch.expect(array.dtype, ours(array, 1), theirs.accumulate(array, 1))


def test_the_gradient_of_a_running_extreme_goes_to_the_latest_tie():
    gradient = qm.grad(lambda x: qm.cumulative_max(x).sum())(qm.asarray([1.0, 0, 1, 0, 0, 2]))
    assert gradient.tolist() == [2, 0, 3, 0, 0, 1]


def test_scans_widen_as_sum_does():
    texts = [
        "xp.cumsum(i > 0)",
        "xp.cumsum(i.astype('uint8'))",
        "xp.cumprod(i | 1)",
        "xp.cumsum(i * 13, dtype=xp.int8)",
        "xp.cumsum(i > 5, dtype=xp.bool)",
        "xp.cumprod(2.0 ** i.astype('float64'))",
        "xp.cumsum(i[0])",
    ]
    with Batch() as batch:
        for text in texts:
            batch.same(text, i=integers(97, dtype=np.int8))
        halves = qm.ones(3000, qm.float16).cumsum()
        batch.expect("half", halves, np.arange(1, 3001).astype(np.float16))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_pass_through_a_sum(dtype):
    x = np.array([[-0.0, -0.0, 1, np.inf, 2], [1, np.inf, -np.inf, 3, 4]], dtype)
    found = qm.cumsum(x, 1).numpy()
    with np.errstate(invalid="ignore"):
        assert_matches(found, np.cumsum(x, 1))
    assert np.signbit(found[0, :2]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_sum_stays_accurate(dtype, device):
    x = np.full(300_007, 0.1, dtype)
    exact = (np.arange(1, x.size + 1) * np.longdouble(x[0])).astype(dtype)
    assert_matches(qm.cumsum(x), exact, ulps=1 if device == "cpu" else 16)


def added(x, indices, values, axis):
    shape = list(x.shape)
    shape[axis] = np.broadcast_shapes(indices.shape, np.shape(values))[axis]
    cells = list(np.indices(shape))
    cells[axis] = np.broadcast_to(indices, shape)
    result = x.copy()
    np.add.at(result, tuple(cells), values)
    return result


@pytest.mark.parametrize(
    ("shape", "index_shape", "value_shape", "axis", "dtype"),
    [
        ((5,), (11,), (), 0, np.int8),
        ((1, 3), (1, 1), (3,), 0, np.float16),
        ((7, 301), (131, 1), (131, 301), 0, np.float32),
        ((3, 7, 5), (3, 67, 5), (67, 1), 1, np.int64),
        ((4, 9), (1, 200), (4, 200), -1, np.float64),
        ((13, 2), (5003, 1), (5003, 2), 0, np.float32),
    ],
)
def test_scatter_add(shape, index_shape, value_shape, axis, dtype):
    x, values = numbered(*shape, dtype=dtype), integers(*value_shape, dtype=dtype)
    indices = integers(*index_shape, low=-shape[axis], high=shape[axis])
    with Batch() as batch:
        found = qm.scatter_add(x, indices, qm.asarray(values), axis)
        batch.expect("sum", found, added(x, indices, values, axis))


def test_many_equal_indices_sum_accurately():
    count = 200_003
    found = qm.scatter_add(qm.zeros(3), np.ones(count, np.int64), np.full(count, 0.1, np.float32))
    assert_matches(found, np.float32([0, count * 0.1, 0]), tolerance=2e-5)


@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63)])
def test_a_scatter_out_of_range_raises_and_leaves_its_operand(index):
    x = qm.asarray(normal(3))
    with pytest.raises(IndexError, match=f"index {index} is out of range"):
        qm.scatter_add(x, np.array([0, index]), 1).numpy()
    assert_matches(x, normal(3))


def test_one_compilation_serves_every_length():
    n, m = qm.Dim("n", 0, 200), qm.Dim("m", 0, 70)

    def both(x, indices):
        return qm.cumsum(x, 0), qm.scatter_add(x, indices[:, None], x[:1].sum(0), 0)

    function = qm.jit(both, shapes=[(n, 3), (m,)])
    for size, count in [(0, 0), (1, 70), (33, 0), (200, 5)]:
        x, indices = integers(size, 3), integers(count, low=-size, high=size)
        sums, scattered = function(x, indices)
        assert_matches(sums, np.cumsum(x, 0))
        assert_matches(scattered, added(x, indices[:, None], x[:1].sum(0), 0))
    with pytest.raises(IndexError, match="of size 0"):
        function(integers(0, 3), np.int32([0]))
