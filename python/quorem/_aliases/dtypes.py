"""Other names for dtypes, questions about them, and casts and moves between devices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import (
    complexfloating,
    floating,
    inexact,
    integer,
    number,
    signedinteger,
    unsignedinteger,
)
from numpy import isscalar as _isscalar

from quorem import _core as qm
from quorem._aliases.operands import as_tensor, spread
from quorem._core import Device, DType, ShapeError, Tensor

if TYPE_CHECKING:
    from quorem._core import _Device, _DType, _Tensor

bool_, byte, short, intc, long = DType.bool, DType.int8, DType.int16, DType.int32, DType.int64
ubyte, ushort, uintc, uint = DType.uint8, DType.uint16, DType.uint32, DType.uint64
half, single, double = DType.float16, DType.float32, DType.float64
cfloat, cdouble = DType.complex64, DType.complex128


def get_default_dtype() -> DType:
    return DType.float32


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)


def isscalar(element: object) -> bool:
    """As for NumPy's arrays, a 0-d tensor is no scalar."""
    return _isscalar(element) or isinstance(element, qm.Size | qm.FloatSize)


def is_floating_point(x: _Tensor) -> bool:
    return qm.isdtype(as_tensor(x).dtype, "real floating")


def is_complex(x: _Tensor) -> bool:
    return qm.isdtype(as_tensor(x).dtype, "complex floating")


def isrealobj(x: _Tensor) -> bool:
    return not is_complex(x)


def issubdtype(arg1: Any, arg2: Any) -> bool:
    if DType.bfloat16 in (arg1, arg2):
        return bool(arg1 == arg2) or (
            arg1 == DType.bfloat16 and arg2 in (floating, inexact, number)
        )
    return bool(np.issubdtype(arg1, arg2))


def element_size(x: Tensor) -> int:
    return x.dtype.itemsize


itemsize = property(element_size)
is_cpu = property(lambda x: x.device == "cpu")
is_cuda = property(lambda _: False)


def _cast_to(name: str) -> Callable[[Tensor], Tensor]:
    dtype = DType[name]

    def cast(x: Tensor) -> Tensor:
        return x if x.dtype is dtype else x.astype(dtype)

    return cast


to_bool, to_uint8 = map(_cast_to, ("bool", "uint8"))
to_int8, to_int16, to_int32, to_int64 = map(_cast_to, ("int8", "int16", "int32", "int64"))
to_float16, to_float32, to_float64 = map(_cast_to, ("float16", "float32", "float64"))
to_bfloat16, to_complex64, to_complex128 = map(_cast_to, ("bfloat16", "complex64", "complex128"))


def _own_name(value: Any) -> Any:
    """PyTorch's dtypes and devices, by their names."""
    return str(value).removeprefix("torch.") if type(value).__module__ == "torch" else value


def to(
    x: Tensor,
    *targets: Tensor | _DType | _Device,
    dtype: _DType | None = None,
    device: _Device | None = None,
    copy: bool = False,
) -> Tensor:
    """With another dtype or on another device, or those of another tensor."""
    for target in targets:
        if isinstance(target, Tensor):
            dtype, device = target.dtype, target.device
        elif isinstance(target := _own_name(target), Device) or (
            isinstance(target, str) and target not in DType.__members__
        ):
            device = target
        elif target is not None:
            dtype = target
    wanted = x.dtype if dtype is None else _own_name(dtype)
    return x.astype(wanted, copy=copy, device=_own_name(device))


def to_type(x: Tensor, dtype: _DType) -> Tensor:
    return to(x, dtype=dtype)


def type_as(x: Tensor, other: Tensor) -> Tensor:
    return to(x, other)


def cpu(x: Tensor) -> Tensor:
    return to(x, device="cpu")


def view(
    x: Tensor, *sizes: Any, size: Sequence[int] | None = None, dtype: _DType | None = None
) -> Tensor:
    """`reshape`; or given a dtype, the same bytes as elements of that one."""
    if len(sizes) == 1 and isinstance(_own_name(sizes[0]), DType | np.dtype | type | str):
        return view(x, dtype=sizes[0])
    if dtype is None:
        return x.reshape(spread(sizes) if sizes else x.shape if size is None else size)
    return qm._as_view_of(x, _reinterpreted(x, DType(_own_name(dtype))))


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """Bytes are little-endian. Elements of another size change the size of the last axis."""
    if dtype is x.dtype:
        return x.reshape(x.shape)
    old, new = x.dtype.itemsize, dtype.itemsize
    if old != new and (x.ndim == 0 or x.shape[-1] * old % new != 0):
        raise ShapeError(
            f"view: the last axis of a {x.dtype} tensor of shape {x.shape} does not hold a whole "
            f"number of {dtype} elements"
        )
    shape = x.shape if old == new else (*x.shape[:-1], x.shape[-1] * old // new)
    if is_complex(x):
        parts = qm.stack([qm.real(x), qm.imag(x)], -1)
        return _reinterpreted(qm.flatten(parts, max(x.ndim - 1, 0)), dtype).reshape(shape)
    if dtype in (cfloat, cdouble):
        parts = _reinterpreted(qm.atleast_1d(x), single if dtype is cfloat else double)
        return qm.complex(parts[..., ::2], parts[..., 1::2]).reshape(shape)
    unsigned = DType[f"uint{8 * new}"]
    bits = x.astype(ubyte) if x.dtype is bool_ else qm.bitcast(x, DType[f"uint{8 * old}"])
    if old != new:
        wide = DType[f"uint{8 * max(old, new)}"]
        shifts = qm.arange(0, 8 * max(old, new), 8 * min(old, new), dtype=wide, device=x.device)
        if new < old:
            bits = (bits[..., None] >> shifts).astype(unsigned).reshape(shape)
        else:
            bits = (bits.reshape(*shape, new // old).astype(wide) << shifts).sum(-1, dtype=wide)
    return bits != 0 if dtype is bool_ else qm.bitcast(bits, dtype)


__all__ = ["complexfloating", "floating", "inexact", "integer", "number"]
__all__ += ["signedinteger", "unsignedinteger"]
