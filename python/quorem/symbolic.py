"""The index simplifier and its prover, by themselves. See docs/simplifier.md.

Wherever an expression is taken, so is its text. A name in a text stands for the variable of that
name in the call's other arguments, or else for any integer that `where` allows.
"""

import contextlib
import dataclasses
import keyword
import math
from collections.abc import Iterator
from typing import Literal, TypeAlias, cast, overload

from quorem import _core
from quorem._core import Index, ParseError, Predicate, ProofError, ProverError, Size

__all__ = [
    "Index",
    "ParseError",
    "Predicate",
    "ProofError",
    "ProverError",
    "Report",
    "Step",
    "Verdict",
    "bounds",
    "parse",
    "prove_equal",
    "simplify",
    "steps",
    "variable",
    "verify",
]

_Integer: TypeAlias = Index | Size | int
_Expression: TypeAlias = _Integer | Predicate | str
_Where: TypeAlias = Predicate | str | None
_Bounds: TypeAlias = tuple[int | None, int | None]


@dataclasses.dataclass(frozen=True)
class Step:
    """One application of a rule of docs/rules.md."""

    rule: str
    before: Index | Predicate
    after: Index | Predicate
    result: Index | Predicate
    """The whole expression after this step."""
    bindings: dict[str, Index]
    """What each letter of the rule stood for."""
    evidence: dict[Index, _Bounds]
    """The bounds that satisfied the rule's guard."""


@dataclasses.dataclass(frozen=True)
class Verdict:
    """True if proven and false if refuted. As a bool, an unknown one raises `ProverError`."""

    status: Literal["proven", "refuted", "unknown"]
    counterexample: dict[str, int]

    def __bool__(self) -> bool:
        if self.status == "unknown":
            raise ProverError("Z3 could not decide in the time given; try a longer timeout")
        return self.status == "proven"


@dataclasses.dataclass
class Report:
    """What a `verify` block checked. It is filled in when the block ends."""

    proven: int = 0
    unchecked: list[str] = dataclasses.field(default_factory=list)
    """The checks that timed out."""


def variable(name: str, lower: _Integer | None = None, upper: _Integer | None = None) -> Index:
    """An integer from `lower` to `upper`, both included. The bounds may use other variables."""
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("min", "max"):
        raise ValueError(f"variable: {name!r} cannot be a name in an expression")
    if isinstance(lower, int) and isinstance(upper, int) and lower > upper:
        raise ValueError(f"variable: {name} has no value from {lower} to {upper}")
    return _core._variable(name, lower, upper)


def parse(text: str, *variables: Index | Size) -> Index | Predicate:
    """Reads Python's syntax. A name that is none of `variables` may be any integer."""
    if not isinstance(text, str):
        raise TypeError(f"parse: expected text, not {type(text).__name__}")
    # A lone surrogate, which is how undecodable bytes of a command line arrive, becomes `?`.
    encoded = text.encode(errors="replace")
    return _core._parse(encoded, list(_core._variables(*variables).values()))


@overload
def simplify(expression: _Integer, where: _Where = None) -> Index: ...
@overload
def simplify(expression: Predicate, where: _Where = None) -> Predicate: ...
@overload
def simplify(expression: str, where: _Where = None) -> Index | Predicate: ...
def simplify(expression: _Expression, where: _Where = None) -> Index | Predicate:
    """An expression that equals `expression` wherever `where` holds."""
    (value,), facts = _read([expression], where)
    return _core._simplify(value, facts)


def steps(expression: _Expression, where: _Where = None) -> list[Step]:
    """How `simplify` reaches its result."""
    (value,), facts = _read([expression], where)
    return [Step(**step) for step in _core._steps(value, facts)]


def bounds(index: _Integer | str, where: _Where = None) -> _Bounds:
    """A lower and an upper bound, both included, or None where none is known."""
    (value,), facts = _read([index], where)
    if isinstance(value, Predicate):
        raise TypeError(f"bounds: expected an integer, not the condition {value}")
    return _core._bounds(value, facts)


def prove_equal(
    left: _Expression, right: _Expression, where: _Where = None, *, timeout: float = 2.0
) -> Verdict:
    """Asks Z3, for at most `timeout` seconds, whether the two agree wherever `where` holds."""
    (first, second), facts = _read([left, right], where, narrow=False)
    return Verdict(**_core._prove_equal(first, second, facts, _milliseconds(timeout)))


@contextlib.contextmanager
def verify(*, timeout: float = 2.0) -> Iterator[Report]:
    """Proves each step that this thread simplifies or plans, as `QUOREM_VERIFY=1` does.

    A wrong step raises `ProofError`. Each check gets `timeout` seconds.
    """
    report = Report()
    verifier = _core._Verifier(_milliseconds(timeout))
    try:
        yield report
    finally:
        report.proven, report.unchecked = verifier.close()


def _milliseconds(timeout: float) -> int:
    if not timeout > 0:
        raise ValueError(f"the timeout must be a positive number of seconds, not {timeout}")
    return math.ceil(1000 * min(timeout, 1e6))


def _read(
    expressions: list[_Expression], where: _Where, *, narrow: bool = True
) -> tuple[list[_Integer | Predicate], Predicate]:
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
