"""Times Quorem and llama.cpp on the same GGUF files. The method is in docs/models.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from bench import environment
from bench.engines import THROUGH_C
from bench.models import files, measure
from bench.options import count
from quorem import llm

_ROOT = Path(__file__).parents[2]
_SPEEDS = {
    "decode": "Decode",
    "later": f"Decode after {measure.PROMPT}",
    "prompt": f"Prompt of {measure.PROMPT}",
}


class _Contender(NamedTuple):
    title: str
    python: Path
    #: Its module is `with_<library>`.
    library: str
    #: The engine whose environment variables it runs with.
    engine: str = "quorem"


def _run(python: Path | str, *arguments: object, engine: str = "quorem") -> str:
    variables = environment.for_engine(engine, empty_caches=None, avx2=False)
    command = [str(word) for word in (python, "-m", *arguments)]
    done = subprocess.run(command, cwd=_ROOT, env=variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def _first_token_seconds(file: Path) -> float:
    """Of a whole `quorem run`, from the start of its process to the end."""
    start = time.perf_counter()
    _run(
        sys.executable, "quorem", "run", file, "--prompt", "Why is the sky blue?", "--max-tokens", 1
    )
    return time.perf_counter() - start


def _cache_megabytes(file: Path) -> float:
    """The float16 keys and values of the longest text that is timed."""
    config = llm.load(file).config
    cells = 2 * config.layers * config.kv_heads * config.d_head
    return 2 * cells * (measure.PROMPT + measure.DECODED) / 1e6


def _compare(
    file: Path, rival: _Contender, options: argparse.Namespace
) -> tuple[list[float], set[str]]:
    """Prints the file's row, and returns its ratios of speed and the engines' descriptions."""
    runs: dict[_Contender, list[Any]] = {
        _Contender("Quorem", Path(sys.executable), "quorem"): [],
        rival: [],
    }
    _first_token_seconds(file)  # Fills the kernel cache, and brings the file into memory.
    for turn in range(options.rounds):
        for each, figures in runs.items():
            arguments = "bench.models.measure", each.library, file, options.threads, turn
            figures.append(json.loads(_run(each.python, *arguments, engine=each.engine)))

    def largest(figure: str) -> list[Any]:
        return [max(run[figure] for run in each) for each in runs.values()]

    size = file.stat().st_size / 1e6
    cells = [f"{file.stem}, {size:.0f} MB"]
    speeds = list(map(largest, _SPEEDS))
    for ours, theirs in speeds:
        cells.append(f"{ours:.1f} / {theirs:.1f} = **{ours / theirs:.2f}**")
    cache = _cache_megabytes(file)
    cells.append(" / ".join(f"{(peak - cache) / size:.2f}" for peak in largest("megabytes")))
    cells.append(str(largest("compilations")[0]))
    cells.append(f"{min(_first_token_seconds(file) for _ in range(options.rounds)):.2f} s")
    print("| " + " | ".join(cells) + " |", flush=True)
    descriptions = {each[0]["description"] for each in runs.values()}
    return [ours / theirs for ours, theirs in speeds], descriptions


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="GGUF files; default: five that are made once")
    add("--peers", type=Path, default=_ROOT / ".venv-models", help="the venv with llama-cpp-python")
    add("--folder", type=Path, default=_ROOT / "build" / "models", help="where they are made")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=count, default=2, help="a speed is the best of this many processes")
    add("--through-c", action="store_true", help="compare with Quorem through a C compiler instead")
    options = parser.parse_args()
    peers = options.peers.absolute() / "bin" / "python"
    usual = [options.folder.absolute() / f"{name}.gguf" for name in files.NAMES]
    missing = [] if options.files else [file for file in usual if not file.exists()]
    if (missing or not options.through_c) and not peers.exists():
        parser.error(f"{peers} does not exist; `make bench-models` installs the peer")
    os.environ["QUOREM_THREADS"] = str(options.threads)

    for file in missing:
        print(f"Making {file}", file=sys.stderr)
        file.parent.mkdir(parents=True, exist_ok=True)
        _run(peers, "bench.models.files", file)

    rival = _Contender("llama.cpp", peers, "llama_cpp")
    if options.through_c:
        rival = _Contender("Quorem through C", Path(sys.executable), "quorem", THROUGH_C)
    print(f"Quorem / {rival.title} on {options.threads} threads. Speeds are tokens a second.\n")
    headings = [
        "File",
        *_SPEEDS.values(),
        "Memory over the file",
        "Late compilations",
        "First token",
    ]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    rows = [_compare(file.absolute(), rival, options) for file in options.files or usual]
    mean = statistics.geometric_mean(ratio for ratios, _ in rows for ratio in ratios)
    print(f"\nGeometric mean of the ratios of speed: {mean:.2f}")
    print("", *sorted(rows[0][1], reverse=True), sep="\n")


if __name__ == "__main__":
    main()
