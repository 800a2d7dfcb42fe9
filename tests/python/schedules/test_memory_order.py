"""The schedules that only arrays larger than the caches reach."""

import numpy as np
import pytest
from support import Counters, assert_matches, numbered

import quorem as qm


def whole(*shape):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(np.float32)


def source(result):
    return "".join(kernel.source for kernel in qm.plan(result).kernels)


@pytest.mark.parametrize(
    ("shape", "order", "dtype"),
    [
        ((1040, 2053), (1, 0), np.float32),
        ((1031, 2053), (1, 0), np.float32),
        ((37, 80, 731), (0, 2, 1), np.float32),
        ((3, 211, 17, 67), (0, 2, 1, 3), np.float32),
        ((3, 17, 211, 67), (0, 2, 1, 3), np.float32),
        ((1699, 1985), (1, 0), np.float32),
        ((100_003, 37), (1, 0), np.int32),
        ((1031, 3, 401), (2, 1, 0), np.float64),
        ((2, 4099, 1031), (0, 2, 1), np.uint8),
    ],
)
def test_large_permutations(shape, order, dtype):
    x = numbered(*shape, dtype=dtype)
    assert_matches(qm.asarray(x).permute(order), x.transpose(order))
    assert_matches(qm.asarray(x).permute(order) + 1, x.transpose(order) + 1)


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "transposed"),
    [(301, 1100, 203, True), (29, 2500, 67, True), (4099, 257, 7, False), (5, 1031, 1033, False)],
)
def test_products_of_large_factors(rows, depth, columns, transposed):
    left = whole(depth, rows).T if transposed else whole(rows, depth)
    right = whole(depth, columns)
    held = qm.asarray(left.T).T if transposed else qm.asarray(left)
    assert_matches(held @ qm.asarray(right), left @ right)


@pytest.mark.parametrize("function", [qm.negative, qm.matrix_transpose, qm.nn.softmax])
def test_only_large_arrays_are_fetched_ahead(function):
    def fetches(rows):
        return "prefetch" in source(function(qm.asarray(np.zeros((rows, 1031), np.float32))))

    assert (fetches(17), fetches(4099)) == (False, True)


def test_rectangles_serve_every_value_of_a_dim():
    function = qm.jit(lambda x, n: x[:n].T + 1, shapes=[None, qm.Dim("n", 0, 2111)])
    x = numbered(2111, 1031)
    for rows in (0, 1, 527, 529, 2111):
        assert_matches(function(qm.asarray(x), rows), x[:rows].T + 1)


def test_a_large_plan_is_compiled_in_parts():
    arrays = [numbered(size) for size in range(1, 52)]
    tensors = [qm.asarray(x).realize() for x in arrays + arrays]
    counters = Counters()
    results = qm.jit(lambda xs: [x * x - 77 for x in xs])(tensors)
    assert counters.compilations == 1
    for result, x in zip(results, arrays + arrays, strict=True):
        assert_matches(result, x * x - 77)
