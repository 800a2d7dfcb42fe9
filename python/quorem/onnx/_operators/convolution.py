"""Convolutions."""

from __future__ import annotations

import math

import quorem as qm
from quorem import Tensor, nn
from quorem.onnx._operators.movement import sliced
from quorem.onnx._operators.table import Ints, choice, operator
from quorem.onnx._operators.windows import ROUNDING, Window, layer, window_of
from quorem.onnx._values import along


@operator("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = window_of(x.shape[2:], w.shape[2:], strides, dilations, pads, auto_pad)
    if (padding := window.even_padding()) is None:
        x = x.pad([(0, 0), (0, 0), *window.pads])
    return layer("conv", x)(x, w, b, window.strides, padding or 0, window.dilations, group)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    sizes, function = x.shape[2:], layer("conv_transpose", x)
    window = window_of(sizes, w.shape[2:], strides, dilations, pads)
    extra, rounding = output_padding or [0] * len(sizes), choice("auto_pad", auto_pad, ROUNDING)
    if output_shape or rounding is not None:
        for k, (size, span) in enumerate(zip(sizes, window.spans(), strict=True)):
            stride = window.strides[k]
            wanted = output_shape[k - len(sizes)] if output_shape else size * stride
            total = stride * (size - 1) + extra[k] + span - wanted
            before = max(total + (auto_pad != "SAME_UPPER"), 0) // 2
            window.pads[k] = before, total - before
    padding = window.even_padding()
    if padding and all(e < s for e, s in zip(extra, window.strides, strict=True)):
        return function(x, w, b, window.strides, padding, extra, group, window.dilations)
    result = function(x, w, None, window.strides, 0, 0, group, window.dilations)
    growth = [more - after for more, (_, after) in zip(extra, window.pads, strict=True)]
    result = result.pad([(0, 0), (0, 0), *((0, max(each, 0)) for each in growth)])
    for axis, ((before, _), each) in enumerate(zip(window.pads, growth, strict=True), 2):
        result = sliced(result, axis, slice(before, result.shape[axis] + min(each, 0)))
    return result if b is None else result + along(b, 1, x.ndim)


def _taps(window: Window, sizes: tuple[int, ...], device: qm.Device) -> list[Tensor]:
    """For each axis, the padded coordinate that is read at `[*kernel position, *output]`."""
    rank, coordinates = len(sizes), []
    for k, (size, span) in enumerate(zip(sizes, window.spans(), strict=True)):
        count = (size + sum(window.pads[k]) - span) // window.strides[k] + 1
        taps = qm.arange(window.kernel[k], device=device) * window.dilations[k]
        starts = qm.arange(count, device=device) * window.strides[k]
        coordinates.append(along(taps, k, 2 * rank) + along(starts, rank + k, 2 * rank))
    return list(qm.broadcast_arrays(*coordinates))


@operator("DeformConv")
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    batch, channels, *image = x.shape
    window = window_of(tuple(image), w.shape[2:], strides, dilations, pads)
    # A grid's coordinates are divided by the sizes, which is exact for powers of two.
    sizes = [1 << (size.__index__() - 1).bit_length() for size in image]
    x = x.pad([(0, 0), (0, 0), *((0, new - old) for new, old in zip(sizes, image, strict=True))])
    rank, taps, outputs = len(sizes), math.prod(window.kernel), offset.shape[2:]
    offset = offset.reshape(batch * offset_group, taps, rank, -1)
    places = [
        (2 * (each.reshape(taps, -1) - window.pads[k][0] + offset[:, :, k]) + 1) / sizes[k] - 1
        for k, each in enumerate(_taps(window, tuple(image), x.device))
    ]
    grid = qm.stack(places[::-1], -1).reshape(batch * offset_group, -1, *[1] * (rank - 1), rank)
    samples = nn.grid_sample(x.reshape(batch * offset_group, -1, *sizes), grid, align_corners=False)
    samples = samples.reshape(batch, offset_group, channels // offset_group, taps, -1)
    if mask is not None:
        samples = samples * mask.reshape(batch, offset_group, 1, taps, -1)
    columns = samples.reshape(batch, group, channels // group * taps, -1)
    result = (w.reshape(group, w.shape[0] // group, -1) @ columns).reshape(batch, -1, *outputs)
    return result if b is None else result + along(b, 1, x.ndim)


@operator("Col2Im")
def columns_to_image(
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = window_of(tuple(image_shape), block_shape, strides, dilations, pads)
    padded = [size + sum(ends) for size, ends in zip(image_shape, window.pads, strict=True)]
    taps = _taps(window, tuple(image_shape), x.device)
    places = qm.arange(math.prod(padded), device=x.device).reshape(padded)[tuple(taps)]
    leading = x.shape[0], x.shape[1] // math.prod(block_shape)
    image = qm.zeros((*leading, math.prod(padded)), x.dtype, device=x.device)
    image = qm.scatter_add(image, places.reshape(1, 1, -1), x.reshape(*leading, places.size))
    inside = (slice(a, a + size) for (a, _), size in zip(window.pads, image_shape, strict=True))
    return image.reshape(*leading, *padded)[(slice(None), slice(None), *inside)]
