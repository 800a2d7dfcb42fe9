"""What the commands that take an ONNX file share."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import quorem as qm

if TYPE_CHECKING:
    from quorem.onnx import Model

#: What a model that cannot be read or traced raises.
ERRORS = OSError, ImportError, ValueError, TypeError, IndexError, RuntimeError


def is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def named_size(text: str) -> tuple[str, tuple[int, int]]:
    """Reads `NAME=N` or `NAME=LOW:HIGH`."""
    name, _, numbers = text.rpartition("=")
    bounds = numbers.split(":")
    if not name or len(bounds) > 2 or not all(map(str.isdecimal, bounds)):
        raise argparse.ArgumentTypeError(f"{text!r} is neither NAME=N nor NAME=LOW:HIGH")
    return name, (int(bounds[0]), int(bounds[-1]))


def describe(error: Exception) -> str:
    return ", ".join([str(error), *getattr(error, "__notes__", ())])


def jitted(
    model: Model, given: Mapping[str, tuple[int, int]], usual: tuple[int, int]
) -> tuple[Any, list[qm.Tensor]]:
    """The model with Dims, and zeros for its arguments. A random one takes a key last."""
    from quorem.onnx._model import dtype_in, size_names

    shapes = list(map(size_names, model.inputs))
    bounds = {size: usual for shape in shapes for size in shape if isinstance(size, str)}
    bounds |= given
    declared = model.shapes(bounds)
    examples = []
    for argument, shape in zip(model.inputs, shapes, strict=True):
        if not argument.type.startswith("tensor"):
            raise ValueError(f"the input {argument.name!r} is {argument.type}, and not a tensor")
        sizes = [bounds[size][0] if isinstance(size, str) else size for size in shape]
        examples.append(qm.zeros(sizes, dtype_in(argument), device=model.device))
    if not model._graph.is_random:
        return qm.jit(model, shapes=declared), examples

    def keyed(inputs: list[qm.Tensor], key: qm.Tensor) -> Any:
        return model.with_key(key)(*inputs)

    arguments: list[Any] = [examples, qm.random.key(0)]
    return qm.jit(keyed, shapes=[declared or None, None]), arguments
