"""The project's goals for speed, each beside what was measured."""

import operator
from collections.abc import Iterator
from typing import NamedTuple

from bench.measure import Row
from bench.report.table import is_tiny, markdown, mean_ratio, median_first_call, number, ratio
from bench.results import Results, Section

_US = ["quorem"]
_RELATIONS = {"≥": operator.ge, "≤": operator.le}


class Goal(NamedTuple):
    what: str
    #: None if an engine that it needs did not run.
    value: float | None
    relation: str
    bound: float


def _lowest(what: str, rows: list[Row], above: list[str], below: list[str], bound: float) -> Goal:
    ratios = {row.workload: ratio(row, above, below) for row in rows}
    workload = min(ratios, key=lambda name: ratios[name] or 0)
    return Goal(f"{what} (`{workload}`)", ratios[workload], "≥", bound)


def _against_peers(section: Section) -> Iterator[Goal]:
    if rows := [row for row in section.rows if not is_tiny(row)]:
        mean = mean_ratio(rows, section.peers(), _US)
        yield Goal(f"{section.title}: geometric mean over the fastest peers", mean, "≥", 1.4)
        yield _lowest("The lowest row", rows, section.peers(), _US, 0.95)


def _listed(section: Section) -> Iterator[Goal]:
    yield from _against_peers(section)
    ours, theirs = (median_first_call(section.rows, name) for name in ("quorem", "torch.compile"))
    if ours and theirs:
        yield Goal("Median first call, over torch.compile's", ours / theirs, "≤", 0.2)


def _matmul(section: Section) -> Iterator[Goal]:
    square = section.rows[0]
    if ours := square.timings.get("quorem"):
        share = square.limit_seconds / ours.seconds
        yield Goal(f"`{square.workload}`: share of the arithmetic peak", share, "≥", 0.85)
    what = "The lowest matrix product over its fastest peer"
    yield _lowest(what, section.rows, section.peers(), _US, 0.9)


def _attention(section: Section) -> Iterator[Goal]:
    for row in section.rows:
        yield Goal(f"`{row.workload}` over PyTorch's kernel", ratio(row, ["torch"], _US), "≥", 1.4)
    if all("quorem" in row.timings for row in section.rows):
        short, long = (row.timings["quorem"].counts["allocated_bytes"] for row in section.rows)
        yield Goal("Its memory at ten times the length, over the first", long / short, "≤", 10.5)


def _threads(section: Section) -> Iterator[Goal]:
    one, two = ["quorem.1_thread"], ["quorem.2_threads"]
    yield _lowest("Two threads over one, at the lowest", section.rows, one, two, 1.8)


def _calls(section: Section) -> Iterator[Goal]:
    (tiny,), figures = section.rows, section.figures
    yield Goal(
        "A tiny jitted call's time, over PyTorch eager's", ratio(tiny, _US, ["torch"]), "≤", 1
    )
    yield Goal("The same without `jit`", ratio(tiny, ["quorem.unjitted"], ["torch"]), "≤", 5)
    if "replay" in figures:
        yield Goal("A replay from C++, in µs", figures["replay"] * 1e6, "≤", 1)
    warm = f"{number(figures['warm first call'] * 1e3)} ms"
    what = f"Compilers started with a warm disk cache (median first call: {warm})"
    yield Goal(what, figures["warm compiler runs"], "≤", 0)
    yield Goal("`import quorem` after NumPy, in ms", figures["import"] * 1e3, "≤", 50)


def _training(section: Section) -> Iterator[Goal]:
    what = "The lowest training step over its fastest peer"
    yield _lowest(what, section.rows, section.peers(), _US, 1)


_GOALS = {
    "listed": _listed,
    "awkward": _against_peers,
    "avx2": _against_peers,
    "matmul": _matmul,
    "attention": _attention,
    "threads": _threads,
    "calls": _calls,
    "training": _training,
}


def table(results: Results) -> str:
    goals = (goal for name, of in _GOALS.items() if name in results for goal in of(results[name]))
    lines = []
    for what, value, relation, bound in goals:
        if value is None:
            verdict = "not measured"
        else:
            verdict = "met" if _RELATIONS[relation](value, bound) else "**missed**"
        shown = str(value) if isinstance(value, int) else number(value)
        lines.append([what, shown, f"{relation} {bound}", verdict])
    return markdown(["", "measured", "goal", ""], lines)
