"""One engine on one file, in a process of its own. Prints its figures as JSON."""

import importlib
import itertools
import json
import re
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PROMPT = 256
DECODED = 48


def _megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def _decode(tokens: Iterator[int]) -> float:
    """Tokens a second, by the median token."""
    times = [time.perf_counter()]
    times += (time.perf_counter() for _ in itertools.islice(tokens, DECODED))
    return 1 / statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


def _measure(name: str, file: Path, threads: int, turn: int) -> dict[str, Any]:
    module = importlib.import_module(f"bench.models.with_{name}")
    interpreter = _megabytes("VmRSS")
    engine = module.Engine(file, threads, turn)
    prompt = list(range(300, 300 + PROMPT))
    tokens = engine.generate(prompt[:8])
    next(tokens)
    compilations = engine.compilations()
    figures = {"decode": _decode(tokens)}

    start = time.perf_counter()
    tokens = engine.generate(prompt)
    next(tokens)
    figures["prompt"] = PROMPT / (time.perf_counter() - start)
    figures["later"] = _decode(tokens)
    return figures | {
        "megabytes": _megabytes("VmHWM") - interpreter,
        "compilations": engine.compilations() - compilations,
        "description": engine.describe(),
    }


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))))
