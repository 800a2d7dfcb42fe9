"""The index simplifier and its prover, by themselves. See docs/simplifier.md.

Wherever an expression is taken, so is its text. A name in a text stands for the variable of that
name in the call's other arguments, or else for any integer that `where` allows.
"""

from quorem._core import Index, ParseError, Predicate, ProofError, ProverError
from quorem.symbolic._expressions import (
    Complexity,
    complexity,
    equal,
    evaluate,
    maximum,
    minimum,
    not_equal,
    select,
    substitute,
    to_c,
    variables,
)
from quorem.symbolic._prover import Report, Verdict, prove_equal, verify
from quorem.symbolic._simplifier import Step, bounds, parse, simplify, steps, variable

__all__ = [
    "Complexity",
    "Index",
    "ParseError",
    "Predicate",
    "ProofError",
    "ProverError",
    "Report",
    "Step",
    "Verdict",
    "bounds",
    "complexity",
    "equal",
    "evaluate",
    "maximum",
    "minimum",
    "not_equal",
    "parse",
    "prove_equal",
    "select",
    "simplify",
    "steps",
    "substitute",
    "to_c",
    "variable",
    "variables",
    "verify",
]
