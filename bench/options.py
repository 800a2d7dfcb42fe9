"""The command-line options that both benchmarks take."""

import argparse
import os
from pathlib import Path

from bench import workloads
from bench.workloads import Workload


def _workload(text: str) -> Workload:
    try:
        return workloads.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _python_of(folder: str) -> Path:
    python = Path(folder).absolute() / "bin" / "python"
    if not python.exists():
        raise argparse.ArgumentTypeError(
            f"{python} does not exist; `make peers` installs the peers"
        )
    return python


def add_common(parser: argparse.ArgumentParser) -> None:
    usual_peers = Path(__file__).parent.parent / ".venv-peers"
    add = parser.add_argument
    add("--workloads", nargs="+", type=_workload, metavar="NAME[:SIZES]", help="default: all")
    add(
        "--peers",
        type=_python_of,
        default=os.environ.get("QUOREM_PEERS")
        or (str(usual_peers) if usual_peers.exists() else None),
        metavar="VENV",
        help="the peers' environment; default: QUOREM_PEERS, .venv-peers, or this one",
    )
    add("--rounds", type=count, default=3, help="a time is the lowest of this many medians")
    add("--milliseconds", type=count, default=120, help="how long each median is sampled")
