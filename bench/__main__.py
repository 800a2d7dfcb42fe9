"""Times Quorem beside whichever of NumPy, PyTorch, JAX and tinygrad are installed."""

import argparse
import json
import os
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from bench import environment, report, workloads
from bench.engines import ENGINES
from bench.machine import Machine
from bench.measure import Method, Row, measure
from bench.worker import EngineError, Worker
from bench.workloads import WORKLOADS, Workload


def _workload(text: str) -> Workload:
    try:
        return workloads.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def _count(text: str) -> int:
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


def _parse_arguments() -> argparse.Namespace:
    listing = (f"  {each!s:34}{','.join(each.sizes)}" for each in WORKLOADS.values())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="workloads and their sizes:\n" + "\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    usual_peers = Path(__file__).parent.parent / ".venv-peers"
    add = parser.add_argument
    add("--workloads", nargs="+", type=_workload, metavar="NAME[:SIZES]", help="default: all")
    add("--engines", nargs="+", choices=ENGINES, metavar="NAME", help=", ".join(ENGINES))
    add(
        "--sizes",
        choices=["listed", "awkward", "both"],
        help="default: listed with --workloads, and otherwise both",
    )
    add("--seed", type=int, default=0, help="draws the awkward sizes")
    add(
        "--peers",
        type=_python_of,
        default=os.environ.get("QUOREM_PEERS")
        or (str(usual_peers) if usual_peers.exists() else None),
        metavar="VENV",
        help="the peers' environment; default: QUOREM_PEERS, .venv-peers, or this one",
    )
    add("--threads", type=_count, help="hold every engine to this many cores")
    add("--avx2", action="store_true", help="hold every engine but tinygrad to AVX2")
    add("--rounds", type=_count, default=3, help="a time is the lowest of this many medians")
    add("--milliseconds", type=_count, default=120, help="how long each median is sampled")
    add("--warm", action="store_true", help="use the engines' usual disk caches, not empty ones")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    return parser.parse_args()


def _start_workers(
    arguments: argparse.Namespace, folder: Path, stack: ExitStack
) -> dict[Worker, str]:
    """The workers whose engines are installed, with their descriptions."""
    started = {}
    for engine in dict.fromkeys(arguments.engines or ENGINES):
        python = arguments.peers if engine != "quorem" and arguments.peers else Path(sys.executable)
        variables = environment.for_engine(
            engine, None if arguments.warm else folder, arguments.avx2
        )
        worker = stack.enter_context(closing(Worker(engine, python, variables)))
        try:
            description = worker.ask("start")
        except EngineError as error:
            sys.exit(f"{engine} cannot run: {error}")
        if description:
            started[worker] = description
        elif arguments.engines or engine == "quorem":
            sys.exit(f"{engine} is not installed for {python}")
        print(f"{engine}: {description or 'not installed; `make peers` installs it'}")
    return started


def _run_table(chosen: list[Workload], workers: list[Worker], method: Method) -> list[Row]:
    table = report.Table([worker.engine for worker in workers], list(map(str, chosen)))
    print(table.header(), flush=True)
    rows = []
    for workload in chosen:
        rows.append(measure(workload, workers, method))
        print(table.row(rows[-1]), flush=True)
    if len(rows) > 1:
        print(table.summary(rows))
    if busy := [row.workload for row in rows if row.machine_was_busy]:
        print(f"Other programs were using the cores, so do not trust: {' '.join(busy)}")
    for row in rows:
        for engine, error in row.errors.items():
            print(f"{engine} failed on {row.workload}: {error}")
    return rows


def main() -> int:
    arguments = _parse_arguments()
    if arguments.threads:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    listed = arguments.workloads or list(WORKLOADS.values())
    sets = {"listed": listed, "awkward": [each.awkward(arguments.seed) for each in listed]}
    sizes = arguments.sizes or ("listed" if arguments.workloads else "both")

    tables = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quorem-bench-")))
        machine = Machine(folder, "x86-64-v3" if arguments.avx2 else "native")
        peak_flops = machine.peak_flops()
        print(f"{machine}, peak {peak_flops / 1e9:.0f} GFLOP/s")
        workers = _start_workers(arguments, folder, stack)
        method = Method(machine, folder, arguments.rounds, arguments.milliseconds / 1e3)
        for name in sets if sizes == "both" else [sizes]:
            print(
                "\nListed sizes" if name == "listed" else f"\nAwkward sizes, seed {arguments.seed}"
            )
            tables[name] = _run_table(sets[name], list(workers), method)
    if not arguments.workloads:
        print("\n" + report.LEGEND)

    if arguments.json:
        record = {
            "machine": str(machine),
            "peak_flops": peak_flops,
            "engines": {worker.engine: description for worker, description in workers.items()},
            **{name: list(map(asdict, rows)) for name, rows in tables.items()},
        }
        arguments.json.write_text(json.dumps(record, indent=2) + "\n")
    return int(any(row.errors for rows in tables.values() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
