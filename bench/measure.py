"""One workload on every engine: timed in turns, then checked."""

import math
import statistics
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
    result: Array,
    expected: Array,
    exact: bool,
    dtype: DTypeLike = np.float32,
    share: float | None = None,
) -> str | None:
    """What is wrong with a result, given the answer in float64 or in integers."""
    if expected.dtype.kind == result.dtype.kind == "i":  # JAX's have 32 bits.
        exact, dtype = True, result.dtype
    if result.shape != expected.shape or result.dtype != dtype:
        return f"it gave {result.dtype} {result.shape}, not {np.dtype(dtype)} {expected.shape}"
    # A sum's rounding error follows the size of its terms, however small the sum is.
    share = share or {2: 2**-8, 4: 1e-5, 8: 1e-13}[result.itemsize]
    tolerance = 0 if exact else share * np.abs(expected).max()
    worst = np.abs(result.astype(np.float64) - expected).max()
    return None if worst <= tolerance else f"it is off by {worst:.3g}, over {tolerance:.3g}"


def measure(workload: Workload, workers: list[Worker], method: Method) -> Row:
    inputs = workload.inputs()
    reference = engines.load("numpy").function(workload.name)
    wide = (array if array.dtype.kind == "i" else array.astype(np.float64) for array in inputs)
    expected = reference(*wide, **workload.options())
    timing.wait_until_idle()

    itemsize = inputs[0].itemsize
    sizes = (
        sum(array.nbytes for array in inputs),
        expected.size * (8 if expected.dtype.kind == "i" else itemsize),
    )
    limits = [(method.machine.streaming_seconds(*sizes), "memory")]
    if workload.flops():
        peak = method.machine.peak_flops() * 4 / max(itemsize, 4)
        limits.append((workload.flops() / peak, "arithmetic"))
    row = Row(str(workload), *sizes, *max(limits))

    def check(worker: Worker) -> None:
        path = method.folder / "result.npy"
        row.timings[worker.engine].counts = worker.ask("finish", str(path))
        result = np.load(path)
        if result.dtype.kind == "V":  # NumPy's files have no name for bfloat16.
            result = result.view(workload.dtype)
        if problem := mismatch(
            result, expected, workload.exact, workload.dtype, workload.tolerance
        ):
            raise EngineError(f"wrong result: {problem}")

    return take_turns(row, workers, method, "prepare", check)


def measure_mean(workload: Workload, workers: list[Worker], method: Method) -> Row:
    """The mean of many short turns, for a machine whose load moves from core to core."""
    row = Row(str(workload), 0, 0, 0, "")
    turns: dict[Worker, list[float]] = {worker: [] for worker in workers}
    first_calls = [worker.ask("prepare", row.workload)[0] for worker in workers]
    for _ in range(4 * method.rounds):
        for worker in workers:
            turns[worker].append(worker.ask("mean_time", method.duration))
    for worker, first_call in zip(workers, first_calls, strict=True):
        seconds = statistics.harmonic_mean(turns[worker])
        row.timings[worker.engine] = Timing(first_call, seconds, worker.ask("count"))
    return row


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
