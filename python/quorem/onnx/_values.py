"""What flows along a graph's edges: tensors, small arrays known while tracing, and sequences."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

import quorem as qm
from quorem import Device, DType, Size, Tensor, _core
from quorem._interchange.arrays import to_dtype
from quorem.onnx._errors import NoValueError, UnsupportedError

#: By the numbers of `TensorProto.DataType`.
DTYPES = {
    1: qm.float32,
    2: qm.uint8,
    3: qm.int8,
    4: qm.uint16,
    5: qm.int16,
    6: qm.int32,
    7: qm.int64,
    9: qm.bool,
    10: qm.float16,
    11: qm.float64,
    12: qm.uint32,
    13: qm.uint64,
    16: qm.bfloat16,
}
_MOST_KNOWN_INTEGERS = 64


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Known:
    """A shape, some axes or a scalar, on which NumPy computes without a kernel.

    The array holds objects if any element is a `Size`. That keeps arithmetic on shapes symbolic.
    """

    array: Any
    dtype: DType

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self.array.shape
        return shape

    @property
    def is_symbolic(self) -> bool:
        return bool(self.array.dtype.hasobject)


#: A list is a sequence, and None an optional that is empty or an input that is left out.
Value: TypeAlias = Any


def dtype_of(data_type: int) -> DType:
    if data_type not in DTYPES:
        raise UnsupportedError(f"ONNX's type {data_type} is not a dtype of Quorem's")
    return DTYPES[data_type]


def dtype_like(array: Any) -> DType:
    return to_dtype(array.dtype, "onnx")


def is_float(dtype: DType) -> bool:
    return "float" in dtype._name_  # Unlike `name`, it is a plain attribute.


def is_small(shape: Sequence[int], dtype: DType) -> bool:
    """Whether a constant is kept as a `Known`."""
    most = 1 if is_float(dtype) else _MOST_KNOWN_INTEGERS
    is_fixed = set(map(type, shape)) <= {int}
    return is_fixed and dtype is not qm.bfloat16 and math.prod(shape) <= most


def known(elements: Any, dtype: DType = qm.int64) -> Known:
    """Of numbers and Sizes, in lists or in an array."""
    array = np.asarray(elements, object)
    is_symbolic = any(issubclass(kind, Size) for kind in set(map(type, array.flat)))
    return Known(array if is_symbolic else array.astype(dtype.dtype), dtype)


def to_tensor(value: Value, device: Device) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, Known):
        found = "an empty optional" if value is None else "a sequence"
        raise qm.DTypeError(f"expected a tensor, not {found}")
    array, dtype = value.array, value.dtype
    if array.size == 1:
        return qm.full(array.shape, array.item(), dtype, device=device)
    if not value.is_symbolic:
        return qm.asarray(array, device=device)
    elements = [qm.full((), each, dtype, device=device) for each in array.flat]
    return qm.stack(elements).reshape(array.shape)


def to_tensors(value: Value, device: Device) -> Any:
    """As `to_tensor`, but sequences and empty optionals stay what they are."""
    if isinstance(value, list):
        return [to_tensors(each, device) for each in value]
    return None if value is None else to_tensor(value, device)


def has_value(x: Tensor) -> bool:
    return _core._has_value(_core._stop_gradient(x))


def with_value(x: Tensor) -> Tensor:
    """`x`, for an op that is about to read it."""
    if not has_value(x):
        with contextlib.suppress(RuntimeError):
            _core._stop_gradient(x).realize()  # It raises ShapeError if only a Dim is the cause.
        raise NoValueError(
            "a shape or a branch of this model depends on the values of a traced tensor; call the "
            "model without jit, or use an InferenceSession"
        )
    return _core._stop_gradient(x)


def elements_of(value: Value) -> list[Any]:
    """The numbers and Sizes in row-major order. A tensor is computed now."""
    if isinstance(value, Known):
        return list(value.array.reshape(-1).tolist())
    if not isinstance(value, Tensor):
        raise qm.DTypeError("expected a tensor, not a sequence")
    return list(np.ravel(with_value(value).tolist()).tolist())


def element_of(value: Value) -> Any:
    elements = elements_of(value)
    if len(elements) != 1:
        raise qm.ShapeError(f"expected one element, not shape {value.shape}")
    return elements[0]


def namespace(x: object) -> Any:
    """The array API namespace of a tensor or an array."""
    return qm if isinstance(x, Tensor) else np


def axis_of(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise qm.AxisError(f"there is no axis {axis} among {ndim}")
    return axis % ndim


def along(x: Tensor, axis: int, ndim: int) -> Tensor:
    """A vector, shaped to broadcast along one axis of `ndim`."""
    return x.reshape([x.size if k == axis_of(axis, ndim) else 1 for k in range(ndim)])


def positions(x: Tensor, axis: int) -> Tensor:
    """Each element's coordinate along an axis, shaped to broadcast against `x`."""
    return along(qm.arange(x.shape[axis], device=x.device), axis, x.ndim)
