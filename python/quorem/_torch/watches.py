"""Tells whether a tensor's memory may have been written to, without reading it.

A version counter misses a write through `.data`. So the storage is made copy-on-write instead, with
no second owner. PyTorch takes that state away, and copies nothing, when anything asks to write.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from quorem import DType, Tensor, _core

#: `data_ptr` counts as a write. A PyTorch that has nothing else can watch no tensor.
address_of = getattr(torch.Tensor, "const_data_ptr", torch.Tensor.data_ptr)
is_unwritten = torch._C._is_cow_tensor

_LOCK = threading.Lock()
_WATCHES: weakref.WeakKeyDictionary[Any, Watch] = weakref.WeakKeyDictionary()


class Watch:
    """A time in which one storage is not written to."""

    #: How many have begun. `is_unwritten` says nothing of an older watch if a newer has begun.
    count = 0

    def __init__(self) -> None:
        Watch.count += 1
        self._tensors: dict[tuple[Any, ...], Tensor] = {}

    def borrow(self, address: int, dtype: DType, shape: Sequence[int]) -> Tensor:
        """Always the same tensor, so that traces share what they prepare from it."""
        return self._tensors.setdefault(
            (address, dtype, *shape), _core._at_address(address, dtype, shape)
        )


def current_watch(x: Any) -> Watch | None:
    return _WATCHES.get(x.untyped_storage()) if is_unwritten(x) else None


def watch(x: Any) -> Watch | None:
    """The current watch, or else a new one. None if something could write unseen."""
    with _LOCK:
        if (found := current_watch(x)) is not None:
            return found
        storage = x.untyped_storage()
        _WATCHES.pop(storage, None)
        if not _is_private(x, storage) or is_unwritten(x):
            return None
        found = Watch()
        try:
            with torch.no_grad():
                x._lazy_clone()
        except RuntimeError:  # The memory is not from PyTorch's own allocator.
            return None
        _WATCHES[storage] = found
        return found


def _is_private(x: Any, storage: Any) -> bool:
    """Whether no other library or process can have the address already.

    A storage that NumPy has seen cannot be resized. A DLPack capsule holds a tensor: an alias of
    `x`, or `x` itself if that has no gradient. The storage's owners are `x` and its Python object.
    """
    return (
        hasattr(x, "const_data_ptr")
        and storage.resizable()
        and not storage.is_shared()
        and torch._C._storage_Use_Count(storage._cdata) == 2
        and (x.requires_grad or x._use_count() == 1)
    )
