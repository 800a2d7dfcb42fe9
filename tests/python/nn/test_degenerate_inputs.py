"""Constant rows, saturated probabilities, overflows, hidden keys, ties and narrow positions."""

import itertools
import math

import numpy as np
import pytest
from support import Batch, assert_matches, normal

import quorem as qm
from quorem import nn

pytestmark = pytest.mark.usefixtures("device")


def slope(function):
    return qm.grad(lambda x: function(x).sum())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_values_have_no_spread(dtype):
    levels = np.array([0.1, -98765.4321, 3.3e37], dtype)
    rows = np.repeat(levels[:, None], 1003, 1)
    image = np.broadcast_to(levels[:, None, None], (7, 3, 11, 13)).copy()
    holed = np.where(np.arange(1003) % 5 == 0, dtype(np.nan), rows)
    with Batch() as batch:
        for name in ("var", "std"):
            batch.expect(name, getattr(qm, name)(rows, 1), np.zeros(3, dtype))
            batch.expect(name, getattr(qm, name)(image, (0, 2, 3)), np.zeros(3, dtype))
            batch.expect(name, getattr(qm, f"nan{name}")(holed, 1), np.zeros(3, dtype))
        batch.expect("gradient", slope(lambda x: x.std(1))(qm.asarray(rows)), 0 * rows)
        batch.expect("layer", nn.layer_norm(rows, 1003), 0 * rows)
        batch.expect("group", nn.group_norm(image, 3), 0 * image)
        batch.expect("instance", nn.instance_norm(image), 0 * image)
        batch.expect("batch", nn.batch_norm(image, None, None, training=True), 0 * image)


def test_a_spread_over_a_dim_that_may_be_empty():
    spread = qm.jit(lambda x: x.var(0), shapes=[(qm.Dim("n", 0, 2000), 3)])
    assert spread(np.full((1003, 3), 98765.4321, np.float32)).tolist() == [0, 0, 0]
    assert_matches(spread(normal(37, 3)), normal(37, 3).var(0), tolerance=1e-6)
    assert np.isnan(spread(normal(0, 3))).all()


@pytest.mark.parametrize("end", [0, -1])
def test_an_outlier_at_an_end_costs_the_other_cells_no_digits(end):
    x = normal(3, 4099)
    x[:, end] = 3e6
    wide = x.astype(float)
    expected = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)
    np.testing.assert_allclose(nn.layer_norm(x, 4099), expected, rtol=5e-6)


@pytest.mark.parametrize(
    ("dtype", "edge", "tolerance"),
    [("float16", 8, 2e-2), ("bfloat16", 80, 2e-2), ("float32", 80, 1e-5), ("float64", 700, 1e-12)],
)
def test_the_loss_of_a_saturated_sigmoid_has_a_finite_gradient(dtype, edge, tolerance):
    z = -qm.linspace(0.0, 2.0 * edge, 401).astype(dtype)

    def loss(z):
        return nn.binary_cross_entropy(nn.sigmoid(z), qm.ones_like(z), reduction="sum")

    found, z = (x.astype(qm.float64).numpy() for x in (qm.grad(loss)(z), z))
    assert ((-1 - tolerance <= found) & (found <= 0)).all()
    is_exact = z > -min(edge, 99)
    np.testing.assert_allclose(found[is_exact], -1 / (1 + np.exp(z[is_exact])), tolerance)


def test_a_saturated_sigmoid_that_is_widened_or_repeated_before_its_loss():
    def loss(z):
        chances = qm.broadcast_to(nn.sigmoid(z).astype(qm.float32), (3, 4))
        return nn.binary_cross_entropy(chances, qm.ones((3, 4)), reduction="sum")

    for dtype in ("float16", "float32"):
        found = qm.grad(loss)(qm.asarray([0, -13, -89, -95], dtype)).numpy()
        assert found[0] == -1.5
        assert ((found >= -3.01) & (found <= 0)).all()


def test_an_impossible_row_of_logsumexp_takes_no_gradient():
    x = np.float32([[0.5, -np.inf, 2], [-np.inf] * 3, [-1, 3, 0.25]])
    shares = np.exp(x) / np.exp(x).sum()

    def nested(x):
        return qm.logsumexp(qm.logsumexp(x, 1))

    with Batch() as batch:
        batch.expect("value", qm.logsumexp(x, 1)[1], np.float32(-np.inf))
        batch.expect("alone", slope(lambda x: qm.logsumexp(x, 1))(qm.asarray(x))[1], 0 * x[2])
        batch.expect("nested", slope(nested)(qm.asarray(x)), shares, tolerance=1e-6)
        second = slope(lambda x: slope(nested)(x)[0, 0])(qm.asarray(x))
        expected = shares[0, 0] * (np.float32([[1, 0, 0], [0] * 3, [0] * 3]) - shares)
        batch.expect("second", second, expected, tolerance=1e-6)


@pytest.mark.parametrize("growth", [3, -3])
def test_products_that_would_overflow_beyond_a_zero(growth):
    cells = [1.5, -2, 0, *[growth] * 100, 0, 5, 7]

    # In Python's floats nothing overflows.
    def others(k, stop):
        return math.prod(cells[:k] + cells[k + 1 : stop])

    expected = [sum(others(k, stop) for stop in range(k + 1, 107)) for k in range(106)]
    x = qm.asarray(cells)
    found = slope(qm.cumprod)(x).numpy()
    assert np.isinf(found[2])
    assert np.delete(found, 2).tolist() == np.delete(expected, 2).tolist()
    assert slope(qm.prod)(x).tolist() == [0] * 106


def attention(q, k, v, offsets, window):
    """One query at a time, over the keys that it sees."""
    result = np.zeros((*q.shape[:-1], v.shape[-1]))
    for (b, offset), i in itertools.product(enumerate(offsets), range(q.shape[1])):
        seen = slice(max(offset + i + 1 - (window or 10**6), 0), max(offset + i + 1, 0))
        weights = np.exp(k[b, seen].astype(float) @ q[b, i] / np.sqrt(q.shape[-1]))
        result[b, i] = weights @ v[b, seen] / (weights.sum() if weights.size else 1)
    return result.astype(np.float32)


@pytest.mark.parametrize(
    ("queries", "keys", "window"), [(1, 37, None), (3, 211, 9), (70, 1301, None), (70, 301, 41)]
)
def test_a_tensor_offset_hides_values_that_are_not_finite(queries, keys, window):
    q, k, v = normal(3, queries, 16), normal(3, keys, 16), normal(3, keys, 24)
    offsets = [keys - queries - 5, 17, -2]
    for b, offset in enumerate(offsets):
        k[b, max(offset + queries, 0) :], v[b, max(offset + queries, 0) :] = np.inf, np.nan
    v[0, offsets[0] + queries - 1, 3] = np.inf  # Only the last query sees it.
    if window:
        k[0, 2], v[0, 3] = np.nan, -np.inf
    found = nn.scaled_dot_product_attention(
        q, k, v, is_causal=True, query_offset=qm.asarray(offsets), window=window
    )
    assert_matches(found, attention(q, k, v, offsets, window), tolerance=1e-5)


@pytest.mark.parametrize("make_offset", [int, qm.asarray])
def test_unused_slots_do_not_reach_the_gradients(make_offset):
    q, k, v = normal(2, 19, 16), normal(2, 53, 16), normal(2, 53, 24)

    def gradients(k, v, **options):
        def loss(*all):
            return (nn.scaled_dot_product_attention(*all, **options) ** 2).sum()

        return qm.grad(loss, (0, 1, 2))(*map(qm.asarray, (q, k, v)))

    expected = gradients(k, v, attn_mask=np.tri(19, 53, 11, bool))
    k[:, 30:] = v[:, 30:] = np.nan
    found = gradients(k, v, is_causal=True, query_offset=make_offset(11))
    for pair in zip(found, expected, strict=True):
        assert_matches(*pair, tolerance=1e-5)


def shared_evenly(x, boxes):
    expected = np.zeros_like(x)
    for box in boxes:
        wins = x[box] == x[box].max()
        expected[box] += wins / wins.sum()
    return expected


@pytest.mark.parametrize("counts", [(3, 4), (7, 3), (1, 1), (2, 5)])
def test_pools_share_ties_among_the_cells_of_a_window(counts):
    x = np.round(normal(7, 10))
    x[:3, :4] = -np.inf
    spans = [
        [slice(k * size // count, -(-(k + 1) * size // count)) for k in range(count)]
        for size, count in zip(x.shape, counts, strict=True)
    ]
    padded = [[slice(max(k - 1, 0), k + 2) for k in range(0, size, 2)] for size in x.shape]
    with Batch() as batch:
        for pool, boxes in [
            (lambda x: nn.adaptive_max_pool2d(x[None], counts), spans),
            (lambda x: nn.max_pool2d(x[None], 3, 2, 1), padded),
        ]:
            expected = shared_evenly(x, itertools.product(*boxes))
            batch.expect(boxes, slope(pool)(qm.asarray(x)), expected, tolerance=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float16", "bfloat16"])
def test_rope_adds_its_offset_to_narrow_positions_exactly(dtype):
    positions = np.array([3, 127, 90])
    x, narrow = np.float32([[1, 0]] * 3), qm.asarray(positions).astype(dtype)
    with Batch() as batch:
        for offset, count in [(40001, 40001), (narrow, positions)]:
            angles = positions + count
            expected = np.float32([np.cos(angles), np.sin(angles)]).T
            batch.expect(count, nn.rope(x, offset, positions=narrow), expected, tolerance=1e-6)


@pytest.mark.parametrize("is_bool", [True, False])
def test_attn_mask_hides_keys_and_values_that_are_not_finite(is_bool):
    queries, keys = 3, 37
    q, k, v = normal(3, queries, 16), normal(3, keys, 16), normal(3, keys, 24)
    keeps = np.arange(keys) % 5 != 2
    mask = keeps if is_bool else np.where(keeps, 0, -np.inf).astype(np.float32)

    def results(k, v, **options):
        arguments = map(qm.asarray, (q, k, v))
        out, pullback = qm.vjp(
            lambda *x: nn.scaled_dot_product_attention(*x, **options), *arguments
        )
        found = out, *pullback(out)
        qm.realize(*found)
        return [x.numpy() for x in found]

    expected = results(k[:, keeps], v[:, keeps])
    k[:, ~keeps], v[:, ~keeps] = np.nan, np.inf
    out, dq, dk, dv = results(k, v, attn_mask=mask)
    for pair in zip((out, dq, dk[:, keeps], dv[:, keeps]), expected, strict=True):
        assert_matches(*pair, tolerance=1e-5)
    assert not dk[:, ~keeps].any()
    assert not dv[:, ~keeps].any()


@pytest.mark.parametrize(("queries", "keys"), [(1, 37), (70, 131), (70, 1301)])
def test_attention_averages_values_near_the_largest_float(queries, keys):
    q, k = normal(3, queries, 16) / 9, normal(3, keys, 16)
    v = 3e38 * np.abs(np.tanh(normal(3, keys, 24)))
    found = nn.scaled_dot_product_attention(*map(qm.asarray, (q, k, v)))
    assert_matches(found, attention(q, k, v, [keys] * 3, None), tolerance=1e-5)
