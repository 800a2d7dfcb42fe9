"""One workload on every engine: timed in turns, then checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench import engines, timing
from bench.machine import Machine
from bench.worker import EngineError, Worker
from bench.workloads import Array, Workload


@dataclass
class Timing:
    first_call: float
    seconds: float = math.inf
    counts: dict[str, int] = field(default_factory=dict)


@dataclass
class Row:
    workload: str
    input_bytes: int
    output_bytes: int
    #: The least time that the machine needs, and whether `memory` or `arithmetic` sets it.
    limit_seconds: float
    limit: str
    #: An engine is in one of these two.
    timings: dict[str, Timing] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    machine_was_busy: bool = False


@dataclass
class Method:
    machine: Machine
    folder: Path
    rounds: int
    duration: float


def mismatch(result: Array, expected: Array, exact: bool) -> str | None:
    """What is wrong with a float32 result, given the float64 answer."""
    if result.shape != expected.shape or result.dtype != np.float32:
        return f"it gave {result.dtype} {result.shape}, not float32 {expected.shape}"
    # A sum's rounding error follows the size of its terms, however small the sum is.
    tolerance = 0 if exact else 1e-5 * np.abs(expected).max()
    worst = np.abs(result - expected).max()
    return None if worst <= tolerance else f"it is off by {worst:.3g}, over {tolerance:.3g}"


def measure(workload: Workload, workers: list[Worker], method: Method) -> Row:
    inputs = workload.inputs()
    reference = engines.load("numpy").function(workload.name)
    expected = reference(*(array.astype(np.float64) for array in inputs), **workload.options())
    timing.wait_until_idle()

    sizes = sum(array.nbytes for array in inputs), expected.size * 4
    limits = [(method.machine.streaming_seconds(*sizes), "memory")]
    if workload.flops():
        limits.append((workload.flops() / method.machine.peak_flops(), "arithmetic"))
    row = Row(str(workload), *sizes, *max(limits))

    def prepare(worker: Worker) -> None:
        row.timings[worker.engine] = Timing(worker.ask("prepare", str(workload)))

    def time(worker: Worker) -> None:
        best = row.timings[worker.engine]
        best.seconds = min(best.seconds, worker.ask("time", method.duration))

    def check(worker: Worker) -> None:
        path = method.folder / "result.npy"
        row.timings[worker.engine].counts = worker.ask("finish", str(path))
        if problem := mismatch(np.load(path), expected, workload.exact):
            raise EngineError(f"wrong result: {problem}")

    # Taking turns spreads a noisy moment over all the engines.
    steps: list[Callable[[Worker], None]] = [prepare, *[time] * method.rounds, check]
    for step in steps:
        for worker in workers:
            if worker.engine in row.errors:
                continue
            try:
                step(worker)
            except EngineError as error:
                row.errors[worker.engine] = str(error)
                row.timings.pop(worker.engine, None)
    row.machine_was_busy = method.machine.is_busy()
    return row
