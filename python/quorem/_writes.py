"""Assignments to arguments, for the transforms that call a function on stand-ins for them."""

from __future__ import annotations

import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from quorem import _core
from quorem._core import Tensor
from quorem._interchange import from_dlpack


def assigned(stand_ins: Sequence[Tensor], before: Sequence[Tensor]) -> dict[int, Tensor]:
    """By position, the stand-ins that no longer have the values `before`."""
    return {k: x for k, x in enumerate(stand_ins) if not _core._is_same_value(x, before[k])}


def pass_back(operation: str, originals: Sequence[Any], values: Mapping[int, Tensor]) -> None:
    """Assigns to the originals, tensors or arrays, at the positions of `values`."""
    for position in values:
        others = (each for k, each in enumerate(originals) if k != position)
        require_apart(operation, originals[position], others)
    for position, value in values.items():
        store(originals[position], value, _core._has_users(value))


def require_apart(operation: str, target: object, others: Iterable[object]) -> None:
    """Raises if `target` aliases one of `others`, whose stand-ins did not see the write to it."""
    if any(other is target or _overlap(target, other) for other in others):
        raise RuntimeError(
            f"{operation}: the function assigns to an argument that it also has by another name, "
            "or that shares memory with another array; give it once, or give a copy"
        )


def store(target: Any, value: Tensor, is_used: bool) -> None:
    """`is_used` says whether the function went on to use the value."""
    if isinstance(target, Tensor):
        target._assign(value, is_used)
    elif isinstance(target, np.ndarray):
        target[...] = _core._stop_gradient(value).numpy()
    else:
        is_torch = hasattr(type(target), "__torch_function__")
        library = sys.modules["torch"] if is_torch else target.__array_namespace__()
        target[...] = library.from_dlpack(_core._stop_gradient(value).to_device("cpu").copy())


def refuse_changed_views(operation: str, positions: Iterable[int], arrays: Container[int]) -> None:
    """`positions` are those of the stand-ins whose views were assigned to."""
    if any(position in arrays for position in positions):
        raise RuntimeError(
            f"{operation}: the function writes through a view of an array, which is a tensor "
            "here, so the array would not change; assign to the argument itself, or to a copy"
        )


def _overlap(target: Any, other: Any) -> bool:
    if type(target) is Tensor or not hasattr(type(other), "__dlpack__"):
        return False
    if isinstance(target, np.ndarray) and isinstance(other, np.ndarray):
        return bool(np.shares_memory(target, other))
    (start, stop), (its_start, its_stop) = _bytes_spanned(target), _bytes_spanned(other)
    return max(start, its_start) < min(stop, its_stop)


def _bytes_spanned(array: Any) -> tuple[int, int]:
    if isinstance(array, np.ndarray):
        return np.lib.array_utils.byte_bounds(array)
    if type(array) is not Tensor:
        array = from_dlpack(array.detach() if hasattr(array, "detach") else array, device="cpu")
    return _core._shared_bytes(array)
