"""Tensors that are made from sizes."""

from __future__ import annotations

import math

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Deciding, Ints, Number, operator
from quorem.onnx._values import (
    Known,
    Value,
    along,
    axis_of,
    dtype_of,
    element_of,
    is_float,
    is_small,
    positions,
    to_tensor,
)


@operator("ConstantOfShape", keeps_known=True)
def constant_of_shape(shape: Ints, *, value: Value | None = None, call: Call) -> Value:
    dtype, fill = (qm.float32, 0) if value is None else (value.dtype, element_of(value))
    if len(shape) <= 1 and is_small(shape, dtype):  # It may be a shape in turn.
        return Known(np.full(shape, fill, dtype.dtype), dtype)
    return qm.full(shape, fill, dtype, device=call.device)


@operator("Range")
def arange(
    start: Deciding, limit: Number, delta: Number, *, stash_type: int = 1, call: Call
) -> Tensor:
    first, dtype = element_of(start), start.dtype
    if not is_float(dtype):
        return qm.arange(first, limit, delta, dtype=dtype, device=call.device)
    if delta == 0:
        raise qm.ShapeError("the step must not be 0")
    count = max(math.ceil((limit - first) / delta), 0)
    steps = qm.arange(count, dtype=qm.result_type(dtype, qm.float32), device=call.device)
    return qm.astype(first + steps * delta, dtype)


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = x.shape
    return qm.eye(rows, columns, k, dtype=dtype_of(dtype) if dtype else x.dtype, device=x.device)


@operator("Trilu")
def triangle(x: Tensor, k: Value | None = None, *, upper: int = 1, call: Call) -> Tensor:
    if k is None or (isinstance(k, Known) and not k.is_symbolic):
        return (qm.triu if upper else qm.tril)(x, 0 if k is None else element_of(k))
    diagonal, k = positions(x, -1) - positions(x, -2), to_tensor(k, call.device).reshape(())
    return qm.where(diagonal >= k if upper else diagonal <= k, x, qm.zeros_like(x))


@operator("OneHot")
def one_hot(indices: Tensor, depth: Number, values: Tensor, *, axis: int = -1) -> Tensor:
    depth = depth if isinstance(depth, qm.Size) else int(depth)
    axis = axis_of(axis, indices.ndim + 1)
    wanted = qm.expand_dims(indices.astype(qm.int64), axis)
    classes = along(qm.arange(depth, device=indices.device), axis, wanted.ndim)
    return qm.where((wanted == classes) | (wanted + depth == classes), values[1], values[0])
