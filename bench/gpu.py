"""Compares the Vulkan schedules with the plain one, copy bandwidth and the vendor's matmul."""

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from bench import environment, options, workloads
from bench.machine import Machine
from bench.measure import Method, Row, measure
from bench.worker import EngineError, Worker
from bench.workloads import LISTED, Workload

_TUNED, _PLAIN, _VENDOR = "vulkan", "vulkan.plain", "torch.gpu"
_COLUMNS = (f"{_TUNED} ms", "plain ms", "vs plain", "of copy", "of vendor")
_LEGEND = """
vs plain   how many times faster than one invocation for each output
of copy    the speed beside the fastest copy of as many bytes.
           Unless PyTorch has the GPU, that copy is Quorem's own map kernel
of vendor  the speed beside PyTorch on the GPU, in float32"""


def _enlarged(workload: Workload) -> Workload:
    """The listed sizes would sit in a GPU's cache, and take less time than a launch."""
    first, *rest = workload.sizes.values()
    sizes = [4 * n for n in (first, *rest)] if workload.name == "matmul" else [16 * first, *rest]
    return workloads.parse(f"{workload.name}:{','.join(map(str, sizes))}")


def _cells(row: Row, copy_seconds: float | None) -> list[str]:
    seconds = {engine: timing.seconds for engine, timing in row.timings.items()}
    tuned, plain, vendor = map(seconds.get, (_TUNED, _PLAIN, _VENDOR))
    if tuned is None or plain is None:
        return ["failed"] * len(_COLUMNS)
    shares = [f"{other / tuned:.0%}" if other else "" for other in (copy_seconds, vendor)]
    return [f"{tuned * 1e3:.2f}", f"{plain * 1e3:.2f}", f"{plain / tuned:.2f}", *shares]


def _line(first: str, cells: list[str] | tuple[str, ...]) -> str:
    return f"| {first:30} | " + " | ".join(f"{cell:>9}" for cell in cells) + " |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    options.add_common(parser)
    arguments = parser.parse_args()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quorem-bench-")))
        descriptions: dict[Worker, str] = {}
        for engine in (_TUNED, _PLAIN, _VENDOR):
            python = (engine == _VENDOR and arguments.peers) or Path(sys.executable)
            variables = environment.for_engine(engine, folder, avx2=False)
            worker = stack.enter_context(closing(Worker(engine, python, variables)))
            try:
                description = worker.ask("start")
            except EngineError as error:
                sys.exit(f"{engine} cannot run: {error}")
            print(f"{engine}: {description or 'not available'}")
            if description:
                descriptions[worker] = description
            elif engine != _VENDOR:
                return 1

        chosen = arguments.workloads or [w for w in LISTED if w.name != "tiny"]
        if "software rendering" in next(iter(descriptions.values())):
            print("This is software rendering: the figures say nothing about a GPU.")
        elif not arguments.workloads:
            chosen = list(map(_enlarged, chosen))
        workers = list(descriptions)
        duration = arguments.milliseconds / 1e3
        method = Method(Machine(folder, "native"), folder, arguments.rounds, duration)
        print(_line("workload", _COLUMNS), _line("-" * 30, ["-" * 9] * len(_COLUMNS)), sep="\n")
        errors = []
        for workload in chosen:
            row = measure(workload, workers, method)
            errors += [f"{name} failed on {workload}: {text}" for name, text in row.errors.items()]
            copy = None
            if not workload.flops() and not row.errors:
                size = (row.input_bytes + row.output_bytes) // 2
                copy = min(worker.ask("time_copy", size, duration) for worker in workers)
            print(_line(str(workload), _cells(row, copy)), flush=True)
    print(_LEGEND, *errors, sep="\n")
    return int(bool(errors))


if __name__ == "__main__":
    sys.exit(main())
