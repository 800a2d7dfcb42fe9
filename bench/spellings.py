"""One computation in two spellings. Prints the second's time over the first's, as JSON."""

import json
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import quorem as qm
from bench import timing
from bench.measure import mismatch
from quorem import Tensor

_TIME = 1024
_attend = qm.nn.scaled_dot_product_attention
_causal = partial(_attend, is_causal=True)


@dataclass(frozen=True)
class Pair:
    label: str
    inputs: Callable[[], list[Tensor]]
    first: Callable[..., Tensor]
    second: Callable[..., Tensor]


def _normal(*shapes: tuple[int, ...]) -> list[Tensor]:
    generator = np.random.default_rng(0)
    return [qm.asarray(generator.standard_normal(shape, np.float32)) for shape in shapes]


def _matrices() -> list[Tensor]:
    return _normal((512, 512), (512, 512), (512,))


def _heads() -> list[Tensor]:
    return _normal(*[(1, 8, _TIME, 64)] * 3)


def _future() -> Tensor:
    return qm.triu(qm.full((_TIME, _TIME), -math.inf), 1)


def _experts() -> list[Tensor]:
    weights, x = _normal((8, 2048, 2048), (2048,))
    return [qm.quantize(weights, "Q4_0"), qm.asarray([5, 2]), x]


def _where_on_tril(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    is_past = qm.tril(qm.ones((_TIME, _TIME), dtype=qm.bool))
    return qm.nn.softmax(qm.where(is_past, q @ k.mT / 8, -math.inf), -1) @ v


def _as_exported(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    p = qm.nn.softmax((q * 8**-0.5) @ (k.mT * 8**-0.5), -1)
    return qm.where(qm.isnan(p), 0, p) @ v


def _shifted_einsums(x: Tensor, weight: Tensor) -> Tensor:
    *_, h, w = x.shape
    padded = x.pad([(0, 0), (0, 0), (1, 1), (1, 1)])
    first, *rest = (
        qm.einsum("bchw,fc->bfhw", padded[..., i : i + h, j : j + w], weight[..., i, j])
        for i in range(3)
        for j in range(3)
    )
    return sum(rest, first)


PAIRS = [
    Pair(
        "`sum(-(a[:, :, None] * b), axis=1)` over `-(a @ b)`",
        _matrices,
        lambda a, b, _: -(a @ b),
        lambda a, b, _: qm.sum(-(a[:, :, None] * b), axis=1),
    ),
    Pair(
        "One sum over three factors, over `(a * s) @ b`",
        _matrices,
        lambda a, b, s: (a * s) @ b,
        lambda a, b, s: qm.sum(a[:, :, None] * b * s[:, None], axis=1),
    ),
    Pair(
        "`softmax(q @ k.mT / 8) @ v` over `scaled_dot_product_attention`",
        _heads,
        _attend,
        lambda q, k, v: qm.nn.softmax(q @ k.mT / 8, -1) @ v,
    ),
    Pair("The same as PyTorch exports it to ONNX", _heads, _attend, _as_exported),
    Pair("A `where` on `tril`, over `is_causal`", _heads, _causal, _where_on_tril),
    Pair(
        "An added mask of 0 and -inf, over `is_causal`",
        _heads,
        _causal,
        lambda q, k, v: qm.nn.softmax(q @ k.mT / 8 + _future(), -1) @ v,
    ),
    Pair(
        "The same mask as an argument, over `is_causal`",
        lambda: [*_heads(), _future()],
        lambda q, k, v, _: _causal(q, k, v),
        lambda q, k, v, mask: qm.nn.softmax(q @ k.mT / 8 + mask, -1) @ v,
    ),
    Pair(
        "Q4_0 `experts[ids] @ x`, over constant indices",
        _experts,
        lambda experts, _, x: qm.stack([experts[5] @ x, experts[2] @ x]),
        lambda experts, ids, x: experts[ids] @ x,
    ),
    Pair(
        "The sum of nine shifted einsums, over `conv2d`",
        lambda: _normal((4, 64, 56, 56), (64, 64, 3, 3)),
        partial(qm.nn.conv2d, padding=1),
        _shifted_einsums,
    ),
]


def cost(pair: Pair, rounds: int, duration: float) -> float:
    inputs = [x.realize() for x in pair.inputs()]
    calls = [partial(qm.jit(spelling), *inputs) for spelling in (pair.first, pair.second)]
    first, second = (call().numpy() for call in calls)
    if problem := mismatch(second, first.astype(np.float64), exact=False):
        sys.exit(f"{pair.label}: the spellings disagree, since {problem}")
    times = [[timing.median_seconds(call, duration) for call in calls] for _ in range(rounds)]
    return min(each[1] for each in times) / min(each[0] for each in times)


if __name__ == "__main__":
    rounds, duration = int(sys.argv[1]), float(sys.argv[2])
    print(json.dumps({pair.label: cost(pair, rounds, duration) for pair in PAIRS}))
