"""Functions that assign to their first argument, as `x[...] = result` and `x += y` do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from quorem import _core as qm
from quorem._aliases.operands import as_tensor, axis_of, cast, positions
from quorem._aliases.shapes import resize
from quorem._core import DTypeError, ShapeError, Tensor

if TYPE_CHECKING:
    from quorem._core import _Axis, _Operand, _Tensor


def _target(name: str, x: object) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name}: assigns to a tensor, not to {type(x).__name__}")
    return x


def _in_place(name: str) -> Callable[..., Tensor]:
    """PyTorch's `x.name_(...)`."""

    def assign(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = getattr(x, name)(*args, **kwargs)
        if result.shape != x.shape and "squeeze" not in name:
            raise ShapeError(f"{name}_: the result has shape {result.shape}, but x has {x.shape}")
        if "biufc".index(result.dtype.kind.replace("u", "i")) > "biufc".index(x.dtype.kind):
            raise DTypeError(f"{name}_: the result is {result.dtype}, which {x.dtype} cannot hold")
        x._assign(result.astype(x.dtype, copy=False), False)
        return x

    return assign


def __getattr__(name: str) -> Callable[..., Tensor]:
    if name.startswith("_") or not name.endswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _in_place(name[:-1])


def fill(x: Tensor, value: _Operand) -> None:
    x[...] = value


def fill_(x: Tensor, value: _Operand) -> Tensor:
    x[...] = value
    return x


def zero_(x: Tensor) -> Tensor:
    return fill_(x, False)


def copy_(x: Tensor, src: _Tensor) -> Tensor:
    return fill_(x, as_tensor(src, x).to_device(x.device))


def copyto(dst: Tensor, src: _Operand, *, where: _Tensor = True) -> None:
    x = _target("copyto", dst)
    x[...] = src if where is True else qm.where(where, cast(src, x), x)


def fill_diagonal(a: Tensor, val: _Operand) -> None:
    """Several values are repeated, or cut, to the diagonal's length."""
    x = _target("fill_diagonal", a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ShapeError(f"fill_diagonal: takes a matrix, or axes of one size, not {x.shape}")
    line, values = qm.arange(min(x.shape), device=x.device), qm.ravel(cast(val, x))
    x[(line,) * x.ndim] = qm.take(values, line % len(values))


def fill_diagonal_(x: Tensor, fill_value: _Operand) -> Tensor:
    fill_diagonal(x, fill_value)
    return x


def putmask(a: Tensor, mask: _Tensor, values: _Operand) -> None:
    """The values are repeated over the whole tensor, and taken where the mask is true."""
    x = _target("putmask", a)
    x[...] = qm.where(qm.reshape(as_tensor(mask, x), x.shape), resize(cast(values, x), x.shape), x)


def put_along_axis(arr: Tensor, indices: _Tensor, values: _Operand, axis: _Axis) -> None:
    x = _target("put_along_axis", arr)
    axis, index = axis_of("put_along_axis", x, axis), as_tensor(indices, x)
    if index.ndim != x.ndim:
        raise ShapeError(f"put_along_axis: indices of shape {index.shape} do not fit {x.shape}")
    x[tuple(index if k == axis else positions(x, k) for k in range(x.ndim))] = values
