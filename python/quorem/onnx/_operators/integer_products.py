"""Products of quantised tensors, as sums of products of an unsigned and a signed byte.

Processors multiply just that pair, so the zero points are taken out of the sum:
Σ (x - a)(w - b) = Σ xw - a Σ w - b Σ (x - a). All of it is exact in int32.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import quorem as qm
from quorem import DType, Tensor
from quorem.onnx._operators.quantization import saturated, spread
from quorem.onnx._operators.table import Ints, operator
from quorem.onnx._operators.windows import layer, window_of
from quorem.onnx._values import along


def _as_bytes(x: Tensor, zero: Tensor | None, dtype: DType) -> tuple[Tensor, Tensor | None]:
    """The same numbers in bytes of `dtype`: flipping the top bit moves a value by 128."""
    if x.dtype not in (qm.uint8, qm.int8):
        raise qm.DTypeError(f"expected int8 or uint8, not {x.dtype}")
    if x.dtype == dtype:
        return x, zero
    zero = qm.zeros((), x.dtype, device=x.device) if zero is None else zero
    x, zero = ((each.astype(qm.uint8) ^ 128).astype(dtype) for each in (x, zero))
    return x, zero


def _centered_sums(
    product: Callable[[Tensor, Tensor], Tensor],
    x: Tensor,
    x_zero: Tensor | None,
    w: Tensor,
    w_zero: Tensor | None,
    w_sums: Callable[[Tensor], Tensor],
    x_sums: Callable[[Tensor], Tensor],
) -> Tensor:
    """The zero points broadcast against the result, and `x_zero` against `x` too."""
    x, w = x.astype(qm.int32), w.astype(qm.int32)
    sums = product(x, w)
    if x_zero is not None:
        sums, x = sums - x_zero.astype(qm.int32) * w_sums(w), x - x_zero.astype(qm.int32)
    return sums if w_zero is None else sums - w_zero.astype(qm.int32) * x_sums(x)


def _of_rows(parameter: Tensor | None, a: Tensor) -> Any:
    is_vector = parameter is not None and parameter.ndim == 1 and a.ndim > 1
    return parameter[:, None] if parameter is not None and is_vector else parameter


@operator("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    if a.ndim == 1:
        return integer_matmul(a[None], b, a_zero, b_zero).squeeze(-2 if b.ndim > 1 else -1)
    if b.ndim == 1:
        return integer_matmul(a, b[:, None], a_zero, b_zero).squeeze(-1)
    return _centered_sums(
        qm.matmul,
        *_as_bytes(a, _of_rows(a_zero, a), qm.uint8),
        *_as_bytes(b, b_zero, qm.int8),
        w_sums=lambda w: qm.sum(w, -2, dtype=qm.int32, keepdims=True),
        x_sums=lambda x: qm.sum(x, -1, dtype=qm.int32, keepdims=True),
    )


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    a_scale, b_scale, scale = (each.astype(qm.float32) for each in (a_scale, b_scale, scale))
    factor = _of_rows(a_scale, a) * b_scale / scale
    return saturated(integer_matmul(a, b, a_zero, b_zero) * factor, zero, zero.dtype)


@operator("ConvInteger")
def integer_conv(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = window_of(x.shape[2:], w.shape[2:], strides, dilations, pads, auto_pad)
    x, x_zero = _as_bytes(x, None if x_zero is None else x_zero.reshape(()), qm.uint8)
    w, w_zero = _as_bytes(w, w_zero, qm.int8)
    widths = [(0, 0), (0, 0), *window.pads]
    is_padded = any(map(any, window.pads))
    # Padding stands for 0, so it holds the zero point.
    x = (x ^ x_zero).pad(widths) ^ x_zero if is_padded and x_zero is not None else x.pad(widths)

    def convolve(x: Tensor, w: Tensor) -> Tensor:
        return layer("conv", x)(x, w, None, window.strides, 0, window.dilations, group)

    def window_sums(x: Tensor) -> Tensor:
        ones = qm.ones((group, *w.shape[1:]), qm.int32, device=x.device)
        return qm.repeat(convolve(x, ones), w.shape[0] // group, 1)

    def filter_sums(w: Tensor) -> Tensor:
        return along(qm.sum(w, tuple(range(1, w.ndim)), dtype=qm.int32), 1, x.ndim)

    w_zero = None if w_zero is None else spread(w_zero, x, 1)
    return _centered_sums(convolve, x, x_zero, w, w_zero, filter_sums, window_sums)


@operator("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads}
    sums = integer_conv(x, w, x_zero, w_zero, group=group, strides=strides, **window)
    sums = sums if b is None else sums + along(b, 1, sums.ndim)
    return saturated(sums * (x_scale * spread(w_scale, sums, 1) / scale), zero, zero.dtype)
