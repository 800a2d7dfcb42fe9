"""Resolves the names of `table` on first use, so that importing Quorem loads none of them."""

from __future__ import annotations

import functools
from importlib import import_module
from types import BuiltinFunctionType, FunctionType
from typing import Any, NoReturn

from quorem import _core
from quorem._aliases.table import ALIASES, EXPLAINED
from quorem._core import Tensor


def _entries(marks: str) -> dict[str, tuple[str, str]]:
    """For each name that has one of the marks, its module and its name there."""
    found = {}
    for module, text in ALIASES.items():
        for entry in text.split():
            if (entry[0] if entry[0] in ".+" else " ") in marks:
                name, _, meaning = entry.lstrip(".+").partition("=")
                found[name] = module, meaning or name.rpartition(".")[2]
    return found


#: Their names are found without importing the modules that export them.
_COMPILED = {home: vars(_core)[f"_{home}"] for home in ("fft", "linalg")}
FUNCTIONS, METHODS = _entries(" +"), _entries(".+")


def _resolve(path: str, module: str, meaning: str) -> Any:
    """`path` is where the package has it, which is how pickle finds a function."""
    value = getattr(import_module(module), meaning)
    if isinstance(value, FunctionType):
        calls = import_module("quorem._aliases.calls")
        value = calls.taking_synonyms(value, path.rpartition(".")[2])
        value.__module__, value.__qualname__ = "quorem", path
    return value


def _refuse(owner: str, name: str, spellings: set[str]) -> NoReturn:
    reasons = [why for names, why in EXPLAINED.items() if spellings.intersection(names.split())]
    if not name.startswith("_"):
        homes = map(import_module, ["quorem", "quorem.nn"])
        reasons += [
            f"use {home.__name__}.{name}" for home in homes if name in vars(home).get("__all__", ())
        ]
        reasons += [f"use quorem.{name}"] * (name in FUNCTIONS)
        reasons += [
            f"use quorem.{home}.{name}" for home in _COMPILED if hasattr(_COMPILED[home], name)
        ]
    raise AttributeError("; ".join([f"{owner} has no attribute {name!r}", *reasons[:1]]))


@functools.cache
def function(name: str, module: str = "") -> Any:
    """What the package, or one of its modules, gives for a name that is not its own."""
    path = f"{module}.{name}" if module else name
    if path not in FUNCTIONS:
        _refuse(f"module {f'quorem.{module}'.rstrip('.')!r}", name, {path, f"+{path}"})
    return _resolve(path, *FUNCTIONS[path])


def _missing_method(_tensor: object, name: str) -> NoReturn:
    _refuse("'Tensor' object", name, {f".{name}", f"+{name}"})


class _UnresolvedMethod:
    """A descriptor that puts the method in its own place."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, tensor: Tensor | None, owner: type | None = None) -> Any:
        value = _resolve(f"Tensor.{self._name}", *METHODS[self._name])
        if isinstance(value, BuiltinFunctionType):
            # It does not bind by itself. `sum` has CPython's wrapper, which adds no frame.
            value = type(vars(Tensor)["sum"])(value)
        setattr(Tensor, self._name, value)
        return getattr(Tensor if tensor is None else tensor, self._name)


def add_methods() -> None:
    setattr(Tensor, "__getattr__", _missing_method)  # noqa: B010
    for name in METHODS:
        setattr(Tensor, name, _UnresolvedMethod(name))
