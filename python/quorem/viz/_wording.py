"""What the terminal's views of a trace share."""

from pathlib import PurePath
from typing import Any, TypeAlias

#: One of the records that viz/record/records.h defines, as JSON.
Record: TypeAlias = dict[str, Any]


def printable(text: str) -> str:
    """A path or a line of code must not be able to drive the terminal."""
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def aligned(rows: list[list[str]], amounts: int = 0) -> list[str]:
    """The first `amounts` columns are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if number < amounts else cell.ljust(width)
            for number, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def place(trace: Record, number: int | None) -> str:
    if number is None:
        return ""
    line = trace["lines"][number]
    return f"{PurePath(line['file']).name}:{line['line']}"


def stage_name(stage: Record) -> str:
    return " + ".join(kernel["name"] for kernel in stage["kernels"]) or "no kernel"


def operation(origin: Record) -> str:
    """`softmax`, or `softmax (backward)`."""
    return " ".join(filter(None, [origin["operation"], origin["pass"] and f"({origin['pass']})"]))
