"""Gathers, scatters and masks. None changes its argument."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quorem import _core as qm
from quorem._aliases.operands import as_tensor, as_tensors, at, axis_of, cast, positions
from quorem._core import DType, DTypeError, ShapeError, Tensor

if TYPE_CHECKING:
    from quorem._core import _Axis, _Operand, _Tensor


def _corner(name: str, x: Tensor, index: Tensor, axis: int | None) -> tuple[slice, ...]:
    """The part of `x` that an index covers off `axis`. PyTorch's may be smaller, and so it does not
    broadcast."""
    sizes = [None if k == axis else size for k, size in enumerate(index.shape)]
    pairs = zip(sizes, x.shape, strict=False)
    if index.ndim != x.ndim or any(size is not None and size > own for size, own in pairs):
        raise ShapeError(f"{name}: an index of shape {index.shape} does not fit in {x.shape}")
    return tuple(map(slice, sizes))


def _mask(name: str, mask: _Tensor, x: Tensor) -> Tensor:
    mask = as_tensor(mask, x)
    if mask.dtype is not DType.bool:
        raise DTypeError(f"{name}: the mask is {mask.dtype}, but must be bool")
    return mask


def gather(x: _Tensor, dim: _Axis, index: _Tensor) -> Tensor:
    x = as_tensor(x)
    axis, index = axis_of("gather", x, dim), as_tensor(index, x)
    return qm.take_along_axis(x[_corner("gather", x, index, axis)], index, axis)


def take_along_dim(x: _Tensor, indices: _Tensor, dim: _Axis | None = None) -> Tensor:
    return qm.take(x, qm.ravel(indices)) if dim is None else qm.take_along_axis(x, indices, dim)


def index_select(x: _Tensor, dim: _Axis, index: _Tensor) -> Tensor:
    x = as_tensor(x)
    return qm.take(x, qm.atleast_1d(as_tensor(index, x)), dim)


def scatter(
    x: _Tensor,
    dim: _Axis,
    index: _Tensor,
    src: _Operand | None = None,
    *,
    value: _Operand | None = None,
    reduce: str | None = None,
) -> Tensor:
    given = value if src is None else src
    if given is None or not (src is None or value is None) or reduce not in (None, "add"):
        raise TypeError("scatter: takes either src or value, and reduces only by 'add'")
    result = as_tensor(x).copy()
    axis, index = axis_of("scatter", result, dim), as_tensor(index, result)
    corner = _corner("scatter", result, index, axis)
    values = cast(given, result)
    if values.ndim > 0:
        values = values[_corner("scatter", values, index, None)]
    if reduce:
        result[corner] = qm.scatter_add(result[corner], index, values, axis)
    else:
        places = [index if k == axis else positions(index, k) for k in range(index.ndim)]
        result[tuple(places)] = values
    return result


def index_add(
    x: _Tensor, dim: _Axis, index: _Tensor, source: _Tensor, *, alpha: float = 1
) -> Tensor:
    x = as_tensor(x)
    axis, values = axis_of("index_add", x, dim), cast(source, x)
    line = qm.atleast_1d(as_tensor(index, x))
    places = line.reshape([line.shape[0] if k == axis else 1 for k in range(x.ndim)])
    return qm.scatter_add(x, places, values if alpha == 1 else values * alpha, axis)


def index_copy(x: _Tensor, dim: _Axis, index: _Tensor, source: _Operand) -> Tensor:
    result = as_tensor(x).copy()
    line = qm.atleast_1d(as_tensor(index, result))
    result[at(axis_of("index_copy", result, dim), line)] = source
    return result


def index_fill(x: _Tensor, dim: _Axis, index: _Tensor, value: _Operand) -> Tensor:
    return index_copy(x, dim, index, value)


def masked_fill(x: _Tensor, mask: _Tensor, value: _Operand) -> Tensor:
    x = as_tensor(x)
    is_number = isinstance(value, int | float) and x.dtype.name.startswith(("float", "bfloat"))
    return qm.where(_mask("masked_fill", mask, x), value if is_number else cast(value, x), x)


def masked_select(x: _Tensor, mask: _Tensor) -> Tensor:
    x = as_tensor(x)
    x, mask = qm.broadcast_arrays(x, _mask("masked_select", mask, x))
    return qm.ravel(x)[qm.ravel(mask)]


def masked_scatter(x: _Tensor, mask: _Tensor, source: _Tensor) -> Tensor:
    x = as_tensor(x)
    x, mask = qm.broadcast_arrays(x, _mask("masked_scatter", mask, x))
    ranks = qm.where(mask, qm.cumsum(mask).reshape(x.shape), 0)
    return qm.where(mask, qm.take(qm.pad(qm.ravel(cast(source, x)), (1, 0)), ranks), x)


def where(x: Tensor, condition: _Tensor, other: _Operand) -> Tensor:
    return qm.where(condition, x, other)


def select(x: Any, *args: Any, default: _Operand = 0, dim: Any = None, index: Any = None) -> Tensor:
    """NumPy's `(condlist, choicelist, default=0)`, or PyTorch's `(input, dim, index)`."""
    if isinstance(x, Tensor) and not (args and isinstance(args[0], Sequence | Tensor)):
        axis, place = (*args, *(each for each in (dim, index) if each is not None))
        return x[at(axis_of("select", x, axis), place)]
    choices, otherwise = args[0], args[1] if len(args) > 1 else default
    if len(x) != len(choices) or len(x) == 0:
        raise ShapeError(f"select: there are {len(x)} conditions for {len(choices)} choices")
    result: Any = otherwise
    for condition, choice in zip(list(x)[::-1], list(choices)[::-1], strict=True):
        result = qm.where(condition, choice, result)
    return as_tensor(result)


def choose(a: _Tensor, choices: Sequence[_Tensor] | Tensor) -> Tensor:
    index, *options = qm.broadcast_arrays(*as_tensors([a, *choices]))
    return qm.take_along_axis(qm.stack(options), index.astype(DType.int64)[None], 0)[0]


def compress(condition: _Tensor, a: _Tensor, axis: _Axis | None = None) -> Tensor:
    a = as_tensor(a)
    return qm.take(a, qm.flatnonzero(as_tensor(condition, a)), axis)


def extract(condition: _Tensor, arr: _Tensor) -> Tensor:
    return compress(condition, arr)


def trim_zeros(filt: _Tensor, trim: str = "fb") -> Tensor:
    x = as_tensor(filt)
    if x.ndim != 1 or not trim or not set(trim.lower()) <= {"f", "b"}:
        raise ValueError(
            f"trim_zeros: takes a vector and 'f', 'b' or 'fb', not {x.shape}, {trim!r}"
        )
    kept = qm.flatnonzero(x)
    if len(kept) == 0:
        return x[:0]
    first, last = int(kept[0]), int(kept[-1])
    return x[first if "f" in trim.lower() else 0 : last + 1 if "b" in trim.lower() else None]


def repeat_interleave(
    x: _Tensor,
    repeats: int | _Tensor | None = None,
    dim: _Axis | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """`repeat`. Given counts alone, it repeats their positions."""
    if repeats is None:
        counts = as_tensor(x)
        return qm.repeat(qm.arange(len(counts), dtype=counts.dtype, device=counts.device), counts)
    return qm.repeat(x, repeats, dim)


def _line_of(name: str, arr: _Tensor, axis: _Axis | None) -> tuple[Tensor, int]:
    x = as_tensor(arr)
    return (qm.ravel(x), 0) if axis is None else (x, axis_of(name, x, axis))


def _places(name: str, obj: Any, size: int, beyond: int) -> list[int]:
    """A position, a slice, a mask or several positions. `beyond` allows the end itself."""
    if isinstance(obj, slice):
        return list(range(size)[obj])
    given = qm.ravel(obj) if isinstance(obj, Tensor) else np.ravel(obj)
    places = given.tolist()
    if given.dtype == DType.bool:
        if len(places) != size:
            raise ShapeError(f"{name}: a mask of {len(places)} does not fit an axis of {size}")
        return [k for k, is_chosen in enumerate(places) if is_chosen]
    for place in places:
        if not -size <= operator.index(place) < size + beyond:
            raise IndexError(f"{name}: index {place} is out of range for an axis of {size}")
    return [place + size if place < 0 else place for place in places]


def delete(arr: _Tensor, obj: Any, axis: _Axis | None = None) -> Tensor:
    x, axis = _line_of("delete", arr, axis)
    size = x.shape[axis]
    return qm.take(x, np.delete(np.arange(size), _places("delete", obj, size, 0)), axis)


def insert(arr: _Tensor, obj: Any, values: _Operand, axis: _Axis | None = None) -> Tensor:
    x, axis = _line_of("insert", arr, axis)
    size, added = x.shape[axis], cast(values, x)
    places = _places("insert", obj, size, 1)
    if len(places) == 1:  # Any number of slices go there. For a plain integer they come first.
        added = added.reshape(*[1] * (x.ndim - added.ndim), *added.shape)
        if not isinstance(obj, slice) and np.ndim(obj) == 0:
            added = qm.moveaxis(added, 0, axis)
        places *= added.shape[axis]
    added = qm.broadcast_to(added, (*x.shape[:axis], len(places), *x.shape[axis + 1 :]))
    order = np.insert(np.arange(size), np.array(places, int), size + np.arange(len(places)))
    return qm.take(qm.concat([x, added], axis), order, axis)


def _checked(places: Tensor, size: int) -> Tensor:
    """The same, but one outside `range(size)` raises IndexError when it is read."""
    wide = places.astype(qm.result_type(places, DType.int64))
    return qm.take(qm.arange(size, device=places.device), qm.where(wide < 0, wide - size, wide))


def _fastest_last(name: str, items: Sequence[Any], order: str) -> list[Any]:
    if order not in ("C", "F"):
        raise ValueError(f"{name}: order is {order!r}, not 'C' or 'F'")
    return list(items)[:: 1 if order == "C" else -1]


def unravel_index(
    indices: _Tensor, shape: int | Sequence[int], order: str = "C"
) -> tuple[Tensor, ...]:
    sizes = _fastest_last("unravel_index", shape if isinstance(shape, Sequence) else [shape], order)
    places = _checked(as_tensor(indices), math.prod(sizes))
    found = [places // math.prod(sizes[k + 1 :]) % size for k, size in enumerate(sizes)]
    return tuple(_fastest_last("unravel_index", found, order))


def ravel_multi_index(
    multi_index: Sequence[_Tensor] | Tensor, dims: Sequence[int], *, order: str = "C"
) -> Tensor:
    if len(multi_index) != len(dims):
        raise ShapeError(f"ravel_multi_index: {len(multi_index)} coordinates do not fit {dims}")
    pairs = list(zip(as_tensors(multi_index), dims, strict=True))
    total: Any = 0
    for coordinate, size in _fastest_last("ravel_multi_index", pairs, order):
        total = total * size + _checked(coordinate, size)
    return as_tensor(total)
