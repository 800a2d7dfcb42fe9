"""In float64, these also define the right answers."""

import math
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.engines import Call, Engine, Function
from bench.workloads import Array


class NumPy(Engine):
    namespace = np

    def describe(self) -> str:
        blas = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
        return f"{np.__version__}, {blas}"

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        return partial(function, *inputs)


def transpose(x: Array) -> Array:
    return x.T.copy()


def split_heads(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3).copy()


def nchw_to_nhwc(x: Array) -> Array:
    return x.transpose(0, 2, 3, 1).copy()


def patchify(x: Array, patch: int) -> Array:
    b, c, h, w = x.shape
    x = x.reshape(b, c, h // patch, patch, w // patch, patch)
    return x.transpose(0, 2, 4, 3, 5, 1).reshape(b, -1, patch * patch * c)


def pixel_shuffle(x: Array, factor: int) -> Array:
    b, _, h, w = x.shape
    x = x.reshape(b, -1, factor, factor, h, w)
    return x.transpose(0, 1, 4, 2, 5, 3).reshape(b, -1, h * factor, w * factor)


def shifted_windows(x: Array, window: int) -> Array:
    b, h, w, c = x.shape
    x = np.roll(x, -(window // 2), axis=(1, 2))
    x = x.reshape(b, h // window, window, w // window, window, c)
    return x.transpose(0, 1, 3, 2, 4, 5).reshape(-1, window * window, c)


def pad_flip_add(x: Array) -> Array:
    padded = np.pad(x, [(2, 2), (3, 5)])
    return padded + np.flip(padded, 1)


def rope(x: Array, cos: Array, sin: Array) -> Array:
    x = x.transpose(0, 2, 1, 3)
    first, second = np.split(x, 2, axis=-1)
    result = np.multiply(x, cos, order="C")
    result += np.concatenate([-second, first], axis=-1) * sin
    return result


def blur(x: Array) -> Array:
    h, w = x.shape
    padded = np.pad(x, 1)
    first, second, *rest = (padded[i : i + h, j : j + w] for i in range(3) for j in range(3))
    total = first + second
    for neighbours in rest:
        total += neighbours
    total /= 9
    return total


def bias_gelu(x: Array, bias: Array) -> Array:
    x = x + bias
    result = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    result += 1
    result *= 0.5 * x
    return result


def softmax(x: Array) -> Array:
    x = x - x.max(-1, keepdims=True)
    np.exp(x, out=x)
    x /= x.sum(-1, keepdims=True)
    return x


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    x = x - x.mean(-1, keepdims=True)
    x /= np.sqrt(np.vecdot(x, x)[:, None] / x.shape[-1] + 1e-5)
    x *= weight
    x += bias
    return x


def column_sum(x: Array) -> Array:
    return x.sum(0)


def matmul(a: Array, b: Array) -> Array:
    return a @ b


matvec = matmul_batch = matmul_float64 = matmul


def matmul_bfloat16(a: Array, b: Array) -> Array:
    wide = np.promote_types(a.dtype, np.float32)  # BLAS has no bfloat16.
    return (a.astype(wide) @ b.astype(wide)).astype(a.dtype)


def matmul_at(a: Array, b: Array) -> Array:
    return a.T @ b


def matmul_bt(a: Array, b: Array) -> Array:
    return a @ b.T


def conv3x3(x: Array, weight: Array) -> Array:
    b, c, h, w = x.shape
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    columns = sliding_window_view(padded, (h, w), axis=(2, 3)).reshape(b, c * 9, h * w)
    return (weight.reshape(-1, c * 9) @ columns).reshape(b, -1, h, w)


def attention(query: Array, key: Array, value: Array) -> Array:
    time, features = query.shape[-2:]
    mask = np.triu(np.full((time, time), -np.inf, query.dtype), 1)
    query = query / math.sqrt(features)
    result = np.empty_like(value)
    for head in np.ndindex(query.shape[:2]):
        result[head] = softmax(query[head] @ key[head].T + mask) @ value[head]
    return result


def attention_grad(query: Array, key: Array, value: Array, cotangent: Array) -> Array:
    time, features = query.shape[-2:]
    mask = np.triu(np.full((time, time), -np.inf, query.dtype), 1)
    scale = 1 / math.sqrt(features)
    result = np.empty((3, *query.shape), query.dtype)
    for head in np.ndindex(query.shape[:2]):
        q, k, v, g = query[head], key[head], value[head], cotangent[head]
        p = softmax(q * scale @ k.T + mask)
        d_scores = p * (g @ v.T - np.sum(g * (p @ v), axis=-1, keepdims=True))
        result[:, *head] = d_scores @ k * scale, d_scores.T @ q * scale, p.T @ g
    return result


def tiny(a: Array, b: Array, c: Array) -> Array:
    return a * b + c


def sort(x: Array) -> Array:
    return np.sort(x)


sort_rows = sort


def mask(x: Array) -> Array:
    return x[x > 0]


def histogram(x: Array, bins: int) -> Array:
    return np.bincount(x, minlength=bins)


def argmax_rows(x: Array) -> Array:
    return np.argmax(x, axis=1)


def take_along_rows(x: Array, positions: Array) -> Array:
    return np.take_along_axis(x, positions, axis=1)


def cumulative_sum(x: Array) -> Array:
    return np.cumulative_sum(x)


def layers(x: Array, weight: Array, count: int) -> Array:
    y = x
    for _ in range(count):
        y = np.tanh(x + y @ weight / len(weight))
    return y
