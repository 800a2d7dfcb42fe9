"""Numbers and integers that meet a half tensor, against the same operation in float32."""

import ml_dtypes
import numpy as np
import pytest
from support import Batch, assert_matches, floor_divide

import quorem as qm

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16]),
]

VALUES = [0, 2.0**-12, -0.37, 1, 3, 256, 2048, -41000, 60000, np.inf, 7.5]


def test_arithmetic_rounds_only_its_result(dtype):
    x = np.array(VALUES, dtype)
    wide = x.astype(np.float32)
    exact = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "maximum"]
    with Batch() as batch:
        for number in (70001, 3e-9, 257):
            for name in [*exact, "hypot", "atan2", "logaddexp"]:
                ours, ulps = getattr(qm, name), int(name not in exact)
                theirs = floor_divide if name == "floor_divide" else getattr(np, name)
                after, before = theirs(wide, np.float32(number)), theirs(np.float32(number), wide)
                batch.expect((name, number), ours(x, number), after.astype(dtype), ulps=ulps)
                batch.expect((number, name), ours(number, x), before.astype(dtype), ulps=ulps)
        batch.expect("pow", 1e6 ** qm.asarray(x[:3]), (1e6 ** wide[:3]).astype(dtype), ulps=1)


def test_counts_meet_it_at_float32_too(dtype):
    x = np.array([3000, -17, 0.5], dtype)
    wide = x.astype(np.float32)
    counts = np.array([90001, 257, 2049])
    with Batch() as batch:
        batch.expect("divide", qm.asarray(x) / qm.asarray(counts), (wide / counts).astype(dtype))
        batch.expect("let", qm.let("y[i] = x[i] / 90001", x=x), (wide / 90001).astype(dtype))
        small = np.array([0.25, -0.5, 2**-9], dtype)
        dot = (small.astype(np.float32) @ counts).astype(dtype)
        batch.expect("matmul", qm.matmul(small, counts), dot)
        batch.expect("einsum", qm.einsum("i,i", small, counts), dot)
        big = np.array([60000, 1], dtype)
        edge = np.diff(big.astype(np.float32), prepend=70001).astype(dtype)
        batch.expect("diff", qm.diff(big, prepend=70001), edge)
        added = (big.astype(np.float32) - [70001, 0]).astype(dtype)
        batch.expect("scatter_add", qm.scatter_add(big, [0], -70001), added)
    share = qm.jit(lambda x, y: x / y.shape[0], shapes=[(3,), (qm.Dim("n", 1, 10**5),)])
    assert_matches(share(x, np.zeros(70001, bool)), (wide / 70001).astype(dtype))


def test_in_place_operators_and_gradients(dtype):
    x = qm.asarray(np.array([512, -96], dtype))
    x /= 2**17
    assert_matches(x, np.array([2**-8, -96 / 2**17], dtype))
    slope = qm.grad(lambda t: (t / 2**17).sum())(x)
    assert_matches(slope, np.full(2, 2**-17, dtype))


def test_comparisons_see_numbers_that_the_dtype_cannot_hold(dtype):
    x = np.array(VALUES, dtype)
    wide = x.astype(np.float32)
    tiny = float(ml_dtypes.finfo(np.float16).smallest_subnormal) / 8
    with Batch() as batch:
        for number in (70001, 2049, 257, tiny):
            for name in ("equal", "less", "greater_equal"):
                batch.expect(name, getattr(qm, name)(x, number), getattr(np, name)(wide, number))
            batch.expect("isin", qm.isin(x, number), wide == number)
        batch.expect("isclose", qm.isclose(x, 70001), np.zeros(x.size, bool))
        batch.expect("searchsorted", qm.searchsorted(x[3:7], 2049), np.int64(4))
        batch.expect("nextafter", qm.nextafter(x[5:6], 257), np.nextafter(x[5:6], x[6:7]))
        batch.expect("a fraction", qm.asarray(x) == -0.37, np.arange(x.size) == 2)
