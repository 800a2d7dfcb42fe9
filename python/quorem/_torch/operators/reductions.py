"""Reductions, scans, softmax and sorting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import quorem as qm
from quorem import Tensor, nn
from quorem._torch.operators.table import (
    Call,
    along,
    cast,
    computes,
    lowers,
    lowers_call,
    positions,
    wide,
)

Dims = int | Sequence[int] | None


def _axes(x: Tensor, dim: Dims) -> Any:
    """No dims mean all of them, and a tensor with no axes takes 0 and -1."""
    return None if x.ndim == 0 or (not isinstance(dim, int) and not dim) else dim


def _reduction(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def lowering(x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        return reduce(x, _axes(x, dim), keepdims=keepdim)

    return lowering


def _accumulation(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def lowering(call: Call, x: Tensor, *args: Any, dtype: Any = None) -> Tensor:
        return _reduction(reduce)(cast(x, call.dtype).astype(wide(call.dtype), copy=False), *args)

    return lowering


def _with_positions(
    reduce: Callable[..., Tensor], find: Callable[..., Tensor]
) -> Callable[..., Any]:
    return lambda *args: (_reduction(reduce)(*args), _reduction(find)(*args))


lowers_call("sum sum.dim_IntList")(_accumulation(qm.sum))
lowers_call("mean mean.dim")(_accumulation(qm.mean))
lowers_call("prod prod.dim_int")(_accumulation(qm.prod))
lowers("amax max")(_reduction(qm.max))
lowers("amin min")(_reduction(qm.min))
lowers("argmax")(_reduction(qm.argmax))
lowers("argmin")(_reduction(qm.argmin))
lowers("max.dim")(_with_positions(qm.max, qm.argmax))
lowers("min.dim")(_with_positions(qm.min, qm.argmin))
lowers("any any.dim")(_reduction(qm.any))
lowers("all all.dim")(_reduction(qm.all))


@lowers("any.dims")
def any_of_dims(x: Tensor, dim: Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """Here no dims mean none."""
    return _reduction(qm.any)(x, dim, keepdim) if dim is None or dim else x != 0


@computes("var.correction")
def var(
    x: Tensor, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> Tensor:
    return qm.var(
        x, _axes(x, dim), keepdims=keepdim, correction=1 if correction is None else correction
    )


@computes("var_mean.correction")
def var_mean(x: Tensor, dim: Dims = None, **options: Any) -> tuple[Tensor, Tensor]:
    return var(x, dim, **options), _reduction(qm.mean)(x, dim, options.get("keepdim", False))


def _on_lines(function: Callable[..., Tensor], x: Tensor, dim: int, **options: Any) -> Tensor:
    """Applies a function along an axis, which a tensor with no axes is taken to have."""
    return function(qm.atleast_1d(x), dim, **options).reshape(x.shape)


def _scan(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def lowering(call: Call, x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
        return _on_lines(function, cast(x, call.dtype).astype(wide(call.dtype), copy=False), dim)

    return lowering


def _running_extreme(function: Callable[..., Tensor]) -> Callable[..., Any]:
    def lowering(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        lines = qm.atleast_1d(x)
        values = function(lines, dim)
        records = qm.where((lines == values) | qm.isnan(lines), positions(lines, dim), 0)
        return values.reshape(x.shape), qm.cumulative_max(records, dim).reshape(x.shape)

    return lowering


lowers_call("cumsum")(_scan(qm.cumulative_sum))
lowers_call("cumprod")(_scan(qm.cumulative_prod))
lowers("cummax")(_running_extreme(qm.cumulative_max))
lowers("cummin")(_running_extreme(qm.cumulative_min))
computes("_softmax")(lambda x, dim, _half_to_float: _on_lines(nn.softmax, x, dim))
computes("_log_softmax")(lambda x, dim, _half_to_float: _on_lines(nn.log_softmax, x, dim))


@computes("_softmax_backward_data")
def softmax_backward(grad: Tensor, y: Tensor, dim: int, _input_dtype: Any) -> Tensor:
    return y * (grad - qm.sum(grad * y, _axes(y, dim), keepdims=True))


@computes("_log_softmax_backward_data")
def log_softmax_backward(grad: Tensor, y: Tensor, dim: int, _input_dtype: Any) -> Tensor:
    return grad - qm.exp(y) * qm.sum(grad, _axes(y, dim), keepdims=True)


@lowers("sort sort.stable")
def sort(
    x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> tuple[Tensor, Tensor]:
    values, order = (
        _on_lines(each, x, dim, descending=descending) for each in (qm.sort, qm.argsort)
    )
    return values, order


@lowers("topk")
def topk(x: Tensor, k: Any, dim: int = -1, largest: bool = True, _sorted: bool = True) -> Any:
    return qm.topk(x, k, dim, largest=largest) if x.ndim else sort(x)


@lowers_call("kthvalue")
def kthvalue(call: Call, x: Tensor, k: Any, dim: int = -1, _keepdim: bool = False) -> list[Tensor]:
    lines = qm.atleast_1d(x)
    return [each[along(dim, lines.ndim, k - 1)].reshape(call.shape) for each in sort(lines, dim)]


@lowers_call("median.dim")
def median(call: Call, x: Tensor, dim: int, _keepdim: bool = False) -> list[Tensor]:
    """The lower of the middle two, or the first NaN."""
    lines = qm.atleast_1d(x)
    numbers = qm.sum(~qm.isnan(lines), dim, keepdims=True)
    place = qm.where(numbers < lines.shape[dim], numbers, (numbers - 1) // 2)
    return [qm.take_along_axis(each, place, dim).reshape(call.shape) for each in sort(lines, dim)]


lowers_call("median")(lambda call, x: median(call, x.reshape(-1), 0)[0])
