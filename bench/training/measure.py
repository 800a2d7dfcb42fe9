"""One problem on every engine. The second step is checked, since it starts from a real state."""

import pickle
from functools import partial

import numpy as np

from bench.measure import Method, Row, take_turns
from bench.training import Snapshot, with_numpy
from bench.training.problems import BETAS, EPS, LR, WEIGHT_DECAY, Problem
from bench.worker import EngineError, Worker
from bench.workloads import Array

_NUDGE = 1e-7


def mismatch(problem: Problem, before: Snapshot, loss: float, after: Snapshot) -> str | None:
    """What is wrong with a second step: its loss, its gradients or its update."""
    evaluate = partial(getattr(with_numpy, problem.name), **problem.options())
    batch = problem.batches()[1]
    params = {name: x.astype(np.float64) for name, x in before.params.items()}
    expected = evaluate(params, *batch)
    if not abs(loss - expected) <= 1e-5 * expected:
        return f"the loss is {loss:.7g}, not {expected:.7g}"

    def differs(found: Array, right: Array, scale: float) -> bool:
        return not np.abs(found - right).max() <= 1e-3 * scale

    generator = np.random.default_rng(2)
    first, second = BETAS
    for name, x in params.items():
        average, squares = after.averages[name].astype(np.float64), after.squares[name]
        gradient = (average - first * before.averages[name]) / (1 - first)
        # Along a random direction, an error in any one cell shows at about its full size. The
        # room is for a relu or a maximum that float32 takes on the other side of its kink.
        direction = generator.standard_normal(x.shape)
        slope = (evaluate(params | {name: x + _NUDGE * direction}, *batch) - expected) / _NUDGE
        if differs((gradient * direction).sum(), slope, 10 * float(np.linalg.norm(gradient))):
            return f"the gradient by {name} does not match a finite difference"
        right = second * before.squares[name] + (1 - second) * gradient**2
        stride = average / (1 - first**2) / (np.sqrt(squares / (1 - second**2)) + EPS)
        updated = x - LR * (stride + WEIGHT_DECAY * x)
        if differs(squares, right, right.max()) or differs(after.params[name], updated, LR):
            return f"the update of {name} is not AdamW's"
    return None


def measure(problem: Problem, workers: list[Worker], method: Method) -> Row:
    state_bytes = 3 * sum(array.nbytes for array in problem.params().values())
    limit = problem.flops() / method.machine.peak_flops()
    row = Row(str(problem), state_bytes, state_bytes, limit, "arithmetic")

    def check(worker: Worker) -> None:
        path = method.folder / "step.pickle"
        row.timings[worker.engine].counts = worker.ask("finish_training", str(path))
        if problem_found := mismatch(problem, *pickle.loads(path.read_bytes())):
            raise EngineError(f"wrong result: {problem_found}")

    return take_turns(row, workers, method, "prepare_training", check)
