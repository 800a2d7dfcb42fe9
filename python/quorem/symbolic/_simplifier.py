"""Making, reading and simplifying index expressions."""

import dataclasses
import keyword
from typing import TypeAlias, cast, overload

from quorem import _core
from quorem._core import Index, Predicate, Size

Integer: TypeAlias = Index | Size | int
Expression: TypeAlias = Integer | Predicate | str
Where: TypeAlias = Predicate | str | None
_Bounds: TypeAlias = tuple[int | None, int | None]


@dataclasses.dataclass(frozen=True)
class Step:
    """One application of a rule of docs/rules.md."""

    __module__ = "quorem.symbolic"

    rule: str
    before: Index | Predicate
    after: Index | Predicate
    result: Index | Predicate
    """The whole expression after this step."""
    bindings: dict[str, Index]
    """What each letter of the rule stood for."""
    evidence: dict[Index, _Bounds]
    """The bounds that satisfied the rule's guard."""


def variable(name: str, lower: Integer | None = None, upper: Integer | None = None) -> Index:
    """An integer from `lower` to `upper`, both included. The bounds may use other variables."""
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("min", "max"):
        raise ValueError(f"variable: {name!r} cannot be a name in an expression")
    if isinstance(lower, int) and isinstance(upper, int) and lower > upper:
        raise ValueError(f"variable: {name} has no value from {lower} to {upper}")
    return _core._variable(name, lower, upper)


def parse(text: str, *variables: Index | Size) -> Index | Predicate:
    """Reads Python's syntax, as written. A name that is none of `variables` may be any integer."""
    if not isinstance(text, str):
        raise TypeError(f"parse: expected text, not {type(text).__name__}")
    # A lone surrogate, which is how undecodable bytes of a command line arrive, becomes `?`.
    encoded = text.encode(errors="replace")
    return _core._parse(encoded, list(_core._variables(*variables).values()))


@overload
def simplify(expression: Integer, where: Where = None) -> Index: ...
@overload
def simplify(expression: Predicate, where: Where = None) -> Predicate: ...
@overload
def simplify(expression: str, where: Where = None) -> Index | Predicate: ...
def simplify(expression: Expression, where: Where = None) -> Index | Predicate:
    """The shortest expression found to equal `expression` wherever `where` holds.

    It never has more divisions than `expression`, nor more operators.
    """
    (value,), facts = read_arguments([expression], where)
    return _core._simplify(value, facts)


def steps(expression: Expression, where: Where = None) -> list[Step]:
    """How `simplify` reaches its result."""
    (value,), facts = read_arguments([expression], where)
    return [Step(**step) for step in _core._steps(value, facts)]


def bounds(index: Integer | str, where: Where = None) -> _Bounds:
    """A lower and an upper bound, both included, or None where none is known."""
    (value,), facts = read_arguments([index], where)
    if isinstance(value, Predicate):
        raise TypeError(f"bounds: expected an integer, not the condition {value}")
    return _core._bounds(value, facts)


def read_arguments(
    expressions: list[Expression], where: Where, *, narrow: bool = True
) -> tuple[list[Integer | Predicate], Predicate]:
    """Parses the texts among the arguments of one call, over the same variables."""
    where = "True" if where is None else where
    known = _core._variables(*(x for x in (*expressions, where) if not isinstance(x, str)))
    facts = parse(where, *known.values()) if isinstance(where, str) else where
    if not isinstance(facts, Predicate):
        raise TypeError(f"where: expected a condition, not {facts!r}")
    if narrow and isinstance(where, str):
        # Some rules are found only for variables whose own bounds are known.
        for name, free in _core._variables(facts).items():
            known.setdefault(name, _core._variable(name, *_core._bounds(free, facts)))
        facts = cast(Predicate, parse(where, *known.values()))
    values = [parse(x, *known.values()) if isinstance(x, str) else x for x in expressions]
    return values, facts
