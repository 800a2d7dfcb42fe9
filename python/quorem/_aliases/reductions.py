"""Reductions, scans and distances."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import quorem
from quorem import _core as qm
from quorem._aliases.operands import as_tensor, as_tensors, axis_of, cast, positions
from quorem._core import ShapeError, Tensor

if TYPE_CHECKING:
    from quorem._core import _Axes, _Axis, _DType, _Operand, _Tensor


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


class Extremes(NamedTuple):
    min: Tensor
    max: Tensor


def _extreme(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def extreme(
        x: _Tensor,
        axis: _Axes | None = None,
        keepdims: bool = False,
        *,
        initial: _Operand | None = None,
        where: _Tensor = True,
    ) -> Tensor:
        """The values alone, in both libraries."""
        if initial is None and where is True:
            return reduce(x, axis, keepdims=keepdims)
        return reduce(x, axis, keepdims=keepdims, initial=initial, where=where)

    return extreme


amax, amin = _extreme(qm.max), _extreme(qm.min)


def aminmax(x: _Tensor, *, axis: _Axes | None = None, keepdims: bool = False) -> Extremes:
    return Extremes(amin(x, axis, keepdims), amax(x, axis, keepdims))


def ptp(x: _Tensor, axis: _Axes | None = None, *, keepdims: bool = False) -> Tensor:
    return amax(x, axis, keepdims) - amin(x, axis, keepdims)


def _with_mean(spread: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    def both(
        x: _Tensor,
        axis: _Axes | None = None,
        unbiased: bool = True,
        keepdims: bool = False,
        *,
        correction: float | None = None,
    ) -> tuple[Tensor, Tensor]:
        """PyTorch's alone, so it divides by n - 1 unless told otherwise."""
        if type(axis) is bool:
            return both(x, None, bool(axis), keepdims, correction=correction)
        less = int(unbiased) if correction is None else correction
        return spread(x, axis, keepdims=keepdims, correction=less), qm.mean(
            x, axis, keepdims=keepdims
        )

    return both


std_mean, var_mean = _with_mean(qm.std), _with_mean(qm.var)


def norm(
    x: _Tensor,
    p: float | str | None = "fro",
    dim: _Axes | None = None,
    keepdim: bool = False,
    *,
    dtype: _DType | None = None,
    ord: float | str | None = None,
) -> Tensor:
    """PyTorch's: of the elements as one vector. NumPy's keyword `ord` gives `linalg.norm`."""
    x = as_tensor(x) if dtype is None else qm.astype(x, dtype)
    if ord is not None or p == "nuc":
        order: Any = "nuc" if ord is None else ord
        return quorem.linalg.norm(x, order, dim, keepdim)
    if isinstance(p, str) and p != "fro":
        raise ValueError(f"norm: p is {p!r}, but must be a number, 'fro' or 'nuc'")
    return qm.vector_norm(x, dim, keepdims=keepdim, ord=2 if p is None or isinstance(p, str) else p)


def dist(x: _Tensor, other: _Tensor, p: float = 2) -> Tensor:
    return qm.vector_norm(qm.subtract(x, other), ord=p)


def cdist(x1: _Tensor, x2: _Tensor, p: float = 2) -> Tensor:
    first, second = as_tensors([x1, x2])
    if min(first.ndim, second.ndim) < 2 or first.shape[-1] != second.shape[-1]:
        raise ShapeError(f"cdist: shapes {first.shape} and {second.shape} must be rows of one size")
    return qm.vector_norm(first[..., :, None, :] - second[..., None, :, :], -1, ord=p)


def _running(scan: Callable[..., Tensor], name: str) -> Callable[..., ValuesAndIndices]:
    def running(x: _Tensor, dim: _Axis) -> ValuesAndIndices:
        """Of equal values, the index is the latest's."""
        x = as_tensor(x)
        axis = axis_of(name, x, dim)
        values = scan(x, axis)
        leads = (x == values) | qm.isnan(x)
        return ValuesAndIndices(
            values, qm.cumulative_max(qm.where(leads, positions(x, axis), 0), axis)
        )

    return running


cummax, cummin = _running(qm.cumulative_max, "cummax"), _running(qm.cumulative_min, "cummin")


def nancumsum(x: _Tensor, axis: _Axis | None = None, dtype: _DType | None = None) -> Tensor:
    return qm.cumsum(qm.where(qm.isnan(x), False, x), axis, dtype)


def nancumprod(x: _Tensor, axis: _Axis | None = None, dtype: _DType | None = None) -> Tensor:
    return qm.cumprod(qm.where(qm.isnan(x), True, x), axis, dtype)


def ediff1d(x: _Tensor, to_end: _Tensor | None = None, to_begin: _Tensor | None = None) -> Tensor:
    steps = qm.diff(qm.ravel(x))
    parts = [each for each in (to_begin, steps, to_end) if each is not None]
    return qm.concat([cast(each, steps) for each in parts], None)


def histogram_bin_edges(
    x: _Tensor, bins: int | _Tensor = 10, range: Sequence[float] | None = None
) -> Tensor:
    return qm.histogram(x, bins, range)[1]


def histogram2d(
    x: _Tensor,
    y: _Tensor,
    bins: Any = 10,
    range: Sequence[Sequence[float] | None] | None = None,
    density: bool = False,
    weights: _Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The totals in each cell, as floats, and the edges along each axis."""
    samples = as_tensors([x, y])
    if samples[0].ndim != 1 or samples[0].shape != samples[1].shape:
        raise ShapeError(f"histogram2d: needs two vectors alike, not {[s.shape for s in samples]}")
    each = bins if hasattr(bins, "__len__") and len(bins) == 2 else (bins, bins)
    edges = list(map(histogram_bin_edges, samples, each, (None, None) if range is None else range))
    # The first and the last slot along each axis take what lies outside the edges.
    rows, columns = (
        qm.where(values == ends[-1], len(ends) - 1, qm.searchsorted(ends, values, "right"))
        for values, ends in zip(samples, edges, strict=True)
    )
    terms = qm.ones_like(rows) if weights is None else as_tensor(weights, rows)
    table = qm.zeros([len(ends) + 1 for ends in edges], qm.sum(terms).dtype, device=rows.device)
    totals = qm.scatter_add(qm.ravel(table), rows * table.shape[1] + columns, terms)
    totals = totals.reshape(table.shape)[1:-1, 1:-1].astype(qm.result_type(*samples, terms, 1.0))
    if density:
        totals = totals / qm.outer(*map(qm.diff, edges)) / totals.sum()
    return totals, edges[0], edges[1]


def histc(x: _Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """PyTorch scales an element to find its bin, where `histogram` compares it with the edges."""
    values = qm.ravel(x)
    if bins < 1 or min > max or not math.isfinite(max - min):
        raise ValueError(f"histc: cannot make {bins} bins from {min} to {max}")
    low, high = (cast(min, values), cast(max, values)) if min < max else aminmax(values)
    low, high = low - (low == high), high + (low == high)
    scaled = qm.floor((values - low) * bins / (high - low)).astype(qm.DType.int64)
    counts = qm.zeros(bins, qm.DType.int64, device=values.device)
    is_inside = (values >= low) & (values <= high)
    return qm.scatter_add(counts, qm.clip(scaled, 0, bins - 1), is_inside).astype(values.dtype)
