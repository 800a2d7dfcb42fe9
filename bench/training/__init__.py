"""Whole steps of training: the loss, its gradients and an AdamW update.

The networks are those of the examples. They have no dropout and are handed their batches, since
each library draws other random numbers, and its results could then not be checked.
"""

import itertools
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from bench.engines import ENGINES
from bench.training.problems import Arrays, Problem


class Snapshot(NamedTuple):
    params: Arrays
    #: AdamW's averages of the gradient and of its square.
    averages: Arrays
    squares: Arrays


class Trainer:
    def __init__(self, problem: Problem, convert: Callable[[Any], Any]) -> None:
        self._batches = itertools.cycle([tuple(map(convert, each)) for each in problem.batches()])

    def step(self) -> float:
        """Updates the parameters from the next batch, and returns its loss before that."""
        raise NotImplementedError

    def snapshot(self) -> Snapshot:
        """Copies, which later steps leave alone."""
        raise NotImplementedError


def start(engine: str, problem: Problem) -> Trainer:
    library, class_name = ENGINES[engine]
    module = f"{__name__}.with_{library}"
    trainer_class = find_spec(module) and getattr(import_module(module), class_name, None)
    if not trainer_class:
        raise NotImplementedError("it has no training step")
    trainer: Trainer = trainer_class(problem)
    return trainer
