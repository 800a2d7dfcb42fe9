"""Linear quantisation."""

from __future__ import annotations

import quorem as qm
from quorem import DType, Tensor
from quorem.onnx._errors import UnsupportedError
from quorem.onnx._operators.movement import sliced
from quorem.onnx._operators.table import Ints, operator
from quorem.onnx._values import along, dtype_of, is_float


def spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, for a whole tensor, for an axis or for blocks along one."""
    if parameter.size == 1:
        return parameter.reshape(())
    if not block_size:
        return along(parameter, axis, x.ndim)
    return sliced(qm.repeat(parameter, block_size, axis), axis, slice(x.shape[axis]))


def saturated(x: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """Rounds to even, adds the zero point and saturates."""
    x = x.astype(qm.result_type(x.dtype, qm.float32))
    if qm.iinfo(dtype).bits > 16:
        return (qm.round(x) + (0 if zero is None else zero)).astype(dtype)
    # Adding this number rounds the fraction away, from any value that does not saturate anyway.
    shifter = 1.5 / float(qm.finfo(x.dtype).eps)
    offset = shifter if zero is None else shifter - zero.astype(x.dtype)
    return (x + shifter - offset).astype(dtype)  # The cast saturates.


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
    ratio = x.astype(exact) / spread(scale, x, axis, block_size).astype(exact)
    return saturated(ratio, None if zero is None else spread(zero, x, axis, block_size), dtype)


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
    centered = _centered(x, None if zero is None else spread(zero, x, axis, block_size))
    values = centered.astype(qm.float32) * spread(scale, x, axis, block_size)
    return values.astype(dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = qm.minimum(x.min(), 0), qm.maximum(x.max(), 0)
    scale = qm.where(high == low, 1, (high - low) / 255)
    zero = saturated(-low / scale, None, qm.uint8)
    return saturated(x / scale, zero, qm.uint8), scale, zero


@operator("DequantizePacked")
def dequantize_blocks(x: Tensor, *, format: str, shape: Ints, output_dtype: int = 1) -> Tensor:
    try:
        values = qm.from_blocks(x, format.removeprefix("gguf:").upper())
    except qm.DTypeError as error:
        raise UnsupportedError(f"DequantizePacked from {format!r}: {error}") from None
    return values.reshape(shape).astype(dtype_of(output_dtype))
