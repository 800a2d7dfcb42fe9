import numpy as np
import pytest
import reference
from support import FLOATS, Batch, normal

import quorem as qm

pytestmark = pytest.mark.usefixtures("device")

CLOSE = {"tolerance": 2e-6}


def precisely(function, *arrays, **options):
    result = function(*(array.astype(np.float64) for array in arrays), **options)
    return result.astype(arrays[0].dtype)


def gelu_tanh(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def layer_norm(x, weight=1, bias=0, axes=-1, eps=1e-5):
    centered = x - x.mean(axes, keepdims=True)
    return centered / np.sqrt(x.var(axes, keepdims=True) + eps) * weight + bias


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_float_dtype(dtype):
    x, row = (3 * normal(2, 5, 37)).astype(dtype), normal(37, dtype=dtype)
    weight = normal(3, 2, 3, 3, dtype=dtype)
    cases = [
        (qm.nn.relu, lambda x: np.maximum(x, 0), [x]),
        (qm.nn.gelu, lambda x: x / 2 * (1 + reference.erf(x / np.sqrt(2))), [x]),
        (lambda x: qm.nn.gelu(x, approximate="tanh"), gelu_tanh, [x]),
        (qm.nn.softmax, reference.softmax, [x]),
        (lambda x: qm.nn.log_softmax(x, 1), lambda x: np.log(reference.softmax(x, 1)), [x]),
        (lambda x, w, b: qm.nn.layer_norm(x, (37,), w, b), layer_norm, [x, row, -row]),
        (qm.nn.conv2d, reference.conv2d, [x[None], weight, row[:3]]),
        (qm.nn.scaled_dot_product_attention, reference.attention, [x, x[::-1] / 16, x]),
    ]
    with Batch() as batch:
        for k, (ours, theirs, arrays) in enumerate(cases):
            arrays = [array.astype(dtype) for array in arrays]
            tolerance = 1e-14 if dtype == np.float64 else 2e-6
            batch.expect(k, ours(*arrays), precisely(theirs, *arrays), ulps=1, tolerance=tolerance)


def test_softmax_of_extremes():
    x = np.array([[1e30, 0, -1e30], [-1e4, -1e4, -np.inf], [np.nan, 0, 0]], np.float32)
    with Batch() as batch:
        batch.expect("", qm.nn.softmax(x), np.float32([[1, 0, 0], [0.5, 0.5, 0], [np.nan] * 3]))
        batch.expect("empty", qm.nn.softmax(x[:, :0]), x[:, :0])


def test_layer_norm_over_two_axes():
    x = normal(3, 5, 7)
    with Batch() as batch:
        expected = precisely(layer_norm, x, axes=(1, 2), eps=0.5)
        batch.expect("", qm.nn.layer_norm(x, (5, 7), eps=0.5), expected, **CLOSE)


def test_conv2d_options():
    x = normal(2, 6, 11, 13)
    cases = [
        ((5, 6, 3, 3), {"padding": 1}),
        ((5, 6, 1, 1), {"stride": 2}),
        ((4, 3, 2, 3), {"stride": (2, 3), "padding": (0, 4), "dilation": (3, 1), "groups": 2}),
        ((6, 1, 3, 3), {"groups": 6}),
        ((2, 6, 11, 13), {}),
    ]
    with Batch() as batch:
        for shape, options in cases:
            expected = precisely(reference.conv2d, x, normal(*shape), **options)
            batch.expect(options, qm.nn.conv2d(x, normal(*shape), **options), expected, **CLOSE)
        batch.expect("no batch", qm.nn.conv2d(x[0], normal(*shape)), expected[0], **CLOSE)


def test_attention_options():
    query, key, value = normal(2, 4, 19, 8), normal(2, 4, 35, 8), normal(2, 4, 35, 5)
    mask = normal(19, 35) > 0
    mask[3] = False
    cases = [
        {"is_causal": True},
        {"scale": 0.7},
        {"attn_mask": mask},
        {"attn_mask": mask, "is_causal": True},
        {"attn_mask": np.where(mask, normal(4, 1, 35), -np.inf)},
    ]
    with Batch() as batch:

        def expect(*arrays, **options):
            result = qm.nn.scaled_dot_product_attention(*arrays, **options)
            expected = precisely(reference.attention, *arrays, **options)
            batch.expect(list(options), result, expected, **CLOSE)

        for options in cases:
            expect(query, key, value, **options)
        expect(query, key[:, :2], value[:, :2], enable_gqa=True, is_causal=True)
        expect(query, key[0, 0, :7], value[0, 0, :7], is_causal=True)
        expect(query, key[:, :, :0], value[:, :, :0])


def test_causal_attention_never_reads_the_future():
    x = normal(40, 8)
    spoiled = np.concat([x[:-1], np.full((1, 8), np.nan, np.float32)])
    result = qm.nn.scaled_dot_product_attention(x, spoiled, spoiled, is_causal=True).numpy()
    np.testing.assert_allclose(
        result[:-1], reference.attention(x, x, x, is_causal=True)[:-1], atol=1e-5
    )
    assert np.isnan(result[-1]).all()
