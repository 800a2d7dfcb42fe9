"""Lists, tuples and dicts of tensors, taken apart and put together again."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from quorem._core import Size, Tensor
from quorem._interchange import asarray

#: A nest without its tensors: its type, a dict's keys or a leaf's value, and its items' layouts.
#: Equal layouts make a function behave alike. Plain tuples, since each call builds them.
Layout: TypeAlias = "tuple[type, Hashable, tuple[Layout, ...] | None]"

TENSOR: Layout = (Tensor, None, None)
FLOATS = (float, np.floating)


def flatten(
    nest: object, tensors: list[Tensor], convert: Callable[[object], object] | None = None
) -> Layout:
    """Appends the nest's tensors to `tensors`. NumPy arrays and Sizes count as tensors.

    `convert` replaces every other leaf first.
    """
    if type(nest) is Tensor:
        tensors.append(nest)
        return TENSOR
    if isinstance(nest, (list, tuple)):
        return type(nest), None, tuple([flatten(item, tensors, convert) for item in nest])
    if isinstance(nest, dict):
        items = tuple([flatten(item, tensors, convert) for item in nest.values()])
        return type(nest), tuple(nest), items
    if isinstance(nest, (np.ndarray, Size)):
        return flatten(asarray(nest), tensors)
    if convert is not None:
        return flatten(convert(nest), tensors)
    if isinstance(nest, FLOATS):  # -0.0 equals 0.0, but gives other results.
        return type(nest), (nest, math.copysign(1, nest)), None
    return type(nest), (nest,), None


def flatten_whole(operation: str, nest: object, tensors: list[Tensor]) -> Layout:
    """As `flatten`, but refuses an object with tensors in it, which `operation` would pass by."""

    def check(leaf: object) -> object:
        if _holds_tensor(leaf, set()):
            raise TypeError(
                f"{operation}: cannot reach the tensors in {describe(leaf)}; hold them in lists, "
                "tuples, named tuples and dicts"
            )
        return leaf

    return flatten(nest, tensors, check)


def _holds_tensor(value: object, seen: set[int]) -> bool:
    if type(value) is Tensor:
        return True
    if id(value) in seen or isinstance(value, type | ModuleType):
        return False
    seen.add(id(value))
    parts: Iterable[object]
    if isinstance(value, list | tuple | dict):
        parts = value.values() if isinstance(value, dict) else value
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    else:
        parts = getattr(value, "__dict__", {}).values()
    return any(_holds_tensor(part, seen) for part in parts)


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


def describe(nest: object) -> str:
    """What an error calls it."""
    name = type(nest).__name__
    kind = f"an {name}" if name[0] in "AEIOaeio" else f"a {name}"
    if isinstance(nest, dict):
        return f"{kind} with the keys {tuple(nest)}"
    return f"{kind} of length {len(nest)}" if isinstance(nest, list | tuple) else kind


def positions(operation: str, option: str, given: int | Sequence[int]) -> tuple[int, ...]:
    """An option that names arguments by position."""
    chosen = tuple(given) if isinstance(given, Sequence) else (given,)
    if not all(isinstance(position, int) for position in chosen):
        raise TypeError(f"{operation}: {option} must be an int or ints, not {given!r}")
    return chosen


def resolve(operation: str, option: str, chosen: tuple[int, ...], count: int) -> list[int]:
    """The positions among `count` arguments, counted from zero."""
    resolved = [position % count for position in chosen if -count <= position < count]
    if len(set(resolved)) != len(chosen):
        raise TypeError(
            f"{operation}: {option} is {chosen}, but must name different arguments among the "
            f"{count} that the call gives by position"
        )
    return resolved
