"""`jit`: what tracing needs from Python. Finding and replaying a trace is in C++."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar, overload

from quorem import _core, _nests
from quorem._core import ShapeError, Size, Tensor

P = ParamSpec("P")
R = TypeVar("R")
ArgumentShape = Sequence[int | Size] | None
Rebuild = Callable[[Sequence[Tensor], Sequence[Tensor]], Any]

_MOST_LAYOUTS = 128


class _Jitted(_core._TraceCache):
    def __init__(self, function: Callable[..., Any], shapes: Sequence[ArgumentShape]) -> None:
        super().__init__(shapes)
        self._function = function
        self._shapes = list(shapes)
        self._by_layout: dict[_nests.Layout, _Jitted] = {}

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self if instance is None else types.MethodType(self, instance)

    def _trace(self, placeholders: Sequence[Tensor]) -> tuple[list[Tensor], Rebuild | None]:
        """The tensors to compute, and what makes the call's result of them."""
        arguments = [copy.copy(placeholder) for placeholder in placeholders]
        returned = self._function(*arguments)
        assigned = [
            position
            for position, argument in enumerate(arguments)
            if not _core._is_same_value(argument, placeholders[position])
        ]
        results = [arguments[position] for position in assigned]
        layout = _nests.flatten(returned, results)

        if not assigned and layout == (tuple, None, (_nests.TENSOR,) * len(results)):
            return results, lambda values, _: values

        def rebuild(values: Sequence[Tensor], given: Sequence[Tensor]) -> Any:
            remaining = iter(values)
            for position in assigned:
                given[position]._assign(next(remaining))
            return _nests.unflatten(layout, remaining)

        return results, None if layout is _nests.TENSOR and not assigned else rebuild

    def _call_nested(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls, with the tensors alone, a function jitted for everything else in the arguments."""
        tensors: list[Tensor] = []
        layout = _nests.flatten((args, kwargs), tensors)
        try:
            flat = self._by_layout.pop(layout, None)
        except TypeError as error:
            raise TypeError(
                f"jit: an argument that is not a tensor selects the trace, so must hash: {error}"
            ) from None
        if flat is None:
            flat = _Jitted(
                _taking_tensors(self._function, layout), self._spread(args, len(tensors))
            )
            for oldest in list(self._by_layout)[:-_MOST_LAYOUTS]:
                self._by_layout.pop(oldest, None)
        self._by_layout[layout] = flat
        return flat(*tensors)

    def _spread(self, args: tuple[Any, ...], count: int) -> list[ArgumentShape]:
        """One shape for each tensor. An argument's shape holds for all the tensors in it."""
        if not self._shapes:
            return []
        if len(self._shapes) != len(args):
            raise ShapeError(
                f"jit: `shapes` has {len(self._shapes)} entries, but the call has {len(args)} "
                "positional arguments; give one entry for each"
            )
        shapes: list[ArgumentShape] = []
        for argument, shape in zip(args, self._shapes, strict=True):
            tensors: list[Tensor] = []
            _nests.flatten(argument, tensors)
            shapes += [shape] * len(tensors)
        return shapes + [None] * (count - len(shapes))


def _taking_tensors(function: Callable[..., Any], layout: _nests.Layout) -> Callable[..., Any]:
    def call(*tensors: Tensor) -> Any:
        args, kwargs = _nests.unflatten(layout, iter(tensors))
        result = function(*args, **kwargs)
        after: list[Tensor] = []
        if _nests.flatten((args, kwargs), after) != layout or any(
            old is not new for old, new in zip(tensors, after, strict=True)
        ):
            raise RuntimeError(
                "jit: the function changed a list or dict that it was given, which a replay would "
                "not do; return the new one instead"
            )
        return result

    return call


@overload
def jit(
    function: Callable[P, R], /, *, shapes: Sequence[ArgumentShape] | None = None
) -> Callable[P, R]: ...
@overload
def jit(
    *, shapes: Sequence[ArgumentShape] | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def jit(
    function: Callable[..., Any] | None = None, /, *, shapes: Sequence[ArgumentShape] | None = None
) -> Any:
    """Traces `function` once for each signature of its arguments, and then replays its plan.

    Arguments and results are tensors, or lists, tuples and dicts of them. Any other argument is
    part of the signature. Results are realised, and no later call overwrites them. What the
    function captures keeps the value that it had in the trace, and reading a value that depends on
    an argument raises.

    `shapes` has an entry for each positional argument: None, or a shape with a `Dim` for each size
    that varies and -1 for each that is taken as it comes. One trace serves a Dim's whole range.
    """
    if function is None:
        return functools.partial(jit, shapes=shapes)
    if not callable(function):
        raise TypeError(f"jit: expected a function, not {type(function).__name__}")
    return functools.update_wrapper(_Jitted(function, shapes or ()), function, updated=())
