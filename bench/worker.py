"""One engine in a process of its own. Requests and answers are lines of JSON."""

import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bench import engines, timing, training, workloads
from bench.first_calls import expressions
from bench.first_calls.networks import NETWORKS
from bench.imported import problems as imported
from bench.loops.problems import PROBLEMS as LOOPS
from bench.training.problems import PROBLEMS

#: Calls after which an engine has made the plan that it keeps for these shapes.
_MODEL_WARM_UP = 10


class EngineError(Exception):
    pass


class Worker:
    """The near end. A worker answers only once it is idle, so none spins beside another."""

    def __init__(self, engine: str, python: Path, environment: Mapping[str, str]) -> None:
        self.engine = engine
        self._process = subprocess.Popen(
            [python, "-m", __name__, engine],
            cwd=Path(__file__).parent.parent,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )

    def ask(self, method: str, *arguments: object) -> Any:
        """Calls a method of `_Session`."""
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(json.dumps([method, *arguments]).encode() + b"\n")
            answer = json.loads(self._process.stdout.readline())
        except (BrokenPipeError, json.JSONDecodeError):
            raise EngineError(f"its process ended with status {self._process.wait()}") from None
        if "error" in answer:
            raise EngineError(answer["error"])
        return answer["value"]

    def close(self) -> None:
        self._process.communicate()


class _Session:
    """The far end."""

    def __init__(self, name: str) -> None:
        self._name = name

    def start(self) -> str | None:
        """The engine's description, or None if it is not installed or has no device."""
        library, _ = engines.ENGINES[self._name]
        if find_spec(library) is None:
            return None
        self._engine = engines.load(self._name)
        return self._engine.describe()

    def prepare(self, text: str) -> list[float]:
        """Returns the times of the first three calls. Some engines record on their second."""
        workload = workloads.parse(text)
        function = self._engine.function(workload.name)
        if workload.keywords:
            function = partial(function, **workload.options())
        bind = self._engine.bind if workload.is_jitted else self._engine.bind_unjitted
        self._call = bind(function, workload.inputs())
        return self._time_three_calls()

    def prepare_loop(self, text: str) -> list[float]:
        problem = workloads.parse_among(LOOPS, text)
        library = import_module(f"bench.loops.with_{engines.ENGINES[self._name][0]}")
        self._call = self._engine.bind(problem.function(library), problem.inputs())
        return self._time_three_calls()

    def finish_loop(self, path: str) -> dict[str, int]:
        np.savez(path, *map(self._engine.to_numpy, self._call()))
        return self.count()

    def _time_three_calls(self) -> list[float]:
        times = []
        for _ in range(3):
            self._result = None
            start = time.perf_counter()
            self._result = self._call()
            times.append(time.perf_counter() - start)
        return times

    def prepare_training(self, text: str) -> list[float]:
        """As `prepare`, for a step of training. The second is kept, to be checked."""
        trainer = training.start(self._name, workloads.parse_among(PROBLEMS, text))
        self._call = trainer.step
        times, losses, snapshots = [], [], []
        for _ in range(3):
            start = time.perf_counter()
            losses.append(trainer.step())
            times.append(time.perf_counter() - start)
            snapshots.append(trainer.snapshot())
        self._second_step = snapshots[0], losses[1], snapshots[1]
        return times

    def finish_training(self, path: str) -> dict[str, int]:
        Path(path).write_bytes(pickle.dumps(self._second_step))
        return self.count()

    def find_models_in(self, folder: str) -> None:
        self._model_files = Path(folder)

    def prepare_model(self, text: str) -> list[float]:
        """As `prepare`. The first time starts from the file, or from the PyTorch module."""
        problem, inputs = imported.PROBLEMS[text], imported.PROBLEMS[text].inputs()
        if self._name in imported.THROUGH_TORCH:
            self._call = import_module("bench.imported.with_torch").bind(self._name, problem)
        results: list[Any] = []
        start, times = time.perf_counter(), []
        if self._name in imported.THROUGH_ONNX:
            self._call = self._engine.open_onnx(problem.onnx_file(self._model_files), inputs)
        for _ in range(imported.STEPS if problem.is_training else _MODEL_WARM_UP):
            results = [*results, self._call()] if problem.is_training else [self._call()]
            times.append(time.perf_counter() - start)
            start = time.perf_counter()
        self._checked = results if problem.is_training else results[0]
        return [times[0], *times[-2:]]

    def finish_model(self, path: str) -> dict[str, int]:
        np.save(path, self._checked)
        # Unlike `getrusage`, this does not count the parent's memory from before `exec`.
        status = Path("/proc/self/status").read_text()
        return {"peak_bytes": 1024 * int(status.partition("VmHWM:")[2].split()[0])}

    def first_expression(self, text: str, path: str) -> float:
        function = expressions.function(text, self._engine.namespace)
        return self._time_once(self._engine.bind_unjitted(function, expressions.inputs()), path)

    def first_network(self, text: str, path: str) -> float:
        network = workloads.parse_among(NETWORKS, text)
        library, _ = engines.ENGINES[self._name]
        forward = getattr(import_module(f"bench.first_calls.with_{library}"), network.name)
        weights = network.weights()

        def function(sample: Any, *tensors: Any) -> Any:
            return forward(dict(zip(weights, tensors, strict=True)), sample, **network.options())

        inputs = [*network.inputs(), *weights.values()]
        return self._time_once(self._engine.bind_unjitted(function, inputs), path)

    def first_training_step(self, text: str, path: str) -> float:
        trainer = training.start(self._name, workloads.parse_among(PROBLEMS, text))
        start = time.perf_counter()
        loss = trainer.step()
        seconds = time.perf_counter() - start
        np.save(path, np.float32(loss))
        return seconds

    def _time_once(self, call: engines.Call, path: str) -> float:
        """The time until the result is a NumPy array, which is then saved."""
        start = time.perf_counter()
        result = self._engine.to_numpy(call())
        seconds = time.perf_counter() - start
        np.save(path, result)
        return seconds

    def time(self, duration: float) -> float:
        self._result = None
        return timing.median_seconds(self._call, duration)

    def mean_time(self, duration: float) -> float:
        self._result = None
        return timing.mean_seconds(self._call, duration)

    def time_copy(self, size: int, duration: float) -> float:
        """Of about `size` bytes, within the engine's device."""
        inputs = [np.ones(size // 16 * 4 + 4, np.float32)]
        call = self._engine.bind(self._engine.function("copy"), inputs)
        call()
        return timing.median_seconds(call, duration)

    def finish(self, path: str) -> dict[str, int]:
        """Saves a result of the very call that was timed, and returns the engine's counts."""
        result = self._engine.to_numpy(self._call() if self._result is None else self._result)
        if not result.flags.c_contiguous:
            raise ValueError("its result is not contiguous")
        np.save(path, result)
        return self.count()

    def count(self) -> dict[str, int]:
        return self._engine.count(self._call)


def _serve(session: _Session) -> None:
    # What an engine prints must not mix with the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            answer = {"value": getattr(session, method)(*arguments)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        timing.wait_until_idle()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(_Session(sys.argv[1]))
