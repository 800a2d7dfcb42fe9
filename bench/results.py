"""What a run measured, section by section, and its file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.engines import is_ours
from bench.measure import Row, Timing


@dataclass
class Section:
    title: str
    machine: str = ""
    commit: str = ""
    #: Each engine's version, and whatever shows that it ran at its best.
    engines: dict[str, str] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    #: Times in seconds, counts and ratios that belong to no row.
    figures: dict[str, float] = field(default_factory=dict)
    #: Whether its times are those of first calls in fresh processes.
    is_of_first_calls: bool = False
    #: Whether it has whole models, each with a first call and a peak of memory.
    is_of_models: bool = False

    def peers(self) -> list[str]:
        return [name for name in self.engines if not is_ours(name)]


Results = dict[str, Section]


def load(path: Path) -> Results:
    results = {}
    for name, section in json.loads(path.read_text()).items():
        for row in section["rows"]:
            row["timings"] = {engine: Timing(**each) for engine, each in row["timings"].items()}
        results[name] = Section(**section | {"rows": [Row(**row) for row in section["rows"]]})
    return results


def save(path: Path, results: Results) -> None:
    """Sections that the file already has are kept, unless they have been measured again."""
    merged = (load(path) if path.exists() else {}) | results
    record = {name: asdict(section) for name, section in merged.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record, indent=2) + "\n")
