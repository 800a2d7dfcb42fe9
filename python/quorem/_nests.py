"""Lists, tuples and dicts of tensors, taken apart and put together again."""

from __future__ import annotations

import dataclasses
import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import EllipsisType, ModuleType, NoneType
from typing import Any, TypeAlias

import numpy as np

from quorem._core import Device, DType, Size, Tensor
from quorem._interchange import asarray

#: A nest without its tensors: its type, a dict's keys or a leaf's value, and its items' layouts.
#: Equal layouts make a function behave alike. Plain tuples, since each call builds them.
Layout: TypeAlias = "tuple[type, Hashable, tuple[Layout, ...] | None]"

TENSOR: Layout = (Tensor, None, None)
#: A leaf that `flatten` set aside among its `objects`.
OBJECT: Layout = (object, None, None)
FLOATS = (float, np.floating)

_ATOMS = {NoneType, EllipsisType, bool, int, float, str, bytes, range, Device, DType}
_ONLY_STRINGS = {str}
_NO_OBJECTS: Iterator[object] = iter(())


def is_atom(value: object) -> bool:
    """Whether it is immutable, and has no parts that equal values could differ in."""
    kind = type(value)
    return kind in _ATOMS or issubclass(kind, (np.floating, np.integer, np.bool_, np.dtype))


class _Header(tuple[Any, ...]):
    """The keys of a container for which they are not enough: 2 and 2.0 are equal keys, and a
    subclass may have attributes. Each is a layout, or the position of the item that it is."""

    keys: tuple[Layout, ...]
    attributes: tuple[tuple[str, Layout | int], ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Header) and vars(self) == vars(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.keys, self.attributes))


def flatten(
    nest: object,
    tensors: list[Tensor],
    convert: Callable[[object], object] | None = None,
    arrays: dict[int, Any] | None = None,
    objects: list[object] | None = None,
) -> Layout:
    """Appends the nest's tensors to `tensors`. Other libraries' arrays and Sizes count as tensors.

    `convert` replaces every other leaf first. `arrays` gains each array, by the position of its
    tensor. `objects` gains each leaf that is not an atom, in place of the layout.
    """
    if type(nest) is Tensor:
        tensors.append(nest)
        return TENSOR
    kind = type(nest)
    if isinstance(nest, (list, tuple, dict)):
        keys = tuple(nest) if isinstance(nest, dict) else None
        items = nest.values() if isinstance(nest, dict) else nest
        if kind not in (list, tuple, dict) or (keys and set(map(type, keys)) != _ONLY_STRINGS):
            keys = _header(nest, keys or (), list(items), convert is not None, objects)
        return (
            kind,
            keys,
            tuple([flatten(each, tensors, convert, arrays, objects) for each in items]),
        )
    if kind not in _ATOMS and (isinstance(nest, Size) or hasattr(kind, "__dlpack__")):
        if arrays is not None and not isinstance(nest, Size):
            arrays[len(tensors)] = nest
        return flatten(asarray(nest), tensors)
    if convert is not None:
        return flatten(convert(nest), tensors)
    return _leaf(nest, objects)


def _leaf(value: object, objects: list[object] | None) -> Layout:
    if objects is not None and not is_atom(value):
        objects.append(value)
        return OBJECT
    if isinstance(value, FLOATS):  # -0.0 equals 0.0, but gives other results.
        return type(value), (value, math.copysign(1, value)), None
    return type(value), (value,), None


def _header(
    nest: object,
    keys: tuple[Any, ...],
    items: list[Any],
    is_strict: bool,
    objects: list[object] | None,
) -> _Header:
    state: Any = object.__getstate__(nest)
    attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})
    if getattr(nest, "__dict__", None) is nest:
        attributes = {"__dict__": None}
    if isinstance(nest, defaultdict):
        attributes["default_factory"] = nest.default_factory
    positions = {id(item): k for k, item in enumerate(items) if not is_atom(item)}
    for name, value in attributes.items():
        if is_strict and id(value) not in positions and _holds_tensor(value, set()):
            raise TypeError(
                f"cannot reach the tensors in the attribute {name!r} of {describe(nest)}; hold "
                "them among its items"
            )
    header = _Header(keys)
    header.keys = tuple(_leaf(key, objects) for key in keys)
    header.attributes = tuple(
        (name, positions[id(value)] if id(value) in positions else _leaf(value, objects))
        for name, value in attributes.items()
    )
    return header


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


def unflatten(
    layout: Layout, tensors: Iterator[Tensor], objects: Iterator[object] = _NO_OBJECTS
) -> Any:
    kind: Any
    fixed: Any
    kind, fixed, children = layout
    if children is None:
        return fixed[0] if fixed else next(tensors if kind is Tensor else objects)
    if not isinstance(fixed, _Header):
        items = [unflatten(child, tensors, objects) for child in children]
        return kind(items) if fixed is None else dict(zip(fixed, items, strict=True))

    keys = [unflatten(key, tensors, objects) for key in fixed.keys]
    attributes = {
        name: unflatten(each, tensors, objects)
        for name, each in fixed.attributes
        if not isinstance(each, int)
    }
    items = [unflatten(child, tensors, objects) for child in children]
    attributes |= {name: items[each] for name, each in fixed.attributes if isinstance(each, int)}
    # A subclass's constructor may take anything, so it is passed over, as pickle does.
    if issubclass(kind, dict):
        rebuilt = kind.__new__(kind)
        base: Any = OrderedDict if issubclass(kind, OrderedDict) else dict
        for key, item in zip(keys, items, strict=True):
            base.__setitem__(rebuilt, key, item)
    elif issubclass(kind, list):
        rebuilt = kind.__new__(kind)
        list.extend(rebuilt, items)
    else:
        rebuilt = kind._make(items) if hasattr(kind, "_make") else kind(items)
    for name, value in attributes.items():
        object.__setattr__(rebuilt, name, rebuilt if name == "__dict__" else value)
    return rebuilt


def require_unchanged(
    operation: str,
    nest: object,
    layout: Layout,
    tensors: Sequence[Tensor],
    objects: Sequence[object] | None = None,
) -> None:
    """For a nest that was rebuilt for a function, so that the caller's own would miss a change."""
    found: list[Any] = []
    others: list[object] = []
    is_alike = flatten(nest, found, None, None, None if objects is None else others) == layout
    if not is_alike or list(map(id, found + others)) != list(map(id, [*tensors, *(objects or ())])):
        raise RuntimeError(
            f"{operation}: the function changed a list or dict that it was given, which would not "
            "reach the caller's; return the new one, or assign to the tensor, as in d[key][...] = v"
        )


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
