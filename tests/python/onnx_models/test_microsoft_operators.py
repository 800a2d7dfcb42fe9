"""ONNX Runtime's own operators, against NumPy and the standard's."""

import math

import numpy as np
import pytest
from onnx_graphs import load, model, reference
from support import assert_matches, normal


def run(node, outputs="y", **weights):
    results = ", ".join(f"float[] {name}" for name in outputs.split(", ") if name != '""')
    proto = model(f"g () => ({results}) {{ {outputs} = com.microsoft.{node} }}", **weights)
    proto.opset_import.add(domain="com.microsoft", version=1)
    return load(proto)()


def test_gelus_with_a_bias():
    x = normal(3, 7) + normal(7)
    exact = x * (1 + np.vectorize(math.erf)(x / 2**0.5).astype(np.float32)) / 2
    fast = x * (1 + np.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
    for name, expected in [("BiasGelu", exact), ("FastGelu", fast)]:
        assert_matches(run(f"{name}(x, b)", x=normal(3, 7), b=normal(7)), expected, tolerance=1e-6)


def test_a_norm_of_a_sum():
    x, skip, (scale, shift, bias) = normal(2, 3, 7), normal(3, 7), normal(3, 7, seed=1)
    weights = {"x": x, "skip": skip, "scale": scale, "shift": shift, "bias": bias}
    y, total = run("SkipLayerNormalization(x, skip, scale, shift, bias)", 'y, "", "", t', **weights)
    assert_matches(total, x := x + skip + bias)
    centered = x - x.mean(-1, keepdims=True)
    assert_matches(y, centered / x.std(-1, keepdims=True) * scale + shift, tolerance=1e-6)


def test_a_product_of_transposed_factors():
    a, b = normal(5, 2, 3), normal(2, 4, 5)
    node = "FusedMatMul<alpha = 0.5, transA = 1, transBatchA = 1, transB = 1>(a, b)"
    assert_matches(run(node, a=a, b=b), np.einsum("kbi,bjk->bij", a, b) / 2, tolerance=1e-6)


@pytest.mark.parametrize("has_zeros", [False, True])
def test_a_product_with_blocks_of_four_bits(has_zeros):
    generator = np.random.default_rng(0)
    quants, zeros = (generator.integers(0, 16, s, np.uint8) for s in [(5, 3, 16), (5, 4)])
    packed = {name: x[..., ::2] | x[..., 1::2] << 4 for name, x in [("b", quants), ("z", zeros)]}
    weights = (quants.astype(np.float32) - (zeros[:, :3, None] if has_zeros else 8)).reshape(5, 48)
    expected = normal(2, 41) @ (weights * normal(5, 3).repeat(16, 1))[:, :41].T
    node = f"MatMulNBits<K = 41, N = 5, block_size = 16>(a, b, s{', z' * has_zeros})"
    found = run(node, a=normal(2, 41), s=normal(5, 3).ravel(), **packed)
    assert_matches(found, expected, tolerance=1e-6)


def test_an_lstm_with_quantised_weights():
    generator = np.random.default_rng(0)
    w, r = (generator.integers(-128, 128, (1, n, 12), np.int8) for n in (5, 3))
    scale, zero, x = normal(1, 12) / 200, np.arange(12, dtype=np.int8)[None], normal(6, 2, 5)
    node = 'DynamicQuantizeLSTM<hidden_size = 3>(x, w, r, "", "", "", "", "", s, z, s, z)'
    real = [((each.astype(np.float32) - zero) * scale).mT for each in (w, r)]
    plain = "g () => (float[] y) { y = LSTM<hidden_size = 3>(x, w, r) }"
    [expected] = reference(model(plain, x=x, w=real[0], r=real[1]))
    assert_matches(run(node, x=x, w=w, r=r, s=scale, z=zero), expected, tolerance=1e-5)
