"""Rows as a Markdown table, printed as they are measured."""

import re
import statistics
from collections.abc import Callable, Iterable, Sequence

from bench.engines import THROUGH_C, is_ours
from bench.measure import Row, Timing
from bench.results import Section

LEGEND = """\
Times are in ms, and tiny's in µs; tiny is left out of the means. The last columns are Quorem's:
  vs best, vs torch  how many times faster it is than the fastest peer, and than PyTorch eager
  vs C               the same, against Quorem through a C compiler
  of limit           the share it reaches of the measured memory bandwidth or arithmetic peak
  memory             its peak bytes over those of the inputs and the output
  first              its first call in ms, compilation included"""

#: The row of the first calls that share a process.
IN_ONE_PROCESS = "median, all in one process"

#: The label of each of a section's figures, and the factor to its unit. A count has no factor.
#: Any other figure is a ratio, whose name is its label.
_FIGURES = {
    "memory growth": ("Quorem's allocated bytes at ten times the length, over the first", 1),
    "least first call lead": ("JAX's first call over Quorem's, on the row where that is least", 1),
    "scan bytes": ("KiB that each step adds to `ssm`, up to ten times the length", 1 / 1024),
    "scan gradient bytes": ("The same for `ssm_grad`", 1 / 1024),
    "replay": ("A replay from C++, in µs", 1e6),
    "import": ("`import quorem` after NumPy, in ms", 1e3),
    "warm first call": ("Median first call with a warm disk cache, in ms", 1e3),
    "warm compiler runs": ("Compilers started with a warm disk cache", None),
}


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def is_tiny(row: Row) -> bool:
    return row.workload.startswith("tiny:")


def ratio(row: Row, numerators: Iterable[str], denominators: Iterable[str]) -> float | None:
    """The time of the fastest of some engines over that of the fastest of others."""
    above, below = (
        [row.timings[name].seconds for name in names if name in row.timings]
        for names in (numerators, denominators)
    )
    return min(above) / min(below) if above and below else None


def _mean_ratio(rows: list[Row], numerators: list[str], denominators: list[str]) -> float | None:
    """Geometric. Nothing if an engine failed, since leaving out that row would flatter it."""
    ratios = [ratio(row, numerators, denominators) for row in rows]
    known = [each for each in ratios if each is not None]
    return statistics.geometric_mean(known) if known and len(known) == len(rows) else None


def _median_first_call(rows: list[Row], engine: str) -> float | None:
    """In milliseconds."""
    times = [row.timings[engine].first_call for row in rows if engine in row.timings]
    return statistics.median(times) * 1e3 if times else None


def figures(section: Section) -> str:
    """A Markdown list of the measurements that belong to no row."""
    own = {name: (name, 1) for name in section.figures if name not in _FIGURES}
    return "\n".join(
        f"- {label}: {value if factor is None else number(value * factor)}"
        for name, (label, factor) in (_FIGURES | own).items()
        if (value := section.figures.get(name)) is not None
    )


def markdown(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(head) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, rule, *lines])


class Layout:
    """The columns of a table whose rows are printed one by one."""

    def __init__(self, workloads: list[str], titles: list[str]) -> None:
        self._widths = {"workload": max(28, *map(len, workloads))}
        self._widths |= {name: max(7, len(name)) for name in titles}

    def header(self) -> str:
        rule = {name: "-" * (width - 1) + ":" for name, width in self._widths.items()}
        rule["workload"] = "-" * self._widths["workload"]
        return self._line({name: name for name in self._widths}) + "\n" + self._line(rule)

    def row(self, row: Row) -> str:
        raise NotImplementedError

    def summary(self, rows: list[Row]) -> str:
        raise NotImplementedError

    def _line(self, cells: dict[str, str]) -> str:
        texts = (
            f"{cells.get(name, ''):{'<' if name == 'workload' else '>'}{width}}"
            for name, width in self._widths.items()
        )
        return f"| {' | '.join(texts)} |"


class Table(Layout):
    """Steady times."""

    def __init__(self, engines: list[str], workloads: list[str]) -> None:
        self._engines = engines
        self._peers = [name for name in engines if not is_ours(name)]
        self._rivals: dict[str, list[str]] = {}
        if "quorem" in engines and self._peers:
            self._rivals["vs best"] = self._peers
            if "torch" in engines and len(self._peers) > 1:
                self._rivals["vs torch"] = ["torch"]
        if "quorem" in engines and THROUGH_C in engines:
            self._rivals["vs C"] = [THROUGH_C]
        details = ["of limit", "kernels", "memory", "first"] if "quorem" in engines else []
        super().__init__(workloads, [*engines, *self._rivals, *details])
        if details:
            self._widths["of limit"] = len("100% arithmetic")

    def row(self, row: Row) -> str:
        scale = 1e6 if is_tiny(row) else 1e3
        cells = {"workload": row.workload} | dict.fromkeys(row.errors, "failed")
        cells |= {name: number(timing.seconds * scale) for name, timing in row.timings.items()}
        for title, rivals in self._rivals.items():
            cells[title] = number(ratio(row, rivals, ["quorem"]))
        if quorem := row.timings.get("quorem"):
            held = row.input_bytes + quorem.counts["allocated_bytes"]
            cells["kernels"] = str(quorem.counts["kernels"])
            cells["memory"] = f"{held / (row.input_bytes + row.output_bytes):.2f}"
            cells["first"] = number(quorem.first_call * 1e3)
            if not is_tiny(row):
                cells["of limit"] = f"{row.limit_seconds / quorem.seconds:.0%} {row.limit:10}"
        return self._line(cells)

    def summary(self, rows: list[Row]) -> str:
        rows = [row for row in rows if not is_tiny(row)]
        means = {"workload": "geometric mean" + (", to best peer" if self._peers else "")}
        means |= {name: number(_mean_ratio(rows, [name], self._peers)) for name in self._engines}
        for title, rivals in self._rivals.items():
            means[title] = number(_mean_ratio(rows, rivals, ["quorem"]))
        first_calls = {"workload": "median first call"}
        first_calls |= {name: number(_median_first_call(rows, name)) for name in self._engines}
        lines = [means, first_calls] if self._peers or self._rivals else [first_calls]
        return "\n".join(map(self._line, lines))


class ModelTable(Layout):
    """One measure of whole models, and a rival's over Quorem's for each way in."""

    def __init__(
        self,
        engines: list[str],
        workloads: list[str],
        caption: str,
        measure: Callable[[Timing], float],
        rivals: dict[str, list[str]],
    ) -> None:
        self._caption, self._measure = caption, measure
        self._rivals = {
            ours: present
            for ours, names in rivals.items()
            if ours in engines and (present := [name for name in names if name in engines])
        }
        super().__init__(workloads, [*engines, *map(self._title, self._rivals)])

    @staticmethod
    def _title(engine: str) -> str:
        return f"{engine.removeprefix('quorem.')} lead"

    def header(self) -> str:
        return f"{self._caption}\n\n{super().header()}"

    def _lead(self, row: Row, ours: str) -> float | None:
        theirs = [self._measure(row.timings[e]) for e in self._rivals[ours] if e in row.timings]
        is_known = theirs and ours in row.timings
        return min(theirs) / self._measure(row.timings[ours]) if is_known else None

    def row(self, row: Row) -> str:
        cells = {"workload": row.workload} | dict.fromkeys(row.errors, "failed")
        cells |= {name: number(self._measure(timing)) for name, timing in row.timings.items()}
        cells |= {self._title(ours): number(self._lead(row, ours)) for ours in self._rivals}
        return self._line(cells)

    def summary(self, rows: list[Row]) -> str:
        """Of inference in floats, and only for a way in that never failed."""
        rows = [row for row in rows if not re.search("_(training|int8):", row.workload)]
        means = {}
        for ours in self._rivals:
            leads = [lead for row in rows if (lead := self._lead(row, ours))]
            if leads and len(leads) == len(rows):
                means[self._title(ours)] = number(statistics.geometric_mean(leads))
        return (
            self._line({"workload": "geometric mean of float inference"} | means) if means else ""
        )


def model_tables(engines: list[str], workloads: list[str]) -> list[Layout]:
    peers = [name for name in engines if not is_ours(name)]
    alike = {"quorem.onnx": ["onnxruntime"], "quorem.torch": ["torch.compile"]}
    measures: list[tuple[str, Callable[[Timing], float], dict[str, list[str]]]] = [
        (
            "A call, in ms. A lead is the fastest peer's time over Quorem's.",
            lambda timing: timing.seconds * 1e3,
            dict.fromkeys(alike, peers),
        ),
        (
            "From the file or the module to a first result, in ms. The leads are over ONNX Runtime "
            "and over inductor.",
            lambda timing: timing.first_call * 1e3,
            alike,
        ),
        (
            "The process's peak memory, in MiB, with the same leads.",
            lambda timing: timing.counts["peak_bytes"] / 2**20,
            alike,
        ),
    ]
    return [ModelTable(engines, workloads, *each) for each in measures]


class FirstCallTable(Layout):
    """First calls, and how many times sooner Quorem's is than those of the others that compile."""

    def __init__(self, engines: list[str], workloads: list[str]) -> None:
        self._engines = engines
        rivals = {"vs C": THROUGH_C, "vs jax": "jax"} if "quorem" in engines else {}
        self._rivals = {title: name for title, name in rivals.items() if name in engines}
        super().__init__(workloads, [*engines, *self._rivals])

    def row(self, row: Row) -> str:
        cells = {"workload": row.workload} | dict.fromkeys(row.errors, "failed")
        cells |= {name: number(timing.seconds * 1e3) for name, timing in row.timings.items()}
        for title, rival in self._rivals.items():
            cells[title] = number(ratio(row, [rival], ["quorem"]))
        return self._line(cells)

    def summary(self, rows: list[Row]) -> str:
        """The medians that go with a row `IN_ONE_PROCESS`, of each engine that never failed."""
        alone = [row for row in rows if row.workload != IN_ONE_PROCESS]
        if len(alone) == len(rows):
            return ""
        medians = Row("median, a process for each", 0, 0, 0, "")
        for name in self._engines:
            if all(name in row.timings for row in alone):
                seconds = statistics.median(row.timings[name].seconds for row in alone)
                medians.timings[name] = Timing(seconds, seconds)
        return self.row(medians)
