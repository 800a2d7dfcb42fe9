"""Times Quorem beside whichever of NumPy, PyTorch, JAX and tinygrad are installed."""

import argparse
import json
import os
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from bench import environment, options, report
from bench.engines import ENGINES, USUAL_ENGINES, is_ours
from bench.machine import Machine
from bench.measure import Method, Row, measure
from bench.worker import EngineError, Worker
from bench.workloads import WORKLOADS, Workload


def _parse_arguments() -> argparse.Namespace:
    listing = (f"  {each!s:34}{','.join(each.sizes)}" for each in WORKLOADS.values())
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog="workloads and their sizes:\n" + "\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    options.add_common(parser)
    add = parser.add_argument
    add("--engines", nargs="+", choices=ENGINES, metavar="NAME", help=", ".join(ENGINES))
    add(
        "--sizes",
        choices=["listed", "awkward", "both"],
        help="default: listed with --workloads, and otherwise both",
    )
    add("--seed", type=int, default=0, help="draws the awkward sizes")
    add("--threads", type=options.count, help="hold every engine to this many cores")
    add("--avx2", action="store_true", help="hold every engine but tinygrad to AVX2")
    add("--warm", action="store_true", help="use the engines' usual disk caches, not empty ones")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    return parser.parse_args()


def _start_workers(
    arguments: argparse.Namespace, folder: Path, stack: ExitStack
) -> dict[Worker, str]:
    """The workers whose engines are installed, with their descriptions."""
    started = {}
    for engine in dict.fromkeys(arguments.engines or USUAL_ENGINES):
        python = (
            arguments.peers if not is_ours(engine) and arguments.peers else Path(sys.executable)
        )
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
            sys.exit(f"{engine} is not installed for {python}, or has no device")
        absence = "no device" if is_ours(engine) else "not installed; `make peers` installs it"
        print(f"{engine}: {description or absence}")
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
