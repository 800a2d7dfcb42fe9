"""Makes what a problem needs: eager PyTorch's result, and the model's ONNX file.

Usage: python -m bench.imported.files FOLDER PROBLEM. It runs in the peers' environment.
"""

import sys
from pathlib import Path

import numpy as np

from bench.imported import modules, with_torch
from bench.imported.problems import PROBLEMS, STEPS


def _make(folder: Path, name: str) -> None:
    problem = PROBLEMS[name]
    folder.mkdir(parents=True, exist_ok=True)
    if not problem.is_training and not problem.onnx_file(folder).exists():
        modules.export(problem.onnx_file(folder))
    call = with_torch.bind("torch", problem)
    expected = [call() for _ in range(STEPS)] if problem.is_training else call()
    np.save(problem.result_file(folder), expected)


if __name__ == "__main__":
    _make(Path(sys.argv[1]), sys.argv[2])
