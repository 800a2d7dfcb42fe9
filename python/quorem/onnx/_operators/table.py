"""The table of operators, and how a node's inputs and attributes reach a Python function.

A function's positional parameters are the node's inputs, and its keywords are the attributes. An
input that older opsets had as an attribute is both. An input's annotation says what it arrives as.
A keyword `call` receives the `Call`. Several results are a tuple.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

import quorem as qm
from quorem import Device, FormatError, Size
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._graph import Call
from quorem.onnx._values import (
    Known,
    Value,
    dtype_like,
    element_of,
    elements_of,
    is_small,
    known,
    to_tensor,
)

F = TypeVar("F", bound=Callable[..., Any])

#: A NumPy array if all such inputs of the node are `Known`, and otherwise a tensor.
Array: TypeAlias = Any
#: The elements of an input, which are read while tracing. An integer may be a `Size`.
Ints: TypeAlias = list[int]
Floats: TypeAlias = list[float]
Number: TypeAlias = Any
#: An input as it is, which had better be `Known`, since it decides a branch or a count of steps.
Deciding: TypeAlias = Any

_CONVERSIONS: dict[str, Callable[[Value, Device], Any]] = {
    "Tensor": to_tensor,
    "Array": to_tensor,
    "Ints": lambda value, _: elements_of(value),
    "Floats": lambda value, _: elements_of(value),
    "Number": lambda value, _: element_of(value),
    "Value": lambda value, _: value,
    "Deciding": lambda value, _: value,
}
_STATIC = "Ints", "Floats", "Number", "Deciding"
#: By annotation, the types that an attribute may have.
_ATTRIBUTE_TYPES = {
    "int": ("INT",),
    "float": ("FLOAT", "INT"),
    "str": ("STRING",),
    "Ints": ("INTS",),
    "Floats": ("FLOATS",),
    "Number": ("FLOAT", "INT"),
    "Array": ("FLOAT",),
    "list[str]": ("STRINGS",),
    "Graph": ("GRAPH",),
    "Value": ("TENSOR", "FLOAT", "TYPE_PROTO"),
}


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and not parameter.annotation.endswith(" | None")


class _Parameters(NamedTuple):
    #: The annotation of each parameter, without `| None`.
    kinds: dict[str, str]
    inputs: list[str]
    #: The parameter that takes any further inputs.
    rest: str | None
    required: set[str]


@dataclasses.dataclass
class Operator:
    function: Callable[..., Any]
    since: int = 1
    is_random: bool = False
    #: Whether it may return None, to run as the standard defines it in other operators.
    is_partial: bool = False
    #: Whether it gives a `Known` for `Known` inputs, although it has no `Array` among them.
    keeps_known: bool = False

    @functools.cached_property
    def _parameters(self) -> _Parameters:
        listed = inspect.signature(self.function).parameters.values()
        rest = next((each.name for each in listed if each.kind is each.VAR_POSITIONAL), None)
        return _Parameters(
            {each.name: each.annotation.removesuffix(" | None") for each in listed},
            [each.name for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD],
            rest,
            {each.name for each in listed if _is_required(each)} - {"call", rest},
        )

    @functools.cached_property
    def _absent(self) -> dict[str, None]:
        """Optional inputs that come before required ones, and so can have no default."""
        listed = inspect.signature(self.function).parameters.values()
        named = (each for each in listed if each.kind is each.POSITIONAL_OR_KEYWORD)
        return {x.name: None for x in named if x.default is x.empty and not _is_required(x)}

    @functools.cached_property
    def folds(self) -> bool:
        return self.keeps_known or "Array" in self._parameters.kinds.values()

    @functools.cached_property
    def _input_kinds(self) -> list[str]:
        kinds, inputs, rest, _ = self._parameters
        return [kinds[name] for name in (*inputs, rest) if name]

    def _kinds(self, count: int) -> list[str]:
        kinds = self._input_kinds
        return kinds[:count] + kinds[-1:] * (count - len(kinds))

    def static_inputs(self, names: Sequence[str]) -> tuple[str, ...]:
        kinds = zip(names, self._kinds(len(names)), strict=True)
        return tuple(name for name, kind in kinds if kind in _STATIC)

    def check(self, title: str, names: Sequence[str], attributes: Mapping[str, str]) -> None:
        """`attributes` has the type of each."""
        kinds, inputs, rest, required = self._parameters
        if len(names) > len(inputs) and rest is None:
            raise FormatError(f"{title} takes at most {len(inputs)} inputs, not {len(names)}")
        for name, found in attributes.items():
            if kinds.get(name) not in _ATTRIBUTE_TYPES or name == rest:
                raise UnsupportedError(f"{title} with the attribute {name!r}")
            if found not in _ATTRIBUTE_TYPES[kinds[name]]:
                raise FormatError(f"the attribute {name!r} of {title} has the type {found}")
        given = {parameter for parameter, name in zip(inputs, names, strict=False) if name}
        if missing := required - given - attributes.keys():
            raise FormatError(f"a {title} node lacks {', '.join(sorted(missing))}")

    def apply(self, call: Call, values: list[Value]) -> Sequence[Value]:
        kinds = self._kinds(len(values))
        given = list(zip(kinds, values, strict=True))
        arguments = [
            value if value is None or kind == "Array" else _CONVERSIONS[kind](value, call.device)
            for kind, value in given
        ]
        arrays = [k for k, (kind, x) in enumerate(given) if kind == "Array" and x is not None]
        is_known = arrays and all(isinstance(values[k], Known) for k in arrays)
        if is_known and (results := self._fold(call, arguments, arrays)):
            return results
        for k in arrays:
            arguments[k] = to_tensor(values[k], call.device)
        return self._call(call, arguments)

    def _fold(self, call: Call, arguments: list[Any], arrays: list[int]) -> list[Value]:
        """Computes with NumPy. Nothing if it cannot, as when it must compare a Dim."""
        plain = [each.array if k in arrays else each for k, each in enumerate(arguments)]
        symbolic = (arguments[k].dtype for k in arrays if arguments[k].is_symbolic)
        dtype = next(symbolic, qm.int64)
        try:
            with np.errstate(all="ignore"):
                results = [_known(each, dtype) for each in self._call(call, plain)]
        except (ValueError, TypeError, IndexError, ArithmeticError):
            return []
        return results if all(is_small(each.shape, each.dtype) for each in results) else []

    def _call(self, call: Call, arguments: list[Any]) -> Sequence[Any]:
        kinds, inputs, rest, _ = self._parameters
        keywords = call.node.attributes | ({"call": call} if "call" in kinds else {})
        if rest is None:
            named = zip(inputs, arguments, call.node.inputs, strict=False)
            # An input that is left out takes the attribute of its name, or else its default.
            keywords = self._absent | keywords | {name: x for name, x, source in named if source}
            arguments = []
        results = self.function(*arguments, **keywords)
        if results is None and self.is_partial:
            return ()
        return results if isinstance(results, tuple) else (results,)


def _known(result: Any, symbolic_dtype: qm.DType) -> Known:
    if isinstance(result, Known):
        return result
    if isinstance(result, int | Size) or result.dtype.hasobject:
        if not is_small(np.shape(result), symbolic_dtype):
            raise ValueError("it is too large to fold")
        return known(result, symbolic_dtype)
    return Known(np.asarray(result), dtype_like(result))


OPERATORS: dict[str, Operator] = {}


def operator(*names: str, **traits: Any) -> Callable[[F], F]:
    """Adds a function to the table. `traits` are the fields of `Operator`."""

    def add(function: F) -> F:
        OPERATORS.update(dict.fromkeys(names, Operator(function, **traits)))
        return function

    return add


def choice(attribute: str, value: str, choices: Mapping[str, Any]) -> Any:
    if value not in choices:
        raise UnsupportedError(f"{attribute} is {value!r}, and not one of {list(choices)}")
    return choices[value]
