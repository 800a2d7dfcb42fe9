"""Chains of movements, applied alike to a tensor and to an array of its addresses."""

import json
import math
import random
from pathlib import Path

import numpy as np

import quorem as qm

PADDING = -1
#: Saved by an earlier release, beside the text that it printed. Never regenerate either.
VERSION_1 = Path(__file__).parent / "saved/version-1.json"


def numbered(*shape):
    """An array that holds each cell's own address, and a tensor of it."""
    array = np.arange(math.prod(shape)).reshape(shape)
    return array, qm.asarray(array)


def _random_shape(rng, count):
    shape = []
    while count > 1 and len(shape) < 3:
        shape.append(rng.choice([size for size in range(2, count + 1) if count % size == 0]))
        count //= shape[-1]
    return [*shape, count]


def _move(rng, array, tensor):
    kind = rng.choice(["reshape", "reshape", "permute", "permute", "flip", "pad", "cut", "expand"])
    axis = rng.randrange(array.ndim)
    if kind == "reshape":
        shape = _random_shape(rng, array.size)
        return array.reshape(shape), tensor.reshape(shape)
    if kind == "permute":
        axes = rng.sample(range(array.ndim), array.ndim)
        return array.transpose(axes), tensor.permute(axes)
    if kind == "flip":
        return np.flip(array, axis), tensor.flip(axis)
    if kind == "pad":
        widths = [(rng.randrange(3), rng.randrange(2)) for _ in array.shape]
        widths = [width if other == axis else (0, 0) for other, width in enumerate(widths)]
        return np.pad(array, widths, constant_values=PADDING), tensor.pad(widths, value=PADDING)
    if kind == "cut":
        part = (slice(None),) * axis + (slice(array.shape[axis] // 3, None, rng.choice([1, 2])),)
        return array[part], tensor[part]
    shape = (2, *array.shape)
    return np.broadcast_to(array, shape), tensor[None].expand(shape)


def random_chain(seed):
    rng = random.Random(seed)
    array, tensor = numbered(*_random_shape(rng, rng.choice([12, 24, 30, 36])))
    for _ in range(rng.randrange(2, 7)):
        array, tensor = _move(rng, array, tensor)
    return array, tensor


def planned(*tensors, **options):
    """A trace of each tensor's plan. Nothing is compiled."""
    with qm.viz.trace(**options) as trace:
        for tensor in tensors:
            qm.plan(tensor)
    return trace


def stages_of(trace):
    return [stage for plan in json.loads(trace.json())["plans"] for stage in plan["stages"]]
