"""Functions of whole pytrees, named as in JAX."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from quorem import _pytrees

Path = tuple[Any, ...]
LeafTest = Callable[[Any], bool] | None


def tree_map(f: Callable[..., Any], tree: Any, /, *rest: Any, is_leaf: LeafTest = None) -> Any:
    """A pytree like `tree`, with `f` of each leaf and of what the others hold in its place.

    Dicts match by key, whatever their order. None is an empty container, and `is_leaf` may make a
    leaf of any. The fields of a dataclass that hold no tensor stay as they are.
    """
    return _mapped("tree_map", lambda _, *leaves: f(*leaves), (), tree, rest, is_leaf)


def tree_map_with_path(
    f: Callable[..., Any], tree: Any, /, *rest: Any, is_leaf: LeafTest = None
) -> Any:
    """As `tree_map`, but `f` is first given the tuple of keys, positions and fields of the leaf."""
    return _mapped("tree_map_with_path", f, (), tree, rest, is_leaf)


def tree_leaves(tree: Any, /, is_leaf: LeafTest = None) -> list[Any]:
    """The leaves that `tree_map` visits. Those of a dict are in its own order."""
    return tree_flatten(tree, is_leaf)[0]


@dataclasses.dataclass(frozen=True, repr=False)
class _Outline:
    """A pytree with a placeholder for each leaf."""

    tree: Any
    count: int

    def __repr__(self) -> str:
        return f"<pytree {self.tree!r}>"


class _Placeholder:
    """It passes for an array, so that a dataclass's field that holds one is still a leaf."""

    __dlpack__ = None

    def __eq__(self, other: object) -> bool:
        return type(other) is _Placeholder

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "*"


def tree_flatten(tree: Any, /, is_leaf: LeafTest = None) -> tuple[list[Any], Any]:
    """`tree_leaves`, and the structure from which `tree_unflatten` builds such a pytree."""
    leaves: list[Any] = []

    def take(_: Path, leaf: object) -> _Placeholder:
        leaves.append(leaf)
        return _Placeholder()

    return leaves, _Outline(_mapped("tree_flatten", take, (), tree, (), is_leaf), len(leaves))


def tree_unflatten(structure: Any, leaves: Iterable[Any], /) -> Any:
    """The pytree with these leaves, and a structure that `tree_flatten` gave."""
    if not isinstance(structure, _Outline):
        raise TypeError(
            "tree_unflatten: takes the structure from tree_flatten and then the leaves, "
            f"not {_pytrees.describe(structure)} first"
        )
    given = list(leaves)
    if len(given) != structure.count:
        raise ValueError(f"tree_unflatten: needs {structure.count} leaves, not {len(given)}")
    remaining = iter(given)
    return tree_map(lambda _: next(remaining), structure.tree)


def _mapped(
    name: str, f: Callable[..., Any], path: Path, tree: Any, rest: Iterable[Any], is_leaf: LeafTest
) -> Any:
    parts = None if is_leaf is not None and is_leaf(tree) else _pytrees.children(tree)
    if parts is None:
        return f(path, tree, *rest)
    others = [_matching(name, path, tree, parts, other) for other in rest]
    mapped = {
        key: _mapped(name, f, (*path, key), part, [each[key] for each in others], is_leaf)
        for key, part in parts.items()
    }
    return _pytrees.with_children(tree, mapped)


def _matching(
    name: str, path: Path, tree: Any, parts: dict[Any, Any], other: Any
) -> dict[Any, Any]:
    """What `other` holds at the keys of `parts`."""
    items = _pytrees.children(other)
    if items is not None and dataclasses.is_dataclass(tree) and type(other) is type(tree):
        # A field of the other may hold no tensor, as in a tree of flags or of learning rates.
        items |= {key: getattr(other, key) for key in parts if key not in items}
    if items is None or items.keys() != parts.keys():
        place = "".join(f"[{key!r}]" for key in path) or "the root"
        raise ValueError(
            f"{name}: the trees differ at {place}: the first has {_pytrees.describe(tree)}, and "
            f"another has {_pytrees.describe(other)}"
        )
    return items
