"""`contract`: finding a function's tensors. The checks are in C++."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from quorem import _core, _nests
from quorem._core import Size, Tensor

P = ParamSpec("P")
R = TypeVar("R")


def contract(text: str, /, **sizes: int | Size) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Checks the ranks, sizes, roles and dtypes of a function's tensors whenever it is called.

    `@contract("b t m: float, m (h d) -> b h t d", h=8)` has a pattern for each argument that is a
    tensor, in the order of the parameters, and one for each tensor that is returned. A name has
    one size throughout a call. The tensors gain the roles, so the function's body is checked too.
    """
    _core._Contract(text, sizes, "")  # Malformed text is reported at the decorator's line.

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
            places = [k for k, value in enumerate(values) if isinstance(value, Tensor | np.ndarray)]
            given = [values[k] for k in places]
            named, bound = terms.check_arguments(given)
            for place, tensor in zip(places, named, strict=True):
                values[place] = copy.copy(tensor)

            returned = function(
                *values[: len(args)], **dict(zip(keywords, values[len(args) :], strict=True))
            )
            for place, outer, before in zip(places, given, named, strict=True):
                if isinstance(outer, Tensor) and not _core._is_same_value(values[place], before):
                    outer._assign(values[place])
            results: list[Tensor] = []
            layout = _nests.flatten(returned, results)
            return _nests.unflatten(layout, iter(terms.check_results(results, bound)))

        return checked

    return decorate
