"""Gathers and scatters, and the operators whose shapes depend on values."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.onnx._graph import Call
from quorem.onnx._operators.movement import sliced
from quorem.onnx._operators.table import choice, operator
from quorem.onnx._values import (
    Known,
    Value,
    along,
    axis_of,
    is_float,
    known,
    positions,
    to_tensor,
    with_value,
)


@operator("Gather", keeps_known=True)
def gather(x: Value, indices: Value, *, axis: int = 0, call: Call) -> Value:
    if isinstance(x, Known) and isinstance(indices, Known) and not indices.is_symbolic:
        return known(np.take(x.array, indices.array, axis), x.dtype)
    x = to_tensor(x, call.device)
    if isinstance(indices, Known) and not indices.shape:
        return sliced(x, axis, indices.array.item())
    return qm.take(x, to_tensor(indices, call.device), axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_of(axis, x.ndim)
    x = x[tuple(slice(None if k == axis else size) for k, size in enumerate(indices.shape))]
    return qm.take_along_axis(x, indices, axis)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    coordinates = qm.unstack(indices, axis=-1)
    return x[(*(positions(coordinates[0], k) for k in range(batch_dims)), *coordinates)]


def _segmented_scan(
    combine: Callable[[Tensor, Tensor], Tensor], segments: Tensor, values: Tensor
) -> Tensor:
    """By doubling (Hillis and Steele). The last value of each run of `segments` is its total."""
    shift = 1
    while shift < values.size:
        is_joined = segments == segments.pad([(shift, 0)], -1)[:-shift]
        values = qm.where(is_joined, combine(values, values.pad([(shift, 0)])[:-shift]), values)
        shift *= 2
    return values


def _scatter(x: Tensor, subscript: tuple[Tensor, ...], updates: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        result = x.copy()
        result[subscript] = updates
        return result
    places = qm.arange(x.size, device=x.device).reshape(x.shape)[subscript]
    places = qm.broadcast_to(places, updates.shape).ravel()
    flat, values = x.ravel(), updates.ravel()
    if reduction == "add":
        return qm.scatter_add(flat, places, values).reshape(x.shape)
    if reduction == "mean":
        wide = qm.result_type(x.dtype, qm.float32) if is_float(x.dtype) else qm.int64
        sums = qm.scatter_add(flat.astype(wide), places, values.astype(wide))
        counts = qm.scatter_add(qm.ones_like(sums), places, qm.ones_like(values, wide))
        means = sums / counts if is_float(wide) else sums // counts
        return means.astype(x.dtype).reshape(x.shape)
    combiners = {"mul": qm.multiply, "max": qm.maximum, "min": qm.minimum}
    combine, order = choice("reduction", reduction, combiners), qm.argsort(places)
    places, result = places[order], flat.copy()
    result[places] = combine(flat[places], _segmented_scan(combine, places, values[order]))
    return result.reshape(x.shape)


@operator("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    axis = axis_of(axis, x.ndim)
    if reduction == "add" and all(
        indices.shape[k] == x.shape[k] for k in range(x.ndim) if k != axis
    ):
        return qm.scatter_add(x, indices, updates, axis)
    subscript = tuple(indices if k == axis else positions(indices, k) for k in range(x.ndim))
    return _scatter(x, subscript, updates, reduction)


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if indices.shape[-1] == 0:  # Each update is of the whole tensor.
        first = qm.zeros(indices.shape[:-1], qm.int64, device=x.device)
        return _scatter(x[None], (first,), updates, reduction)[0]
    return _scatter(x, qm.unstack(indices, axis=-1), updates, reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    axis = axis_of(axis, cache.ndim)
    *leading, steps = (
        along(qm.arange(size, device=cache.device), k, axis + 1)
        for k, size in enumerate(update.shape[: axis + 1])
    )
    steps = steps if starts is None else steps + along(starts, 0, axis + 1)
    if choice("mode", mode, {"linear": False, "circular": True}):
        steps = steps % cache.shape[axis]
    return _scatter(cache, (*leading, steps), update, "none")


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    steps, lengths = positions(x, time_axis), along(lengths, batch_axis, x.ndim)
    sources = qm.where(steps < lengths, lengths - 1 - steps, steps)
    return qm.take_along_axis(x, qm.broadcast_to(sources, x.shape), time_axis)


@operator("NonZero")
def nonzero(x: Tensor) -> Tensor:
    return qm.argwhere(with_value(x)).T


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    chosen = qm.flatnonzero(with_value(condition))
    return x.ravel()[chosen] if axis is None else qm.take(x, chosen, axis)


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    if axis is None:
        x, axis = x.ravel(), 0
    rows = qm.moveaxis(with_value(x), axis, 0)
    rows = rows.astype(qm.float32) if x.dtype is qm.bfloat16 else rows
    _, firsts, inverse, counts = np.unique(
        rows.numpy(), True, True, True, axis=0 if x.ndim > 1 else None
    )
    if not sorted:
        order = np.argsort(firsts)
        firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
    indices = [qm.asarray(each.ravel(), device=x.device) for each in (firsts, inverse, counts)]
    return qm.take(x, indices[0], axis), *indices


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(x: Tensor, indices: Tensor) -> Tensor:
    return qm.take(qm.atleast_2d(x), indices.ravel(), -1)
