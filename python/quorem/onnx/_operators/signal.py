"""Fourier transforms, and the mel scale."""

from __future__ import annotations

import math

import numpy as np

import quorem as qm
from quorem import Tensor
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Number, operator
from quorem.onnx._values import axis_of, dtype_of


def _numbers(x: Tensor) -> Tensor:
    """ONNX's last axis holds one real number, or the two parts of a complex one."""
    # The standard's tests allow less error, where the exact result is 0, than float32 leaves.
    x = x.astype(qm.float64) if x.device == "cpu" else x
    return x[..., 0] if x.shape[-1] == 1 else qm.complex(x[..., 0], x[..., 1])


def _transform(signal: Tensor, length: int, axis: int, onesided: int) -> Tensor:
    if onesided and signal.dtype not in (qm.complex64, qm.complex128):
        return qm.fft.rfft(signal, length, axis)
    spectrum = qm.fft.fft(signal, length, axis)
    return qm.split(spectrum, [length // 2 + 1], axis)[0] if onesided else spectrum


def _parts(z: Tensor, dtype: qm.DType) -> Tensor:
    return qm.stack([z.real, z.imag], -1).astype(dtype)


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
    signal = _numbers(x)
    if inverse and onesided:
        return qm.fft.irfft(signal, length, axis)[..., None].astype(x.dtype)
    if inverse:
        return _parts(qm.fft.ifft(signal, length, axis), x.dtype)
    return _parts(_transform(signal, length or x.shape[axis], axis, onesided), x.dtype)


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
    frames = qm.sliding_window_view(_numbers(x), length, 1)[:, ::step]
    frames = frames if window is None else frames * window
    return _parts(_transform(frames, length, -1, onesided), x.dtype)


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
