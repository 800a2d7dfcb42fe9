"""Fourier transforms, as products with the transform's matrix, which suits short frames."""

from __future__ import annotations

import math

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Number, operator
from quorem.onnx._values import axis_of, dtype_of


def _widened(x: Tensor) -> Tensor:
    """A plain sum's error grows faster with the length than a fast transform's does."""
    return x.astype(qm.float64) if x.device == "cpu" else x


def _transform(x: Tensor, length: int, count: int, sign: int) -> Tensor:
    """The first `count` terms, along the last axis but one. The last has the complex parts."""
    times, frequencies = (qm.arange(n, device=x.device) for n in (x.shape[-2], count))
    turns = (times[:, None] * frequencies % length).astype(qm.result_type(x.dtype, qm.float32))
    angles = turns * (sign * 2 * math.pi / length)
    cos, sin = qm.cos(angles), qm.sin(angles)
    real, imaginary = x[..., 0] @ cos, x[..., 0] @ sin
    if x.shape[-1] == 2:
        real, imaginary = real - x[..., 1] @ sin, imaginary + x[..., 1] @ cos
    return qm.stack([real, imaginary], -1)


@operator("DFT")
def dft(
    x: Tensor,
    length: Number | None = None,
    axis: Number | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    call: Call,
) -> Tensor:
    axis = axis_of((1 if call.node.opset < 20 else -2) if axis is None else axis, x.ndim)
    signal = qm.moveaxis(_widened(x), axis, -2)
    if inverse and onesided:
        length = 2 * (signal.shape[-2] - 1) if length is None else length
        signal = signal[..., : length // 2 + 1, :]
        terms = qm.arange(signal.shape[-2], device=x.device)[:, None]
        signal = qm.where((terms == 0) | (2 * terms == length), signal, 2 * signal)
        result = _transform(signal, length, length, 1)[..., :1]
    else:
        length = signal.shape[-2] if length is None else length
        count = length // 2 + 1 if onesided else length
        result = _transform(signal[..., :length, :], length, count, 1 if inverse else -1)
    return qm.moveaxis(result / length if inverse else result, -2, axis).astype(x.dtype)


@operator("STFT")
def stft(
    x: Tensor,
    step: Number,
    window: Tensor | None = None,
    length: Number | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    x = x[..., None] if x.ndim == 2 else x
    if length is None:
        length = x.shape[1] if window is None else window.shape[0]
    frames = qm.sliding_window_view(_widened(x), length, 1)[:, ::step]
    frames = (frames if window is None else frames * window).mT
    return _transform(frames, length, length // 2 + 1 if onesided else length, -1).astype(x.dtype)


@operator("MelWeightMatrix")
def mel_weights(
    bands: Number,
    length: Number,
    rate: Number,
    lowest: Number,
    highest: Number,
    *,
    output_datatype: int = 1,
    call: Call,
) -> Tensor:
    low, high = (2595 * math.log10(1 + hertz / 700) for hertz in (lowest, highest))
    mels = low + np.arange(bands + 2) * (high - low) / (bands + 2)
    edges = (length + 1) * 700 * (10 ** (mels / 2595) - 1) // rate
    left, middle, right, bins = (
        edges[:-2],
        edges[1:-1],
        edges[2:],
        np.arange(length // 2 + 1)[:, None],
    )
    rising = 1 - (middle - bins) / np.maximum(middle - left, 1)
    falling = 1 - (bins - middle) / np.maximum(right - middle, 1)
    weights = np.maximum(np.minimum(rising, falling), 0)
    return qm.asarray(weights, dtype_of(output_datatype), device=call.device)
