"""`vmap` over pytrees. The batching rules are in C++."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from quorem import _core, _pytrees, _writes
from quorem._core import ShapeError, Size, Tensor
from quorem._gradients import require_function

Axis = int | str | None


def vmap(
    fun: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    axis_size: int | Size | None = None,
) -> Callable[..., Any]:
    """Maps `fun` over an axis of its arguments, and stacks its results, with no loop.

    An axis is a position, a role, or None for a tensor that is not mapped. `in_axes` is one axis
    for every positional argument, or a tuple with an entry for each, which may nest as its pytree
    does. Keyword arguments are mapped along their first axis. `out_axes` nests like the result, and
    a role there puts the axis first and names it. `axis_size` is needed if nothing is mapped.

    `fun` is called once, on tensors that lack the axis and have no values.
    """
    require_function("vmap", fun)

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        tensors: list[Tensor] = []
        axes: list[Axis] = []
        fillers = [
            _take_mapped(in_axes, args, "in_axes", tensors, axes),
            _take_mapped(0, kwargs, "the keywords", tensors, axes),
        ]
        layout = _pytrees.TENSOR

        def call(examples: Sequence[Tensor]) -> tuple[list[Tensor], list[Axis]]:
            nonlocal layout
            before = [example._alias() for example in examples]
            positional, named = (fill(examples) for fill in fillers)
            result = _call_unchanging(fun, positional, named, examples)
            _core._refuse_lost_writes(before)
            results: list[Tensor] = []
            result = _numbers_as_tensors(out_axes, result, tensors)
            layout = _pytrees.flatten_whole("vmap", result, results)
            return results, _axes_of(out_axes, result, "out_axes")

        stacked = _core._vmap(call, tensors, axes, axis_size)
        return _pytrees.unflatten(layout, iter(stacked))

    return mapped


def _is_axis(axes: object) -> bool:
    return axes is None or isinstance(axes, str) or hasattr(type(axes), "__index__")


def _checked(axis: Any, path: str) -> Axis:
    if isinstance(axis, bool):
        raise TypeError(f"vmap: {path} must be an int, a role or None, not a bool")
    return axis if axis is None or isinstance(axis, str) else operator.index(axis)


def _pairs(axes: object, tree: object, path: str) -> dict[Any, tuple[Any, Any]]:
    """By key, each item of a container with its own axes."""
    parts, items = _pytrees.children(axes, with_static=True), _pytrees.children(tree)
    if dataclasses.is_dataclass(axes):  # With no tensors, it is not taken apart as a pytree.
        parts = {field.name: getattr(axes, field.name) for field in dataclasses.fields(axes)}
    if parts is None:
        raise TypeError(
            f"vmap: {path} must be an int, a role, None or a pytree of them, not "
            f"{_pytrees.describe(axes)}"
        )
    if (
        items is None
        or not items.keys() <= parts.keys()
        or (isinstance(axes, list | tuple | dict) and len(axes) != len(items))
    ):
        raise ShapeError(
            f"vmap: {path} is {_pytrees.describe(axes)}, which does not fit "
            f"{_pytrees.describe(tree)}"
        )
    return {key: (_pytrees.unwrapped(parts[key]), item) for key, item in items.items()}


def _take_mapped(
    axes: object, tree: Any, path: str, tensors: list[Tensor], found: list[Axis]
) -> Callable[[Sequence[Tensor]], Any]:
    """Appends the mapped tensors and their axes. Returns what rebuilds `tree` from examples."""
    if axes is None:
        return lambda _: tree
    if not _is_axis(axes):
        fillers = {
            key: _take_mapped(its_axes, item, f"{path}[{key!r}]", tensors, found)
            for key, (its_axes, item) in _pairs(axes, tree, path).items()
        }
        return lambda examples: _pytrees.with_children(
            tree, {key: fill(examples) for key, fill in fillers.items()}
        )

    def refuse(leaf: object) -> object:
        raise TypeError(
            f"vmap: {path} maps {_pytrees.describe(leaf)}, which has no axes; give it None"
        )

    first = len(tensors)
    layout = _pytrees.flatten(tree, tensors, refuse)
    found += [_checked(axes, path)] * (len(tensors) - first)
    return lambda examples: _pytrees.unflatten(layout, iter(examples[first:]))


def _axes_of(axes: object, tree: object, path: str) -> list[Axis]:
    """The axis of each tensor of `tree`."""
    if _is_axis(axes):
        tensors: list[Tensor] = []
        _pytrees.flatten(tree, tensors)
        return [_checked(axes, path)] * len(tensors)
    pairs = _pairs(axes, tree, path).items()
    return [axis for key, pair in pairs for axis in _axes_of(*pair, f"{path}[{key!r}]")]


def _numbers_as_tensors(axes: object, result: Any, mapped: Sequence[Tensor]) -> Any:
    """A number that is to have an axis is repeated along it, as a tensor would be."""
    if axes is None:
        return result
    if not _is_axis(axes):
        pairs = _pairs(axes, result, "out_axes").items()
        return _pytrees.with_children(
            result, {key: _numbers_as_tensors(*pair, mapped) for key, pair in pairs}
        )
    return _pytrees.numbers_as_tensors(result, mapped)


def _call_unchanging(
    fun: Callable[..., Any], args: Any, kwargs: dict[str, Any], examples: Sequence[Tensor]
) -> Any:
    """Calls `fun`, which must not assign to an argument that it is given whole."""
    own = set(map(id, examples))
    shared = [x for x in _pytrees.raw_leaves(args) if type(x) is Tensor and id(x) not in own]
    before = [x._alias() for x in shared]
    try:
        result = fun(*args, **kwargs)
    finally:
        assigned = _writes.assigned(shared, before)
        for k in assigned:
            shared[k]._assign(before[k], True)
    if assigned:
        raise RuntimeError(
            "vmap: the function assigns to an argument that is not mapped, which every example "
            "would do; return the new value"
        )
    return result
