"""Normalisation. Quorem's layers accumulate in float32, as `stash_type` asks by default."""

from __future__ import annotations

from typing import Any

import quorem as qm
from quorem import Tensor, nn
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import operator
from quorem.onnx._values import axis_of


def _fits(x: Tensor | None, shape: tuple[int, ...]) -> bool:
    return x is None or x.shape == shape


@operator("BatchNormalization", since=7)
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    call: Call,
) -> Any:
    if not spatial or (call.wants(1) and not training_mode):
        raise UnsupportedError("BatchNormalization as it trained before opset 14")
    if not training_mode:
        return nn.batch_norm(x, mean, var, scale, bias, eps=epsilon).astype(x.dtype)
    wide, axes = x.astype(qm.result_type(x.dtype, mean.dtype)), (0, *range(2, x.ndim))
    found = wide.mean(axes), wide.var(axes)
    result = nn.batch_norm(x, None, None, scale, bias, training=True, eps=epsilon)
    pairs = zip((mean, var), found, strict=True)
    running = ((old * momentum + new * (1 - momentum)).astype(old.dtype) for old, new in pairs)
    return result.astype(x.dtype), *running


@operator("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    call: Call,
) -> Any:
    axis = axis_of(axis, x.ndim)
    shape = x.shape[axis:]
    if _fits(scale, shape) and _fits(bias, shape):
        result = nn.layer_norm(x, shape, scale, bias, epsilon)
    else:
        result = nn.layer_norm(x, shape, eps=epsilon) * scale + (0 if bias is None else bias)
    if not (call.wants(1) or call.wants(2)):
        return result
    wide, axes = x.astype(qm.float32), tuple(range(axis, x.ndim))
    deviation = qm.rsqrt(wide.var(axes, keepdims=True) + epsilon)
    return result, wide.mean(axes, keepdims=True), deviation


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    shape = x.shape[axis_of(axis, x.ndim) :]
    if _fits(scale, shape):
        return nn.rms_norm(x, shape, scale, epsilon).astype(scale.dtype)
    return nn.rms_norm(x, shape, eps=epsilon).astype(scale.dtype) * scale


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return nn.group_norm(x, x.shape[1], scale, bias, epsilon)


@operator("GroupNormalization")
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    # Before opset 21 there is a scale for each group.
    scale, bias = (qm.repeat(each, x.shape[1] // each.size) for each in (scale, bias))
    return nn.group_norm(x, num_groups, scale, bias, epsilon)


@operator("LpNormalization")
def lp_normalize(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = qm.vector_norm(x, axis, keepdims=True, ord=p)
    return qm.where(norm == 0, 0, x / norm)


@operator("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    widths = [((size - 1) // 2, size // 2) if axis == 1 else (0, 0) for axis in range(x.ndim)]
    squares = qm.square(x.astype(qm.result_type(x.dtype, qm.float32)))
    sums = qm.sliding_window_view(squares.pad(widths), size, 1).sum(-1)
    return (x / (bias + alpha / size * sums) ** beta).astype(x.dtype)
