"""Lets a DType stand for NumPy's in code that looks into dtypes, as xarray and pandas do."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from quorem._core import DType, Tensor
from quorem._interchange.arrays import asarray


class _NumPyProxy(enum.Enum):
    """The base of DType. Only a class's body can define `__class__`."""

    @property  # type: ignore[misc]
    def __class__(self: Any) -> type:
        """A proxy's way to pass `isinstance`. xarray fills missing values only for a `np.dtype`."""
        return DType if self is DType.bfloat16 else np.dtype

    def __reduce_ex__(self: Any, _: object) -> tuple[Any, ...]:
        return DType, (self.name,)  # Enum's own would name `__class__`.

    def __dir__(self) -> list[str]:
        return ["dtype", "itemsize", "kind", "name", "value"]

    def __getattr__(self: Any, name: str) -> Any:
        """The attributes of NumPy's dtype, and PyTorch's questions about it."""
        kinds = {"is_complex": "c", "is_floating_point": "f", "is_signed": "ifc"}
        if name in kinds:
            return self.kind in kinds[name]
        if name[0] != "_" and self is not DType.bfloat16 and hasattr(np.dtype, name):
            return getattr(self.dtype, name)
        raise AttributeError(f"'DType' object has no attribute {name!r}")

    @property
    def kind(self: Any) -> str:
        """NumPy's letter: `b` for bool, `i` or `u` for integers, and `f` or `c` for floats."""
        return "f" if self is DType.bfloat16 else str(self.dtype.kind)

    def __call__(self: Any, value: object = 0, /) -> Tensor:
        """`asarray(value, dtype)`, as NumPy's `float32(value)` converts."""
        return asarray(value, self)


DType.__bases__ = (_NumPyProxy,)
