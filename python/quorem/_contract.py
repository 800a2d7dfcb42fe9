"""`contract`: finding a function's tensors. The checks are in C++."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from quorem import _core, _pytrees, _writes
from quorem._core import Size, Tensor

P = ParamSpec("P")
R = TypeVar("R")
_ARRAYS = Tensor, np.ndarray


def _items(tree: object) -> list[Any]:
    if isinstance(tree, dict):
        return list(tree.values())
    return list(tree) if isinstance(tree, list | tuple) else []


def _tensors_in(tree: object) -> list[Any]:
    """Unlike `_pytrees.flatten`, this passes over Sizes, which stand for ints."""
    if isinstance(tree, _ARRAYS):
        return [tree]
    return [tensor for item in _items(tree) for tensor in _tensors_in(item)]


class _Loan:
    """Copies of a call's arguments that have the contract's roles, which the caller's do not gain.

    What the function does to a copy, by assignment or to a list or a dict, reaches the caller.
    """

    def __init__(self, named: Iterable[Tensor]) -> None:
        self._named = iter(named)
        #: By the id of each copy: the copy, its original, and a snapshot of the copy as it was.
        self._copies: dict[int, tuple[Any, Any, Any]] = {}

    def lend(self, original: Any) -> Any:
        if not _tensors_in(original):
            return original
        lent: Any
        if isinstance(original, _ARRAYS):
            lent = next(self._named)
        elif isinstance(original, dict):
            lent = copy.copy(original)
            lent.update({key: self.lend(item) for key, item in original.items()})
        elif isinstance(original, list):
            lent = copy.copy(original)
            lent[:] = map(self.lend, original)
        else:
            kind, items = type(original), map(self.lend, original)
            lent = kind(*items) if hasattr(kind, "_fields") else kind(items)
        self._copies[id(lent)] = (
            lent,
            original,
            lent._alias() if type(lent) is Tensor else copy.copy(lent),
        )
        return lent

    def pass_changes_back(self) -> None:
        loans = [loan for loan in self._copies.values() if type(loan[0]) is Tensor]
        assigned = _writes.assigned([loan[0] for loan in loans], [loan[2] for loan in loans])
        _writes.pass_back("contract", [loan[1] for loan in loans], assigned)
        for lent, original, before in self._copies.values():
            if isinstance(original, list) and list(map(id, lent)) != list(map(id, before)):
                original[:] = map(self._original, lent)
            elif isinstance(original, dict) and (
                lent.keys() != before.keys() or any(lent[key] is not before[key] for key in lent)
            ):
                original.clear()
                original.update({key: self._original(item) for key, item in lent.items()})

    def _original(self, item: object) -> object:
        return self._copies[id(item)][1] if id(item) in self._copies else item


def contract(text: str, /, **sizes: int | Size) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Checks the ranks, sizes, roles and dtypes of a function's tensors whenever it is called.

    `@contract("b t m: float, m (h d) -> b h t d", h=8)` has a pattern for each argument that is a
    tensor, in the order of the parameters, and one for each tensor that is returned. A name has
    one size throughout a call. The tensors gain the roles, so the function's body is checked too.

    Tensors in lists, tuples and dicts count in their order. If there are only as many patterns as
    arguments that are tensors themselves, the others, such as a dict of weights, go unchecked.
    """
    _core._Contract(text, sizes, "")  # Malformed text is reported at the decorator's line.
    inputs = text.partition("->")[0].strip()
    patterns = inputs.count(",") + 1 if inputs else 0

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        terms = _core._Contract(text, sizes, getattr(function, "__name__", ""))
        try:
            order = {name: k for k, name in enumerate(inspect.signature(function).parameters)}
        except ValueError:  # A built-in has no signature, so its keywords count as they are given.
            order = {}

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            keywords = sorted(kwargs, key=lambda name: order.get(name, len(order)))
            values = [*args, *(kwargs[name] for name in keywords)]
            direct: list[Any] = [value for value in values if isinstance(value, _ARRAYS)]
            skips_pytrees = len(direct) == patterns
            named, bound = terms.check_arguments(direct if skips_pytrees else _tensors_in(values))
            loan = _Loan(named)
            lent = [
                value if skips_pytrees and not isinstance(value, _ARRAYS) else loan.lend(value)
                for value in values
            ]
            returned = function(
                *lent[: len(args)], **dict(zip(keywords, lent[len(args) :], strict=True))
            )
            loan.pass_changes_back()
            results: list[Tensor] = []
            layout = _pytrees.flatten(returned, results)
            return _pytrees.unflatten(layout, iter(terms.check_results(results, bound)))

        return checked

    return decorate
