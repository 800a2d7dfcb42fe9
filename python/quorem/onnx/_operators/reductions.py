"""Reductions, scans and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import quorem as qm
from quorem import Tensor, _core
from quorem.onnx._operators.table import Array, Ints, Number, operator
from quorem.onnx._values import axis_of, is_float, namespace


def _extreme(name: str, is_least: bool) -> Callable[..., Any]:
    """Of no elements it is the identity, where Quorem's raises."""

    def reduce(x: Array, axis: tuple[int, ...], keepdims: bool) -> Array:
        xp = namespace(x)
        if xp is np or all(x.shape[k] > 0 for k in axis):
            return getattr(xp, name)(x, axis=axis, keepdims=keepdims)
        identity: float = is_least
        if is_float(x.dtype):
            identity = math.inf if is_least else -math.inf
        elif x.dtype is not qm.bool:
            identity = qm.iinfo(x.dtype).max if is_least else qm.iinfo(x.dtype).min
        return qm.full(x.sum(axis, keepdims=keepdims).shape, identity, x.dtype, device=x.device)

    return reduce


def _mean(x: Tensor, **options: Any) -> Tensor:
    return qm.mean(x if is_float(x.dtype) else x.astype(qm.float64), **options)


def log_sum_exp_parts(x: Tensor, axis: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The largest term, and the rest of log(sum(exp(x))), in float32 or wider.

    The rest is accurate however small it is, since the largest term's 1 is never added to it.
    """
    x = x.astype(qm.result_type(x.dtype, qm.float32))
    largest = _core._stop_gradient(_extreme("max", False)(x, axis, True))
    largest = qm.where(qm.isfinite(largest), largest, 0)
    ones = (x == largest).astype(x.dtype)
    others = (qm.exp(x - largest) - ones).sum(axis, keepdims=True)
    return largest, qm.log1p(others + (ones.sum(axis, keepdims=True) - 1))


def _log_sum_exp(x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    total = qm.add(*log_sum_exp_parts(x, axis))
    return total if keepdims else total.squeeze(axis)


_ON_TENSORS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, **options: qm.sum(abs(x), **options),
    "ReduceL2": lambda x, **options: qm.vector_norm(x if is_float(x.dtype) else x / 1, **options),
    "ReduceLogSum": lambda x, **options: qm.log(qm.sum(x, **options)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMean": _mean,
    "ReduceSumSquare": lambda x, **options: qm.sum(x * x, **options),
}
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "ReduceMax": _extreme("max", False),
    "ReduceMin": _extreme("min", True),
    "ReduceProd": lambda x, **options: x.prod(**options),
    "ReduceSum": lambda x, **options: x.sum(**options),
}


def _add_reduction(title: str, function: Callable[..., Any]) -> None:
    @operator(title)
    def reduce(
        x: Array, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        if title in _ON_TENSORS and not isinstance(x, Tensor):
            raise TypeError("only a tensor has this reduction")
        axis = tuple(axes or (() if noop_with_empty_axes else range(x.ndim)))
        result = function(x, axis=axis, keepdims=bool(keepdims))
        return result.astype(x.dtype) if isinstance(x, Tensor) else np.asarray(result, x.dtype)


for _title, _function in (_ON_TENSORS | _ON_ARRAYS).items():
    _add_reduction(_title, _function)


def _add_search(title: str, function: Callable[..., Tensor]) -> None:
    @operator(title)
    def search(
        x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        if not select_last_index:
            return function(x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - function(qm.flip(x, axis), axis, keepdims=bool(keepdims))


_add_search("ArgMax", qm.argmax)
_add_search("ArgMin", qm.argmin)


def _add_scan(title: str, function: Callable[..., Tensor]) -> None:
    @operator(title)
    def scan(x: Tensor, axis: Number, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = axis_of(axis, x.ndim)
        terms = qm.flip(x, axis) if reverse else x
        totals = function(terms, axis, dtype=x.dtype, include_initial=bool(exclusive))
        totals = totals[(slice(None),) * axis + (slice(x.shape[axis]),)]
        return qm.flip(totals, axis) if reverse else totals


_add_scan("CumSum", qm.cumulative_sum)
_add_scan("CumProd", qm.cumulative_prod)


@operator("TopK")
def top_k(
    x: Tensor, k: Number, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, ...]:
    return tuple(qm.topk(x, k, axis, largest=bool(largest)))
