import numpy as np
import pytest
from support import DTYPES, FLOATS, Batch, assert_matches, normal, numbered

import quorem as qm

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    """Small whole numbers, so that no order of summation rounds."""
    whole = np.random.default_rng(0).integers(0, 4, (5, 19))
    x = (whole if dtype.kind in "ub" else whole - 1).astype(dtype)
    wide = x.astype(np.float64) if dtype in FLOATS else x
    fractional = dtype if dtype in FLOATS else np.float32
    with Batch() as batch:
        for name in ("sum", "prod", "max", "min", "argmax", "argmin", "all", "any"):
            expected = getattr(np, name)(wide, axis=1)
            expected = expected.astype(dtype) if expected.dtype == np.float64 else expected
            batch.expect(name, getattr(qm, name)(x, axis=1), expected)
        for name in ("mean", "var", "std"):
            expected = getattr(np, name)(wide, axis=0).astype(fractional)
            batch.expect(name, getattr(qm, name)(x, axis=0), expected, ulps=4)
        batch.expect("matmul", qm.matmul(x, x.T), (wide @ wide.T).astype(dtype))


def test_axes_and_keepdims():
    x = np.random.default_rng(0).permutation(3 * 5 * 17).reshape(3, 5, 17).astype(np.float32)
    with Batch() as batch:
        for axis in (None, 0, -1, (0, 2), (2, 1), ()):
            batch.same(f"x.sum(axis={axis})", x=x)
            batch.same(f"xp.min(x, axis={axis}, keepdims=True)", x=x)
        for axis in (None, 1):
            batch.same(f"(x // 50).argmax(axis={axis})", x=x)
            batch.same(f"xp.argmin(x // 50, axis={axis}, keepdims=True)", x=x)
        batch.same("xp.var(x, axis=1, correction=1)", x=x, closeness={"ulps": 4})
        batch.same("xp.sum(x.astype(xp.int32), dtype=xp.int8)", x=x)
        batch.same("x[0, 0, 0].sum()", x=x)
        batch.same("x[0, 0, 0].argmax()", x=x)


def test_empty_axes():
    with Batch() as batch:
        for name in ("sum", "prod", "mean", "var", "all", "any"):
            batch.same(f"xp.{name}(x, axis=1)", x=numbered(2, 0))
        batch.same("xp.max(x, axis=0)", x=numbered(2, 0))


def test_nan_and_infinity_anywhere_in_a_long_row():
    x = np.tile(normal(67), (3, 67, 1))
    for layer, value in zip(x, (np.nan, np.inf, -np.inf), strict=True):
        np.fill_diagonal(layer, value)
    with Batch() as batch:
        for name in ("max", "min", "argmax", "argmin", "sum"):
            batch.same(f"xp.{name}(x, axis=1)", x=x)
            batch.same(f"xp.{name}(x, axis=2)", x=x)


def test_long_sums_stay_accurate():
    tenth = np.full(3_000_017, 0.1, np.float32)
    assert qm.sum(tenth).item() == pytest.approx(tenth.sum(dtype=np.float64), rel=1e-6)
    assert qm.ones(33_554_467).sum().item() == pytest.approx(33_554_467, rel=1e-6)
    columns = tenth[:3_000_000].reshape(-1, 3)
    assert_matches(qm.mean(columns, axis=0), tenth[:3], tolerance=1e-6)


def test_variance_far_from_zero():
    x = normal(1000) + np.float32(1e4)
    assert qm.var(x).item() == pytest.approx(x.astype(np.float64).var(), rel=1e-4)


def test_matmul_shapes():
    pairs = [((7,), (7,)), ((7,), (2, 7, 3)), ((2, 3, 7), (7,)), ((2, 1, 3, 7), (4, 7, 5))]
    pairs += [((3, 1), (1, 4)), ((0, 3), (3, 4)), ((3, 0), (0, 4)), ((67, 131), (131, 35))]
    with Batch() as batch:
        for left, right in pairs:
            batch.same(
                "x @ y", x=normal(*left), y=normal(*right, seed=1), closeness={"tolerance": 2e-6}
            )
