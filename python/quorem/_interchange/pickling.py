"""Pickles of tensors, devices, dtypes and sizes.

A pickle is stored data. Each is a call of `quorem._restore(kind, version, *state)`, so that name
stays, and so does the reader of every version that was ever written.
"""

from __future__ import annotations

import copyreg
import operator
import pickle
import warnings
from collections.abc import Callable
from typing import Any

from quorem import _core
from quorem._core import Device, DeviceError, Dim, DType, FormatError, Size, Tensor

_Reduced = tuple[Callable[..., Any], tuple[Any, ...]]


def reduce_tensor(tensor: Tensor, protocol: int) -> _Reduced:
    """`Tensor.__reduce_ex__`. The elements are row-major and little-endian."""
    stored = _core.to_blocks(tensor) if tensor.format else tensor
    memory = pickle.PickleBuffer(_core._Memory(stored))  # type: ignore[arg-type]
    data = memory if protocol >= 5 else bytes(memory)
    state = stored.shape, stored.dtype.name, tensor.format, tensor.device.name
    return restore, ("tensor", 1, data, *state, _core._roles_state(tensor))


def _tensor(
    data: bytes,
    shape: tuple[int, ...],
    dtype: str,
    block_format: str | None,
    device: str,
    roles: tuple[tuple[Any, ...], bool] | None,
) -> Tensor:
    try:
        place = Device(device)
    except DeviceError:
        place = Device("cpu")
        text = f"unpickling: there is no {device} here, so its tensor is on the cpu"
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    tensor = _core._from_buffer(pickle.PickleBuffer(data).raw(), shape, DType[dtype], place, False)
    if block_format is not None:
        tensor = _core.from_blocks(tensor, block_format)
    return tensor if roles is None else _core._with_roles_state(tensor, *roles)


_SIZES: dict[str, Callable[..., Any]] = {
    "dim": Dim,
    "quotient": operator.floordiv,
    "product": operator.mul,
    "sum": lambda offset, terms: sum((factor * atom for factor, atom in terms), offset),
}

_READERS: dict[tuple[str, int], Callable[..., Any]] = {
    ("tensor", 1): _tensor,
    ("device", 1): Device,
    ("dtype", 1): lambda name: DType[name],
    ("size", 1): lambda kind, *parts: _SIZES[kind](*parts),
}


def restore(kind: str, version: int, /, *state: Any) -> Any:
    if (kind, version) not in _READERS:
        raise FormatError(
            f"unpickling: Quorem {_core.__version__} cannot read version {version} of a pickled "
            f"{kind}; upgrade it"
        )
    return _READERS[kind, version](*state)


def _reduce_size(size: Size) -> _Reduced:
    return restore, ("size", 1, *_core._size_state(size))


restore.__module__, restore.__qualname__ = "quorem", "_restore"
copyreg.pickle(Device, lambda device: (restore, ("device", 1, device.name)))
copyreg.pickle(DType, lambda dtype: (restore, ("dtype", 1, dtype.name)))
copyreg.pickle(Size, _reduce_size)
copyreg.pickle(Dim, _reduce_size)
