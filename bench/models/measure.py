"""One engine on one file, in a process of its own.

For each line of standard input that names a measurement, it prints that as JSON. So the engines can
take short turns, and a change in the machine's load or memory bandwidth meets them all.
"""

import importlib
import itertools
import json
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

PROMPT = 256
#: The steps of decoding in one turn.
STEPS = 8
#: How many sequences decode together, and the length of their prompts.
TOGETHER, SHORT_PROMPT = 8, 16


def _megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def _speeds(steps: Iterator[object], count: int, tokens: int) -> list[float]:
    """Tokens a second, in each of `count` steps of `tokens`."""
    times = [time.perf_counter()]
    times += (time.perf_counter() for _ in itertools.islice(steps, count))
    return [tokens / (later - earlier) for earlier, later in itertools.pairwise(times)]


class _Measurements:
    def __init__(self, library: str, file: Path, threads: int, variant: int) -> None:
        module = importlib.import_module(f"bench.models.with_{library}")
        self._interpreter = _megabytes("VmRSS")
        self._engine = module.Engine(file, threads, variant)
        self._prompt = list(range(300, 300 + PROMPT))
        self.restart()
        self._compilations = self._engine.compilations()
        prompts = [self._prompt[at::TOGETHER][:SHORT_PROMPT] for at in range(TOGETHER)]
        self._batch = self._engine.generate_together(prompts)

    def restart(self) -> None:
        self._tokens = self._engine.generate(self._prompt[:SHORT_PROMPT])
        next(self._tokens)

    def description(self) -> str:
        return str(self._engine.describe())

    def decode(self) -> list[float]:
        """Goes on from the latest prompt."""
        return _speeds(self._tokens, STEPS, 1)

    def prompt(self) -> list[float]:
        self._tokens = self._engine.generate(self._prompt)
        return _speeds(self._tokens, 1, PROMPT)

    def together(self) -> list[float]:
        return _speeds(self._batch, STEPS, TOGETHER)

    def megabytes(self) -> float:
        return _megabytes("VmHWM") - self._interpreter

    def compilations(self) -> int:
        return int(self._engine.compilations() - self._compilations)


if __name__ == "__main__":
    _measurements = _Measurements(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
    for line in sys.stdin:
        print(json.dumps(getattr(_measurements, line.strip())()), flush=True)
