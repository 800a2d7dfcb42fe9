"""Small models in ONNX's text format, and ONNX's reference implementation to compare with."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from support import assert_matches, normal

import quorem as qm


def model(text, opset=18, **initializers):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    proto = onnx.parser.parse_model(header + text)
    for name, value in initializers.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return proto


def session(proto):
    return qm.onnx.InferenceSession(proto.SerializeToString())


def load(proto, **options):
    return qm.onnx.load(proto.SerializeToString(), **options)


def reference(proto, **feed):
    return ReferenceEvaluator(proto).run(None, feed)


def check(proto, running, tolerance=1e-5, **feed):
    for found, right in zip(running.run(None, feed), reference(proto, **feed), strict=True):
        assert_matches(found, right, tolerance=tolerance)


def encoder():
    """A layer of BERT, with the arithmetic on shapes that PyTorch's older exporter writes."""
    text = """
    encoder (int64[batch, length] tokens, int64[batch, length] mask) => (float[batch, length, 24] y)
    <int64 i0 = {0}, int64 i1 = {1}, int64[1] zero = {0}, int64[1] one = {1},
     int64[2] middle = {1, 2},
     int64[2] heads = {3, 8}, int64[3] merged = {0, 0, -1}, float unit = {1}, float low = {-1e9},
     float root = {1.41421356}>
    {
      shape = Shape(tokens)
      b = Gather(shape, i0)
      n = Gather(shape, i1)
      b1 = Unsqueeze(b, zero)
      n1 = Unsqueeze(n, zero)
      places = Slice(positions, zero, n1, one)
      rank = Shape(shape)
      ones = ConstantOfShape<value = int64[1] {1}>(rank)
      minus = Neg(ones)
      is_open = Equal(shape, minus)
      target = Where(is_open, ones, shape)
      spread = Expand(places, target)
      words = Gather(table, tokens)
      offsets = Gather(learned, spread)
      sum = Add(words, offsets)
      x = LayerNormalization(sum, gain, shift)
      split = Concat<axis = 0>(b1, n1, heads)
      all = MatMul(x, w)
      q0, k0, v0 = Split<axis = -1, num_outputs = 3>(all)
      q1 = Reshape(q0, split)
      k1 = Reshape(k0, split)
      v1 = Reshape(v0, split)
      q = Transpose<perm = [0, 2, 1, 3]>(q1)
      k = Transpose<perm = [0, 2, 3, 1]>(k1)
      v = Transpose<perm = [0, 2, 1, 3]>(v1)
      wide = Unsqueeze(mask, middle)
      seen = Cast<to = 1>(wide)
      hidden = Sub(unit, seen)
      bias = Mul(hidden, low)
      products = MatMul(q, k)
      scores = Add(products, bias)
      shares = Softmax(scores)
      mixed = MatMul(shares, v)
      back = Transpose<perm = [0, 2, 1, 3]>(mixed)
      flat = Reshape(back, merged)
      scaled = Div(flat, root)
      gate = Erf(scaled)
      y = Mul(gate, x)
    }"""
    weights = {"table": normal(101, 24), "learned": normal(600, 24), "w": normal(24, 72) / 8}
    norm = {"gain": normal(24), "shift": normal(24, seed=1)}
    return model(text, positions=np.arange(600)[None], **weights, **norm)


def padded_batch(batch, length):
    tokens = np.random.default_rng([batch, length]).integers(0, 101, (batch, length))
    mask = np.arange(length) < np.maximum(length - 2 * np.arange(batch), 1)[:, None]
    return {"tokens": tokens, "mask": mask.astype(np.int64)}


def convolutional():
    """A stem, an inverted residual block and a classifier."""
    text = """
    network (float[batch, 3, height, width] image) => (float[batch, 5] logits)
    <float floor = {0}, float ceiling = {6}>
    {
      a = Conv<strides = [2, 2], pads = [1, 0, 2, 1]>(image, stem)
      b = BatchNormalization(a, gain, shift, mean, variance)
      c = Relu(b)
      d = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(c)
      e = Conv<group = 7, auto_pad = "SAME_UPPER">(d, depthwise, shift)
      f = Clip(e, floor, ceiling)
      g = Add(f, d)
      h = GlobalAveragePool(g)
      i = Flatten(h)
      logits = Gemm<transB = 1>(i, head, bias)
    }"""
    weights = {"stem": normal(7, 3, 3, 3), "depthwise": normal(7, 1, 3, 3), "head": normal(5, 7)}
    vectors = {name: normal(7, seed=k) for k, name in enumerate(["gain", "shift", "mean"])}
    return model(text, **weights, **vectors, variance=1 + normal(7) ** 2, bias=normal(5))
