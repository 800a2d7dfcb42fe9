"""Times Quorem beside whichever of NumPy, PyTorch, JAX and the other peers are installed."""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from bench import options, results
from bench.engines import ENGINES
from bench.imported.problems import PROBLEMS
from bench.report import table
from bench.runner import Runner
from bench.sections import SECTIONS
from bench.workloads import WORKLOADS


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
        "--sections",
        nargs="+",
        choices=SECTIONS,
        metavar="NAME",
        help=f"{', '.join(SECTIONS)}; default: all, unless --workloads or --models is given",
    )
    models = list(dict.fromkeys(name.partition(":")[0] for name in PROBLEMS))
    add(
        "--models",
        nargs="+",
        choices=[*models, *PROBLEMS],
        metavar="NAME",
        help=f"of the section `models`: {', '.join(models)}; or one row, as minilm:1,16",
    )
    add(
        "--model-files",
        type=lambda text: Path(text).absolute(),
        default=Path(__file__).parents[1] / "build" / "onnx-models",
        metavar="FOLDER",
        help="where the exported models are kept; default: build/onnx-models",
    )
    add("--seed", type=int, default=0, help="draws the awkward sizes")
    add("--threads", type=options.count, help="hold every engine to this many cores")
    add("--avx2", action="store_true", help="hold every engine but tinygrad to AVX2")
    add("--through-c", action="store_true", help="add Quorem through a C compiler beside Quorem")
    add("--warm", action="store_true", help="use the engines' usual disk caches, not empty ones")
    add("--replay", type=Path, metavar="PROGRAM", help="the built replay_benchmark.cc")
    add("--json", type=Path, metavar="FILE", help="save each section here, beside those it holds")
    return parser.parse_args()


def _commit() -> str:
    command = "git describe --always --dirty"
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout.strip()


def main() -> int:
    arguments = _parse_arguments()
    if arguments.threads:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    measured: results.Results = {}
    with ExitStack() as stack:
        runner = Runner(arguments, stack, arguments.avx2)
        print(runner.describe_machine())
        implied = ["listed"] * bool(arguments.workloads) + ["models"] * bool(arguments.models)
        for name in arguments.sections or implied or SECTIONS:
            section = measured[name] = SECTIONS[name](runner)
            section.machine, section.commit = runner.describe_machine(), _commit()
            if figures := table.figures(section):
                print(f"\n{figures}")
            if arguments.json:
                results.save(arguments.json, {name: section})
    if not implied:
        print(f"\n{table.LEGEND}")
    return int(any(row.errors for section in measured.values() for row in section.rows))


if __name__ == "__main__":
    sys.exit(main())
