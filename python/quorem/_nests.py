"""Lists, tuples and dicts of tensors, taken apart and put together again."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from quorem._core import Size, Tensor
from quorem._interchange import asarray


class Layout(NamedTuple):
    """A nest without its tensors. Equal layouts make a function behave alike."""

    kind: type
    #: A dict's keys, or any other leaf than a tensor, with its sign if it is a number.
    fixed: Hashable = None
    children: tuple[Layout, ...] | None = None


TENSOR = Layout(Tensor)


def flatten(nest: object, tensors: list[Tensor]) -> Layout:
    """Appends the nest's tensors to `tensors`. NumPy arrays count as tensors."""
    if isinstance(nest, Tensor | np.ndarray | Size):
        tensors.append(nest if isinstance(nest, Tensor) else asarray(nest))
        return TENSOR
    if isinstance(nest, dict):
        children = tuple([flatten(item, tensors) for item in nest.values()])
        return Layout(type(nest), tuple(nest), children)
    if isinstance(nest, list | tuple):
        return Layout(type(nest), None, tuple([flatten(item, tensors) for item in nest]))
    # -0.0 equals 0.0, but gives other results.
    return Layout(type(nest), (nest, isinstance(nest, float | np.floating) and np.signbit(nest)))


def unflatten(layout: Layout, tensors: Iterator[Tensor]) -> Any:
    kind, children = layout.kind, layout.children
    fixed: Any = layout.fixed
    if children is None:
        return next(tensors) if kind is Tensor else fixed[0]
    items = [unflatten(child, tensors) for child in children]
    if issubclass(kind, dict):
        rebuilt = kind()
        rebuilt.update(zip(fixed, items, strict=True))
        return rebuilt
    return kind(*items) if hasattr(kind, "_fields") else kind(items)
