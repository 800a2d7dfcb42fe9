"""A model in PyTorch: eager, or through torch.compile with inductor or with Quorem."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch._inductor.config as inductor
import torch.nn.functional as F  # noqa: N812

from bench.imported import modules
from bench.imported.problems import Problem
from bench.workloads import Array

_COMPILERS = {"torch.compile": "inductor", "quorem.torch": "quorem"}


def _loss(output: Any, x: Any) -> Any:
    if x.is_floating_point():
        return F.cross_entropy(output, torch.arange(len(x)))
    return F.cross_entropy(output.flatten(0, 1), x.roll(-1, 1).flatten())


def bind(engine: str, problem: Problem) -> Callable[[], Array]:
    """Each call gives the model's result, or takes a step of SGD and gives the loss."""
    with torch.inference_mode(False):
        model = modules.build(problem.model).train(problem.is_training)
        inputs = list(map(torch.from_numpy, problem.inputs()))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    if engine in _COMPILERS:
        inductor.freezing = engine == "torch.compile" and not problem.is_training
        model = torch.compile(model, backend=_COMPILERS[engine])

    def call() -> Array:
        with torch.inference_mode(False), torch.set_grad_enabled(problem.is_training):
            output = model(*inputs)
            if not problem.is_training:
                return np.asarray(output)
            loss = _loss(output, inputs[0])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return np.asarray(loss.detach())

    return call
