"""Each module holds every workload as that library's own users would write it, and its `Engine`."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from bench.workloads import Array

Function = Callable[..., Any]
Call = Callable[[], Any]

#: Quorem with its kernels built by a C compiler.
THROUGH_C = "quorem.through_c"
#: Each engine's library, and its class in the module `with_<library>`.
ENGINES = {
    "quorem": ("quorem", "Quorem"),
    THROUGH_C: ("quorem", "Quorem"),
    "quorem.unjitted": ("quorem", "Unjitted"),
    "quorem.1_thread": ("quorem", "Quorem"),
    "quorem.2_threads": ("quorem", "Quorem"),
    "quorem.onnx": ("quorem", "ThroughOnnx"),
    "quorem.torch": ("quorem", "ThroughTorch"),
    "vulkan": ("quorem", "Vulkan"),
    "vulkan.plain": ("quorem", "Vulkan"),
    "numpy": ("numpy", "NumPy"),
    "torch": ("torch", "Eager"),
    "torch.compile": ("torch", "Compiled"),
    "torch.gpu": ("torch", "OnGpu"),
    "jax": ("jax", "Jax"),
    "tinygrad": ("tinygrad", "Tinygrad"),
    "onnxruntime": ("onnxruntime", "OnnxRuntime"),
    "openvino": ("openvino", "OpenVino"),
}
#: These run whole models, and nothing else.
OF_MODELS = ["quorem.onnx", "quorem.torch", "onnxruntime", "openvino"]


def is_ours(name: str) -> bool:
    return ENGINES[name][0] == "quorem"


class Engine:
    #: The module with the library's array functions.
    namespace: ModuleType

    def describe(self) -> str | None:
        """The version, and whatever shows that it runs at its best. None if it has no device."""
        raise NotImplementedError

    def bind(self, function: Function, inputs: list[Array]) -> Call:
        """Copies the inputs in. Each call then returns a new result that is wholly computed."""
        raise NotImplementedError

    def bind_unjitted(self, function: Function, inputs: list[Array]) -> Call:
        """As `bind`, but each call runs `function` itself."""
        return self.bind(function, inputs)

    def open_onnx(self, path: Path, inputs: list[Array]) -> Callable[[], Array]:
        """Loads a model. Each call then gives its first output, from and to NumPy."""
        raise NotImplementedError

    def to_numpy(self, result: Any) -> Array:
        return np.asarray(result)

    def count(self, call: Call) -> dict[str, int]:
        """A call's `kernels` and peak `allocated_bytes`, and the process's `compiler_runs`."""
        return {}

    def function(self, workload: str) -> Function:
        function: Function = getattr(import_module(type(self).__module__), workload)
        return function


def load(name: str) -> Engine:
    library, class_name = ENGINES[name]
    engine: Engine = getattr(import_module(f"{__name__}.with_{library}"), class_name)()
    return engine
