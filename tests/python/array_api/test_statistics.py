"""Reductions that skip NaN, order their cells or sum powers of them, against NumPy."""

import numpy as np
import pytest
from support import Batch, assert_matches, normal

import quorem as qm

CLOSE = {"tolerance": 1e-6}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_is_left_out(device):
    x = normal(4, 19)
    x[0] = x[1, 1:] = x[2, ::3] = np.nan
    counts = np.array([3, -7, 5], np.int8)
    with Batch() as batch:
        for name in ("nanmax", "nanmin", "nansum", "nanmean", "nanvar"):
            batch.same(f"xp.{name}(x, axis=1)", x=x, closeness=CLOSE)
        batch.same("xp.nanstd(x, -1, keepdims=True, ddof=1)", x=x, closeness=CLOSE)
        batch.same("xp.nanmax(x)", x=np.array([np.nan, -np.inf], np.float32))
        batch.same("xp.nanmin(x) + xp.nansum(x)", x=counts)
        batch.expect("integers", qm.nanmean(counts), np.float32(1 / 3), ulps=1)


def test_quantiles(device):
    x = normal(3, 4, 5)
    holed = np.array([[1, np.nan, 2, 3], [np.inf, 0, np.inf, np.inf]], np.float32)
    with Batch() as batch:
        batch.same("xp.median(x, axis=-1)", x=x)
        batch.same("xp.median(x, (2, 0), keepdims=True)", x=x)
        batch.same("xp.median(x[0, 0, 0])", x=x)
        batch.same("xp.median(x, 1)", x=holed)
        shares = [0, 0.3, 1]
        expected = np.quantile(x, shares, 1).astype(np.float32)
        batch.expect("list", qm.quantile(x, shares, 1), expected, **CLOSE)
        batch.expect("no overflow", qm.quantile([-3e38, 3e38], 0.75), np.float32(1.5e38), ulps=2)
        batch.expect("integers", qm.median([4, 1]), np.float32(2.5))


def test_logsumexp_and_norms(device):
    x = normal(3, 17)
    far = np.array([[1000, 999], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]], np.float32)
    with Batch() as batch, np.errstate(invalid="ignore"):
        batch.expect("usual", qm.logsumexp(x, 0), np.logaddexp.reduce(x, 0), **CLOSE)
        batch.expect("far", qm.logsumexp(far, 1), np.logaddexp.reduce(far, 1), ulps=1)
        batch.expect("empty", qm.logsumexp(x[:0]), np.float32(-np.inf))
        for order in (2, 1, 0, 2.5, -1, np.inf, -np.inf):
            expected = np.linalg.vector_norm(x, axis=1, ord=order)
            batch.expect(order, qm.vector_norm(x, 1, ord=order), expected, **CLOSE)


def test_gradients():
    x = np.array([[3, -4, 1, 12], [0, 0, 0, 0]], np.float32)
    holed = np.array([1, np.nan, 4], np.float32)

    def slope(function, at):
        return qm.grad(lambda x: function(x, -1).sum())(qm.asarray(at))

    with Batch() as batch:
        softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        batch.expect("logsumexp", slope(qm.logsumexp, x), softmax, **CLOSE)
        batch.expect("norm", slope(qm.vector_norm, x), x / np.float32(170**0.5), **CLOSE)
        batch.expect("median", slope(qm.median, x[0]), np.float32([0.5, 0, 0.5, 0]))
        batch.expect("nanmean", slope(qm.nanmean, holed), np.float32([0.5, 0, 0.5]))
        batch.expect("nanvar", slope(qm.nanvar, holed), np.float32([-1.5, 0, 1.5]), **CLOSE)


def test_roles_within_a_pack():
    x = normal(2, 3, 5)
    packed = qm.asarray(x).named("b h d").rearrange("b (h d)")
    for name in ("median", "nanvar"):
        found = getattr(qm, name)(packed, "h")
        assert found.names == ("b", "d")
        assert_matches(found, getattr(np, name)(x, 1), **CLOSE)
    assert qm.median(packed, 1).names == ("b",)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("qm.quantile(x, 50)", "quantile: q is 50, and must be from 0 to 1"),
        ("qm.quantile(x, qm.nan)", "from 0 to 1"),
        ("qm.quantile(x, [])", "q is empty"),
        ("qm.median(x[:0])", "median: axis 0 .* is empty"),
        ("qm.nanmax(x[:0])", "nanmax: axis 0 .* is empty"),
        ("qm.logsumexp(x, 2)", "logsumexp: axis 2 is out of range"),
        ("qm.jit(lambda x: qm.median(x), shapes=[(qm.Dim('n', 1, 9), 3)])(x)", "depends on a Dim"),
    ],
)
def test_bad_arguments(text, words):
    with pytest.raises(ValueError, match=words):
        eval(text, {"qm": qm, "x": qm.zeros((2, 3))})
