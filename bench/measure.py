"""One workload on every engine: timed in turns, then checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from bench import engines, timing
from bench.machine import Machine
from bench.worker import EngineError, Worker
from bench.workloads import Array, Workload

#: An engine this many times slower than the fastest, and slower than a round, is timed only once.
_FAR_BEHIND = 8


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


def is_far_behind(seconds: float, fastest: float, method: Method) -> bool:
    return seconds > max(method.duration, _FAR_BEHIND * fastest)


def mismatch(
    result: Array, expected: Array, exact: bool, dtype: DTypeLike = np.float32
) -> str | None:
    """What is wrong with a result, given the float64 answer."""
    if result.shape != expected.shape or result.dtype != dtype:
        return f"it gave {result.dtype} {result.shape}, not {np.dtype(dtype)} {expected.shape}"
    # A sum's rounding error follows the size of its terms, however small the sum is.
    share = 1e-5 if dtype == np.float32 else 1e-13
    tolerance = 0 if exact else share * np.abs(expected).max()
    worst = np.abs(result - expected).max()
    return None if worst <= tolerance else f"it is off by {worst:.3g}, over {tolerance:.3g}"


def measure(workload: Workload, workers: list[Worker], method: Method) -> Row:
    inputs = workload.inputs()
    reference = engines.load("numpy").function(workload.name)
    expected = reference(*(array.astype(np.float64) for array in inputs), **workload.options())
    timing.wait_until_idle()

    itemsize = inputs[0].itemsize
    sizes = sum(array.nbytes for array in inputs), expected.size * itemsize
    limits = [(method.machine.streaming_seconds(*sizes), "memory")]
    if workload.flops():
        peak = method.machine.peak_flops() * 4 / itemsize
        limits.append((workload.flops() / peak, "arithmetic"))
    row = Row(str(workload), *sizes, *max(limits))

    def check(worker: Worker) -> None:
        path = method.folder / "result.npy"
        row.timings[worker.engine].counts = worker.ask("finish", str(path))
        if problem := mismatch(np.load(path), expected, workload.exact, workload.dtype):
            raise EngineError(f"wrong result: {problem}")

    return take_turns(row, workers, method, "prepare", check)


def take_turns(
    row: Row, workers: list[Worker], method: Method, request: str, check: Callable[[Worker], None]
) -> Row:
    """Fills in the row's timings and errors. `request` makes a worker ready for its workload."""
    third_calls: dict[Worker, float] = {}

    def prepare(worker: Worker) -> None:
        first_call, _, third_calls[worker] = worker.ask(request, row.workload)
        row.timings[worker.engine] = Timing(first_call)

    def time(worker: Worker) -> None:
        best = row.timings[worker.engine]
        if is_far_behind(third_calls[worker], min(third_calls.values()), method):
            best.seconds = third_calls[worker]
        else:
            best.seconds = min(best.seconds, worker.ask("time", method.duration))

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
