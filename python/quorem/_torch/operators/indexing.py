"""Gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import quorem as qm
from quorem import Tensor, nn
from quorem._torch.operators.table import (
    CPU,
    Call,
    UnsupportedError,
    is_float,
    lowers,
    lowers_call,
    positions,
    widened,
)
from quorem._torch.operators.views import assigned


def _from_front(indices: Tensor, size: Any) -> Tensor:
    """Puts negative indices out of range, for the operators in which they are errors."""
    indices = indices.astype(qm.int64, copy=False)
    return qm.where(indices < 0, indices - size, indices)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (qm.bool, qm.uint8)


def _key(indices: Sequence[Tensor | None]) -> tuple[Any, ...]:
    if any(map(_is_mask, indices)):
        raise UnsupportedError("its shape depends on the values of a mask")
    return tuple(slice(None) if index is None else index for index in indices)


lowers("index.Tensor _unsafe_index.Tensor")(lambda x, indices: x[_key(indices)])
lowers("embedding")(lambda weight, indices, *_: nn.embedding(indices, weight))


@lowers("index_select")
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    lines = qm.atleast_1d(x)
    taken = qm.take(lines, _from_front(index.reshape(-1), lines.shape[dim]), dim)
    return taken if x.ndim else taken.reshape(())


def _cropped(x: Tensor, index: Tensor, whole_axis: int | None = None) -> Tensor:
    """The corner of `x` that the index covers. PyTorch's indices do not broadcast."""
    return x[
        tuple(slice(None if axis == whole_axis else size) for axis, size in enumerate(index.shape))
    ]


@lowers("gather")
def gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    x, lines = qm.atleast_1d(x), qm.atleast_1d(index)
    taken = qm.take_along_axis(
        _cropped(x, lines, dim % x.ndim), _from_front(lines, x.shape[dim]), dim
    )
    return taken.reshape(index.shape)


def _scatter_key(x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, ...]:
    chosen = _from_front(index, x.shape[dim])
    return tuple(
        chosen if axis == dim % x.ndim else positions(index, axis) for axis in range(x.ndim)
    )


@lowers("scatter.src scatter.value")
def scatter(x: Tensor, dim: int, index: Tensor, source: Any) -> Tensor:
    lines, index = qm.atleast_1d(x), qm.atleast_1d(index)
    values = _cropped(qm.atleast_1d(source), index) if isinstance(source, Tensor) else source
    return assigned(lines, _scatter_key(lines, dim, index), values).reshape(x.shape)


@lowers("scatter_add")
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    lines, index = qm.atleast_1d(x), qm.atleast_1d(index)
    dim %= lines.ndim
    corner = _cropped(lines, index, dim)
    values = _cropped(qm.atleast_1d(source), index)
    sums = qm.scatter_add(corner, _from_front(index, lines.shape[dim]), values, dim)
    is_whole = corner.shape == lines.shape
    return (sums if is_whole else assigned(lines, tuple(map(slice, sums.shape)), sums)).reshape(
        x.shape
    )


@lowers("scatter_reduce.two")
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    if reduce in ("sum", "mean"):
        sums = scatter_add(x if include_self else scatter(x, dim, index, 0), dim, index, source)
        if reduce == "sum":
            return sums
        counts = scatter_add(
            qm.full_like(x, int(include_self), qm.int64), dim, index, qm.ones_like(index, qm.int64)
        )
        return sums / qm.maximum(counts, 1) if is_float(x) else sums // qm.maximum(counts, 1)
    if reduce not in ("amax", "amin"):
        raise UnsupportedError(f"Quorem has no scatter that reduces by {reduce}")
    # Of the values for one element the last is stored, so the extreme one, or NaN, must come last.
    index = qm.atleast_1d(index)
    values = _cropped(qm.atleast_1d(source), index)
    is_max = reduce == "amax"
    order = qm.argsort(values if is_max else -values if is_float(values) else ~values, dim)
    extremes = scatter(
        x, dim, qm.take_along_axis(index, order, dim), qm.take_along_axis(values, order, dim)
    )
    return (qm.maximum if is_max else qm.minimum)(x, extremes) if include_self else extremes


@lowers("index_reduce")
def index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, *args: Any, **options: Any
) -> Tensor:
    lines = qm.atleast_1d(source)
    spread = qm.broadcast_to(index.reshape(positions(lines, dim).shape), lines.shape)
    return scatter_reduce(x, dim, spread, source, *args, **options)


@lowers("index_put _unsafe_index_put")
def index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and _is_mask(given[0][1]) and values.size == 1:
        axis, mask = given[0]
        mask = mask.reshape((*mask.shape, *[1] * (x.ndim - axis - mask.ndim)))
        value = values.reshape(()).astype(x.dtype)
        return qm.where(mask != 0, x + value if accumulate else value, x)
    key = _key(indices)
    if not accumulate:
        return assigned(x, key, values)

    # The indexed axes become one, at the front, and whole rows are added along it.
    axes = [axis for axis, _ in given]
    # Each index is checked and counted from the front by a gather from its axis's coordinates.
    address: Any = 0
    for axis, index in given:
        address = address * x.shape[axis] + qm.take(qm.arange(x.shape[axis], device=CPU), index, 0)
    values = qm.broadcast_to(values, x[key].shape)
    if axes == list(range(axes[0], axes[-1] + 1)):
        values = qm.moveaxis(
            values, [axes[0] + k for k in range(address.ndim)], list(range(address.ndim))
        )
    front = qm.moveaxis(x, axes, list(range(len(axes))))
    rest = front.shape[len(axes) :]
    rows = qm.flatten(front, 0, len(axes) - 1)
    sums = qm.scatter_add(
        rows,
        address.reshape(address.size, *[1] * len(rest)),
        values.reshape((address.size, *rest)),
        0,
    )
    return qm.moveaxis(sums.reshape(front.shape), list(range(len(axes))), axes)


@lowers("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = qm.broadcast_arrays(x, mask)
    before = qm.maximum(qm.cumsum(mask) - 1, 0).reshape(x.shape)
    return qm.where(mask, qm.take(source, before), x)


@lowers_call("_embedding_bag_forward_only")
def embedding_bag(
    call: Call,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _scale_grad_by_freq: bool = False,
    mode: int = 0,
    _sparse: bool = False,
    factors: Tensor | None = None,
    _include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Tensor]:
    """Only its first result: the others are for a gradient."""
    count, features = call.shape
    rows = widened(nn.embedding(indices, weight))
    rows = rows if factors is None else rows * factors[:, None]
    # What belongs to no bag goes to one more, which is dropped.
    bags = qm.searchsorted(offsets, qm.arange(indices.size, device=CPU), "right") - 1
    bags = qm.broadcast_to(qm.where(indices == padding_idx, count, bags)[:, None], rows.shape)
    zeros = qm.zeros((count + 1, features), rows.dtype, device=CPU)
    reduce = ("sum", "mean", "amax")[mode]
    return (scatter_reduce(zeros, 0, bags, rows, reduce, include_self=False)[:count],)


@lowers("embedding_dense_backward")
def embedding_backward(
    grad: Tensor, indices: Tensor, count: Any, padding_idx: Any, scale_grad_by_freq: bool
) -> Tensor:
    rows = indices.reshape(indices.size, 1)
    grad = widened(grad).reshape(indices.size, grad.shape[-1])
    if scale_grad_by_freq:
        uses = qm.scatter_add(qm.zeros((count, 1), grad.dtype, device=CPU), rows, 1, 0)
        grad = grad / qm.take_along_axis(uses, rows, 0)
    zeros = qm.zeros((count, grad.shape[-1]), grad.dtype, device=CPU)
    return qm.scatter_add(
        zeros, rows, grad if padding_idx < 0 else qm.where(rows == padding_idx, 0, grad), 0
    )


@lowers("nll_loss_backward nll_loss2d_backward")
def nll_loss_backward(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: Any,
    total_weight: Tensor,
) -> Tensor:
    """A comparison, which fuses into the gradient of the softmax where a scatter would not."""
    classes = min(1, x.ndim - 1)
    target = qm.expand_dims(target, classes) if target.ndim < x.ndim else target
    slope = -widened(grad)
    if reduction == 1:  # The mean.
        slope = slope / total_weight
    elif slope.ndim:
        slope = slope.reshape(target.shape)
    if weight is not None:
        slope = slope * weight.reshape(positions(x, classes).shape)
    is_target = (positions(x, classes) == target) & (target.astype(qm.int64) != ignore_index)
    return qm.where(is_target, slope, 0)


@lowers("searchsorted.Tensor searchsorted.Scalar")
def searchsorted(
    line: Tensor,
    x: Any,
    *,
    right: bool = False,
    side: Any = None,
    sorter: Tensor | None = None,
    **_: Any,
) -> Tensor:
    return qm.searchsorted(line, x, side or ("right" if right else "left"), sorter)


lowers("bucketize.*")(lambda x, boundaries, **options: searchsorted(boundaries, x, **options))
