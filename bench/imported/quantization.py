"""Int8 files, made as ONNX Runtime advises for processors with VNNI.

Only the peers' environment has what this imports.
"""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from bench.imported.problems import Problem
from bench.workloads import Array


def quantize(problem: Problem, original: Path, path: Path) -> Array:
    """Writes the file, and gives its result with each node run as the standard defines it."""
    model = onnx.load(original)
    del model.graph.value_info[:]  # The quantiser refuses the exporter's.
    feed = dict(zip((each.name for each in model.graph.input), problem.inputs(), strict=True))
    if problem.quantization == "dynamic":
        quantization.quantize_dynamic(model, path)
    else:
        batches = iter([feed])
        quantization.quantize_static(
            model,
            path,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return np.asarray(onnxruntime.InferenceSession(path, options).run(None, feed)[0])
