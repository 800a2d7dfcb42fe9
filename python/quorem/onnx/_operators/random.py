"""Random numbers.

A node with a `seed` gives the same numbers at each run, from the generator that ONNX's reference
implementation uses. Any other draws from the run's key.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import quorem as qm
from quorem import DType, Tensor
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Ints, Number, operator
from quorem.onnx._values import dtype_of


def _draw(kind: str, shape: Sequence[int], dtype: DType, seed: float | None, call: Call) -> Tensor:
    """From the standard `uniform` or `normal` distribution."""
    drawn: Tensor
    if seed is None:
        drawn = getattr(qm.random, kind)(call.context.next_key(), shape, dtype)
    else:
        generator = np.random.RandomState(int(seed) % 2**32)
        array = getattr(generator, kind)(size=[size.__index__() for size in shape])
        drawn = qm.asarray(np.asarray(array), dtype, device=call.device)
    return drawn


@operator("RandomUniform", is_random=True)
def uniform(
    *,
    shape: Ints,
    dtype: int = 1,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    call: Call,
) -> Tensor:
    return low + (high - low) * _draw("uniform", shape, dtype_of(dtype), seed, call)


@operator("RandomUniformLike", is_random=True)
def uniform_like(
    x: Tensor,
    *,
    dtype: int = 0,
    high: float = 1.0,
    low: float = 0.0,
    seed: float | None = None,
    call: Call,
) -> Tensor:
    chosen = dtype_of(dtype) if dtype else x.dtype
    return low + (high - low) * _draw("uniform", x.shape, chosen, seed, call)


@operator("RandomNormal", is_random=True)
def normal(
    *,
    shape: Ints,
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    call: Call,
) -> Tensor:
    return mean + scale * _draw("normal", shape, dtype_of(dtype), seed, call)


@operator("RandomNormalLike", is_random=True)
def normal_like(
    x: Tensor,
    *,
    dtype: int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
    call: Call,
) -> Tensor:
    chosen = dtype_of(dtype) if dtype else x.dtype
    return mean + scale * _draw("normal", x.shape, chosen, seed, call)


@operator("Bernoulli", is_random=True)
def bernoulli(p: Tensor, *, dtype: int = 0, seed: float | None = None, call: Call) -> Tensor:
    draws = _draw("uniform", p.shape, qm.result_type(p.dtype, qm.float32), seed, call)
    return (draws < p).astype(dtype_of(dtype) if dtype else p.dtype)


@operator("Multinomial", is_random=True)
def multinomial(
    logits: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, call: Call
) -> Tensor:
    """By the Gumbel-max trick."""
    batch, classes = logits.shape
    draws = _draw("uniform", (batch, sample_size, classes), qm.float32, seed, call)
    return qm.argmax(logits[:, None] - qm.log(-qm.log(draws)), -1).astype(dtype_of(dtype))


@operator("Dropout", since=7, is_random=True)
def dropout(
    x: Tensor,
    ratio: Number = 0.5,
    training_mode: Number = False,
    *,
    seed: int | None = None,
    call: Call,
) -> tuple[Tensor, Tensor]:
    if not training_mode or ratio == 0:
        return x, qm.ones_like(x, qm.bool)
    is_kept = _draw("uniform", x.shape, qm.float32, seed, call) >= ratio
    return qm.where(is_kept, x / (1 - ratio), 0), is_kept
