"""The losses, which in float64 define the right answers."""

import numpy as np

from bench.engines import with_numpy as plain
from bench.training.problems import NORM_EPS, Arrays
from bench.workloads import Array


def _cross_entropy(logits: Array, targets: Array) -> float:
    return float(-np.log(np.take_along_axis(plain.softmax(logits), targets[..., None], -1)).mean())


def digits(params: Arrays, x: Array, labels: Array) -> float:
    for layer in ("first", "second"):
        x = plain.conv3x3(x, params[f"{layer}.weight"]) + params[f"{layer}.bias"][:, None, None]
        x = np.maximum(x, 0)
    batch, filters, side, _ = x.shape
    x = x.reshape(batch, filters, side // 2, 2, side // 2, 2).max((3, 5)).reshape(batch, -1)
    return _cross_entropy(x @ params["last.weight"].T + params["last.bias"], labels)


def _rope(x: Array) -> Array:
    time, half = x.shape[-2], x.shape[-1] // 2
    turns = np.exp(1j * np.outer(np.arange(time), 10000 ** (-np.arange(half) / half)))
    turned = (x[..., :half] + 1j * x[..., half:]) * turns
    return np.concat([turned.real, turned.imag], -1)


def transformer(params: Arrays, tokens: Array, targets: Array, heads: int, layers: int) -> float:
    def linear(x: Array, name: str) -> Array:
        return np.tensordot(x, params[f"{name}.weight"], (-1, -1))

    def norm(x: Array, name: str) -> Array:
        root: Array = np.sqrt((x * x).mean(-1, keepdims=True) + NORM_EPS)
        return np.asarray(x / root * params[f"{name}.weight"])

    x = params["embedding.weight"][tokens]
    for block in (f"blocks.{k}." for k in range(layers)):
        y = linear(norm(x, block + "attention_norm"), block + "qkv")
        query, key, value = y.reshape(*tokens.shape, 3, heads, -1).transpose(2, 0, 3, 1, 4)
        y = plain.attention(_rope(query), _rope(key), value)
        x = x + linear(y.swapaxes(1, 2).reshape(x.shape), block + "mix")
        y = linear(norm(x, block + "mlp_norm"), block + "up")
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y * y * y)))
        x = x + linear(y, block + "down")
    return _cross_entropy(linear(norm(x, "norm"), "output"), targets)
