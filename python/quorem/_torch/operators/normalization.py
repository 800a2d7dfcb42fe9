"""Layer, group and batch norms. Beside its result, each gives the statistics for its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import quorem as qm
from quorem import Tensor, nn
from quorem._torch.operators.table import CPU, computes


def _statistics(x: Tensor, axes: Sequence[int], eps: float) -> tuple[Tensor, Tensor]:
    """The mean, and the reciprocal of the standard deviation."""
    return qm.mean(x, axes, keepdims=True), qm.rsqrt(qm.var(x, axes, keepdims=True) + eps)


def _through_statistics(grad: Tensor, standardized: Tensor, axes: Sequence[int]) -> Tensor:
    """The gradient of standardising, but for the division by the deviation."""
    slope = qm.mean(grad * standardized, axes, keepdims=True)
    return grad - qm.mean(grad, axes, keepdims=True) - standardized * slope


def _times(x: Tensor, weight: Tensor | None) -> Tensor:
    return x if weight is None else x * weight


@computes("native_layer_norm")
def layer_norm(
    x: Tensor, shape: Sequence[Any], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, ...]:
    return nn.layer_norm(x, shape, weight, bias, eps), *_statistics(x, range(-len(shape), 0), eps)


@computes("native_layer_norm_backward")
def layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: Sequence[Any],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    *_: Any,
) -> tuple[Tensor, ...]:
    standardized = (x - mean) * rstd
    rows = list(range(x.ndim - len(shape)))
    by_input = _through_statistics(_times(grad, weight), standardized, range(-len(shape), 0)) * rstd
    return by_input, qm.sum(grad * standardized, rows), qm.sum(grad, rows)


@computes("native_group_norm")
def group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes_and_eps: Any
) -> tuple[Tensor, ...]:
    batch, channels, _, groups, eps = sizes_and_eps
    grouped = x.reshape((batch, groups, channels // groups, *x.shape[2:]))
    mean, rstd = _statistics(grouped, range(2, grouped.ndim), eps)
    return (
        nn.group_norm(x, groups, weight, bias, eps),
        mean.reshape(batch, groups),
        rstd.reshape(batch, groups),
    )


@computes("native_group_norm_backward")
def group_norm_backward(
    grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None, *sizes_and_mask: Any
) -> tuple[Tensor, ...]:
    batch, channels, cells, groups, _ = sizes_and_mask
    members = groups, channels // groups
    grad, rstd = grad.reshape(batch, *members, cells), rstd[:, :, None, None]
    standardized = (x.reshape(grad.shape) - mean[:, :, None, None]) * rstd
    weighted = _times(grad, None if weight is None else weight.reshape(*members, 1))
    by_input = _through_statistics(weighted, standardized, (2, 3)) * rstd
    sums = [qm.sum(terms, (0, 3)).reshape(channels) for terms in (grad * standardized, grad)]
    return by_input.reshape(x.shape), *sums


@computes("_native_batch_norm_legit_no_training")
def batch_norm_inference(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    _momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    nothing = qm.zeros(0, device=CPU)
    return nn.batch_norm(x, mean, variance, weight, bias, eps=eps), nothing, nothing


def _batch_norm_training(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, ...]:
    """The result, the mean, the reciprocal of the deviation, and the unbiased variance."""
    # With a momentum of 1, the running statistics become those that the op has measured.
    mean, unbiased = (qm.zeros(x.shape[1], x.dtype, device=CPU) for _ in range(2))
    result = nn.batch_norm(x, mean, unbiased, weight, bias, True, 1.0, eps)
    count = x.size // x.shape[1]
    return result, mean, qm.rsqrt(unbiased * ((count - 1) / count) + eps), unbiased


@computes("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    _training: bool,
    _momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    return _batch_norm_training(x, weight, bias, eps)[:3]


@computes("_native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    if not training:
        return *batch_norm_inference(x, weight, bias, mean, variance, momentum, eps), mean, variance
    result, own_mean, rstd, unbiased = _batch_norm_training(x, weight, bias, eps)
    pairs = (mean, own_mean), (variance, unbiased)
    return result, own_mean, rstd, *(old * (1 - momentum) + new * momentum for old, new in pairs)


@computes("native_batch_norm_backward")
def batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    mean: Tensor,
    rstd: Tensor,
    training: bool,
    eps: float,
    _mask: Any,
) -> tuple[Tensor, ...]:
    if not training:
        mean, rstd = running_mean, qm.rsqrt(running_variance + eps)

    def spread(channels: Tensor) -> Tensor:
        return channels.reshape(x.shape[1], *[1] * (x.ndim - 2))

    others = [0, *range(2, x.ndim)]
    standardized = (x - spread(mean)) * spread(rstd)
    by_weight, by_bias = qm.sum(grad * standardized, others), qm.sum(grad, others)
    if training:
        count = x.size // x.shape[1]
        grad = grad - spread(by_bias / count) - standardized * spread(by_weight / count)
    return grad * spread(_times(rstd, weight)), by_weight, by_bias


@computes("_weight_norm_interface_backward")
def weight_norm_backward(
    grad: Tensor, direction: Tensor, length: Tensor, norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    others = [axis for axis in range(grad.ndim) if axis != dim]
    by_length = qm.sum(grad * direction, others, keepdims=True) / norms
    return length / norms * (grad - direction * (by_length / norms)), by_length
