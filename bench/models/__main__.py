"""Times Quorem and llama.cpp on the same GGUF files. The method is in docs/models.md."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bench import environment
from bench.engines import THROUGH_C
from bench.models import files, measure
from bench.options import count
from quorem import llm

_ROOT = Path(__file__).parents[2]
#: Between turns, so that the last engine's threads have stopped spinning.
_REST_SECONDS = 0.05
_SPEEDS = ["Decode", f"Decode after {measure.PROMPT}", f"Prompt of {measure.PROMPT}"]
_SPEEDS += [f"{measure.TOGETHER} together"]


class _Contender(NamedTuple):
    title: str
    python: Path
    #: Its module is `with_<library>`.
    library: str
    #: The engine whose environment variables it runs with.
    engine: str = "quorem"
    #: How many settings it has that may be the fastest. Each runs in a process.
    variants: int = 1


def _run(python: Path | str, *arguments: object, caches: Path | None = None) -> None:
    variables = environment.for_engine("quorem", empty_caches=caches, avx2=False)
    command = [str(word) for word in (python, "-m", *arguments)]
    done = subprocess.run(command, cwd=_ROOT, env=variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")


@contextlib.contextmanager
def _measuring(each: _Contender, *arguments: object) -> Iterator[Callable[[str], Any]]:
    """Starts `measure`, and gives the function that asks it for a measurement."""
    variables = environment.for_engine(each.engine, empty_caches=None, avx2=False)
    command = list(map(str, (each.python, "-m", "bench.models.measure", each.library, *arguments)))
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=_ROOT, env=variables, stdin=pipe, stdout=pipe) as process:

        def ask(name: str) -> Any:
            assert process.stdin and process.stdout
            time.sleep(_REST_SECONDS)
            os.write(process.stdin.fileno(), f"{name}\n".encode())
            return json.loads(process.stdout.readline() or sys.exit(f"{each.title} failed"))

        yield ask


def _first_token_seconds(file: Path) -> float:
    """Of a whole `quorem run` with an empty cache, from the start of its process to the end."""
    arguments = "quorem", "run", file, "--prompt", "Why is the sky blue?", "--max-tokens", 1
    with tempfile.TemporaryDirectory() as caches:
        start = time.perf_counter()
        _run(sys.executable, *arguments, caches=Path(caches))
        return time.perf_counter() - start


def _cache_megabytes(file: Path, tokens: int) -> float:
    """Of float16 keys and values."""
    config = llm.load(file).config
    cells = 2 * config.layers * config.kv_heads * config.d_head
    return 2 * cells * tokens / 1e6


class _Result(NamedTuple):
    #: Quorem's speeds over the rival's.
    ratios: list[float]
    #: The file's row of the second table.
    costs: list[str]
    descriptions: set[str]


def _print_row(cells: list[str], is_heading: bool = False) -> None:
    rule = "\n" + "|---" * len(cells) + "|" if is_heading else ""
    print("| " + " | ".join(cells) + " |" + rule, flush=True)


def _compare(file: Path, rival: _Contender, options: argparse.Namespace) -> _Result:
    """Prints the file's row of speeds."""
    _first_token_seconds(file)  # Brings the file into memory.
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(_measuring(each, file, options.threads, variant))
            for each in (_Contender("Quorem", Path(sys.executable), "quorem"), rival)
            for variant in range(each.variants)
        ]
        descriptions = {ask("description") for ask in processes}

        def by_turns(name: str, *beside: Callable[[], Any]) -> list[float]:
            """The median speeds of Quorem, of the rival's fastest variant, and of `beside`."""
            rounds = [
                [ask(name) for ask in processes] + [ask() for ask in beside]
                for _ in range(options.rounds)
            ]
            medians = [
                statistics.median(speed for turn in turns for speed in turn)
                for turns in zip(*rounds, strict=True)
            ]
            return [medians[0], max(medians[1 : len(processes)]), *medians[len(processes) :]]

        decode, prompt, later = map(by_turns, ["decode", "prompt", "decode"])
        peaks = [ask("megabytes") for ask in processes[:2]]
        compilations = processes[0]("compilations")
        processes[0]("restart")
        *together, alone = by_turns("together", lambda: processes[0]("decode"))

    speeds = [decode, later, prompt, together]
    cells = [f"{ours:.0f} / {theirs:.0f} = **{ours / theirs:.2f}**" for ours, theirs in speeds]
    _print_row([file.stem, *cells, f"{together[0] / alone:.2f}"])
    size = file.stat().st_size / 1e6
    cache = _cache_megabytes(file, measure.PROMPT + options.rounds * measure.STEPS)
    costs = [
        f"{file.stem}, {size:.0f} MB",
        " / ".join(f"{(peak - cache) / size:.2f}" for peak in peaks),
        str(compilations),
        f"{min(_first_token_seconds(file) for _ in range(2)):.2f} s",
    ]
    return _Result([ours / theirs for ours, theirs in speeds], costs, descriptions)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="GGUF files; default: six that are made once")
    add("--peers", type=Path, default=_ROOT / ".venv-models", help="the venv with llama-cpp-python")
    add("--folder", type=Path, default=_ROOT / "build" / "models", help="where they are made")
    add("--threads", type=count, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=count, default=9, help="how many turns each engine has at each speed")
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

    rival = _Contender("llama.cpp", peers, "llama_cpp", variants=2)
    if options.through_c:
        rival = _Contender("Quorem through C", Path(sys.executable), "quorem", THROUGH_C)
    print(f"Quorem / {rival.title} on {options.threads} threads. Speeds are tokens a second.\n")
    _print_row(["File", *_SPEEDS, f"{measure.TOGETHER} over one"], is_heading=True)
    results = [_compare(file.absolute(), rival, options) for file in options.files or usual]
    means = map(statistics.geometric_mean, zip(*(each.ratios for each in results), strict=True))
    _print_row(["Geometric mean", *(f"**{mean:.2f}**" for mean in means), ""])
    print()
    _print_row(
        ["File", "Memory over the file", "Late compilations", "First token"], is_heading=True
    )
    for result in results:
        _print_row(result.costs)
    print("", *sorted(results[0].descriptions, reverse=True), sep="\n")


if __name__ == "__main__":
    main()
