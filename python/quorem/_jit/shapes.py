"""The `shapes` option of `jit`: which entry each tensor of a call has."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from quorem import _core, _pytrees
from quorem._core import ShapeError, Size, Tensor

ArgumentShape: TypeAlias = Sequence[int | Size] | None
#: A shape for every tensor of an argument, a Dim for an int, or entries for the items of a pytree.
Entry: TypeAlias = "ArgumentShape | Size | Sequence[Entry] | Mapping[Any, Entry]"
Entries: TypeAlias = Sequence[Entry] | Mapping[str, Entry]
#: An argument's position or keyword.
_Place: TypeAlias = int | str


def is_shape(entry: object) -> bool:
    return isinstance(entry, list | tuple | range) and not any(
        size is None or isinstance(size, list | tuple | Mapping) for size in entry
    )


def _is_nested(entry: object) -> bool:
    return isinstance(entry, Mapping) or (isinstance(entry, list | tuple) and not is_shape(entry))


def _leaves(entry: Any) -> Iterator[Any]:
    if not _is_nested(entry):
        yield entry
        return
    for item in entry.values() if isinstance(entry, Mapping) else entry:
        yield from _leaves(item)


class Shapes:
    """The entries of one function, by position or by name."""

    def __init__(self, function: Callable[..., Any], entries: Entries) -> None:
        self._entries = entries
        #: Every shape that is named, where an int counts as a size.
        self.all: list[ArgumentShape] = []
        #: By position or name, the entries that have a Dim for an int.
        self._with_ints: set[_Place] = set()
        for key, entry in entries.items() if isinstance(entries, Mapping) else enumerate(entries):
            for leaf in _leaves(entry):
                self.all.append((leaf,) if isinstance(leaf, Size) else leaf)
                self._with_ints.update([key] if isinstance(leaf, Size) else [])
        self._names = _positional_names(function, entries) if entries else []

    def has_ints(self) -> bool:
        return bool(self._with_ints)

    def with_carriers(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Replaces each int that has a Dim with an empty tensor of that length."""
        positional, named = list(args), dict(kwargs)
        for key, place in self._places(args, kwargs).items():
            if key in self._with_ints:
                holder: Any = positional if isinstance(place, int) else named
                holder[place] = _carry(self._entries[key], holder[place], place)  # type: ignore[index]
        return tuple(positional), named

    def of_tensors(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[list[ArgumentShape | Size]]:
        """For each argument, the entry of each of its tensors."""
        places = self._places(args, kwargs).items()
        entries = {place: self._entries[key] for key, place in places}  # type: ignore[index]
        arguments: list[tuple[_Place, Any]] = [*enumerate(args), *kwargs.items()]
        return [_spread(entries.get(place), argument, place) for place, argument in arguments]

    def _places(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[_Place, _Place]:
        """Where in a call the argument of each entry is."""
        if isinstance(self._entries, Mapping):
            given: dict[str, _Place] = dict(zip(self._names, range(len(args)), strict=False))
            given |= {name: name for name in kwargs}
            return {name: given[name] for name in self._entries if name in given}
        count = len(self._entries)
        named = [name for name in self._names[len(args) : count] if name in kwargs]
        if count and len(args) + len(named) != count:
            raise ShapeError(
                f"jit: `shapes` has {count} entries, but the call has {len(args) + len(named)} "
                "positional arguments; give one entry for each, or a dict of entries by name"
            )
        return dict(enumerate([*range(len(args)), *named][:count]))


def _positional_names(function: Callable[..., Any], entries: Entries) -> list[str]:
    """Also checks the names that `entries` uses."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # A built-in need not have a signature.
        parameters = []
    if isinstance(entries, Mapping) and all(each.kind != each.VAR_KEYWORD for each in parameters):
        known = [each.name for each in parameters if each.kind != each.VAR_POSITIONAL]
        for name in entries:
            if name not in known:
                raise ShapeError(
                    f"jit: `shapes` names {name!r}, but the function's parameters are "
                    f"{tuple(known)}"
                )
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _entries_of_items(entry: Any, tree: object, path: object) -> dict[Any, tuple[Any, Any]]:
    """By key, each item of a container with its entry."""
    items = _pytrees.children(tree, with_static=isinstance(entry, Mapping))
    if items is not None and isinstance(entry, Mapping):
        fields = dict(enumerate(getattr(tree, "_fields", ()) if isinstance(tree, tuple) else ()))
        if set(entry) <= {fields.get(key, key) for key in items}:
            return {key: (item, entry.get(fields.get(key, key))) for key, item in items.items()}
    elif items is not None and len(items) == len(entry) and not isinstance(tree, dict):
        return dict(zip(items, zip(items.values(), entry, strict=True), strict=True))
    raise ShapeError(
        f"jit: the entry of `shapes` for argument {path} is {_pytrees.describe(entry)}, which does "
        f"not fit {_pytrees.describe(tree)}"
    )


def _spread(entry: Any, tree: object, path: object) -> list[ArgumentShape | Size]:
    tensors: list[Tensor] = []
    _pytrees.flatten(tree, tensors, objects=[])
    if not _is_nested(entry) or tree is None:
        return [entry] * len(tensors)
    found = [
        each
        for key, (item, its_entry) in _entries_of_items(entry, tree, path).items()
        for each in _spread(its_entry, item, f"{path}[{key!r}]")
    ]
    if len(found) != len(tensors):
        raise ShapeError(
            f"jit: `shapes` has entries for the fields of argument {path}, which counts as state; "
            "freeze the dataclass"
        )
    return found


def _carry(entry: Any, tree: object, path: object) -> object:
    if isinstance(entry, Size):
        return _core._carrier(entry, _pytrees.unwrapped(tree))
    if tree is None or not any(isinstance(leaf, Size) for leaf in _leaves(entry)):
        return tree
    items = _entries_of_items(entry, tree, path).items()
    return _pytrees.with_children(
        tree, {key: _carry(its, item, f"{path}[{key!r}]") for key, (item, its) in items}
    )
