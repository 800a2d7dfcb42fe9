"""One model on every engine, each in a new process, checked against eager PyTorch."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.imported.problems import Problem
from bench.measure import Method, Row, take_turns
from bench.runner import Runner
from bench.worker import EngineError, Worker
from bench.workloads import Array


def mismatch(problem: Problem, found: Array, expected: Array) -> str | None:
    room = None
    if problem.quantization:
        # One other rounding changes every later layer, so the scale is the error of quantising.
        expected, quantized = expected
        room = 1.5 * np.abs(quantized - expected).max()
    if found.shape != expected.shape:
        return f"it gave shape {found.shape}, not {expected.shape}"
    error = np.abs(found - expected).max()
    if room is None:
        # A wrong gradient would hardly show beside the loss, so the scale is how far that fell.
        room = 1e-2 * np.ptp(expected) if problem.is_training else 1e-4 * np.abs(expected).max()
    return None if error <= room else f"it is off by {error:.3g}, over {room:.3g}"


def _expected(runner: Runner, problem: Problem) -> Array:
    folder = runner.arguments.model_files
    has_model = problem.is_training or problem.onnx_file(folder).exists()
    if not (has_model and problem.result_file(folder).exists()):
        python = runner.arguments.peers or sys.executable
        command = [python, "-m", "bench.imported.files", folder, str(problem)]
        if subprocess.run(command, cwd=Path(__file__).parents[2]).returncode:
            sys.exit(f"{problem} could not be exported; `make peers` installs what that needs")
    expected: Array = np.load(problem.result_file(folder))
    return expected


def measure(runner: Runner, problem: Problem, engines: list[str]) -> Row:
    expected, arguments = _expected(runner, problem), runner.arguments
    row = Row(str(problem), 0, 0, 0, "")

    def check(worker: Worker) -> None:
        path = runner.folder / "model.npy"
        row.timings[worker.engine].counts = worker.ask("finish_model", str(path))
        if fault := mismatch(problem, np.load(path), expected):
            raise EngineError(f"wrong result: {fault}")

    with ExitStack() as stack:
        able = filter(problem.runs_on, engines)
        workers = [stack.enter_context(runner.fresh(each)) for each in able]
        for worker in workers:
            worker.ask("find_models_in", str(arguments.model_files))
        method = Method(
            runner.machine, runner.folder, arguments.rounds, arguments.milliseconds / 1e3
        )
        return take_turns(row, workers, method, "prepare_model", check)
