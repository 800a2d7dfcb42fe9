"""Fills in the performance page's tables and draws its chart, from saved results."""

import argparse
import re
from pathlib import Path

from bench import results
from bench.measure import Row
from bench.report.table import (
    FirstCallTable,
    Layout,
    Table,
    figures,
    markdown,
    model_tables,
    number,
    ratio,
)
from bench.results import Results, Section

DOCS = Path(__file__).parents[2] / "docs"
_REGION = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _setting(saved: Results) -> str:
    """A line for each thing that differed between sections, as it does when runs are merged."""
    lines = []
    for section in saved.values():
        lines += [("Machine", section.machine.rpartition(", peak")[0]), ("Commit", section.commit)]
        lines += [(name, text) for name, text in section.engines.items() if "quorem." not in name]
    lines.append(
        ("Peak", max((s.machine.rpartition("peak ")[2] for s in saved.values()), key=_flops))
    )
    return "\n".join(f"- {name}: {text}" for name, text in dict.fromkeys(lines))


def _flops(text: str) -> float:
    return float(text.split()[0])


def _table(table: Layout, rows: list[Row]) -> str:
    summary = table.summary(rows) if len(rows) > 2 else ""
    return "\n".join(filter(None, [table.header(), *map(table.row, rows), summary]))


def _rows(section: Section) -> str:
    if not section.rows and section.is_of_models:
        return "Not measured."
    if not section.rows and section.figures:
        return figures(section)
    if not section.rows:
        return "This machine has nothing wider than AVX2, so every table here is held to it."
    layout = FirstCallTable if section.is_of_first_calls else Table
    columns = list(section.engines), [row.workload for row in section.rows]
    tables = model_tables(*columns) if section.is_of_models else [layout(*columns)]
    text = "\n\n".join(_table(table, section.rows) for table in tables)
    if busy := [f"`{row.workload}`" for row in section.rows if row.machine_was_busy]:
        text += f"\n\nOther programs were running beside {', '.join(busy)}."
    if section.figures:
        text += f"\n\n{figures(section)}"
    return re.sub(" +", " ", text)


def _threads(section: Section) -> str:
    one, two = section.engines
    lines = (
        [
            row.workload,
            *(number(timing.seconds * 1e3) for timing in row.timings.values()),
            number(ratio(row, [one], [two])),
        ]
        for row in section.rows
    )
    return markdown(["workload", "one thread", "two threads", "speed-up"], lines)


def fill(page: str, saved: Results) -> str:
    """Rewrites what lies between `<!-- name -->` and `<!-- end -->`, for each name."""
    texts = {name: _rows(section) for name, section in saved.items()}
    texts["setting"] = _setting(saved)
    texts |= {name: _threads(saved[name]) for name in ("threads", "busy") if name in saved}
    return _REGION.sub(lambda m: f"{m[1]}{texts.get(m[2], 'Not measured.')}\n{m[3]}", page)


def main() -> None:
    from bench.report import chart  # Only the peers' environment has Matplotlib.

    parser = argparse.ArgumentParser(prog="python -m bench.report.page", description=__doc__)
    parser.add_argument("results", type=Path, help="the file that --json wrote")
    saved = results.load(parser.parse_args().results)
    page = DOCS / "performance.md"
    page.write_text(fill(page.read_text(), saved))
    chart.draw([saved["listed"], saved["awkward"]], DOCS / "images" / "performance.svg")


if __name__ == "__main__":
    main()
