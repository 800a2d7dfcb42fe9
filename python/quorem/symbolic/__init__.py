"""The index simplifier and its prover, by themselves. See docs/simplifier.md.

Wherever an expression is taken, so is its text. A name in a text stands for the variable of that
name in the call's other arguments, or else for any integer that `where` allows.
"""

from quorem._core import Index, ParseError, Predicate, ProofError, ProverError
from quorem.symbolic._prover import Report, Verdict, prove_equal, verify
from quorem.symbolic._simplifier import Step, bounds, parse, simplify, steps, variable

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
