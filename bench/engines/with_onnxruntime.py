"""ONNX Runtime, which runs only whole models."""

import os
from collections.abc import Callable
from pathlib import Path

import onnxruntime

from bench.engines import Engine
from bench.workloads import Array

_THREADS = len(os.sched_getaffinity(0))


class OnnxRuntime(Engine):
    def describe(self) -> str:
        return f"{onnxruntime.__version__}, {_THREADS} threads"

    def open_onnx(self, path: Path, inputs: list[Array]) -> Callable[[], Array]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = _THREADS  # By itself it ignores the process's affinity.
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        feed = {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)}
        return lambda: session.run(None, feed)[0]
