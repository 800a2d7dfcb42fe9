"""Reads a call that does not fit a function's signature as NumPy or PyTorch would.

A compiled function comes here only after it has refused a call, so its own spelling costs nothing.
"""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from quorem import _core
from quorem._aliases import forms, signatures
from quorem._aliases.operands import disagree

#: A keyword of NumPy's or PyTorch's, and the parameters that it stands for: the first that the
#: function has. `#0` and its kin are operands, by position.
SYNONYMS = {
    "A": "#0",
    "B": "x2",
    "N": "n_rows n",
    "M": "n_cols",
    "a": "#0",
    "a_max": "max",
    "a_min": "min",
    "arr": "#0",
    "array": "#0",
    "ary": "#0",
    "axes": "axis",
    "axis": "dim axes",
    "axis0": "axis1",
    "b": "x2",
    "correction": "ddof",
    "data": "#0",
    "diagonal": "k",
    "dim": "axis axes",
    "dim1": "axis1",
    "dim2": "axis2",
    "dims": "axis axes repetitions",
    "end": "stop",
    "exponent": "x2",
    "input": "#0",
    "interpolation": "method",
    "keepdim": "keepdims",
    "keepdims": "keepdim",
    "m": "n_cols #0",
    "maxval": "high",
    "minval": "low",
    "n": "n_rows",
    "newshape": "shape",
    "object": "#0",
    "ord": "p",
    "other": "x2",
    "p": "ord",
    "rcond": "rtol",
    "reps": "repetitions",
    "shifts": "shift",
    "size": "shape",
    "steps": "num",
    "tensors": "#0",
    "tup": "#0",
    "v": "x2 #0",
    "vec2": "x2",
    "weight": "weights",
    "x": "#0",
}

_ANY = None
#: Keywords that change no value, with the arguments for which that holds.
NEUTRAL: dict[str, tuple[object, ...] | None] = {
    "assume_unique": _ANY,
    "casting": ("unsafe",),
    "copy": (True,),
    "device": (None,),
    "dtype": (None,),
    "hermitian": (False,),
    "inplace": (False,),
    "kind": _ANY,
    "layout": (None,),
    "like": (None,),
    "memory_format": _ANY,
    "non_blocking": _ANY,
    "order": (None, "C"),
    "out": (None,),
    "overwrite_input": _ANY,
    "pin_memory": _ANY,
    "reduce": (None,),
    "requires_grad": (False,),
    "size_average": (None,),
    "sorted": _ANY,
    "subok": _ANY,
    "where": (True,),
    "workers": _ANY,
    "writeable": (False,),
}
#: Their `order` only lays out memory, where that of others says how elements are numbered.
_LAID_OUT = re.compile(r"array|astype|copy|eye|(empty|full|ones|zeros)(_like)?")


class _Callee:
    """A function, and where each keyword that it takes goes: to a name, or to a position."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        parameters = list(inspect.signature(function).parameters.values())
        self.named = {each.name for each in parameters if each.kind in signatures.NAMED}
        places: dict[str, str | int] = {name: name for name in self.named}
        for position, each in enumerate(parameters):
            if each.kind in signatures.PLACED:
                place = position if each.kind is Parameter.POSITIONAL_ONLY else each.name
                places[each.name] = places[f"#{position}"] = place
        for keyword, meanings in SYNONYMS.items():
            found = [places[meaning] for meaning in meanings.split() if meaning in places]
            if found:
                places.setdefault(keyword, found[0])
        self.places = places

    def translated(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The call in the function's own words, but for the keywords that mean nothing to it."""
        named: dict[str, Any] = {}
        placed: dict[int, str] = {}
        for keyword, value in kwargs.items():
            place = self.places.get(keyword)
            if place is None and _is_neutral(name, keyword, value):
                continue
            if keyword == "dim" and isinstance(value, tuple | list) and not value:
                disagree(name, "reduces no axis, as with axis=()", "reduces all, as with axis=None")
            if isinstance(place, int) and place not in placed:
                placed[place] = keyword
            elif isinstance(place, int) or (place or keyword) in named:
                raise TypeError(f"{name}: {keyword!r} gives an argument a second time")
            else:
                named[place or keyword] = value
        while len(args) in placed:
            args = (*args, kwargs[placed.pop(len(args))])
        return args, named | {keyword: kwargs[keyword] for keyword in placed.values()}


def _is_neutral(name: str, keyword: str, value: object) -> bool:
    is_layout = keyword == "order" and _LAID_OUT.fullmatch(name)
    harmless = _ANY if is_layout else NEUTRAL.get(keyword, ())
    return harmless is _ANY or (isinstance(value, bool | str | None) and value in harmless)


@functools.cache
def _compiled(scope: Any, name: str) -> tuple[_Callee, list[forms.Form]]:
    home = scope.__name__.rpartition(".")[2].lstrip("_")
    callee = _Callee(getattr(scope, name))
    return callee, forms.of(name if home == "core" else f"{home}.{name}")


def translate(
    scope: object, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], error: TypeError | None
) -> Any:
    """The result of a call that a compiled function refused. `scope` is its module or class, and
    `error` is what it raised if the call did fit its signature."""
    callee, readings = _compiled(scope, name)
    for form in readings:
        result = form(callee.function, args, kwargs)
        if result is not NotImplemented:
            return result
    if error is not None:
        raise error
    new_args, new_kwargs = callee.translated(name, args, kwargs)
    if new_kwargs.keys() == kwargs.keys():
        signatures.refuse(scope, name, args, kwargs)
    return callee.function(*new_args, **new_kwargs)


def taking_synonyms(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The same for a function that is written in Python."""
    callee = _Callee(function)
    takes_any = function.__code__.co_flags & inspect.CO_VARKEYWORDS

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs and not takes_any and not kwargs.keys() <= callee.named:
            args, kwargs = callee.translated(name, args, kwargs)
        try:
            result = function(*args, **kwargs)
        except TypeError as error:
            # With no frame below this one, the call did not fit the signature.
            if error.__traceback__ is None or error.__traceback__.tb_next is not None:
                raise
        else:
            _core._note_results(result)  # To `debug_nans`, the ops inside were not the user's.
            return result
        return signatures.refuse_signature(inspect.signature(function), name, args, kwargs)

    call.__name__ = name
    return call
