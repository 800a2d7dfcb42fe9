"""Quorem's speed over the fastest peer's, as bars that start from a tie."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.report.table import is_tiny, ratio
from bench.results import Section

_WIN, _LOSS = "#2a6fbb", "#c8442f"
# Text stays text, and the same results give the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "quorem", "font.size": 9}


def draw(sections: list[Section], path: Path) -> None:
    with rc_context(_STYLE):
        figure = Figure(figsize=(9, 4.8), layout="constrained")
        panels = figure.subplots(1, len(sections), sharex=True, sharey=True, squeeze=False)[0]
        for panel, section in zip(panels, sections, strict=True):
            peers = section.peers()
            for row in section.rows:
                if is_tiny(row) or (speed := ratio(row, peers, ["quorem"])) is None:
                    continue
                fastest = min(set(peers) & set(row.timings), key=lambda p: row.timings[p].seconds)
                name = row.workload.partition(":")[0]
                panel.barh(name, speed - 1, left=1, color=_WIN if speed >= 1 else _LOSS)
                place = {"xytext": (3, 0), "textcoords": "offset points", "va": "center"}
                panel.annotate(f"{speed:.2f}× {fastest}", (max(speed, 1), name), **place)
            panel.axvline(1, color="black", linewidth=0.8)
            panel.set(
                title=section.title, xscale="log", xlabel="Quorem's speed over the best peer's"
            )
            panel.set_xticks([0.5, 1, 2, 4, 8, 16], ["½", "1", "2", "4", "8", "16"])
            panel.minorticks_off()
            panel.spines[["top", "right"]].set_visible(False)
        panels[0].invert_yaxis()
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None})
