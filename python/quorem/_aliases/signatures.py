"""Says why a call does not fit the signature of a function."""

import difflib
import inspect
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import NoReturn

_ABSENT = {
    "inplace": "use the result, since tensors are values",
    "out": "assign the result, as in out[...] = result",
    "requires_grad": "differentiate a function with quorem.grad",
}

NAMED = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
PLACED = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD


def refuse(
    scope: object, name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> NoReturn:
    """`scope` is the module or the class that has the function."""
    signature = inspect.signature(getattr(scope, name))
    if isinstance(scope, type):
        if not args or not isinstance(args[0], scope):
            raise TypeError(f"{name}: is a method, so must be called on a {scope.__name__}")
        signature, args = inspect.signature(getattr(args[0], name)), args[1:]
        name = scope.__name__ if name == "__init__" else name
    refuse_signature(signature, name, args, kwargs)


def refuse_signature(
    signature: inspect.Signature, name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> NoReturn:
    plain = [each.replace(annotation=Parameter.empty) for each in signature.parameters.values()]
    signature = inspect.Signature(plain)
    fault = _wrong_keyword(signature, kwargs) or _wrong_value(signature, args, kwargs)
    raise TypeError(f"{name}: {fault}. The signature is {name}{signature}")


def _wrong_keyword(signature: inspect.Signature, kwargs: Mapping[str, object]) -> str | None:
    parameters = signature.parameters
    if any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values()):
        return None
    known = [each.name for each in parameters.values() if each.kind in NAMED]
    for keyword in (keyword for keyword in kwargs if keyword not in known):
        if keyword in parameters:
            return f"there is no keyword {keyword!r}; give the value by position"
        meant = difflib.get_close_matches(keyword, known, cutoff=0.7)
        advice = _ABSENT.get(keyword) or (meant and f"use {meant[0]!r}")
        return f"there is no keyword {keyword!r}" + (f"; {advice}" if advice else "")
    return None


def _wrong_value(
    signature: inspect.Signature, args: Sequence[object], kwargs: Mapping[str, object]
) -> str:
    parameters = signature.parameters
    kinds = [each.kind for each in parameters.values()]
    if len(args) > sum(kind in PLACED for kind in kinds) and Parameter.VAR_POSITIONAL not in kinds:
        later = [each.name for each in parameters.values() if each.kind is Parameter.KEYWORD_ONLY]
        advice = f"; give {' or '.join(later)} by keyword" if later else ""
        return f"too many positional arguments{advice}"
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        return str(error)
    for name, value in given.items():
        if isinstance(parameters[name].default, bool) and not isinstance(value, int | None):
            return f"{name} must be True or False, not {type(value).__name__}"
    return f"cannot take ({', '.join(type(value).__name__ for value in given.values())})"
