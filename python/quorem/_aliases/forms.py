"""Calls of Quorem's own functions that take more than another keyword to read.

A form is given the compiled function and the arguments. It returns the result, or NotImplemented if
the call is not of its kind.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import quorem
from quorem import _core as qm
from quorem._aliases import indexing
from quorem._aliases.operands import (
    as_tensor,
    axis_of,
    cast,
    disagree,
    is_inexact,
    promoted,
    spread,
)
from quorem._core import DType, Size, Tensor
from quorem._interchange import asarray

Function: TypeAlias = Callable[..., Any]
Args: TypeAlias = tuple[Any, ...]
Keywords: TypeAlias = dict[str, Any]
Form: TypeAlias = Callable[[Function, Args, Keywords], Any]

_FORMS: list[tuple[list[str], Form]] = []


def of(name: str) -> list[Form]:
    return [form for names, form in _FORMS if name in names]


def _form(names: str) -> Callable[[Form], Form]:
    def register(form: Form) -> Form:
        _FORMS.append((names.split(), form))
        return form

    return register


def _without(kwargs: Keywords, *keywords: str) -> Keywords:
    return {keyword: value for keyword, value in kwargs.items() if keyword not in keywords}


def _is_flag(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_pytorchs(args: Args, kwargs: Keywords) -> bool:
    """Whether it gives an axis, or a flag after one, as NumPy does not."""
    return "dim" in kwargs or "keepdim" in kwargs or (len(args) > 2 and _is_flag(args[2]))


# Where the two disagree.

_WITH_INDICES = {
    "max": "max(x, axis=...) or amax(x, dim=...)",
    "min": "min(x, axis=...) or amin(x, dim=...)",
    "sort": "sort(x, axis=...)",
}


@_form("max min sort")
def _values_or_indices(function: Function, args: Args, kwargs: Keywords) -> Any:
    name = function.__name__
    if _is_pytorchs(args, kwargs):
        disagree(
            name,
            f"gives values alone: write {_WITH_INDICES[name]}",
            f"gives values and indices: take those from arg{name}(x, dim=...)",
        )
    return NotImplemented


@_form("max min")
def _of_two_tensors(function: Function, args: Args, kwargs: Keywords) -> Any:
    name = function.__name__
    if isinstance(kwargs.get("axis"), Tensor):
        return function(*args, **kwargs | {"axis": kwargs["axis"].tolist()})
    operands = [*args, *kwargs.values()]
    if len(operands) != 2 or kwargs.keys() - {"other"} or not isinstance(operands[1], Tensor):
        return NotImplemented
    if len(args) == 2 and args[1].ndim == 0 and args[1].dtype.kind in "iu":
        disagree(
            name,
            f"takes an integer for an axis: write {name}(x, axis=...)",
            f"compares elements with it: write {name}imum(x, y)",
        )
    return (qm.maximum if name == "max" else qm.minimum)(*operands)


@_form("median nanmedian")
def _middle(function: Function, args: Args, kwargs: Keywords) -> Any:
    name = function.__name__
    if _is_pytorchs(args, kwargs):
        lower = name.replace("median", "quantile")
        disagree(
            name,
            f"gives the mean of the middle two: write {name}(x, axis=...)",
            f"gives the lower, and its index: write {lower}(x, 0.5, dim=..., method='lower')",
        )
    return NotImplemented


@_form("std var")
def _correction(function: Function, args: Args, kwargs: Keywords) -> Any:
    first_flag = next((k for k in (1, 2) if k < len(args) and _is_flag(args[k])), None)
    if first_flag is not None and len(args) <= first_flag + 2 and "unbiased" not in kwargs:
        flags = dict(zip(("unbiased", "keepdim"), args[first_flag:], strict=False))
        return function(*args[:first_flag], **flags, **kwargs)
    is_stated = "correction" in kwargs or "ddof" in kwargs
    if "unbiased" in kwargs and not is_stated:
        return function(*args, correction=int(kwargs["unbiased"]), **_without(kwargs, "unbiased"))
    if _is_pytorchs(args, kwargs) and not is_stated:
        disagree(
            function.__name__,
            "divides by n: add correction=0",
            "divides by n - 1: add correction=1",
        )
    return NotImplemented


@_form("split")
def _sections_or_size(_: Function, args: Args, kwargs: Keywords) -> Any:
    if "dim" in kwargs or "split_size_or_sections" in kwargs:
        disagree(
            "split",
            "takes a number of parts, or positions: write split(x, ..., axis=...)",
            "takes the size of the parts, or their sizes: write x.split(..., dim=...)",
        )
    return NotImplemented


@_form("pad")
def _first_or_last_axis(_: Function, args: Args, kwargs: Keywords) -> Any:
    if "pad" in kwargs or "value" in kwargs or len(args) == 4:
        disagree(
            "pad",
            "takes widths from the first axis on: write pad(x, widths, constant_values=...)",
            "takes them from the last axis back: write nn.pad(x, widths, value=...)",
        )
    return NotImplemented


@_form("gradient")
def _tensor_or_tuple(_: Function, args: Args, kwargs: Keywords) -> Any:
    if "dim" in kwargs or "spacing" in kwargs:
        disagree(
            "gradient",
            "gives a tensor for one axis: write gradient(x, spacing, axis=...)",
            "always gives a tuple: put that in one",
        )
    return NotImplemented


# Arguments by position.


@_form("empty ones zeros")
def _sizes(function: Function, args: Args, kwargs: Keywords) -> Any:
    if len(args) > 1 and all(isinstance(each, int | np.integer | Size) for each in args):
        return function(args, **kwargs)
    return NotImplemented


#: For each function, how many arguments it takes by position, and the keywords that those of
#: NumPy or PyTorch take after them. A bool is the first, and anything else the second.
_LATER_ARGUMENTS = {
    **dict.fromkeys(
        ["sum", "prod", "mean", "nansum", "nanprod", "nanmean"], (2, "keepdims", "dtype")
    ),
    **dict.fromkeys(["all", "any", "argmax", "argmin", "logsumexp"], (2, "keepdims", "out")),
    **dict.fromkeys(["quantile", "nanquantile"], (3, "keepdims", "out")),
    "arange": (3, "", "dtype"),
    "argsort": (2, "descending", "kind"),
    "eye": (3, "", "dtype"),
    "linspace": (3, "endpoint", ""),
    "cholesky": (1, "upper", ""),
    "matrix_norm": (1, "", "ord"),
    "pinv": (1, "", "rtol"),
    "nan_to_num": (1, "", "nan"),
    "topk": (3, "largest", ""),
}


@_form(" ".join(_LATER_ARGUMENTS) + " linalg.cholesky linalg.matrix_norm linalg.pinv")
def _later_argument(function: Function, args: Args, kwargs: Keywords) -> Any:
    count, *keywords = _LATER_ARGUMENTS[function.__name__]
    later = args[count:]
    names = [keywords[not _is_flag(later[0])]] if later else [""]
    names += {"nan": ["posinf", "neginf"], "largest": ["sorted"]}.get(names[0], [])
    if not names[0] or len(later) > len(names) or not kwargs.keys().isdisjoint(names[: len(later)]):
        return NotImplemented
    return function(*args[:count], **dict(zip(names, later, strict=False)), **kwargs)


@_form("scatter_add")
def _axis_first(_: Function, args: Args, kwargs: Keywords) -> Any:
    if "index" in kwargs or "src" in kwargs or (len(args) == 4 and isinstance(args[1], int)):
        return indexing.scatter(*args, **kwargs, reduce="add")
    return NotImplemented


@_form("Tensor.expand Tensor.flip Tensor.permute Tensor.reshape")
def _sequence_by_keyword(function: Function, args: Args, kwargs: Keywords) -> Any:
    given = kwargs.keys() & {"axes", "axis", "dims", "shape", "size"}
    if len(args) == 1 and len(given) == 1:
        values = [kwargs[keyword] for keyword in given if kwargs[keyword] is not None]
        return function(*args, *values, **_without(kwargs, *given))
    return NotImplemented


@_form("swapaxes Tensor.transpose")
def _two_axes(_: Function, args: Args, kwargs: Keywords) -> Any:
    for pair in (("dim0", "dim1"), ("axis0", "axis1")):
        if len(args) == 1 and kwargs.keys() == set(pair):
            return qm.swapaxes(args[0], kwargs[pair[0]], kwargs[pair[1]])
    return NotImplemented


@_form("atleast_1d atleast_2d atleast_3d")
def _of_several(function: Function, args: Args, kwargs: Keywords) -> Any:
    return tuple(map(function, args)) if len(args) > 1 and not kwargs else NotImplemented


@_form("squeeze")
def _several_axes(function: Function, args: Args, kwargs: Keywords) -> Any:
    return function(args[0], args[1:]) if len(args) > 2 and not kwargs else NotImplemented


@_form("concat hstack stack vstack")
def _of_rows(function: Function, args: Args, kwargs: Keywords) -> Any:
    if args and isinstance(args[0], Tensor | np.ndarray):
        return function(list(args[0]), *args[1:], **kwargs)
    return NotImplemented


@_form("Tensor.item")
def _element(_: Function, args: Args, kwargs: Keywords) -> Any:
    if len(args) < 2 or kwargs:
        return NotImplemented
    key = spread(args[1:])
    return (qm.ravel(args[0]) if len(key) == 1 else args[0])[key].item()


@_form("arange")
def _stop_alone(function: Function, args: Args, kwargs: Keywords) -> Any:
    if not args and "start" not in kwargs and ("stop" in kwargs or "end" in kwargs):
        return function(0, **kwargs)
    return NotImplemented


# Options that are other ops.


@_form("flatten ravel reshape Tensor.reshape")
def _element_order(function: Function, args: Args, kwargs: Keywords) -> Any:
    if len(args) > 1 and isinstance(args[-1], str) and "order" not in kwargs:
        return function(*args[:-1], order=args[-1], **kwargs)
    order, name = kwargs.get("order"), function.__name__
    if order in (None, "C"):
        return NotImplemented
    if order != "F":
        raise ValueError(f"{name}: a tensor has no order in memory, so order must be 'C' or 'F'")
    shape = function(*args, **_without(kwargs, "order")).shape
    return as_tensor(args[0]).T.reshape(shape[::-1]).T


@_form("add subtract")
def _scaled_operand(function: Function, args: Args, kwargs: Keywords) -> Any:
    if "alpha" not in kwargs or len(args) != 2:
        return NotImplemented
    scaled = args[1] * kwargs["alpha"] if isinstance(args[1], int | float) else None
    if scaled is None:
        scaled = qm.multiply(promoted(*args)[1], kwargs["alpha"])
    return function(args[0], scaled, **_without(kwargs, "alpha"))


@_form("divide")
def _rounded_quotient(function: Function, args: Args, kwargs: Keywords) -> Any:
    if kwargs.keys() != {"rounding_mode"} or len(args) != 2:
        return NotImplemented
    mode = kwargs["rounding_mode"]
    if mode not in (None, "floor", "trunc"):
        raise ValueError(f"divide: rounding_mode is {mode!r}, not None, 'floor' or 'trunc'")
    if mode != "trunc":
        return (qm.floor_divide if mode else function)(*args)
    x1, x2 = promoted(*args)
    if is_inexact(x1):
        return qm.trunc(function(*args))
    return x1 // x2 + ((x1 % x2 != 0) & ((x1 < 0) != (x2 < 0)))


@_form("nonzero")
def _tuple_or_rows(function: Function, args: Args, kwargs: Keywords) -> Any:
    if kwargs.keys() != {"as_tuple"}:
        return NotImplemented
    return (function if kwargs["as_tuple"] else qm.argwhere)(*args)


@_form("searchsorted")
def _side(function: Function, args: Args, kwargs: Keywords) -> Any:
    if "right" not in kwargs or "side" in kwargs:
        return NotImplemented
    return function(*args, side="right" if kwargs["right"] else "left", **_without(kwargs, "right"))


@_form("take")
def _index_mode(function: Function, args: Args, kwargs: Keywords) -> Any:
    mode = kwargs.get("mode")
    if len(args) < 2 or mode not in ("raise", "clip", "wrap"):
        return NotImplemented
    x, axis = as_tensor(args[0]), args[2] if len(args) > 2 else kwargs.get("axis")
    places = as_tensor(args[1], x).astype(qm.result_type(as_tensor(args[1], x), DType.int64))
    size = x.size if axis is None else x.shape[axis_of("take", x, axis)]
    if mode != "raise":
        places = qm.clip(places, 0, size - 1) if mode == "clip" else places % size
    return function(x, places, *args[2:], **_without(kwargs, "mode"))


@_form("meshgrid")
def _open_grid(function: Function, args: Args, kwargs: Keywords) -> Any:
    if "sparse" not in kwargs:
        return NotImplemented
    grids = function(*args, **_without(kwargs, "sparse"))
    axes = list(range(len(grids)))
    if kwargs.get("indexing", "xy") == "xy":
        axes[:2] = axes[:2][::-1]
    lines = (
        grid[tuple(slice(None if k == axis else 1) for k in range(grid.ndim))]
        for grid, axis in zip(grids, axes, strict=True)
    )
    return tuple(lines) if kwargs["sparse"] else grids


@_form("Tensor.numpy")
def _forced(function: Function, args: Args, kwargs: Keywords) -> Any:
    if len(args) != 1 or kwargs.keys() != {"force"}:
        return NotImplemented
    return function(qm._stop_gradient(args[0]) if kwargs["force"] else args[0])


@_form("angle")
def _in_degrees(function: Function, args: Args, kwargs: Keywords) -> Any:
    flags = [*args[1:], *kwargs.values()]
    if not args or len(flags) != 1 or kwargs.keys() - {"deg"}:
        return NotImplemented
    return function(args[0]) * (180 / np.pi) if flags[0] else function(args[0])


@_form("linalg.eigh linalg.eigvalsh")
def _from_triangle(function: Function, args: Args, kwargs: Keywords) -> Any:
    sides = [*args[1:], *kwargs.values()]
    if not args or kwargs.keys() - {"UPLO"} or [str(side) for side in sides] not in (["L"], ["U"]):
        return NotImplemented
    return function(as_tensor(args[0]).mH if sides == ["U"] else args[0])


@_form("linalg.vector_norm")
def _order_first(function: Function, args: Args, kwargs: Keywords) -> Any:
    options = dict(zip(("ord", "axis", "keepdims"), args[1:], strict=False))
    if not options or len(args) > 4 or not kwargs.keys().isdisjoint(options):
        return NotImplemented
    return function(args[0], **options, **kwargs)


@_form("linalg.svd")
def _values_alone(function: Function, args: Args, kwargs: Keywords) -> Any:
    if not args or "compute_uv" not in kwargs:
        return NotImplemented
    if kwargs["compute_uv"]:
        return function(*args, **_without(kwargs, "compute_uv"))
    return quorem.linalg.svdvals(args[0])


@_form("linalg.matrix_rank")
def _absolute_tolerance(_: Function, args: Args, kwargs: Keywords) -> Any:
    limits = [*args[1:], *kwargs.values()]
    if not args or len(limits) != 1 or kwargs.keys() - {"atol", "tol"} or limits[0] is None:
        return NotImplemented
    values = quorem.linalg.svdvals(args[0])
    return qm.count_nonzero(values > as_tensor(limits[0], values)[..., None], -1)


@_form("linspace")
def _with_step(function: Function, args: Args, kwargs: Keywords) -> Any:
    if "retstep" not in kwargs or len(args) < 2:
        return NotImplemented
    samples = function(*args, **_without(kwargs, "retstep"))
    steps = len(samples) - bool(kwargs.get("endpoint", True))
    step = (float(args[1]) - float(args[0])) / steps if steps > 0 else float("nan")
    return (samples, step) if kwargs["retstep"] else samples


_BINARY = (
    "add atan2 divide floor_divide hypot matmul maximum minimum multiply pow remainder subtract"
)


@_form(
    f"{_BINARY} abs acos asin atan ceil clip concat cos cosh exp expm1 floor hstack log log10 "
    "log1p log2 mean nanmean nanprod nanstd nansum nanvar negative reciprocal sin sinh sqrt square "
    "stack std tan tanh trace var vector_norm vstack linalg.norm "
    "linalg.vector_norm nn.log_softmax nn.softmax"
)
def _computed_in_dtype(function: Function, args: Args, kwargs: Keywords) -> Any:
    if kwargs.get("dtype") is None or not args:
        return NotImplemented
    name, dtype = function.__name__, DType(kwargs["dtype"])

    def converted(value: Any) -> Tensor:
        return value.astype(dtype) if isinstance(value, Tensor) else asarray(value, dtype)

    first = (
        [*map(converted, args[0])] if "stack" in name or name == "concat" else converted(args[0])
    )
    is_binary = name in _BINARY.split()
    rest = [cast(each, converted(args[0])) if is_binary else each for each in args[1:]]
    result = function(first, *rest, **_without(kwargs, "dtype"))
    if is_inexact(result) and not qm.isdtype(dtype, ("real floating", "complex floating")):
        raise qm.DTypeError(f"{name}: gives floats, so its dtype cannot be {dtype}")
    return result if "norm" in name else result.astype(dtype)


_COMBINED = {"sum": qm.add, "prod": qm.multiply, "max": qm.maximum, "min": qm.minimum}


@_form("all any max mean min prod sum")
def _masked_reduction(function: Function, args: Args, kwargs: Keywords) -> Any:
    name, initial = function.__name__, kwargs.get("initial")
    if not args or not ("where" in kwargs or (initial is not None and name in _COMBINED)):
        return NotImplemented
    x = as_tensor(args[0])
    mask = qm.broadcast_to(as_tensor(kwargs.get("where", True), x), x.shape)
    options = _without(kwargs, "where", *["initial"] * (name in _COMBINED))
    if name == "mean":
        total = function(qm.where(mask, x, False), *args[1:], **options)
        share = function(mask.astype(total.dtype), *args[1:], **options)
        return total / share
    if name not in ("max", "min"):
        result = function(qm.where(mask, x, name in ("all", "prod")), *args[1:], **options)
        return result if initial is None else _COMBINED[name](result, cast(initial, result))
    if initial is None:
        if kwargs["where"] is True:
            return NotImplemented
        raise ValueError(f"{name}: may select no element, so `where` needs an `initial`")
    start = cast(initial, x)
    if 0 in x.shape:
        return qm.broadcast_to(start, qm.sum(x, *args[1:], **options).shape)
    return _COMBINED[name](function(qm.where(mask, x, start), *args[1:], **options), start)
