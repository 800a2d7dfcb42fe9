"""`quorem simplify`."""

import argparse
import sys
from collections.abc import Sequence

from quorem import symbolic


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="quorem simplify",
        description="Simplifies an integer expression or a condition, and prints each step.",
        epilog='example: quorem simplify "(4*i + j) // 4" --where "0 <= j < 4"',
    )
    parser.add_argument(
        "expression",
        metavar="EXPRESSION",
        help="Python's syntax, with + - * // %% min max, if and else, comparisons, and, or, not",
    )
    parser.add_argument(
        "--where",
        metavar="CONDITION",
        action="append",
        default=[],
        help="what is known of the variables; may be repeated",
    )
    parser.add_argument("--c", action="store_true", help="print the result as C")
    # A space keeps `-i//4` from being read as an option.
    shielded = [
        " " + word if word[:1] == "-" and word[:2] != "--" and word != "-h" else word
        for word in arguments
    ]
    return parser.parse_args(shielded)


def _describe_bounds(index: symbolic.Index, lower: int | None, upper: int | None) -> str:
    return " <= ".join(str(part) for part in (lower, index, upper) if part is not None)


def _explain(expression: str, conditions: list[str], as_c: bool) -> list[str]:
    for condition in conditions:
        if not isinstance(symbolic.parse(condition), symbolic.Predicate):
            raise ValueError(f"--where needs a condition, such as '0 <= i < 4', not {condition!r}")
    where = " and ".join(f"({text})" if len(conditions) > 1 else text for text in conditions)
    where = where or "True"
    if symbolic.simplify(where) == symbolic.parse("False"):
        raise ValueError(f"the conditions never hold: {where}")
    lines = [f"  {symbolic.parse(expression)}"]
    for step in symbolic.steps(expression, where):
        reasons = " and ".join(_describe_bounds(x, *ends) for x, ends in step.evidence.items())
        lines.append(f"      {step.rule}" + (f", as {reasons}" if reasons else ""))
        lines.append(f"= {step.result}")
    result = symbolic.simplify(expression, where)
    return [*lines, "", symbolic.to_c(result, where) if as_c else str(result)]


def main(arguments: Sequence[str]) -> int:
    options = _parse_arguments(arguments)
    try:
        conditions = [text.strip() for text in options.where]
        lines = _explain(options.expression.strip(), conditions, options.c)
    except (ValueError, OverflowError) as error:
        print(f"quorem simplify: {error}", file=sys.stderr)
        return 2
    print("\n".join(lines))
    return 0
