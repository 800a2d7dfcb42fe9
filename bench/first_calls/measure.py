"""One first call on every engine, each time in a new process."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from bench.first_calls import expressions, with_numpy
from bench.first_calls.networks import Network
from bench.measure import Row, Timing, mismatch
from bench.report.table import IN_ONE_PROCESS
from bench.runner import Runner
from bench.training import with_numpy as losses
from bench.training.problems import Problem
from bench.worker import EngineError, Worker
from bench.workloads import Array


def _take_turns(
    runner: Runner, name: str, engines: list[str], rounds: int, call: Callable[[Worker], float]
) -> Row:
    """`call` times and checks a worker's first call. The lowest time counts."""
    row = Row(name, 0, 0, 0, "")
    for engine in engines * rounds:
        if engine in row.errors:
            continue
        with runner.fresh(engine) as worker:
            try:
                earlier = row.timings[engine].seconds if engine in row.timings else math.inf
                seconds = min(call(worker), earlier)
                row.timings[engine] = Timing(seconds, seconds)
            except EngineError as error:
                row.errors[engine] = str(error)
                row.timings.pop(engine, None)
    row.machine_was_busy = runner.machine.is_busy()
    return row


def _checked(runner: Runner, request: str, name: str, expected: Array, worker: Worker) -> float:
    path = runner.folder / "first.npy"
    seconds: float = worker.ask(request, name, str(path))
    result = np.load(path)
    is_integer = expected.dtype.kind == "i"  # Of whatever width the library likes.
    if problem := mismatch(
        result, expected, is_integer, result.dtype if is_integer else np.float32
    ):
        raise EngineError(f"wrong result: {problem}")
    return seconds


def _widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def _expression_call(runner: Runner, text: str) -> Callable[[Worker], float]:
    expected = expressions.function(text, np)(*map(_widened, expressions.inputs()))
    return partial(_checked, runner, "first_expression", text, np.asarray(expected))


def expression(runner: Runner, text: str, engines: list[str]) -> Row:
    """Measured once, since the section's figure is a median over many."""
    return _take_turns(runner, text, engines, 1, _expression_call(runner, text))


def expressions_in_turn(runner: Runner, texts: list[str], engines: list[str]) -> Row:
    """The median when one process runs them all, so that only the first finds the library cold."""
    calls = [_expression_call(runner, text) for text in texts]

    def median(worker: Worker) -> float:
        return float(np.median([call(worker) for call in calls]))

    return _take_turns(runner, IN_ONE_PROCESS, engines, runner.arguments.rounds, median)


def network(runner: Runner, chosen: Network, engines: list[str]) -> Row:
    weights = {name: _widened(array) for name, array in chosen.weights().items()}
    reference = getattr(with_numpy, chosen.name)
    expected = reference(weights, *map(_widened, chosen.inputs()), **chosen.options())
    call = partial(_checked, runner, "first_network", str(chosen), expected)
    return _take_turns(runner, str(chosen), engines, runner.arguments.rounds, call)


def training_step(runner: Runner, problem: Problem, engines: list[str]) -> Row:
    """Checks the loss. The section `training` checks the rest of the same step."""
    params = {name: _widened(array) for name, array in problem.params().items()}
    loss = getattr(losses, problem.name)(params, *problem.batches()[0], **problem.options())
    call = partial(_checked, runner, "first_training_step", str(problem), np.asarray(loss))
    return _take_turns(runner, str(problem), engines, runner.arguments.rounds, call)
