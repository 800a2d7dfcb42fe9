"""Pytrees, as JAX calls them: containers of tensors, which optree takes apart and rebuilds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import EllipsisType, ModuleType, NoneType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import optree

from quorem._core import Device, DType, FloatSize, Size, Tensor
from quorem._interchange import asarray

T = TypeVar("T")
FLOATS = (float, complex, np.inexact)

#: optree's namespaces. As an argument of `jit`, a mutable dataclass is no container: it may be
#: `self`, whose identity and changes count, so guards follow it.
_VALUES, _ARGUMENTS = "quorem", "quorem.arguments"
_ATOMS = {NoneType, EllipsisType, bool, int, float, complex, str, bytes, range, Device, DType}
_LEAVES = {Tensor, *_ATOMS}
_NO_OBJECTS: Iterator[object] = iter(())

# The order of a dict's items may decide a result, so it is kept. These settings stay on.
_settings = contextlib.ExitStack()
for _namespace in (_VALUES, _ARGUMENTS):
    _settings.enter_context(optree.dict_insertion_ordered(True, namespace=_namespace))


class Layout(NamedTuple):
    """A pytree without its tensors. Equal layouts make a function behave alike."""

    structure: optree.PyTreeSpec
    #: For each leaf: the type Tensor, the type `object` for one that was set aside, or a tuple that
    #: starts with its value.
    leaves: tuple[Any, ...]
    #: The text of the keys that are not strings, since 2 and 2.0 are equal keys.
    keys: tuple[str, ...] = ()


TENSOR = Layout(optree.treespec_leaf(), (Tensor,))


class Static:
    """A leaf that is never converted, such as the number of heads in a dataclass of weights."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value


def register_pytree_node(
    nodetype: type[T],
    flatten_func: Callable[[T], tuple[Iterable[Any], Hashable]],
    unflatten_func: Callable[[Any, Sequence[Any]], T],
) -> None:
    """Makes a class a container of tensors for `jit`, `grad` and the optimisers, as in JAX.

    `flatten_func(node)` returns `(children, aux_data)`, and `unflatten_func(aux_data, children)`
    builds a node of them. Under `jit`, `aux_data` is part of the signature.
    """

    def take_apart(node: T) -> tuple[list[Any], None]:
        items, aux_data = flatten_func(node)
        return [Static(aux_data), *items], None

    def rebuild(_: None, items: Any) -> T:
        return unflatten_func(items[0], items[1:])

    for namespace in (_VALUES, _ARGUMENTS):
        optree.register_pytree_node(nodetype, take_apart, rebuild, namespace=namespace)  # type: ignore[arg-type]


def is_atom(value: object) -> bool:
    """Whether it is immutable, and has no parts that equal values could differ in."""
    kind = type(value)
    return kind in _ATOMS or issubclass(kind, (np.inexact, np.integer, np.bool_, np.dtype))


def is_array(value: object) -> bool:
    """Whether it has DLPack. A PyTorch tensor that requires a gradient refuses to export."""
    return hasattr(type(value), "__dlpack__") and not getattr(value, "requires_grad", False)


def flatten(
    tree: object,
    tensors: list[Tensor],
    convert: Callable[[object], object] | None = None,
    arrays: dict[int, Any] | None = None,
    objects: list[object] | None = None,
) -> Layout:
    """Appends the pytree's tensors to `tensors`. Arrays and Sizes count as tensors.

    `convert` replaces every other leaf first. `arrays` gains each array, by the position of its
    tensor. `objects` gains each leaf that is not an atom, in place of the layout.
    """
    namespace = _VALUES if objects is None else _ARGUMENTS
    found, structure = _leaves_of(tree, namespace)
    leaves: list[Any] = []
    for leaf in found:
        if type(leaf) is not Tensor:
            if type(leaf) is Static:
                leaves.append(_constant(leaf.value, objects))
                continue
            if type(leaf) not in _ATOMS and (is_array(leaf) or isinstance(leaf, Size | FloatSize)):
                if arrays is not None and not isinstance(leaf, Size | FloatSize):
                    arrays[len(tensors)] = leaf
                leaf = asarray(leaf)
            elif convert is not None:
                leaf = convert(leaf)
        if type(leaf) is Tensor:
            tensors.append(leaf)
        leaves.append(Tensor if type(leaf) is Tensor else _constant(leaf, objects))
    if objects is None or not _has_other_keys(structure):
        return Layout(structure, tuple(leaves))
    keys = list(_other_keys(structure))
    objects += [key for key in keys if not is_atom(key)]
    return Layout(structure, tuple(leaves), tuple(map(repr, keys)))


def flatten_whole(operation: str, tree: object, tensors: list[Tensor]) -> Layout:
    """As `flatten`, but refuses a leaf with tensors inside, which `operation` would miss."""

    def check(leaf: object) -> object:
        if _holds_tensor(leaf, set(), lambda value: type(value) is Tensor):
            raise TypeError(
                f"{operation}: cannot reach the tensors in {describe(leaf)}; hold them in lists, "
                "tuples, dicts and dataclasses, or use register_pytree_node"
            )
        return leaf

    return flatten(tree, tensors, check)


def unflatten(
    layout: Layout, tensors: Iterator[Tensor], objects: Iterator[object] = _NO_OBJECTS
) -> Any:
    return layout.structure.unflatten(
        [
            next(tensors) if leaf is Tensor else next(objects) if leaf is object else leaf[0]
            for leaf in layout.leaves
        ]
    )


def children(tree: object, with_static: bool = False) -> dict[Any, Any] | None:
    """By key, position or field, what a container holds. None for a leaf."""
    _register(type(tree), _VALUES)
    if optree.tree_is_leaf(tree, namespace=_VALUES):  # type: ignore[arg-type]
        return None
    level = optree.tree_flatten_one_level(tree, namespace=_VALUES)  # type: ignore[arg-type, var-annotated]
    pairs = zip(level.entries, level.children, strict=True)
    return {key: child for key, child in pairs if with_static or type(child) is not Static}


def with_children(tree: object, replacements: dict[Any, Any]) -> Any:
    """A copy of a container, with new items for the keys that `children` gives."""
    level = optree.tree_flatten_one_level(tree, namespace=_VALUES)  # type: ignore[arg-type, var-annotated]
    pairs = zip(level.entries, level.children, strict=True)
    given = [replacements.get(key, child) for key, child in pairs]
    items: list[Any] = list(map(unwrapped, given))
    return level.unflatten_func(level.metadata, items)


def raw_leaves(tree: object) -> list[Any]:
    """As they are, with nothing converted."""
    return _leaves_of(tree, _VALUES)[0]


def unwrapped(leaf: object) -> object:
    return leaf.value if type(leaf) is Static else leaf


def numbers_as_tensors(tree: object, beside: Sequence[Tensor] = ()) -> Any:
    """They go on the device of the first tensor of `beside`, if there is one."""
    device = beside[0].device if beside else None

    def convert(leaf: object) -> object:
        is_number = isinstance(leaf, int | float | complex | np.number | np.bool_)
        return asarray(leaf, device=device) if is_number else leaf

    tensors: list[Tensor] = []
    layout = flatten(tree, tensors, convert)
    return unflatten(layout, iter(tensors))


def require_unchanged(
    operation: str,
    tree: object,
    layout: Layout,
    tensors: Sequence[Tensor],
    objects: Sequence[object] | None = None,
    stand_ins: Sequence[tuple[object, Tensor]] = (),
) -> None:
    """Raises if a function changed its rebuilt copy of a pytree, which the caller cannot see.

    `stand_ins` has each leaf that the copy was given in place of a tensor, and that tensor.
    """
    if stand_ins:
        items, structure = _leaves_of(tree, _ARGUMENTS)
        items = list(map(unwrapped, items))
        places = [k for k, leaf in enumerate(layout.leaves) if leaf is Tensor]
        originals = {id(tensor): leaf for leaf, tensor in stand_ins}
        for k, tensor in zip(places, tensors, strict=True):
            if k < len(items) and items[k] is originals.get(id(tensor), tensor):
                items[k] = tensor
        tree = structure.unflatten(items)
    found: list[Any] = []
    others: list[object] = []
    is_alike = flatten(tree, found, None, None, None if objects is None else others) == layout
    count = layout.leaves.count(object)
    if not is_alike or list(map(id, found + others[:count])) != list(
        map(id, [*tensors, *(objects or ())[:count]])
    ):
        raise RuntimeError(
            f"{operation}: the function changed a list or dict that it was given, or a field, "
            "which would not reach the caller's; return the new one, or assign to the tensor, as "
            "in d[key][...] = v"
        )


def _leaves_of(tree: Any, namespace: str) -> tuple[list[Any], optree.PyTreeSpec]:
    while True:
        leaves, structure = optree.tree_flatten(tree, namespace=namespace)
        kinds = set(map(type, leaves)) - _LEAVES
        if not kinds or not any([_register(kind, namespace) for kind in kinds]):  # noqa: C419
            return leaves, structure


def _constant(value: object, objects: list[object] | None) -> object:
    if objects is not None and not is_atom(value):
        objects.append(value)
        return object
    # -0.0 equals 0.0, but gives other results.
    parts = (value.real, value.imag) if isinstance(value, FLOATS) else ()
    return value, type(value), *(math.copysign(1, part) for part in parts)


def _other_keys(structure: optree.PyTreeSpec) -> Iterator[object]:
    if structure.type in (dict, OrderedDict, defaultdict):
        yield from (key for key in structure.entries() if type(key) is not str)
    for child in structure.children():
        yield from _other_keys(child)


@functools.lru_cache(maxsize=256)
def _has_other_keys(structure: optree.PyTreeSpec) -> bool:
    return any(True for _ in _other_keys(structure))


def _register(kind: Any, namespace: str) -> bool:
    """Registers a dataclass or a subclass of dict, list or tuple. Returns whether it was new."""
    options = getattr(kind, "__dataclass_params__", None)
    is_record = options is not None and (namespace == _VALUES or options.frozen)
    if not (is_record or issubclass(kind, dict | list | tuple)):
        return False
    if optree.register_pytree_node.get(kind, namespace=namespace) is not None:
        return False
    with contextlib.suppress(ValueError):  # Another thread was first.
        optree.register_pytree_node(
            kind, _take_apart, functools.partial(_rebuild, kind), namespace=namespace
        )
    return True


def _take_apart(node: Any) -> tuple[list[Any], Hashable, list[Any]]:
    """Flattens a node to its items, its keys, and the attributes that are not also items."""
    items = (
        dict(node)
        if isinstance(node, dict)
        else dict(enumerate(node))
        if isinstance(node, list | tuple)
        else None
    )
    if items is None and not _holds_tensor(node, set(), is_array):
        return [Static(node)], None, [None]
    state: Any = object.__getstate__(node)
    attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state or {})
    if getattr(node, "__dict__", None) is node:
        attributes = {"__dict__": None}
    if hasattr(type(node), "default_factory"):
        attributes["default_factory"] = node.default_factory
    items = items or {}
    positions = {id(item): k for k, item in enumerate(items.values()) if not is_atom(item)}
    mirrors = tuple(
        (name, positions[id(value)]) for name, value in attributes.items() if id(value) in positions
    )
    own = {name: value for name, value in attributes.items() if id(value) not in positions}
    keys = list(items) if isinstance(node, dict) else []
    parts = [
        *items.values(),
        *(
            value if _holds_tensor(value, set(), is_array) else Static(value)
            for value in own.values()
        ),
        *map(Static, keys),
    ]
    entries = [*items, *own, *((Static, k) for k in range(len(keys)))]
    return parts, (len(items), tuple(own), mirrors), entries


def _rebuild(kind: Any, outline: Any, parts: Sequence[Any]) -> Any:
    if outline is None:
        return parts[0]
    count, names, mirrors = outline
    items, values, keys = (
        parts[:count],
        parts[count : count + len(names)],
        parts[count + len(names) :],
    )
    # A constructor may take anything, so it is passed over, as pickle does.
    node = tuple.__new__(kind, items) if issubclass(kind, tuple) else kind.__new__(kind)
    if issubclass(kind, list):
        list.extend(node, items)
    base: Any = OrderedDict if issubclass(kind, OrderedDict) else dict
    for key, item in zip(keys, items, strict=False):
        base.__setitem__(node, key, item)
    for name, value in [
        *zip(names, values, strict=True),
        *((name, items[k]) for name, k in mirrors),
    ]:
        object.__setattr__(node, name, node if name == "__dict__" else value)
    return node


def _holds_tensor(value: object, seen: set[int], is_tensor: Callable[[object], bool]) -> bool:
    if is_tensor(value):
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
    return any(_holds_tensor(part, seen, is_tensor) for part in parts)


def describe(tree: object) -> str:
    """Describes a value for an error message: `a list of length 2`."""
    name = type(tree).__name__
    kind = f"an {name}" if name[0] in "AEIOaeio" else f"a {name}"
    if isinstance(tree, dict):
        return f"{kind} with the keys {tuple(tree)}"
    return f"{kind} of length {len(tree)}" if isinstance(tree, list | tuple) else kind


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
