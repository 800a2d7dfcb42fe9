"""Shapes, and the operators that only move elements."""

from __future__ import annotations

import itertools
import math
from typing import Any

import quorem as qm
from quorem import ShapeError, Tensor
from quorem.onnx._graph import Call
from quorem.onnx._operators.table import Array, Ints, choice, operator
from quorem.onnx._values import Known, Value, axis_of, element_of, known, namespace, to_tensor

#: Exporters write "to the end" as the largest int32 or int64.
_FAR = 2**62


@operator("Identity", keeps_known=True)
def identity(x: Value) -> Value:
    return x


@operator("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Known:
    return known(list(x.shape[start:end]))


@operator("Size")
def size_of(x: Value) -> Known:
    return known(math.prod(x.shape))


@operator("Reshape")
def reshape(x: Array, shape: Ints, *, allowzero: int = 0) -> Array:
    if not allowzero:
        shape = [x.shape[axis_of(k, x.ndim)] if n == 0 else n for k, n in enumerate(shape)]
    return x.reshape(shape)


@operator("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Array:
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Array, axes: Ints | None = None) -> Array:
    return namespace(x).squeeze(x, axis=tuple(axes) if axes else None)


@operator("Unsqueeze")
def unsqueeze(x: Array, axes: Ints) -> Array:
    return namespace(x).expand_dims(x, axis=tuple(axes))


@operator("Transpose")
def transpose(x: Array, *, perm: Ints | None = None) -> Array:
    return namespace(x).permute_dims(x, perm or list(reversed(range(x.ndim))))


@operator("Expand")
def expand(x: Array, shape: Ints) -> Array:
    return namespace(x).broadcast_to(x, qm.broadcast_shapes(x.shape, shape))


@operator("Tile", since=6)
def tile(x: Tensor, repeats: Ints) -> Tensor:
    return qm.tile(x, repeats)


@operator("Concat")
def concat(first: Array, *others: Array, axis: int) -> Array:
    return namespace(first).concat([first, *others], axis=axis)


def sliced(x: Tensor, axis: int, subscript: Any) -> Tensor:
    """It takes a NumPy array too."""
    return x[(slice(None),) * axis_of(axis, x.ndim) + (subscript, ...)]


def cut(x: Array, sizes: list[int], axis: int) -> list[Array]:
    ends = [0, *itertools.accumulate(sizes)]
    if ends[-1] != x.shape[axis] or any(size < 0 for size in sizes):
        raise ShapeError(f"parts of {sizes} do not make up axis {axis} of shape {x.shape}")
    return [sliced(x, axis, slice(*ends[k : k + 2])) for k in range(len(sizes))]


@operator("Split")
def split(
    x: Array, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, call: Call
) -> tuple[Array, ...]:
    if not split:
        count, length = len(call.node.outputs), x.shape[axis_of(axis, x.ndim)]
        size = (length + count - 1) // count
        split = [size] * (count - 1) + [length - size * (count - 1)]
    return tuple(cut(x, split, axis))


@operator("Slice")
def slice_of(
    x: Array, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Array:
    count = len(starts)
    for axis, start, end, step in zip(
        axes or range(count), starts, ends, steps or [1] * count, strict=True
    ):
        if step < 0 and type(start) is int and start < 0:  # ONNX stops at the first element.
            start = max(start, -x.shape[axis])
        is_open = type(end) is int and (end >= _FAR if step > 0 else end <= -_FAR)
        x = sliced(x, axis, slice(start, None if is_open else end, step))
    return x


@operator("Pad")
def pad(
    x: Tensor,
    pads: Ints,
    value: Value | None = None,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
    call: Call,
) -> Tensor:
    chosen = [axis_of(axis, x.ndim) for axis in axes or range(x.ndim)]
    if len(pads) != 2 * len(chosen):
        raise ShapeError(f"{len(chosen)} axes need {2 * len(chosen)} pads, not {pads}")
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(chosen, pads, pads[len(chosen) :], strict=False):
        if before < 0 or after < 0:
            length = x.shape[axis] + before + after
            x = sliced(x, axis, slice(max(-before, 0), max(x.shape[axis] + min(after, 0), 0)))
            # What is cut beyond the axis is cut from the other end's padding.
            room = length - x.shape[axis]
            before, after = (0, room) if before < 0 else (room, 0)
        widths[axis] = before, after
    if mode != "constant":
        return qm.pad(x, widths, choice("mode", mode, {m: m for m in ("reflect", "edge", "wrap")}))
    if value is None or isinstance(value, float):
        return x.pad(widths, value or 0)
    if isinstance(value, Known):
        return x.pad(widths, element_of(value) if value.array.size else 0)
    is_inside = qm.ones(x.shape, qm.bool, device=x.device).pad(widths)
    return qm.where(is_inside, x.pad(widths), to_tensor(value, call.device).reshape(()))


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    n, c, h, w = x.shape
    b, c = blocksize, c // blocksize**2
    layouts = {"DCR": ((b, b, c), (0, 3, 4, 1, 5, 2)), "CRD": ((c, b, b), (0, 1, 4, 2, 5, 3))}
    depth, order = choice("mode", mode, layouts)
    return x.reshape(n, *depth, h, w).permute(order).reshape(n, c, h * b, w * b)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    order = choice("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    blocks = x.reshape(n, c, h // b, b, w // b, b).permute(order)
    return blocks.reshape(n, c * b * b, h // b, w // b)
