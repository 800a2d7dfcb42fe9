"""Pools."""

from __future__ import annotations

import math
from typing import Any

import quorem as qm
from quorem import Tensor
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Ints, operator
from quorem.onnx._operators.windows import Window, layer, window_of


def _is_ceiled(ceil_mode: int, auto_pad: str) -> bool:
    return bool(ceil_mode) and auto_pad in ("NOTSET", "")


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: int = 0,
    strides: Ints | None = None,
    call: Call,
) -> Any:
    sizes = x.shape[2:]
    window = window_of(sizes, kernel_shape, strides, dilations, pads, auto_pad)
    options = window.strides, window.pads, window.dilations, _is_ceiled(ceil_mode, auto_pad)
    if not call.wants(1):
        return layer("max_pool", x)(x, kernel_shape, *options)
    values, indices = layer("max_pool", x)(x, kernel_shape, *options, return_indices=True)
    area = math.prod(sizes)
    if storage_order:
        indices = qm.arange(area, device=x.device).reshape(sizes[::-1]).transpose().ravel()[indices]
    planes = qm.arange(x.shape[0] * x.shape[1], device=x.device)
    return values, indices + area * planes.reshape(*x.shape[:2], *[1] * len(sizes))


def _average(x: Tensor, window: Window, *options: Any) -> Tensor:
    pool = layer("avg_pool", x)
    return pool(x, window.kernel, window.strides, window.pads, *options, dilation=window.dilations)


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = window_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    # What `ceil_mode` adds is padding to the standard, but not to PyTorch, whose exporters rely on
    # that. PyTorch has no dilated average.
    divisor = math.prod(kernel_shape) if count_include_pad and max(window.dilations) > 1 else None
    return _average(x, window, _is_ceiled(ceil_mode, auto_pad), bool(count_include_pad), divisor)


@operator("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    p: int = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = window_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    return _average(abs(x) ** p, window, _is_ceiled(ceil_mode, auto_pad), True, 1) ** (1 / p)


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return qm.vector_norm(x, tuple(range(2, x.ndim)), keepdims=True, ord=p)


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = window_of(x.shape[2:], kernel_shape, strides, None, pads)
    axes = zip(x.shape[2:], window.strides, window.kernel, window.pads, strict=True)
    sizes = [(size - 1) * stride + kernel - sum(ends) for size, stride, kernel, ends in axes]
    shape = output_shape or [*x.shape[:2], *sizes]
    result = qm.zeros(math.prod(shape), x.dtype, device=x.device)
    result[indices] = x
    return result.reshape(shape)
