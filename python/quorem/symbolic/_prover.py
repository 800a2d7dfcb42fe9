"""Proofs about index expressions, by Z3."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Literal

from quorem import _core
from quorem._core import ProverError
from quorem.symbolic._simplifier import Expression, Where, read_arguments


@dataclasses.dataclass(frozen=True)
class Verdict:
    """True if proven and false if refuted. As a bool, an unknown one raises `ProverError`."""

    __module__ = "quorem.symbolic"

    status: Literal["proven", "refuted", "unknown"]
    counterexample: dict[str, int]

    def __bool__(self) -> bool:
        if self.status == "unknown":
            raise ProverError("Z3 could not decide in the time given; try a longer timeout")
        return self.status == "proven"


@dataclasses.dataclass
class Report:
    """What a block checked, filled in when it ends. `verify` makes one."""

    __module__ = "quorem.symbolic"

    proven: int = 0
    unchecked: list[str] = dataclasses.field(default_factory=list)
    """The checks that timed out."""


def prove_equal(
    left: Expression, right: Expression, where: Where = None, *, timeout: float = 2.0
) -> Verdict:
    """Asks Z3, for at most `timeout` seconds, whether the two agree wherever `where` holds."""
    (first, second), facts = read_arguments([left, right], where, narrow=False)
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
