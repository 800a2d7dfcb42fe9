"""What concerns a tensor's gradient, bytes or printing, and not its values."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from quorem import _core as qm
from quorem._aliases.operands import as_tensor
from quorem._core import Tensor

if TYPE_CHECKING:
    from quorem._core import _Tensor


def detach(x: _Tensor) -> Tensor:
    """`stop_gradient`. It counts as a view, so that a write through it is not lost unnoticed."""
    return qm._as_view_of(x, qm._stop_gradient(as_tensor(x)))


def tobytes(x: Tensor) -> bytes:
    memory: Any = qm._Memory(x)
    return bytes(memory)


@contextlib.contextmanager
def printoptions(*args: Any, **kwargs: Any) -> Iterator[dict[str, Any]]:
    """`set_printoptions`, for the length of a `with` block."""
    before = qm.get_printoptions()
    qm.set_printoptions(*args, **kwargs)
    try:
        yield qm.get_printoptions()
    finally:
        qm.set_printoptions(**before)


def errstate(**actions: str) -> contextlib.AbstractContextManager[None]:
    """Arithmetic never warns, so there is only 'ignore'."""
    if set(actions.values()) - {"ignore"}:
        raise ValueError("errstate: arithmetic never warns or raises; see quorem.debug_nans")
    return contextlib.nullcontext()
