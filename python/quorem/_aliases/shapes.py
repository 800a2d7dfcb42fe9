"""Views, and joining and cutting."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from quorem import _core as qm
from quorem._aliases.operands import as_tensor, as_tensors, at, axis_of, disagree, spread
from quorem._core import ShapeError, Tensor

if TYPE_CHECKING:
    from quorem._core import _Axis, _Tensor

lib = SimpleNamespace(stride_tricks=SimpleNamespace(sliding_window_view=qm.sliding_window_view))
flat = property(qm.ravel)


def shape(x: _Tensor) -> tuple[int, ...]:
    return as_tensor(x).shape


def ndim(x: _Tensor) -> int:
    return as_tensor(x).ndim


def numel(x: _Tensor) -> int:
    return as_tensor(x).size


def size(x: _Tensor, axis: _Axis | None = None) -> int:
    x = as_tensor(x)
    return x.size if axis is None else x.shape[axis_of("size", x, axis)]


def is_contiguous(_: Tensor) -> bool:
    """No op depends on the order in memory."""
    return True


def transpose(
    x: _Tensor,
    axes: int | Sequence[int] | None = None,
    dim1: int | None = None,
    *,
    dim0: int | None = None,
) -> Tensor:
    """Reverses the axes, permutes them by a sequence, or swaps two."""
    given: list[Any] = [each for each in (axes, dim0, dim1) if each is not None]
    return as_tensor(x).transpose(*given)


def t(x: _Tensor) -> Tensor:
    x = as_tensor(x)
    if x.ndim > 2:
        raise ShapeError(f"t: takes a matrix, not shape {x.shape}; use mT or transpose")
    return x.T


def fliplr(x: _Tensor) -> Tensor:
    return qm.flip(x, 1)


def flipud(x: _Tensor) -> Tensor:
    return qm.flip(x, 0)


def rot90(x: _Tensor, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    x = as_tensor(x)
    first, second = (axis_of("rot90", x, axis) for axis in axes)
    if first == second:
        raise ShapeError(f"rot90: needs two different axes, not {tuple(axes)}")
    flipped = qm.flip(x, [[], [second], [first, second], [first]][k % 4])
    return flipped.swapaxes(first, second) if k % 2 else flipped


def rollaxis(x: _Tensor, axis: int, start: int = 0) -> Tensor:
    x = as_tensor(x)
    source, place = axis_of("rollaxis", x, axis), start + x.ndim if start < 0 else start
    return qm.moveaxis(x, source, axis_of("rollaxis", x, place - (source < place)))


def resize(x: _Tensor, new_shape: int | Sequence[int]) -> Tensor:
    """The elements in order, repeated or cut to fill the shape."""
    line, result = qm.ravel(x), qm.empty(new_shape)
    if line.size == 0:
        return qm.zeros(result.shape, line.dtype, device=line.device)
    return qm.tile(line, -(-result.size // line.size))[: result.size].reshape(result.shape).copy()


def narrow(x: _Tensor, dim: _Axis, start: int, length: int) -> Tensor:
    x = as_tensor(x)
    axis = axis_of("narrow", x, dim)
    first = start + x.shape[axis] if start < 0 else start
    if not 0 <= first <= first + length <= x.shape[axis]:
        raise ShapeError(f"narrow: axis {dim} of {x.shape} has no {length} elements from {start}")
    return x[at(axis, slice(first, first + length))]


def unflatten(x: _Tensor, dim: _Axis, sizes: Sequence[int]) -> Tensor:
    x = as_tensor(x)
    axis = axis_of("unflatten", x, dim)
    inner = qm.empty(x.shape[axis]).reshape(sizes).shape
    return x.reshape(*x.shape[:axis], *inner, *x.shape[axis + 1 :])


def reshape_as(x: Tensor, other: Tensor) -> Tensor:
    return x.reshape(other.shape)


def expand_as(x: Tensor, other: Tensor) -> Tensor:
    return x.expand(other.shape)


def unfold(x: Tensor, dimension: _Axis, size: int, step: int) -> Tensor:
    axis = axis_of("unfold", x, dimension)
    if step < 1:
        raise ValueError(f"unfold: step is {step}, but must be positive")
    return qm.sliding_window_view(x, size, axis)[at(axis, slice(None, None, step))]


def tile(x: Tensor, *counts: Any, dims: Sequence[int] = ()) -> Tensor:
    return qm.tile(x, spread(counts) or dims)


def _is_count(value: Any) -> bool:
    """Whether PyTorch would take it as a number of tiles."""
    if isinstance(value, qm.Size):
        return True
    return hasattr(value, "__index__") and getattr(value, "ndim", 0) == 0 and bool(value >= 0)


def repeat(x: Tensor, *counts: Any, repeats: Any = None, axis: Any = ...) -> Tensor:
    """NumPy's `repeat`, or PyTorch's `tile`, where only one of them would take the call."""
    if axis is not ...:
        (each,) = counts or (repeats,)
        return qm.repeat(x, each, axis)
    given = spread(counts if repeats is None else (repeats,))
    is_pair = len(counts) == 2
    is_tiling = len(given) >= x.ndim and all(map(_is_count, given))
    if is_pair:
        is_repeating = counts[1] is None or -x.ndim <= counts[1] < x.ndim
    else:
        is_repeating = len(counts) < 2 and len(given) in (1, x.size)
    if is_tiling and is_repeating:
        disagree(
            "repeat",
            "repeats each element: write quorem.repeat(x, n, axis)",
            "repeats the whole tensor: write x.tile(...)",
        )
    if is_tiling:
        return qm.tile(x, given)
    return qm.repeat(x, *(counts or (repeats,)))


def split(x: Tensor, split_size: int | Sequence[int], dim: _Axis = 0) -> tuple[Tensor, ...]:
    """PyTorch's, since NumPy has no such method: into parts of one size, or of these sizes."""
    axis = axis_of("split", x, dim)
    length = x.shape[axis]
    if isinstance(split_size, Sequence):
        if sum(split_size) != length or any(each < 0 for each in split_size):
            raise ShapeError(f"split: sizes {split_size} do not add up to axis {dim} of {x.shape}")
        return tuple(qm.split(x, list(itertools.accumulate(split_size))[:-1], axis))
    if split_size < 1:
        raise ShapeError(f"split: the size of a part is {split_size}, but must be positive")
    return tuple(qm.split(x, list(range(split_size, length, split_size)), axis))


def chunk(x: _Tensor, chunks: int, dim: _Axis = 0) -> tuple[Tensor, ...]:
    """Parts of one size, rounded up, so that the last may be smaller and there may be fewer."""
    x = as_tensor(x)
    if chunks < 1:
        raise ShapeError(f"chunk: cannot make {chunks} parts")
    length = x.shape[axis_of("chunk", x, dim)]
    return split(x, -(-length // chunks) if length else [0] * chunks, dim)


def hsplit(x: _Tensor, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    return qm.split(x, indices_or_sections, 0 if ndim(x) == 1 else 1)


def vsplit(x: _Tensor, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    return qm.split(x, indices_or_sections, 0)


def dsplit(x: _Tensor, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    return qm.split(x, indices_or_sections, 2)


def append(arr: _Tensor, values: _Tensor, axis: int | None = None) -> Tensor:
    return qm.concat(as_tensors([arr, values]), axis)


def column_stack(arrays: Sequence[_Tensor]) -> Tensor:
    return qm.concat([x.reshape(x.size, 1) if x.ndim < 2 else x for x in as_tensors(arrays)], 1)


def dstack(arrays: Sequence[_Tensor]) -> Tensor:
    return qm.concat([qm.atleast_3d(x) for x in as_tensors(arrays)], 2)


def block(arrays: Any) -> Tensor:
    """The innermost lists join along the last axis, and each level out along the one before."""

    def leaves(item: Any, depth: int) -> list[tuple[Any, int]]:
        if not isinstance(item, list):
            return [(item, depth)]
        return [leaf for each in item for leaf in leaves(each, depth + 1)]

    found = leaves(arrays, 0)
    depths = {depth for _, depth in found}
    if len(depths) != 1:
        raise ShapeError("block: the lists must not be empty, and must all be nested alike")
    tensors = as_tensors([leaf for leaf, _ in found])
    rank = max(*depths, *(x.ndim for x in tensors))
    blocks = (x.reshape(*[1] * (rank - x.ndim), *x.shape) for x in tensors)

    def joined(item: Any, depth: int) -> Tensor:
        if depth == 0:
            return next(blocks).copy()
        return qm.concat([joined(each, depth - 1) for each in item], -depth)

    return joined(arrays, depths.pop())


def block_diag(*tensors: _Tensor) -> Tensor:
    blocks = [qm.atleast_2d(x) for x in as_tensors(tensors)]
    ends = list(itertools.accumulate(x.shape[1] for x in blocks))
    return qm.concat(
        [
            qm.pad(x, ((0, 0), (end - x.shape[1], ends[-1] - end)))
            for x, end in zip(blocks, ends, strict=True)
        ]
    )


def cartesian_prod(*tensors: _Tensor) -> Tensor:
    lines = [qm.ravel(x) for x in qm.meshgrid(*tensors, indexing="ij")]
    return lines[0].copy() if len(lines) == 1 else qm.stack(lines, 1)


def diagflat(x: _Tensor, k: int = 0, *, offset: int = 0) -> Tensor:
    return qm.diag(qm.ravel(x), k + offset)


def diag_embed(x: _Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    x = as_tensor(x)
    columns = qm.pad(x, [(0, 0)] * (x.ndim - 1) + [(max(offset, 0), max(-offset, 0))])
    mask = qm.eye(columns.shape[-1], k=offset, dtype=qm.DType.bool, device=x.device)
    return qm.moveaxis(qm.where(mask, columns[..., None, :], False), (-2, -1), (dim1, dim2))


def apply_along_axis(func1d: Callable[..., Any], axis: _Axis, arr: _Tensor, *args: Any) -> Tensor:
    """Calls the function once for each line, as NumPy does. `vmap` calls it once."""
    x = as_tensor(arr)
    axis = axis_of("apply_along_axis", x, axis)
    lines = qm.moveaxis(x, axis, -1)
    others = lines.shape[:-1]
    results = qm.stack(
        [func1d(lines[key], *args) for key in itertools.product(*map(range, others))]
    )
    made = range(results.ndim - 1)
    return qm.moveaxis(
        results.reshape(*others, *results.shape[1:]),
        [len(others) + k for k in made],
        [axis + k for k in made],
    )
