"""Building expressions that have no operator in Python, and using their values."""

import functools
import operator
from collections.abc import Mapping
from typing import NamedTuple, TypeVar, cast

from quorem import _core
from quorem._core import Index, Predicate
from quorem.symbolic._simplifier import Expression, Integer, Where, parse, read_arguments

_Key = TypeVar("_Key", bound=Index | str)


class Complexity(NamedTuple):
    """Equal subexpressions count once, and `x // c` and `x % c` are one division."""

    divisions: int
    operators: int
    """Of every kind, divisions among them."""


Complexity.__module__ = "quorem.symbolic"


def minimum(first: Integer | str, /, *others: Integer | str) -> Index:
    """The least of the arguments."""
    indices = _indices("minimum", [first, *others])
    return functools.reduce(_core._minimum_index, indices)


def maximum(first: Integer | str, /, *others: Integer | str) -> Index:
    """The greatest of the arguments."""
    indices = _indices("maximum", [first, *others])
    return functools.reduce(_core._maximum_index, indices)


def equal(left: Integer | str, right: Integer | str) -> Predicate:
    """That two values are equal. `==` compares their forms."""
    first, second = _indices("equal", [left, right])
    return (first <= second) & (first >= second)


def not_equal(left: Integer | str, right: Integer | str) -> Predicate:
    """That two values differ."""
    first, second = _indices("not_equal", [left, right])
    return (first < second) | (first > second)


def select(condition: Predicate | str, if_true: Integer | str, if_false: Integer | str) -> Index:
    """`if_true` where `condition` holds, and `if_false` elsewhere."""
    (test, *branches), _ = read_arguments([condition, if_true, if_false], None)
    if not isinstance(test, Predicate):
        raise TypeError(f"select: expected a condition, not {test!r}")
    return _core._select_index(test, *_indices("select", [*branches]))


def variables(expression: Expression) -> dict[str, Index]:
    """Each variable of `expression`, and of their bounds, by its name."""
    (value,), _ = read_arguments([expression], None)
    return _core._variables(value)


def complexity(expression: Expression) -> Complexity:
    """The divisions and operators of `expression` as it is printed."""
    (value,), _ = read_arguments([expression], None)
    return Complexity(*_core._complexity(value))


def substitute(
    expression: Expression,
    values: Mapping[_Key, Integer | str] | None = None,
    /,
    **named: Integer | str,
) -> Index | Predicate:
    """`expression` with values for some variables, which are given themselves or by name.

    All are replaced at once. A variable that `expression` lacks is ignored.
    """
    given: list[tuple[Index | str, Integer | str]] = [*(values or {}).items(), *named.items()]
    for key, _ in given:
        if not isinstance(key, str) and not (isinstance(key, Index) and key.name is not None):
            raise TypeError(f"substitute: expected a variable or its name, not {key!r}")
    keys = [key for key, _ in given if isinstance(key, Index)]
    value = _read(expression, keys)
    known = _core._variables(value, *keys)
    pairs = []
    for key, replacement in given:
        (index,) = _indices("substitute", [_read(replacement, [*known.values()])])
        variable = known.get(key) if isinstance(key, str) else key
        if variable is not None:
            pairs.append((variable, index))
    return _core._substitute_indices(value, pairs)


def evaluate(
    expression: Expression, values: Mapping[_Key, int] | None = None, /, **named: int
) -> int | bool:
    """The integer, or for a condition the bool, that `expression` is at a point."""
    given: list[tuple[Index | str, int]] = [*(values or {}).items(), *named.items()]
    point = {key: operator.index(x) for key, x in given}
    result = substitute(expression, point)
    if missing := _core._variables(result):
        raise ValueError(f"evaluate: no value was given for {next(iter(missing))}")
    return bool(result) if isinstance(result, Predicate) else cast(int, result.value)


def to_c(expression: Expression, where: Where = None, *, function: str | None = None) -> str:
    """A C expression over `long long` variables, with the same value wherever `where` holds.

    With `function`, it is a function of that name, of the variables in alphabetical order, which
    computes each subexpression once.
    """
    (value,), facts = read_arguments([expression], where)
    return _core._to_c(value, facts, function)


def _read(expression: Expression, known: list[Index]) -> Integer | Predicate:
    return parse(expression, *known) if isinstance(expression, str) else expression


def _indices(name: str, arguments: list[Expression]) -> list[Index]:
    indices = []
    for value in read_arguments(arguments, None)[0]:
        if isinstance(value, Predicate):
            raise TypeError(f"{name}: expected an integer, not the condition {value}")
        indices.append(Index(value))
    return indices
