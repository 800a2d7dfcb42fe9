"""DLPack's keywords and devices. The capsules are made and read in C++."""

from __future__ import annotations

import enum
import sys
from typing import Any

import numpy as np

from quorem import _core
from quorem._bytecode import callee
from quorem._core import Device, Tensor

_VERSION = (1, 0)


class DeviceType(enum.IntEnum):
    """DLPack's numbers."""

    CPU = 1
    VULKAN = 7


_HOST = (DeviceType.CPU, 0)
# Pinned memory of CUDA and of ROCm is the host's too.
_HOST_TYPES = (DeviceType.CPU, 3, 11)


def _number(device_type: enum.Enum | int) -> int:
    return int(device_type.value if isinstance(device_type, enum.Enum) else device_type)


def device_of(tensor: Tensor) -> tuple[DeviceType, int]:
    """`Tensor.__dlpack_device__`."""
    kind, _, number = tensor.device.name.partition(":")
    return DeviceType[kind.upper()], int(number or 0)


def export(
    tensor: Tensor,
    stream: object,
    max_version: tuple[int, int] | None,
    dl_device: tuple[enum.Enum | int, int] | None,
    copy: bool | None,
) -> object:
    """`Tensor.__dlpack__`."""
    if stream is not None:
        raise ValueError(f"__dlpack__: there are no streams; pass None, not {stream!r}")
    home = device_of(tensor)
    wanted = home if dl_device is None else (_number(dl_device[0]), dl_device[1])
    if wanted != _HOST:
        raise BufferError(
            f"__dlpack__: only the CPU's memory is lent, not that of DLPack's device "
            f"({wanted[0]:d}, {wanted[1]}); use to_device('cpu'), or ask for the CPU"
        )
    obstacle = f"on {tensor.device}" if home != _HOST else tensor.format and f"in {tensor.format}"
    if obstacle and copy is not None and not copy:
        raise BufferError(f"__dlpack__: copy=False cannot lend a tensor that is {obstacle}")
    is_versioned = max_version is not None and max_version[0] >= _VERSION[0]
    may_write = callee(sys._getframe().f_back) is not np.from_dlpack  # NumPy obeys the flag.
    return _core._to_capsule(tensor, is_versioned, bool(copy or obstacle), may_write)


def from_dlpack(
    x: object, /, *, device: Device | str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor over the memory of another library's array, whatever its strides.

    Quorem never writes to that memory. The tensor follows it, and an op takes the values that are
    there at the time. The data is copied if `copy` is True, if it is not aligned, or if it must
    change devices; `copy=False` raises ValueError instead. `device` defaults to that of `x`.
    """
    if isinstance(x, Tensor):
        target = x.device if device is None else Device(device)
        if target != x.device:
            if copy is False:
                raise ValueError(f"from_dlpack: copy=False cannot go from {x.device} to {target}")
            return x.unnamed().to_device(target)
        if copy:
            return x.unnamed().copy()
        return _core._as_view_of(
            x, x.unnamed() if any(name != "_" for name in x.names) else x._alias()
        )
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(
            f"from_dlpack: {type(x).__name__} has no __dlpack__; pass the array itself and not a "
            "capsule, or use asarray"
        )
    return _core._from_capsule(
        _ask(x, device is not None, copy), Device("cpu" if device is None else device), copy
    )


def _ask(x: Any, may_move: bool, copy: bool | None) -> object:
    # PyTorch would lend the memory of such a view, and leave out its sign.
    if callable(is_negated := getattr(x, "is_neg", None)) and is_negated():
        raise BufferError("from_dlpack: the array is lazily negated; call resolve_neg() on it")
    if callable(is_conjugated := getattr(x, "is_conj", None)) and is_conjugated():
        raise BufferError("from_dlpack: the array is lazily conjugated; call resolve_conj() on it")
    if (masked := sys.modules.get("numpy.ma")) and masked.is_masked(x):
        raise ValueError("from_dlpack: a tensor has no mask; pass the array's filled()")
    keywords: dict[str, object] = {"max_version": _VERSION}
    if copy is False:
        keywords["copy"] = False
    if may_move and _number(x.__dlpack_device__()[0]) not in _HOST_TYPES:
        keywords["dl_device"] = _HOST
    try:
        return x.__dlpack__(**keywords)
    except TypeError:  # It predates the keywords.
        return x.__dlpack__()
