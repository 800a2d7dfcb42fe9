"""Quantised products in each of ONNX's spellings, against its reference implementation."""

import numpy as np
import pytest
from onnx_graphs import check, load, model, session
from support import normal

import quorem as qm

TYPES = {np.uint8: "uint8", np.int8: "int8"}
BOTH = [(x, w) for x in TYPES for w in TYPES]


def bytes_of(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def scales(*shape):
    return np.asarray(normal(*shape) ** 2 + 0.1, np.float32)


@pytest.mark.parametrize(("x_type", "w_type"), BOTH)
@pytest.mark.parametrize("group", [1, 2, 20])
def test_a_convolution_between_dequantizers(x_type, w_type, group):
    text = f"""
    g ({TYPES[x_type]}[2, 20, 9, 11] x) => (float[2, 40, 5, 11] y)
    {{
      image = DequantizeLinear(x, scale, zero)
      filters = DequantizeLinear<axis = 0>(w, scales, zeros)
      y = Conv<pads = [1, 0, 1, 2], strides = [2, 1], group = {group}>(image, filters, bias)
    }}"""
    weights = {"w": bytes_of(w_type, 40, 20 // group, 3, 3), "bias": normal(40)}
    zeros = bytes_of(w_type, 40) if group < 20 else np.zeros(40, w_type)
    scale = np.float32(0.03)
    proto = model(
        text, 21, scale=scale, zero=x_type(101), scales=scales(40), zeros=zeros, **weights
    )
    check(proto, session(proto), x=bytes_of(x_type, 2, 20, 9, 11))


@pytest.mark.parametrize(("x_type", "w_type"), BOTH)
def test_integer_operators_are_exact(x_type, w_type):
    text = f"""
    g ({TYPES[x_type]}[1, 6, 7, 36] x, {TYPES[x_type]} zero)
      => (int32[1, 17, 7, 36] convolved, int32[1, 6, 7, 17] product)
    {{
      convolved = ConvInteger<pads = [1, 1, 1, 1]>(x, filters, zero, w_zero)
      product = MatMulInteger(x, matrix, zero, zeros)
    }}"""
    weights = {"filters": bytes_of(w_type, 17, 6, 3, 3), "matrix": bytes_of(w_type, 36, 17)}
    proto = model(text, 21, w_zero=w_type(9), zeros=bytes_of(w_type, 17), **weights)
    feed = {"x": bytes_of(x_type, 1, 6, 7, 36), "zero": np.array(77, x_type)}
    check(proto, session(proto), tolerance=0, **feed)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_gemm_whose_scales_lie_along_either_axis(axis):
    text = f"""
    g (uint8[44, n] x) => (float[n, 19] y)
    {{
      a = DequantizeLinear(x, scale)
      b = DequantizeLinear<axis = {axis}>(w, scales)
      y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(a, b, bias)
    }}"""
    w = bytes_of(np.int8, 19, 44)
    proto = model(
        text, 21, scale=np.float32(0.1), w=w, scales=scales(w.shape[axis]), bias=normal(19)
    )
    check(proto, session(proto), x=bytes_of(np.uint8, 44, 5))


def test_a_sum_too_long_for_int32_stays_in_floats():
    text = """
    g (uint8[1, 70000] x) => (float[1, 2] y) <float one = {1}>
    { a = DequantizeLinear(x, one) b = DequantizeLinear(w, one) y = MatMul(a, b) }"""
    proto = model(text, 21, w=np.full((70000, 2), 255, np.uint8))
    found = load(proto)(np.full((1, 70000), 255, np.uint8)).numpy()
    np.testing.assert_allclose(found, [[70000 * 255**2] * 2], rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_quantizing_rounds_to_even_before_the_zero_point_and_saturates(dtype):
    text = f"""
    g (float[n] x) => ({np.dtype(dtype)}[n] y) <float one = {{1}}>
    {{ y = QuantizeLinear(x, one, zero) }}"""
    x = np.array([0.5, 1.5, -0.5, -2.5, 2.4999998, 123.5, 4e4, -4e4, 2**22 + 0.5, 3e7, -3e7], "f")
    x = np.append(x, np.float32([np.inf, -np.inf, -(2**23) * 1.5]))
    expected = np.clip(np.rint(x) + 3, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    np.testing.assert_array_equal(load(model(text, 21, zero=dtype(3)))(qm.asarray(x)), expected)
