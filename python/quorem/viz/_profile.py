"""A trace's profile as short tables for a terminal."""

import json
from collections.abc import Iterator

from quorem import _core
from quorem.viz._wording import Record, aligned, counted, operation, place, printable, stage_name

_LONGEST_LABEL = 72


def _time(seconds: float) -> str:
    scale, unit = next(
        (each for each in [(1, "s"), (1e-3, "ms")] if seconds >= each[0]), (1e-6, "µs")
    )
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 3] + "..."


class _Tables:
    def __init__(self, trace: Record, rows: int) -> None:
        self._trace = trace
        self._rows = rows
        self.profile: Record = json.loads(_core._profile_of(json.dumps(trace)))

    def _amounts(self, seconds: float) -> list[str]:
        return [_time(seconds), f"{seconds / (self.profile['seconds'] or 1):.1%}"]

    def _kernels(self) -> Iterator[str]:
        stages = [stage for plan in self._trace["plans"] for stage in plan["stages"]]
        table = [["time", "share", "launches", "of limit", "kernel", "mostly", "at"]]
        for row in self.profile["kernels"][: self._rows]:
            origin = row["origin"]
            limit = row["limit"] and f"{row['share_of_limit']:.0%} {row['limit']:10}"
            where = " ".join(filter(None, [place(self._trace, origin["line"]), origin["scope"]]))
            name = stage_name(stages[row["stage"]])
            figures = [*self._amounts(row["seconds"]), f"{row['launches']:,}", limit]
            table.append([*figures, name, operation(origin), _shortened(where)])
        yield from aligned(table, amounts=4)

    def _label(self, total: Record) -> str:
        if total["line"] is None:
            return str(total["name"] or "(none)")
        return f"{place(self._trace, total['line'])}  {self._trace['lines'][total['line']]['code']}"

    def _totals(self, title: str, totals: list[Record]) -> Iterator[str]:
        # No branch is slower than its parent, and the sort is stable, so these are a tree too.
        slowest = sorted(range(len(totals)), key=lambda k: -totals[k]["seconds"])[: self._rows]
        has_backward = any(total["backward_seconds"] for total in totals)
        table = [["time", "share", *["backward"] * has_backward, title]]
        for total in (totals[k] for k in sorted(slowest)):
            backward = _time(total["backward_seconds"]) if total["backward_seconds"] else ""
            label = _shortened("  " * total["depth"] + self._label(total))
            table.append([*self._amounts(total["seconds"]), *[backward] * has_backward, label])
        yield from aligned(table, amounts=2 + has_backward)

    def lines(self) -> Iterator[str]:
        profile = self.profile
        yield f"{_time(profile['seconds'])} in {counted(len(profile['kernels']), 'kernel')}"
        for limits in self._trace.get("limits", ()):
            yield (
                f"The limits of {limits['device']}: {limits['bytes_per_second'] / 1e9:,.1f} GB/s, "
                f"{limits['flops_per_second'] / 1e9:,.0f} GFLOP/s"
            )
        yield ""
        yield from self._kernels()
        tables = {
            "line": profile["lines"],
            "caller": profile["callers"],
            "scope": profile["scopes"],
        }
        if not any(total["depth"] for total in profile["callers"]):
            del tables["caller"]
        for title, totals in tables.items():
            if any(total["name"] for total in totals):
                yield ""
                yield from self._totals(title, totals)


def render(trace: Record, rows: int) -> str:
    tables = _Tables(trace, rows)
    lines = tables.lines() if tables.profile["kernels"] else ["No kernel was timed."]
    return "".join(f"{printable(line)}\n" for line in [*lines, *trace["cuts"]])
