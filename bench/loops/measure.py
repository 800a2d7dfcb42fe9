"""One problem on every engine, checked against NumPy in float64."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bench.loops import with_numpy
from bench.loops.problems import Problem
from bench.measure import Method, Row, take_turns
from bench.worker import EngineError, Worker
from bench.workloads import Array

_NUDGE = 1e-6
_TOLERANCE = 1e-3


def checker(problem: Problem) -> Callable[[list[Array]], str | None]:
    """What says why some results are wrong. Derivatives are compared with central differences."""
    inputs = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in problem.inputs()]
    plain = replace(problem, derivative="").function(with_numpy)
    generator = np.random.default_rng(1)

    def slope(at: list[Array], k: int, direction: Array) -> Array:
        ahead, behind = (
            plain(*at[:k], at[k] + step * direction, *at[k + 1 :])[0] for step in (_NUDGE, -_NUDGE)
        )
        return np.asarray((ahead - behind) / (2 * _NUDGE))

    if problem.derivative in ("", "tangent"):
        expected = plain(*inputs)
        if problem.derivative:
            expected.append(slope(inputs, 0, np.ones_like(inputs[0])))

        def check_values(results: list[Array]) -> str | None:
            for found, right in zip(results, expected, strict=True):
                room = 0 if problem.exact else _TOLERANCE * np.abs(right).max()
                if found.shape != np.shape(right) or not np.abs(found - right).max() <= room:
                    return "it differs from NumPy's"
            return None

        return check_values

    # Along a random direction, an error in any one element shows at about its full size.
    is_batched = problem.derivative == "per_sample"
    at = [*inputs[:-2], inputs[-2][-1], inputs[-1][-1]] if is_batched else inputs
    directions = [generator.standard_normal(x.shape) for x in at[: -2 if is_batched else None]]
    slopes = [slope(at, k, direction) for k, direction in enumerate(directions)]

    def check_gradients(results: list[Array]) -> str | None:
        for k, (result, direction) in enumerate(zip(results, directions, strict=True)):
            gradient = result[-1] if is_batched else result
            if not abs((gradient * direction).sum() - slopes[k]) <= _TOLERANCE * np.linalg.norm(
                gradient
            ):
                return f"gradient {k} does not match a finite difference"
        return None

    return check_gradients


def measure(problem: Problem, workers: list[Worker], method: Method) -> Row:
    input_bytes = sum(x.nbytes for x in problem.inputs())
    row = Row(
        str(problem), input_bytes, 0, problem.flops() / method.machine.peak_flops(), "arithmetic"
    )
    mismatch = checker(problem)

    def check(worker: Worker) -> None:
        path = method.folder / "results.npz"
        row.timings[worker.engine].counts = worker.ask("finish_loop", str(path))
        with np.load(path) as saved:
            results = list(saved.values())
        row.output_bytes = sum(x.nbytes for x in results)
        if fault := mismatch(results):
            raise EngineError(f"wrong result: {fault}")

    return take_turns(row, workers, method, "prepare_loop", check)
