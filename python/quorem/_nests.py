"""Lists, tuples and dicts of tensors, taken apart and put together again."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from typing import Any, TypeAlias

import numpy as np

from quorem._core import Size, Tensor
from quorem._interchange import asarray

#: A nest without its tensors: its type, a dict's keys or a leaf's value, and its items' layouts.
#: Equal layouts make a function behave alike. Plain tuples, since each call builds them.
Layout: TypeAlias = "tuple[type, Hashable, tuple[Layout, ...] | None]"

TENSOR: Layout = (Tensor, None, None)


def flatten(nest: object, tensors: list[Tensor]) -> Layout:
    """Appends the nest's tensors to `tensors`. NumPy arrays and Sizes count as tensors."""
    if type(nest) is Tensor:
        tensors.append(nest)
        return TENSOR
    if isinstance(nest, (list, tuple)):
        return type(nest), None, tuple([flatten(item, tensors) for item in nest])
    if isinstance(nest, dict):
        return type(nest), tuple(nest), tuple([flatten(item, tensors) for item in nest.values()])
    if isinstance(nest, (float, np.floating)):  # -0.0 equals 0.0, but gives other results.
        return type(nest), (nest, math.copysign(1, nest)), None
    if isinstance(nest, (np.ndarray, Size)):
        return flatten(asarray(nest), tensors)
    return type(nest), (nest,), None


def unflatten(layout: Layout, tensors: Iterator[Tensor]) -> Any:
    kind: Any
    fixed: Any
    kind, fixed, children = layout
    if children is None:
        return next(tensors) if kind is Tensor else fixed[0]
    items = [unflatten(child, tensors) for child in children]
    if issubclass(kind, dict):
        rebuilt = kind()
        rebuilt.update(zip(fixed, items, strict=True))
        return rebuilt
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
