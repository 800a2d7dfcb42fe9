"""Writes the visualizer page's types from the trace's schema, viz/record/records.h."""

import re
from pathlib import Path

VIZ = Path(__file__).parents[1] / "viz"
TYPES = VIZ / "page/records.d.ts"
#: Each C++ type, and its TypeScript. Nested templates are translated from the inside out.
SPELLINGS = [
    (r"std::string", "string"),
    (r"\b(int|int64_t|double)\b", "number"),
    (r"std::vector<([^<>]*)>", r"\1[]"),
    (r"std::optional<([^<>]*)>", r"(\1 | null)"),
    (r"std::pair<([^<>]*)>", r"[\1]"),
]


def translated(kind: str) -> str:
    for pattern, spelling in SPELLINGS:
        if re.search(pattern, kind):
            return translated(re.sub(pattern, spelling, kind))
    return kind


def declarations() -> str:
    schema = (VIZ / "record/records.h").read_text()
    lines = ["// Generated from viz/record/records.h by scripts/write_trace_types.py."]
    for name, kind in re.findall(r"^using (\w+) = (.*);", schema, re.MULTILINE):
        lines.append(f"export type {name} = {translated(kind)};")
    for name, body in re.findall(r"struct (\w+) \{(.*?)\};", schema, re.DOTALL):
        fields = re.findall(r"^  (\w.*?) (\w+)(?: = .*)?;", body, re.MULTILINE)
        members = ", ".join(f"{field}: {translated(kind)}" for kind, field in fields)
        lines.append(f"export type {name} = {{{members}}};")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TYPES.write_text(declarations())
