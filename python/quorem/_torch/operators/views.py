"""Views, joins and padding."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import quorem as qm
from quorem import Tensor
from quorem._torch.operators.table import (
    CPU,
    Call,
    along,
    lowers,
    lowers_call,
    pull_back,
)
from quorem._torch.values import greatest, least

lowers("alias clone detach lift_fresh lift_fresh_copy")(lambda x, **_: x)
lowers("narrow_copy")(
    lambda x, dim, start, count: x[along(dim, x.ndim, slice(start, None))][
        along(dim, x.ndim, slice(count))
    ]
)
lowers("permute permute_copy")(qm.permute_dims)
lowers("t")(lambda x: x.T)
lowers("transpose.int")(lambda x, first, second: qm.swapaxes(x, first, second) if x.ndim else x)
lowers("flip")(lambda x, dims: qm.flip(x, dims) if x.ndim and dims else x)
lowers("diagonal")(lambda x, offset=0, dim1=0, dim2=1: qm.diagonal(x, offset, dim1, dim2))
lowers("select.int")(lambda x, dim, index: x[along(dim, x.ndim, index)])
lowers("unbind.int unbind_copy.int")(lambda x, dim=0: qm.unstack(x, dim))
lowers("repeat")(qm.tile)
lowers("roll")(
    lambda x, shifts, dims=(): qm.roll(x, shifts, dims) if dims else qm.roll(x, shifts[0])
)
lowers("tril")(qm.tril)
lowers("triu")(qm.triu)
lowers_call("expand")(lambda call, x, *_, **__: qm.broadcast_to(x, call.shape))
lowers_call("view.dtype")(lambda call, x, _: qm.bitcast(x, call.dtype))
lowers_call("view view_copy _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims")(
    lambda call, x, *_: x.reshape(call.shape)
)


def _bound(position: Any, default: Any, size: Any) -> Any:
    """A slice's start or end, counted from the front."""
    if position is None:
        return default
    if isinstance(position, int) and position == sys.maxsize:
        return size
    return greatest(position + size, 0) if position < 0 else least(position, size)


@lowers_call("slice.Tensor")
def slice_(
    call: Call, x: Tensor, dim: int = 0, start: Any = None, _end: Any = None, step: Any = 1
) -> Tensor:
    count, first = call.shape[dim], _bound(start, 0, x.shape[dim])
    part = x[along(dim, x.ndim, slice(first, first + count * step, step))]
    try:
        if part.shape[dim] == count:
            return part
    except qm.ShapeError:
        pass
    # PyTorch's guards keep the slice within the axis, where the bounds of the Dims do not.
    return qm.take(x, qm.arange(count, device=CPU) * step + first, dim)


@lowers("split_with_sizes unsafe_split_with_sizes")
def split_with_sizes(x: Tensor, sizes: Sequence[Any], dim: int = 0) -> list[Tensor]:
    ends = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [x[along(dim, x.ndim, slice(start, end))] for start, end in ends]


@lowers("unfold")
def unfold(x: Tensor, dim: int, size: Any, step: Any) -> Tensor:
    if x.ndim == 0:
        return x.reshape(1)[:size]
    return qm.sliding_window_view(x, size, dim)[along(dim, x.ndim, slice(None, None, step))]


@lowers_call("cat")
def cat(call: Call, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    # An empty vector may stand beside tensors of any rank.
    parts = [x.astype(call.dtype, copy=False) for x in tensors if x.ndim == len(call.shape)]
    return qm.concat(parts, dim % len(call.shape))


@lowers_call("stack")
def stack(call: Call, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return qm.stack([x.astype(call.dtype, copy=False) for x in tensors], dim)


def _widths(x: Tensor, padding: Sequence[Any]) -> list[tuple[Any, Any]]:
    """PyTorch lists them from the last axis on."""
    pairs = list(zip(padding[::2], padding[1::2], strict=True))
    return [(0, 0)] * (x.ndim - len(pairs)) + pairs[::-1]


def _padded(x: Tensor, padding: Sequence[Any], mode: Any, **options: Any) -> Tensor:
    """A negative width crops."""
    widths = _widths(x, padding)
    added = [(greatest(before, 0), greatest(after, 0)) for before, after in widths]
    x = qm.pad(x, added, mode, **options) if widths else x
    cuts = zip(widths, x.shape, strict=True)
    return x[
        tuple(slice(greatest(-before, 0), size + least(after, 0)) for (before, after), size in cuts)
    ]


@lowers("constant_pad_nd")
def constant_pad(x: Tensor, padding: Sequence[Any], value: Any = 0) -> Tensor:
    return _padded(x, padding, "constant", constant_values=value)


def _padded_backward(grad: Tensor, x: Tensor, padding: Sequence[Any], mode: str) -> Any:
    return pull_back(lambda each: _padded(each, padding, mode), grad, x)[0]


for _rank, (_name, _mode) in itertools.product(
    "123", [("reflection", "reflect"), ("replication", "edge")]
):
    lowers(f"{_name}_pad{_rank}d")(functools.partial(_padded, mode=_mode))
    lowers(f"{_name}_pad{_rank}d_backward")(functools.partial(_padded_backward, mode=_mode))


def assigned(x: Tensor, key: Any, values: Any) -> Tensor:
    result = x.copy()
    result[key] = values.astype(x.dtype, copy=False) if isinstance(values, Tensor) else values
    return result


@lowers("slice_scatter")
def slice_scatter(
    x: Tensor, source: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Tensor:
    size = x.shape[dim]
    return assigned(
        x, along(dim, x.ndim, slice(_bound(start, 0, size), _bound(end, size, size), step)), source
    )


@lowers("select_scatter")
def select_scatter(x: Tensor, source: Tensor, dim: int, index: Any) -> Tensor:
    return assigned(x, along(dim, x.ndim, index), source)


@lowers("diagonal_scatter")
def diagonal_scatter(
    x: Tensor, source: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    steps = qm.arange(source.shape[-1], device=CPU)
    key = ..., steps + max(-offset, 0), steps + max(offset, 0)
    last = assigned(qm.moveaxis(x, (dim1, dim2), (-2, -1)), key, source)
    return qm.moveaxis(last, (-2, -1), (dim1, dim2))
