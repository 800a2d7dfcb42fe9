"""What is known of a graph's values before it runs: tensors' types, and formulas for numbers."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.utils._sympy.printers import PythonPrinter

from quorem import _core
from quorem._core import DType

#: By name, the value of each of PyTorch's symbols: a number, or in a trace a Dim.
Bindings: TypeAlias = Mapping[str, Any]

DTYPES: dict[Any, DType] = {getattr(torch, name): each for name, each in DType.__members__.items()}
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def _extreme(is_least: bool, *numbers: Any) -> Any:
    if all(isinstance(number, int | float) for number in numbers):
        return (min if is_least else max)(numbers)
    return functools.reduce(functools.partial(_core._extreme, is_least), numbers)


least = functools.partial(_extreme, True)
greatest = functools.partial(_extreme, False)
#: What printed expressions call, in forms that take a Size too.
_FUNCTIONS = {
    "math": math,
    "torch": torch,
    "min": least,
    "max": greatest,
    "float": lambda x: x * 1.0,
}


class Formula:
    """An expression in PyTorch's symbols. It is printed as Python, as Dynamo's guards are."""

    def __init__(self, expression: Any) -> None:
        self.symbols = frozenset(symbol.name for symbol in expression.free_symbols)
        self._code = compile(PythonPrinter().doprint(expression), "<size>", "eval")

    def __call__(self, bindings: Bindings) -> Any:
        return eval(self._code, _FUNCTIONS, bindings)


_formula = functools.lru_cache(maxsize=4096, typed=True)(Formula)
Number: TypeAlias = int | float | Formula


def is_number(value: object) -> bool:
    return isinstance(value, (int, float, *_SYMBOLIC))


def number(value: Any) -> Number:
    """A Python number, or the formula of a symbolic one."""
    if not isinstance(value, _SYMBOLIC):
        return value  # type: ignore[no-any-return]
    expression = value.node.expr
    return int(expression) if expression.is_Integer else _formula(expression)


def evaluate(numbers: Iterable[Number | None], bindings: Bindings) -> tuple[Any, ...]:
    return tuple([each(bindings) if isinstance(each, Formula) else each for each in numbers])


def symbols_of(numbers: Iterable[Number | None]) -> set[str]:
    return {name for each in numbers if isinstance(each, Formula) for name in each.symbols}


class TensorType(NamedTuple):
    """A tensor that Quorem can hold."""

    dtype: DType
    shape: tuple[Number, ...]
    strides: tuple[Number, ...]
    offset: Number


def type_of(value: Any) -> TensorType | None:
    """None for anything but a plain tensor on the CPU, of a dtype that Quorem has."""
    if not isinstance(value, torch.Tensor) or value.dtype not in DTYPES:
        return None
    if value.device.type != "cpu" or value.layout != torch.strided:
        return None
    if value.is_nested or value.is_neg() or value.is_conj():
        return None
    shape, strides = tuple(map(number, value.shape)), tuple(map(number, value.stride()))
    return TensorType(DTYPES[value.dtype], shape, strides, number(value.storage_offset()))


class Source(NamedTuple):
    """Where in a value a symbol stands alone: the value itself, or a size or a stride of it."""

    symbol: str
    #: Its value in the call that was compiled, unless it depends on data.
    hint: float | None
    method: str | None = None
    axis: int = 0

    def read(self, value: Any) -> Any:
        return value if self.method is None else getattr(value, self.method)(self.axis)


def sources_in(value: Any) -> Iterator[Source]:
    places: list[tuple[Any, str | None, int]] = [(value, None, 0)]
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
        places = [
            (each, method, axis)
            for method in ("size", "stride")
            for axis, each in enumerate(getattr(value, method)())
        ]
    for each, method, axis in places:
        if isinstance(each, _SYMBOLIC) and each.node.expr.is_Symbol:
            yield Source(each.node.expr.name, each.node.hint, method, axis)
