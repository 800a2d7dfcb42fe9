"""`quorem verify`."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

from quorem import _core

_Proof: TypeAlias = dict[str, Any]


def _outcome(proof: _Proof) -> str:
    verdict = proof["verdict"]
    if verdict["status"] == "proven":
        return f"proven for {proof['domain']}"
    if verdict["status"] == "unknown":
        return "FAILED: Z3 could not decide"
    point = ", ".join(f"{name} = {value}" for name, value in verdict["counterexample"].items())
    return f"FAILED: false at {point}"


def _as_text(proofs: list[_Proof], proven: int) -> list[str]:
    width = max(len(proof["name"]) for proof in proofs)
    lines = []
    for proof in proofs:
        guard = f"  if {proof['guard']}" if proof["guard"] else ""
        lines.append(f"{proof['name']:{width}}  {proof['equation']}{guard}")
        lines.append(f"{'':{width}}  {_outcome(proof)}")
    return [*lines, "", f"{proven} of {len(proofs)} rules proven"]


def _as_markdown(proofs: list[_Proof]) -> list[str]:
    lines = ["| Rule | Equation | Guard | Proof | Why |", "|---|---|---|---|---|"]
    for proof in proofs:
        guard = f"`{proof['guard']}`" if proof["guard"] else ""
        cells = [f"`{proof['name']}`", f"`{proof['equation']}`", guard, _outcome(proof)]
        lines.append("| " + " | ".join([*cells, proof["purpose"]]) + " |")
    return lines


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="quorem verify",
        description="Proves, with Z3, each rule that the simplifier runs. Fails unless all hold.",
    )
    parser.add_argument("--markdown", action="store_true", help="print the table of docs/rules.md")
    options = parser.parse_args(arguments)
    try:
        proofs = _core._prove_rules()
    except _core.ProverError as error:
        print(f"quorem verify: {error}", file=sys.stderr)
        return 2
    proven = sum(proof["verdict"]["status"] == "proven" for proof in proofs)
    print("\n".join(_as_markdown(proofs) if options.markdown else _as_text(proofs, proven)))
    return 0 if proven == len(proofs) else 1
