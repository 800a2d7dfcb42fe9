"""How the aliases that are written in Python read their arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from quorem import _core as qm
from quorem._core import AxisError, DType, Tensor
from quorem._interchange import asarray

if TYPE_CHECKING:
    from quorem._core import _Operand


def disagree(name: str, numpy: str, pytorch: str) -> NoReturn:
    raise TypeError(
        f"{name}: NumPy and PyTorch read this differently. NumPy {numpy}. PyTorch {pytorch}"
    )


def as_tensor(value: _Operand, beside: Tensor | None = None) -> Tensor:
    """As the compiled ops read an operand: on the device of `beside`, and unrounded by float64."""
    if isinstance(value, Tensor):
        return value
    if beside is None:
        return asarray(value)
    is_wide = beside.dtype.name in ("float64", "complex128")
    return asarray(_unrounded(value) if is_wide else value, device=beside.device)


def _unrounded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_unrounded(item) for item in value]
    return np.array(value)[()] if isinstance(value, int | float | complex) else value


def as_tensors(values: Sequence[_Operand] | Tensor) -> list[Tensor]:
    first = next((value for value in values if isinstance(value, Tensor)), None)
    return [as_tensor(value, first) for value in values]


def promoted(x1: _Operand, x2: _Operand) -> tuple[Tensor, Tensor]:
    """Both as tensors of the dtype and on the device of their sum."""
    total = qm.add(x1, x2)
    return cast(x1, total), cast(x2, total)


def cast(value: _Operand, like: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return value.astype(like.dtype, copy=False)
    return asarray(value, like.dtype, device=like.device)


def is_inexact(x: Tensor) -> bool:
    return qm.isdtype(x.dtype, ("real floating", "complex floating"))


def inexact(value: _Operand) -> Tensor:
    """Integers and bools become float32."""
    x = as_tensor(value)
    return x if is_inexact(x) else x.astype(DType.float32)


def widened(x: Tensor) -> Tensor:
    """Half types compute in float32."""
    return x.astype(DType.float32) if is_inexact(x) and x.dtype.itemsize == 2 else x


def axis_of(name: str, x: Tensor, axis: int | str, added: int = 0) -> int:
    """A position or a role, as a position from 0."""
    if isinstance(axis, str):
        return x.axis(axis)
    count = x.ndim + added
    if not -count <= operator.index(axis) < count:
        raise AxisError(f"{name}: axis {axis} is out of range for shape {x.shape}")
    return operator.index(axis) % count


def at(axis: int, subscript: Any) -> tuple[Any, ...]:
    """The key that applies a subscript to one axis."""
    return (*[slice(None)] * axis, subscript)


def positions(x: Tensor, axis: int) -> Tensor:
    """0, 1, ... along one axis of `x`, shaped to broadcast with it."""
    line = qm.arange(x.shape[axis], device=x.device)
    return line.reshape(x.shape[axis], *[1] * (x.ndim - 1 - axis))


def spread(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """`f(1, 2)` and `f((1, 2))` alike."""
    return tuple(values[0]) if len(values) == 1 and isinstance(values[0], Sequence) else values
