"""Sorting, searching and sets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from quorem import _core as qm
from quorem._aliases.operands import as_tensor, as_tensors, at, axis_of
from quorem._aliases.reductions import ValuesAndIndices
from quorem._core import DType, ShapeError, Tensor

if TYPE_CHECKING:
    from quorem._core import _Axis, _Operand, _Tensor


def msort(x: _Tensor) -> Tensor:
    return qm.sort(x, 0)


def partition(x: _Tensor, kth: int | Sequence[int], axis: _Axis | None = -1) -> Tensor:
    """A sorted line is partitioned at every position."""
    return qm.sort(x, axis)


def argpartition(x: _Tensor, kth: int | Sequence[int], axis: _Axis | None = -1) -> Tensor:
    return qm.argsort(x, axis)


def kthvalue(x: _Tensor, k: int, dim: _Axis = -1, keepdim: bool = False) -> ValuesAndIndices:
    x = as_tensor(x)
    axis = axis_of("kthvalue", x, dim)
    if not 1 <= k <= x.shape[axis]:
        raise ShapeError(f"kthvalue: k is {k}, but counts from 1 along axis {dim} of {x.shape}")
    last = at(axis, slice(k - 1, k) if keepdim else k - 1)
    return ValuesAndIndices(*(part[last] for part in qm.topk(x, k, axis, largest=False)))


def lexsort(keys: Sequence[_Tensor] | Tensor, axis: int = -1) -> Tensor:
    """The last key counts most, so it is the last of several stable sorts."""
    first, *others = as_tensors(keys)
    order = qm.argsort(first, axis)
    for key in others:
        ranks = qm.argsort(qm.take_along_axis(key, order, axis), axis)
        order = qm.take_along_axis(order, ranks, axis)
    return order


def bucketize(
    x: _Operand, boundaries: _Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    found = qm.searchsorted(boundaries, x, "right" if right else "left")
    return found.astype(DType.int32) if out_int32 else found


def digitize(x: _Operand, bins: _Tensor, right: bool = False) -> Tensor:
    """`right` says which end a bin includes, so it is the opposite of `bucketize`'s."""
    edges = as_tensor(bins, x if isinstance(x, Tensor) else None)
    rising = bucketize(x, edges, right=not right)
    if len(edges) < 2:
        return rising
    steps = edges[1:], edges[:-1]
    is_monotonic = qm.all(qm.greater_equal(*steps)) | qm.all(qm.less_equal(*steps))
    if qm._has_value(is_monotonic) and not is_monotonic:
        raise ValueError("digitize: the bins must rise or fall")
    falling = len(edges) - bucketize(x, edges.flip(), right=not right)
    return qm.where(edges[-1] < edges[0], falling, rising)


def _runs(rows: Tensor, equal_nan: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Of the runs of equal rows: where each starts, each row's run, and their lengths."""
    later, earlier = rows[1:], rows[:-1]
    differs = later != earlier
    if equal_nan:
        differs &= ~(qm.isnan(later) & qm.isnan(earlier))
    is_first = qm.any(differs, tuple(range(1, rows.ndim))).pad((1, 0), True)[: len(rows)]
    starts = qm.flatnonzero(is_first)
    return starts, qm.cumsum(is_first) - 1, qm.diff(starts, append=len(rows))


def _wanted(values: Tensor, *extras: tuple[bool, Tensor]) -> Any:
    chosen = [part for is_wanted, part in extras if is_wanted]
    return (values, *chosen) if chosen else values


def unique(
    x: _Tensor,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: _Axis | None = None,
    equal_nan: bool = True,
) -> Any:
    """The sorted elements, or slices along an axis, without repeats."""
    x = as_tensor(x)
    if axis is None:
        found = qm.unique_all(x)
        values, first, inverse, counts = found
        # The standard's functions keep each NaN, and sort them last.
        is_nan = qm.isnan(values)
        surplus = max(int(is_nan.sum()) - 1, 0) if equal_nan and x.dtype.kind in "fc" else 0
        if surplus:
            kept = len(values) - surplus
            values, first = values[:kept], first[:kept]
            inverse, counts = qm.minimum(inverse, kept - 1), (counts + is_nan * surplus)[:kept]
    else:
        axis = axis_of("unique", x, axis)
        rows = qm.moveaxis(x, axis, 0)
        parts = qm.stack([rows.real, rows.imag], -1) if x.dtype.kind == "c" else rows[..., None]
        order = _row_order(qm.flatten(parts, 1))
        starts, runs, counts = _runs(rows[order], equal_nan and x.ndim == 1)
        first, inverse = order[starts], runs[qm.argsort(order)]
        values = qm.take(x, first, axis)
    return _wanted(
        values, (return_index, first), (return_inverse, inverse), (return_counts, counts)
    )


def _row_order(rows: Tensor) -> Tensor:
    """The lexicographic order. Each pass ranks neighbouring columns as pairs, which halves them."""
    count = len(rows)
    if count == 0 or rows.shape[1] == 0:
        return qm.arange(count, device=rows.device)
    keys = _ranks(rows)
    while keys.shape[1] > 1:
        keys = keys.pad([(0, 0), (0, keys.shape[1] % 2)])
        keys = _ranks(keys[:, ::2] * rows.size + keys[:, 1::2])
    return qm.argsort(keys[:, 0])


def _ranks(x: Tensor) -> Tensor:
    return qm.searchsorted(qm.sort(x, None), x).realize()


def unique_keeping_nan(
    x: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: _Axis | None = None,
) -> Any:
    """PyTorch's, since NumPy has no such method. Each NaN is a value of its own."""
    return unique(
        x, return_inverse=return_inverse, return_counts=return_counts, axis=dim, equal_nan=False
    )


def unique_consecutive(
    x: _Tensor, return_inverse: bool = False, return_counts: bool = False, dim: _Axis | None = None
) -> Any:
    x = as_tensor(x)
    rows = qm.ravel(x) if dim is None else qm.moveaxis(x, axis_of("unique_consecutive", x, dim), 0)
    starts, runs, counts = _runs(rows, False)
    inverse = runs.reshape(x.shape) if dim is None else runs
    return _wanted(qm.take(x, starts, dim), (return_inverse, inverse), (return_counts, counts))


def _lines(ar1: _Tensor, ar2: _Tensor) -> tuple[Tensor, Tensor]:
    first, second = map(qm.ravel, as_tensors([ar1, ar2]))
    dtype = qm.result_type(first, second)
    return first.astype(dtype), second.astype(dtype)


def union1d(ar1: _Tensor, ar2: _Tensor) -> Tensor:
    return as_tensor(unique(qm.concat(_lines(ar1, ar2))))


def intersect1d(ar1: _Tensor, ar2: _Tensor) -> Tensor:
    first, second = _lines(ar1, ar2)
    return qm.unique_values(first[qm.isin(first, second)])


def setdiff1d(ar1: _Tensor, ar2: _Tensor, assume_unique: bool = False) -> Tensor:
    first, second = map(qm.ravel, as_tensors([ar1, ar2]))
    kept = first[qm.isin(first, second, invert=True)]
    return kept if assume_unique else as_tensor(unique(kept))


def setxor1d(ar1: _Tensor, ar2: _Tensor) -> Tensor:
    first, second = _lines(ar1, ar2)
    return qm.sort(qm.concat([setdiff1d(first, second), setdiff1d(second, first)]))
