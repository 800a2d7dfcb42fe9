"""Chooses how a session runs each call: with Dims, with fixed shapes, or node by node."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from quorem import DeviceError, ShapeError, Tensor
from quorem._jit import jit
from quorem.onnx._errors import NoValueError
from quorem.onnx._model import Model, size_names
from quorem.onnx._values import Known

#: Schedules are tuned for a Dim's upper bound, so it is only this far beyond what was seen.
_ROOM_TO_GROW = 4
_LEAST_UPPER_BOUND = 512
#: Of sets of ranges that get a plan.
_MOST_GENERALS = 8
#: Shapes that come this many times in a row get a plan of their own.
_PATIENCE = 8
_MOST_HOT_SHAPES = 32

_Bounds = dict[str, tuple[int, int]]


class _UnfitError(Exception):
    """The model cannot be traced for these ranges."""


class _General(NamedTuple):
    bounds: _Bounds
    function: Callable[..., Any]

    def serves(self, sizes: Mapping[str, int]) -> bool:
        return all(low <= sizes[name] <= high for name, (low, high) in self.bounds.items())


class Plans:
    """For calls that give the same inputs and want the same outputs. Races cost only time."""

    def __init__(
        self, model: Model, names: Sequence[str], fixed: Mapping[str, Known], outputs: Sequence[int]
    ) -> None:
        """`names` are the inputs that each call gives, in order, and `fixed` has the others."""

        def function(*arguments: Any) -> tuple[Any, ...]:
            keyed = model.with_key(arguments[-1]) if len(arguments) > len(names) else model
            results = keyed._run(dict(zip(names, arguments, strict=False)) | dict(fixed))
            return tuple(results[k] for k in outputs)

        self._model, self._names, self._function = model, names, function
        self._jitted: Callable[..., Any] | None = jit(function)
        #: Where each named size is: the argument and the axis.
        self._axes = [
            (size, names.index(each.name), axis)
            for each in model.inputs
            if each.name in names
            for axis, size in enumerate(size_names(each))
            if isinstance(size, str)
        ]
        self._generals: list[_General] = []
        self._gives_up = False
        self._last: tuple[dict[str, int], int] = {}, 0
        self._hot: list[dict[str, int]] = []

    def __call__(self, *arguments: Any) -> Any:
        if (jitted := self._jitted) is not None:
            try:
                return self._run_traced(jitted, arguments)
            except NoValueError:
                self._jitted = None
        return self._function(*arguments)

    def _run_traced(self, jitted: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        sizes = self._sizes(arguments)
        if not sizes or self._is_hot(sizes):
            return jitted(*arguments)
        known = [each for each in self._generals if each.serves(sizes)]
        for general in known[:1] or self._new_generals(sizes, len(arguments)):
            with contextlib.suppress(_UnfitError, ShapeError, DeviceError, OverflowError):
                results = general.function(*arguments)
                if not known:
                    self._generals = [*self._generals, general]
                return results
        results = jitted(*arguments)
        # The inputs are valid, so no range suits this model. `jit` may find how its sizes vary.
        self._gives_up = True
        return results

    def _with_dims(self, *arguments: Any) -> Any:
        """An error that is the inputs' fault is raised again when they are traced as they are."""
        try:
            return self._function(*arguments)
        except NoValueError:
            raise
        except Exception as error:
            raise _UnfitError from error

    def _sizes(self, arguments: Sequence[Any]) -> dict[str, int]:
        """Nothing if one name has two sizes, which ONNX Runtime allows."""
        sizes: dict[str, int] = {}
        for name, k, axis in self._axes:
            size = arguments[k].shape[axis]
            if sizes.setdefault(name, size) != size:
                return {}
        return sizes

    def _is_hot(self, sizes: dict[str, int]) -> bool:
        if sizes in self._hot:
            return True
        last, count = self._last
        self._last = sizes, count + 1 if sizes == last else 1
        if self._last[1] >= _PATIENCE:
            self._hot = [*self._hot, sizes][-_MOST_HOT_SHAPES:]
        return self._last[1] >= _PATIENCE

    def _new_generals(self, sizes: dict[str, int], count: int) -> Iterator[_General]:
        order = [each.name for each in self._model.inputs]
        if self._gives_up or len(self._generals) >= _MOST_GENERALS:
            return
        for bounds in self._bounds_to_try(sizes):
            declared = dict(zip(order, self._model.shapes(bounds), strict=True))
            shapes = [declared.get(name) for name in self._names]
            shapes += [None] * (count - len(shapes))
            yield _General(bounds, jit(self._with_dims, shapes=shapes))

    def _bounds_to_try(self, sizes: dict[str, int]) -> Iterator[_Bounds]:
        """Ever narrower ranges, since `table[:n]` needs `n` to fit, and a window needs room."""
        longest = max(sizes.values())
        constants = self._model._graph.constants.values()
        lengths = {size for x in constants if isinstance(x, Tensor) for size in x.shape}
        tables = [size for size in lengths if longest <= size < _reach(longest)]
        for limit in [_reach(longest), *sorted(tables, reverse=True)[:3]]:
            wide = {name: (1, min(_reach(n), limit)) if n else (0, 0) for name, n in sizes.items()}
            narrow = wide | {
                name: (max(2, n // _ROOM_TO_GROW), wide[name][1])
                for name, n in sizes.items()
                if n > 1
            }
            # A size of 1 may be broadcast or squeezed.
            without_ones = narrow | {name: (1, 1) for name, n in sizes.items() if n == 1}
            yield wide
            yield from [narrow] * (narrow != wide)
            yield from [without_ones] * (without_ones != narrow and longest > 1)


def _reach(size: int) -> int:
    return max(_LEAST_UPPER_BOUND, 1 << (_ROOM_TO_GROW * size - 1).bit_length())
