"""OpenVINO, which runs only whole models."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from bench.engines import Engine
from bench.workloads import Array

# Importing OpenVINO would otherwise send usage statistics.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

_THREADS = len(os.sched_getaffinity(0))


class OpenVino(Engine):
    def describe(self) -> str:
        return f"{openvino.get_version().partition('-')[0]}, float32, {_THREADS} threads"

    def open_onnx(self, path: Path, inputs: list[Array]) -> Callable[[], Array]:
        # By itself it computes in bfloat16 where the processor can, and uses one thread a core.
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": _THREADS,
            "ENABLE_HYPER_THREADING": True,
        }
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True)[0]
