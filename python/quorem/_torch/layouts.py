"""PyTorch's strides as views of row-major memory, by which tensors cross with no copy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import quorem as qm
from quorem import Tensor
from quorem._torch.values import Bindings, Number, evaluate


class Dense(NamedTuple):
    """Memory with no gaps. `order` has the axes from the outermost in, but for broadcast ones."""

    order: tuple[int, ...]

    def stored_shape(self, shape: Sequence[Any], bindings: Bindings) -> list[Any]:
        return [shape[axis] for axis in self.order]

    def view(self, stored: Tensor, shape: Sequence[Any], bindings: Bindings) -> Tensor:
        x = qm.permute_dims(stored, sorted(range(len(self.order)), key=self.order.__getitem__))
        if x.ndim == len(shape):
            return x
        kept = [size if axis in self.order else 1 for axis, size in enumerate(shape)]
        return qm.broadcast_to(x.reshape(kept), shape)


class Strided(NamedTuple):
    """Any other strides, as a view of all the memory from the first element to the last."""

    strides: tuple[Number, ...]
    #: Tells it from a Dense of the same numbers.
    has_gaps: bool = True

    def stored_shape(self, shape: Sequence[Any], bindings: Bindings) -> list[Any]:
        strides = evaluate(self.strides, bindings)
        return [1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))]

    def view(self, stored: Tensor, shape: Sequence[Any], bindings: Bindings) -> Tensor:
        return strided_view(stored, shape, evaluate(self.strides, bindings))


Layout: TypeAlias = Dense | Strided


@functools.lru_cache(maxsize=4096)
def dense_layout(shape: tuple[int, ...], strides: tuple[int, ...]) -> Dense | None:
    """None if the strides leave gaps, or make elements overlap other than by broadcasting."""
    if 0 in shape:
        return Dense(tuple(range(len(shape))))
    moving = [axis for axis, size in enumerate(shape) if size != 1 and strides[axis] != 0]
    order = sorted(moving, key=lambda axis: -strides[axis])
    extent = 1
    for axis in reversed(order):
        if strides[axis] != extent:
            return None
        extent *= shape[axis]
    # An axis of one element may stand anywhere, so it keeps its place.
    ordered = iter(order)
    kept = [axis for axis, size in enumerate(shape) if size == 1 or axis in moving]
    return Dense(tuple(next(ordered) if axis in moving else axis for axis in kept))


def layout_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> Layout:
    return dense_layout(shape, strides) or Strided(strides)


def whole_layout(shape: tuple[int, ...], strides: tuple[int, ...]) -> Dense | None:
    """As `dense_layout`, but None if an axis is broadcast."""
    layout = dense_layout(shape, strides)
    return layout if layout is not None and len(layout.order) == len(shape) else None


def strided_view(
    flat: Tensor, shape: Sequence[Any], strides: Sequence[Any], offset: Any = 0
) -> Tensor:
    """`torch.as_strided` of a vector."""
    axes = range(len(shape))
    coordinates = ", ".join(f"i{axis}:n{axis}" for axis in axes)
    address = "".join(f" + i{axis} * s{axis}" for axis in axes)
    sizes = {f"n{axis}": shape[axis] for axis in axes} | {
        f"s{axis}": strides[axis] for axis in axes
    }
    return qm.let(f"y[{coordinates}] = x[offset{address}]", x=flat, offset=offset, **sizes)
