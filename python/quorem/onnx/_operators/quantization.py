"""Linear quantisation, and products of quantised tensors."""

from __future__ import annotations

from typing import Any

import quorem as qm
from quorem import DType, Tensor
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._operators.convolution import conv
from quorem.onnx._operators.movement import sliced
from quorem.onnx._operators.table import Ints, operator
from quorem.onnx._values import along, dtype_of, is_float


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, for a whole tensor, for an axis or for blocks along one."""
    if parameter.size == 1:
        return parameter.reshape(())
    if not block_size:
        return along(parameter, axis, x.ndim)
    return sliced(qm.repeat(parameter, block_size, axis), axis, slice(x.shape[axis]))


def _saturated(x: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    rounded = qm.round(x).astype(qm.result_type(x.dtype, qm.float32))
    return (rounded if zero is None else rounded + zero).astype(dtype)  # The cast saturates.


def _centered(x: Tensor, zero: Tensor | None) -> Tensor:
    wide = x if is_float(x.dtype) else x.astype(qm.int32)
    return wide if zero is None else wide - zero.astype(wide.dtype)


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = zero.dtype if zero is not None else dtype_of(output_dtype) if output_dtype else qm.uint8
    exact = (
        dtype_of(precision) if precision else scale.dtype if is_float(scale.dtype) else qm.float32
    )
    ratio = x.astype(exact) / _spread(scale, x, axis, block_size).astype(exact)
    return _saturated(ratio, None if zero is None else _spread(zero, x, axis, block_size), dtype)


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    centered = _centered(x, None if zero is None else _spread(zero, x, axis, block_size))
    values = centered.astype(qm.float32) * _spread(scale, x, axis, block_size)
    return values.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = qm.minimum(x.min(), 0), qm.maximum(x.max(), 0)
    scale = qm.where(high == low, 1, (high - low) / 255)
    zero = _saturated(-low / scale, None, qm.uint8)
    return _saturated(x / scale, zero, qm.uint8), scale, zero


def _of_rows(parameter: Tensor | None) -> Any:
    return parameter[:, None] if parameter is not None and parameter.ndim == 1 else parameter


@operator("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a_zero = a_zero if a.ndim == 1 else _of_rows(a_zero)
    return _centered(a, a_zero) @ _centered(b, b_zero)


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    a_scale, b_scale, scale = (each.astype(qm.float32) for each in (a_scale, b_scale, scale))
    factor = (a_scale if a.ndim == 1 else _of_rows(a_scale)) * b_scale / scale
    return _saturated(integer_matmul(a, b, a_zero, b_zero) * factor, zero, zero.dtype)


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
    # Convolutions are of floats. A sum of products of bytes is exact in float32 up to 2 ** 24.
    exact = qm.float32 if w.size // w.shape[0] * 255**2 < 2**24 else qm.float64
    x = _centered(x, None if x_zero is None else x_zero.reshape(())).astype(exact)
    w = _centered(w, None if w_zero is None else _spread(w_zero, w, 0)).astype(exact)
    sums = conv(
        x, w, auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides
    )
    return sums.astype(qm.int32)


@operator("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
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
    return _saturated(sums * (x_scale * _spread(w_scale, sums, 1) / scale), zero, zero.dtype)


@operator("DequantizePacked")
def dequantize_blocks(x: Tensor, *, format: str, shape: Ints, output_dtype: int = 1) -> Tensor:
    try:
        values = qm.from_blocks(x, format.removeprefix("gguf:").upper())
    except qm.DTypeError as error:
        raise UnsupportedError(f"DequantizePacked from {format!r}: {error}") from None
    return values.reshape(shape).astype(dtype_of(output_dtype))
