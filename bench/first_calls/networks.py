"""The sizes, random weights and inputs of a ResNet and a BERT. `with_numpy.py` defines both."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from bench.training.problems import Arrays, Shapes
from bench.workloads import Array, Workload

NORM_EPS = 1e-5
CLASSES = 1000


def bottlenecks(stages: int) -> Iterator[tuple[str, int, int]]:
    """The name, the stage and the stride of each block in the first stages of a ResNet-50."""
    for stage, count in enumerate((3, 4, 6, 3)[:stages]):
        for k in range(count):
            yield f"layer{stage}.{k}", stage, 2 if stage > 0 and k == 0 else 1


def _resnet_layers(_: int, __: int, width: int, stages: int) -> Shapes:
    convolutions: Shapes = {"stem": (width, 3, 7, 7)}
    channels = width
    for block, stage, _ in bottlenecks(stages):
        narrow = width << stage
        convolutions[f"{block}.reduce"] = narrow, channels, 1, 1
        convolutions[f"{block}.spatial"] = narrow, narrow, 3, 3
        convolutions[f"{block}.expand"] = 4 * narrow, narrow, 1, 1
        if channels != 4 * narrow:
            convolutions[f"{block}.shortcut"] = 4 * narrow, channels, 1, 1
        channels = 4 * narrow
    shapes: Shapes = {"last.weight": (CLASSES, channels), "last.bias": (CLASSES,)}
    for name, shape in convolutions.items():
        shapes[f"{name}.weight"] = shape
        shapes |= {f"{name}.{part}": shape[:1] for part in ("mean", "variance", "scale", "bias")}
    return shapes


def _images(generator: np.random.Generator, batch: int, side: int, *_: int) -> Array:
    return generator.standard_normal((batch, 3, side, side), np.float32)


def _bert_layers(_: int, time: int, heads: int, features: int, layers: int, words: int) -> Shapes:
    width = heads * features
    block: Shapes = dict.fromkeys(("query", "key", "value", "mix"), (width, width))
    block |= {"up": (4 * width, width), "down": (width, 4 * width)}
    linears = {f"{k}.{name}": shape for k in range(layers) for name, shape in block.items()}
    norms = ["norm", *(f"{k}.{name}" for k in range(layers) for name in ("mix_norm", "down_norm"))]
    shapes: Shapes = {"words": (words, width), "positions": (time, width), "segment": (width,)}
    for name, shape in linears.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes | {f"{name}.{part}": (width,) for name in norms for part in ("scale", "bias")}


def _tokens(generator: np.random.Generator, batch: int, time: int, *sizes: int) -> Array:
    return generator.integers(sizes[-1], size=(batch, time))


@dataclass(frozen=True, kw_only=True)
class Network(Workload):
    #: From the sizes, in order, to the weights' shapes.
    layers: Callable[..., Shapes]
    #: From a generator and the sizes to the input.
    sample: Callable[..., Array]

    def weights(self) -> Arrays:
        generator = np.random.default_rng(0)

        def draw(name: str, shape: tuple[int, ...]) -> Array:
            spread = 0.3 if len(shape) == 1 else math.sqrt(3 / math.prod(shape[1:]))
            centred = (generator.random(shape, np.float32) - 0.5) * (2 * spread)
            return centred + 1 if name.endswith(("scale", "variance")) else centred

        return {name: draw(name, s) for name, s in self.layers(*self.sizes.values()).items()}

    def inputs(self) -> list[Array]:
        return [self.sample(np.random.default_rng(1), *self.sizes.values())]


NETWORKS = {
    network.name: network
    for network in [
        Network(
            "resnet",
            {"batch": 1, "side": 224, "width": 64, "stages": 4},
            lambda *_: [],
            keywords=("stages",),
            layers=_resnet_layers,
            sample=_images,
        ),
        Network(
            "bert",
            {"batch": 1, "time": 128, "heads": 12, "features": 64, "layers": 6, "words": 30522},
            lambda *_: [],
            keywords=("heads", "layers"),
            layers=_bert_layers,
            sample=_tokens,
        ),
    ]
}
