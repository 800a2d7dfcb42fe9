"""Tokens a second of sequences that decode together, beside those of one alone."""

import argparse
import statistics
import time
from collections.abc import Callable

from quorem import llm

_PROMPT, _STEPS = 64, 24


def _seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models.batches", description=__doc__)
    parser.add_argument("files", nargs="+", help="GGUF files")
    parser.add_argument("--size", type=int, default=8, help="how many sequences")
    options = parser.parse_args()
    for file in options.files:
        model = llm.load(file)
        batch = llm.Batch(model, options.size)
        for key in range(options.size):
            batch.add(key, range(300 + key, 300 + key + _PROMPT), stop_tokens=(), text=False)
        while len(batch.step()) < options.size:
            pass
        tokens = model.generate(range(300, 300 + _PROMPT), stop_tokens=())
        next(tokens)
        # The two take turns, so that a change in the machine's load meets both.
        times = [(_seconds(tokens.__next__), _seconds(batch.step)) for _ in range(_STEPS)]
        alone, together = map(statistics.median, zip(*times, strict=True))
        rates = options.size / together, 1 / alone
        print(f"{file}: {rates[0]:.1f} / {rates[1]:.1f} = {rates[0] / rates[1]:.2f}")


if __name__ == "__main__":
    main()
