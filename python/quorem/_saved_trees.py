"""Nested state in a safetensors file.

Each tensor is named by its path, joined with dots. One entry of the metadata has the outline, as
JSON: `[version, node]`, where a node is `["tensor", name]`, `["value", value]`, `["dtype", name]`,
`["complex", [real, imag]]`, or `[kind, [[key, node], ...]]` for a `dict`, a `list` or a `tuple`.
Reading one runs no code.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from quorem import _core, _pytrees
from quorem._core import DType, DTypeError, FormatError, ShapeError, Tensor
from quorem._interchange import asarray

_VERSION = 1
_VALUES = (type(None), bool, int, float, str)
_CONTAINERS = ("dict", "list", "tuple")
_LEAVES: dict[str, Callable[[Any], object]] = {
    "complex": lambda parts: complex(*parts),
    "dtype": DType.__members__.__getitem__,
    "value": lambda value: value,
}
Path = tuple[Any, ...]
Node = list[Any]


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__")


def _is_record(tree: object) -> bool:
    return dataclasses.is_dataclass(tree) and not isinstance(tree, type | Mapping)


def _items(tree: Any) -> dict[Any, Any] | None:
    """What is saved of a container. A dataclass's numbers are, and its functions are not."""
    if type(tree) in _VALUES or _is_array(tree):
        return None
    if isinstance(tree, Mapping):
        return dict(tree)
    if isinstance(tree, tuple | list):
        return dict(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    if _is_record(tree):
        values = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
        return {name: value for name, value in values.items() if not _is_code(value)}
    return _pytrees.children(tree)


def _is_code(value: object) -> bool:
    return callable(value) and not isinstance(value, DType) and _items(value) is None


def _with_items(tree: Any, items: dict[Any, Any]) -> Any:
    if _is_record(tree):
        record = copy.copy(tree)
        for name, value in items.items():
            object.__setattr__(record, name, value)
        return record
    if hasattr(tree, "_fields"):
        return tree._replace(**items)
    return items if _pytrees.children(tree) is None else _pytrees.with_children(tree, items)


def _dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _is_numbers(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numbers, value))
    return isinstance(value, int | float)


def take_apart(tree: object) -> tuple[dict[str, Any], str]:
    """The arrays by name, and the outline."""
    if _items(tree) is None:
        raise TypeError(
            "save: expected a path and then a mapping of names to tensors, or a pytree of them, "
            f"not {type(tree).__name__}"
        )
    arrays: dict[str, Any] = {}

    def store(path: Path, array: object) -> str:
        name = _dotted(path)
        while name in arrays:  # As for {"a.b": x, "a": {"b": y}}.
            name += "'"
        arrays[name] = array
        return name

    def outline(path: Path, item: Any) -> Node:
        if _is_array(item):
            return ["tensor", store(path, item)]
        if type(item) in _VALUES:
            return ["value", item]
        if type(item) is complex:
            return ["complex", [item.real, item.imag]]
        if isinstance(item, DType):
            return ["dtype", item.name]
        items = _items(item)
        if items is None:
            raise TypeError(
                f"save: {_dotted(path)!r} must be a tensor, an array, a number, a string, None or "
                f"a container of them, not {type(item).__name__}"
            )
        for key in items:
            if type(key) not in _VALUES:
                raise TypeError(f"save: a key must be a string or a number, not {key!r}")
        is_sequence = isinstance(item, list | tuple) and not hasattr(item, "_fields")
        kind = ("list" if isinstance(item, list) else "tuple") if is_sequence else "dict"
        return [kind, [[key, outline((*path, key), each)] for key, each in items.items()]]

    text = json.dumps([_VERSION, outline((), tree)], separators=(",", ":"))
    # Numbers that have names of their own are tensors too, for readers that take no outline.
    for name, value in tree.items() if isinstance(tree, Mapping) else ():
        if _is_numbers(value) and str(name) not in arrays:
            with contextlib.suppress(ShapeError, DTypeError):
                arrays[str(name)] = asarray(value, device="cpu")
    return arrays, text


class Restorer:
    """Builds a pytree from a file's tensors and its outline, if it has one."""

    def __init__(self, tensors: Mapping[str, Tensor], outline: str | None, source: str) -> None:
        self._tensors, self._outline, self._source = tensors, outline, source

    def restore(self, like: object) -> Any:
        if self._outline is None:
            return dict(self._tensors) if like is None else self._by_names(like)
        root = self._parsed(self._outline)
        return self._plain(root) if like is None else self._shaped((), root, like)

    def _refuse(self, fault: str) -> NoReturn:
        raise FormatError(f"restore: {self._source}: {fault}")

    def _parsed(self, text: str) -> Node:
        try:
            version, root = json.loads(text)
            if version == _VERSION:
                self._check(root)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            self._refuse(f"the outline of its state is damaged ({error})")
        if version != _VERSION:
            self._refuse(f"its state has version {version}, so needs a later release of Quorem")
        return list(root)

    def _check(self, node: Node) -> None:
        kind, content = node
        if kind in _CONTAINERS:
            for child in dict(content).values():
                self._check(child)
        elif kind != "tensor":
            _LEAVES[kind](content)
        elif content not in self._tensors:
            raise ValueError(f"there is no tensor {content!r}")

    def _plain(self, node: Node) -> Any:
        kind, content = node
        if kind not in _CONTAINERS:
            return self._tensors[content] if kind == "tensor" else _LEAVES[kind](content)
        items = {key: self._plain(child) for key, child in content}
        return items if kind == "dict" else (list if kind == "list" else tuple)(items.values())

    def _shaped(self, path: Path, node: Node, like: Any) -> Any:
        kind, content = node
        where = repr(_dotted(path)) if path else "the state"
        if _is_array(like):
            if kind != "tensor":
                self._refuse(f"{where} is a {kind}, but a tensor is wanted")
            return self._tensor_like(where, self._tensors[content], like)
        items = _items(like)
        saved = dict(content) if kind in _CONTAINERS else None
        if items is None or saved is None or items.keys() != saved.keys():
            # What holds no tensor, such as a history of losses, need not have kept its length.
            is_plain = items is None or type(like) in (dict, list, tuple)
            if is_plain and not any(True for _ in _arrays((), like)):
                return self._plain(node)
            if saved is None or items is None:
                self._refuse(f"{where} is a {kind}, but {_pytrees.describe(like)} is wanted")
            self._refuse_keys(where, list(saved), list(items))
        parts = {key: self._shaped((*path, key), saved[key], each) for key, each in items.items()}
        return _with_items(like, parts)

    def _refuse_keys(self, where: str, saved: list[Any], wanted: list[Any]) -> NoReturn:
        missing = [key for key in wanted if key not in saved]
        extra = [key for key in saved if key not in wanted]
        faults = [f"lacks {missing}"] * bool(missing) + [f"also has {extra}"] * bool(extra)
        self._refuse(f"{where} {' and '.join(faults)}")

    def _tensor_like(self, where: str, tensor: Tensor, like: Any) -> Tensor:
        model = like if isinstance(like, Tensor) else asarray(like)
        if (tensor.shape, tensor.dtype) != (model.shape, model.dtype):
            self._refuse(
                f"{where} is {tensor.dtype} of shape {tensor.shape}, but {model.dtype} of shape "
                f"{model.shape} is wanted"
            )
        placed, roles = tensor.to_device(model.device), _core._roles_state(model)
        return placed if roles is None else _core._with_roles_state(placed, *roles)

    def _by_names(self, like: object) -> Any:
        """For a file from elsewhere, whose names are dotted paths."""
        wanted = [_dotted(path) for path in _arrays((), like)]
        if set(wanted) != self._tensors.keys():
            self._refuse_keys("the file", list(self._tensors), wanted)

        def filled(path: Path, item: Any) -> Any:
            if _is_array(item):
                return self._tensor_like(repr(_dotted(path)), self._tensors[_dotted(path)], item)
            items = _items(item)
            if items is None:
                return item
            return _with_items(
                item, {key: filled((*path, key), each) for key, each in items.items()}
            )

        return filled((), like)


def _arrays(path: Path, tree: object) -> Iterator[Path]:
    if _is_array(tree):
        yield path
    for key, item in (_items(tree) or {}).items():
        yield from _arrays((*path, key), item)
