"""Times Quorem and llama.cpp on the same GGUF files. The method is in docs/models.md."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from bench.models import files, measure
from bench.options import count
from quorem import llm

_ROOT = Path(__file__).parents[2]
_SPEEDS = {
    "decode": "Decode",
    "later": f"Decode after {measure.PROMPT}",
    "prompt": f"Prompt of {measure.PROMPT}",
}


def _run(python: Path | str, *arguments: object) -> str:
    command = [str(word) for word in (python, "-m", *arguments)]
    done = subprocess.run(command, cwd=_ROOT, capture_output=True, text=True)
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


def _compare(file: Path, peers: Path, options: argparse.Namespace) -> set[str]:
    """Prints the file's row, and returns the engines' descriptions."""
    pythons = {"quorem": Path(sys.executable), "llama_cpp": peers}
    runs: dict[str, list[Any]] = {engine: [] for engine in pythons}
    _first_token_seconds(file)  # Fills the kernel cache, and brings the file into memory.
    for turn in range(options.rounds):
        for engine, python in pythons.items():
            output = _run(python, "bench.models.measure", engine, file, options.threads, turn)
            runs[engine].append(json.loads(output))

    def largest(figure: str) -> list[Any]:
        return [max(run[figure] for run in each) for each in runs.values()]

    size = file.stat().st_size / 1e6
    cells = [f"{file.stem}, {size:.0f} MB"]
    for ours, theirs in map(largest, _SPEEDS):
        cells.append(f"{ours:.1f} / {theirs:.1f} = **{ours / theirs:.2f}**")
    cache = _cache_megabytes(file)
    cells.append(" / ".join(f"{(peak - cache) / size:.2f}" for peak in largest("megabytes")))
    cells.append(str(largest("compilations")[0]))
    cells.append(f"{min(_first_token_seconds(file) for _ in range(options.rounds)):.2f} s")
    print("| " + " | ".join(cells) + " |", flush=True)
    return {each[0]["description"] for each in runs.values()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="GGUF files; default: three that are made once")
    add("--peers", type=Path, default=_ROOT / ".venv-models", help="the venv with llama-cpp-python")
    add("--folder", type=Path, default=_ROOT / "build" / "models", help="where they are made")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=count, default=2, help="a speed is the best of this many processes")
    options = parser.parse_args()
    peers = options.peers.absolute() / "bin" / "python"
    if not peers.exists():
        parser.error(f"{peers} does not exist; `make bench-models` installs the peer")
    os.environ["QUOREM_THREADS"] = str(options.threads)

    usual = [options.folder.absolute() / f"{name}.gguf" for name in files.NAMES]
    for file in [] if options.files else usual:
        if not file.exists():
            print(f"Making {file}", file=sys.stderr)
            file.parent.mkdir(parents=True, exist_ok=True)
            _run(peers, "bench.models.files", file)

    print(f"Quorem / llama.cpp on {options.threads} threads. Speeds are tokens a second.\n")
    headings = [
        "File",
        *_SPEEDS.values(),
        "Memory over the file",
        "Late compilations",
        "First token",
    ]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    engines = [_compare(file.absolute(), peers, options) for file in options.files or usual]
    print("", *sorted(engines[0], reverse=True), sep="\n")


if __name__ == "__main__":
    main()
