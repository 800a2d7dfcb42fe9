"""The networks, which in float64 define the right answers."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.engines.with_numpy import softmax
from bench.first_calls.networks import NORM_EPS, bottlenecks
from bench.training.problems import Arrays
from bench.workloads import Array


def _windows(x: Array, size: int, stride: int, fill: float) -> Array:
    padded = np.pad(x, [(0, 0)] * 2 + [(size // 2,) * 2] * 2, constant_values=fill)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def resnet(weights: Arrays, x: Array, stages: int) -> Array:
    def convolve(x: Array, name: str, stride: int = 1) -> Array:
        weight = weights[f"{name}.weight"]
        x = np.tensordot(_windows(x, weight.shape[-1], stride, 0), weight, ((1, 4, 5), (1, 2, 3)))
        x = (x - weights[f"{name}.mean"]) / np.sqrt(weights[f"{name}.variance"] + NORM_EPS)
        x = x * weights[f"{name}.scale"] + weights[f"{name}.bias"]
        return np.asarray(x.transpose(0, 3, 1, 2))

    x = _windows(convolve(x, "stem", 2).clip(0), 3, 2, -np.inf).max((4, 5))
    for block, _, stride in bottlenecks(stages):
        y = convolve(x, f"{block}.reduce").clip(0)
        y = convolve(y, f"{block}.spatial", stride).clip(0)
        if f"{block}.shortcut.weight" in weights:
            x = convolve(x, f"{block}.shortcut", stride)
        x = (x + convolve(y, f"{block}.expand")).clip(0)
    return np.asarray(x.mean((2, 3)) @ weights["last.weight"].T + weights["last.bias"])


def bert(weights: Arrays, tokens: Array, heads: int, layers: int) -> Array:
    def linear(x: Array, name: str) -> Array:
        return np.asarray(x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"])

    def norm(x: Array, name: str) -> Array:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + NORM_EPS)
        return np.asarray(x * weights[f"{name}.scale"] + weights[f"{name}.bias"])

    x = norm(weights["words"][tokens] + weights["positions"] + weights["segment"], "norm")
    for k in range(layers):
        query, key, value = (
            linear(x, f"{k}.{name}").reshape(*tokens.shape, heads, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        y = softmax(query @ key.swapaxes(2, 3) / math.sqrt(key.shape[-1])) @ value
        x = norm(x + linear(y.swapaxes(1, 2).reshape(x.shape), f"{k}.mix"), f"{k}.mix_norm")
        y = linear(x, f"{k}.up")
        y = y / 2 * (1 + np.vectorize(math.erf)(y / math.sqrt(2)))
        x = norm(x + linear(y, f"{k}.down"), f"{k}.down_norm")
    return x
