"""Convolutions, pools and resampling."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import quorem as qm
from quorem import Tensor, nn
from quorem._torch.operators.table import UnsupportedError, computes, is_float, lowers, pull_back


@computes("convolution")
def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Any:
    stride, padding, dilation, transposed, output_padding, groups = options
    if transposed:
        convolve = getattr(nn, f"conv_transpose{weight.ndim - 2}d")
        return convolve(x, weight, bias, stride, padding, output_padding, groups, dilation)
    return getattr(nn, f"conv{weight.ndim - 2}d")(
        x, weight, bias, stride, padding, dilation, groups
    )


@computes("convolution_backward")
def convolution_backward(
    grad: Tensor, x: Tensor, weight: Tensor, _bias_sizes: Any, *options: Any
) -> tuple[Tensor, ...]:
    gradients = pull_back(lambda *pair: convolution(*pair, None, *options[:-1]), grad, x, weight)
    return *gradients, qm.sum(grad, [0, *range(2, grad.ndim)])


def _max_pool(
    pool: Callable[..., Any], x: Tensor, window: Any, stride: Any = (), *options: Any
) -> Any:
    return pool(x, window, stride or None, *options, return_indices=True)


def _max_pool_backward(rank: int, grad: Tensor, x: Tensor, *options: Any) -> Tensor:
    """Of tied elements the one that the indices name takes all, where Quorem's would share."""
    zeros, indices, values = (
        qm.flatten(each, -rank) for each in (qm.zeros_like(x), options[-1], grad)
    )
    return qm.scatter_add(zeros, indices, values).reshape(x.shape)


def _average_pool(
    pool: Callable[..., Tensor], x: Tensor, window: Any, stride: Any = (), *options: Any
) -> Tensor:
    if not is_float(x):
        raise UnsupportedError("it averages integers")
    return pool(x, window, stride or None, *options)


def _backward(forward: Callable[..., Tensor]) -> Callable[..., Any]:
    """The lowering of an operator that takes the gradient, and then what `forward` does."""
    return lambda grad, x, *options: pull_back(lambda each: forward(each, *options), grad, x)[0]


def _adaptive_backward(pool: Callable[..., Tensor], rank: int, grad: Tensor, x: Tensor) -> Any:
    return _backward(pool)(grad, x, grad.shape[-rank:])


for _rank in (2, 3):
    _largest, _average, _adaptive_largest, _adaptive_average = (
        getattr(nn, f"{name}_pool{_rank}d")
        for name in ("max", "avg", "adaptive_max", "adaptive_avg")
    )
    lowers(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _largest))
    lowers(f"adaptive_max_pool{_rank}d")(functools.partial(_adaptive_largest, return_indices=True))
    lowers(f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward")(
        functools.partial(_max_pool_backward, _rank)
    )
    lowers(f"avg_pool{_rank}d")(functools.partial(_average_pool, _average))
    lowers(f"avg_pool{_rank}d_backward")(_backward(functools.partial(_average_pool, _average)))
    lowers(f"_adaptive_avg_pool{_rank}d")(_adaptive_average)
    lowers(f"_adaptive_avg_pool{_rank}d_backward")(
        functools.partial(_adaptive_backward, _adaptive_average, _rank)
    )


@computes("grid_sampler_2d grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    modes: Any = (
        ("bilinear", "nearest", "bicubic")[mode],
        ("zeros", "border", "reflection")[padding],
    )
    return nn.grid_sample(x, grid, modes[0], modes[1], align_corners)


@computes("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(grad: Tensor, x: Tensor, grid: Tensor, *options: Any) -> Any:
    return pull_back(lambda *pair: grid_sample(*pair, *options[:-1]), grad, x, grid)


def _resize(
    mode: Any,
    antialias: bool,
    x: Tensor,
    size: Sequence[Any],
    align_corners: bool,
    *scales: float | None,
) -> Tensor:
    if not is_float(x):
        raise UnsupportedError("it interpolates integers")
    factors = None
    if any(scales) and not align_corners:
        given = zip([*scales, None, None], size, x.shape[2:], strict=False)
        factors = [scale or new / old for scale, new, old in given]
    return nn.interpolate(x, size, factors, mode, align_corners, antialias=antialias)


def _resize_backward(
    resize: Callable[..., Tensor], grad: Tensor, size: Any, input_shape: Any, *options: Any
) -> Any:
    return _backward(resize)(
        grad, qm.zeros(input_shape, grad.dtype, device=grad.device), size, *options
    )


# PyTorch spells the other kinds of `interpolate` as gathers before a backend sees them.
for _name, _resizing in {
    "_upsample_bilinear2d_aa": functools.partial(_resize, "bilinear", True),
    "_upsample_bicubic2d_aa": functools.partial(_resize, "bicubic", True),
    "upsample_linear1d": functools.partial(_resize, "linear", False),
    "upsample_trilinear3d": functools.partial(_resize, "trilinear", False),
}.items():
    lowers(_name)(_resizing)
    lowers(f"{_name}_backward")(functools.partial(_resize_backward, _resizing))
