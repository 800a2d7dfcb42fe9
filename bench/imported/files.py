"""Makes what a problem needs: eager PyTorch's result, and the model's ONNX file.

Usage: python -m bench.imported.files FOLDER PROBLEM. It runs in the peers' environment.
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np

from bench.imported import modules, with_torch
from bench.imported.problems import PROBLEMS, STEPS
from bench.imported.quantization import quantize


def _make(folder: Path, name: str) -> None:
    problem = PROBLEMS[name]
    folder.mkdir(parents=True, exist_ok=True)
    original = dataclasses.replace(problem, quantization="").onnx_file(folder)
    if not problem.is_training and not original.exists():
        modules.export(original)
    call = with_torch.bind("torch", problem)
    expected = [call() for _ in range(STEPS)] if problem.is_training else call()
    if problem.quantization:
        quantized = quantize(problem, original, problem.onnx_file(folder))
        expected = np.stack([expected, quantized])
    np.save(problem.result_file(folder), expected)


if __name__ == "__main__":
    _make(Path(sys.argv[1]), sys.argv[2])
