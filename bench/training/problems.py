"""The networks' sizes, first parameters and data. What each computes is in `with_numpy.py`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bench.workloads import Array, Workload

Arrays = dict[str, Array]
Shapes = dict[str, tuple[int, ...]]
Batch = tuple[Array, Array]

LR, BETAS, EPS, WEIGHT_DECAY = 1e-3, (0.9, 0.999), 1e-8, 0.1
NORM_EPS = 1e-6
DIGITS, CHARACTERS = 10, 96


def _digits_layers(_: int, pooled: int, channels: int, filters: int) -> Shapes:
    weights: Shapes = {
        "first.weight": (channels, 1, 3, 3),
        "second.weight": (filters, channels, 3, 3),
        "last.weight": (DIGITS, filters * pooled**2),
    }
    return weights | {name.replace("weight", "bias"): shape[:1] for name, shape in weights.items()}


def _digits_batch(generator: np.random.Generator, batch: int, pooled: int, *_: int) -> Batch:
    images = generator.random((batch, 1, 2 * pooled, 2 * pooled), np.float32)
    return images, generator.integers(DIGITS, size=batch)


def _digits_work(batch: int, pooled: int, channels: int, filters: int) -> int:
    # Nothing needs the gradient by the images.
    return batch * pooled**2 * (36 * channels * (2 + 3 * filters) + 3 * DIGITS * filters)


def _transformer_layers(_: int, __: int, heads: int, half: int, layers: int) -> Shapes:
    width = heads * 2 * half
    block = {"attention_norm": (width,), "qkv": (3 * width, width), "mix": (width, width)}
    block |= {"mlp_norm": (width,), "up": (4 * width, width), "down": (width, 4 * width)}
    shapes: Shapes = {"embedding": (CHARACTERS, width)}
    shapes |= {f"blocks.{k}.{name}": shape for k in range(layers) for name, shape in block.items()}
    shapes |= {"norm": (width,), "output": (CHARACTERS, width)}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _transformer_batch(generator: np.random.Generator, batch: int, time: int, *_: int) -> Batch:
    passages = generator.integers(CHARACTERS, size=(batch, time + 1))
    return passages[:, :-1].copy(), passages[:, 1:].copy()


def _transformer_work(batch: int, time: int, heads: int, half: int, layers: int) -> int:
    width = heads * 2 * half
    return 3 * batch * time * width * (layers * (12 * width + time + 1) + CHARACTERS)


@dataclass(frozen=True, kw_only=True)
class Problem(Workload):
    #: From the sizes, in order, to the parameters' shapes, named as in PyTorch's modules.
    layers: Callable[..., Shapes]
    #: From a generator and the sizes to inputs and their targets.
    batch: Callable[..., Batch]

    def params(self) -> Arrays:
        generator = np.random.default_rng(0)

        def draw(name: str, shape: tuple[int, ...]) -> Array:
            spread = 0.1 if len(shape) == 1 else math.prod(shape[1:]) ** -0.5
            return generator.normal("norm" in name, spread, shape).astype(np.float32)

        return {name: draw(name, s) for name, s in self.layers(*self.sizes.values()).items()}

    def batches(self) -> list[Batch]:
        """Too many to learn by heart while being timed, which would bring subnormal gradients."""
        generator = np.random.default_rng(1)
        return [self.batch(generator, *self.sizes.values()) for _ in range(256)]


PROBLEMS = {
    problem.name: problem
    for problem in [
        Problem(
            "digits",
            {"batch": 64, "pooled": 4, "channels": 16, "filters": 32},
            lambda *_: [],
            multiply_adds=_digits_work,
            layers=_digits_layers,
            batch=_digits_batch,
        ),
        Problem(
            "transformer",
            {"batch": 16, "time": 64, "heads": 4, "half": 16, "layers": 2},
            lambda *_: [],
            keywords=("heads", "layers"),
            multiply_adds=_transformer_work,
            layers=_transformer_layers,
            batch=_transformer_batch,
        ),
    ]
}
