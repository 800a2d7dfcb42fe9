"""Automatic dynamic shapes, as in torch.compile: Dims for the sizes that are seen to change.

The plan cache lets new lengths share a plan whatever a function does with them, but each is still
traced. A trace with Dims saves that too. It is tried only for a function whose trace at other sizes
could not have told a Size from an int, and had no effect that a second run would show; and it is
kept only if no Size left it. So it is never seen, and when it fails the call is traced as usual.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from quorem._core import DeviceError, Dim, ShapeError, Size, Tensor
from quorem._jit.shapes import ArgumentShape

_MOST_DIMS = 4
#: Of sets of Dims for one function. A failed one costs a trace, and any other a plan.
_MOST_ATTEMPTS = 12
_MOST_RECENT_SHAPES = 32
#: Schedules are tuned for a Dim's upper bound, so it is only this far beyond what was seen.
_ROOM_TO_GROW = 4
_LEAST_UPPER_BOUND = 512
#: A range that starts here lets most windows and slices be proven to fit.
_USUAL_LOWER_BOUND = 8

#: A tensor's position among the arguments, and an axis.
_Axis = tuple[int, int]
_Sizes = dict[_Axis, int]


class UnfitError(Exception):
    """A trace with Dims cannot stand for those without. Its cause is why, if it raised."""


class Resized(NamedTuple):
    """A call that differs from one that was traced, the *example*, only in some sizes."""

    #: The example's sizes on the axes where they differ.
    before: _Sizes
    #: Hashes of the arguments' ranks and of their shapes.
    ranks: int
    shapes: int
    #: The uses after which these shapes deserve a trace and a plan of their own.
    patience: int
    captured: Sequence[Tensor]


class _Form(NamedTuple):
    """A size of `factor * x + offset`, where `x` is the size of the axis `source`."""

    source: _Axis
    factor: int
    offset: int


@dataclasses.dataclass
class _General:
    forms: dict[_Axis, _Form]
    ranges: dict[_Axis, range]
    run: Callable[..., Any]

    def serves(self, sizes: _Sizes) -> bool:
        return all(sizes[axis] in span for axis, span in self.ranges.items()) and all(
            sizes[axis] == factor * sizes[source] + offset
            for axis, (source, factor, offset) in self.forms.items()
        )


@dataclasses.dataclass
class _Family:
    """The calls whose arguments have the same ranks."""

    #: For each axis that has varied, its size in each call that Dims were made from.
    columns: dict[_Axis, list[int]] = dataclasses.field(default_factory=dict)
    generals: list[_General] = dataclasses.field(default_factory=list)


class Lengths:
    """What one jitted function knows of the sizes that vary. Races cost only time."""

    def __init__(self) -> None:
        self._families: dict[int, _Family] = {}
        self._recent: dict[int, int] = {}
        self._attempts = 0

    def is_hot(self, call: Resized) -> bool:
        """Counts a use of the call's shapes."""
        uses = self._recent[call.shapes] = self._recent.pop(call.shapes, 0) + 1
        if len(self._recent) > _MOST_RECENT_SHAPES:
            self._recent.pop(list(self._recent)[0], None)  # noqa: RUF015
        return uses >= call.patience

    def run(
        self,
        call: Resized,
        jit_for: Callable[[Sequence[ArgumentShape]], Callable[..., Any]],
        tensors: Sequence[Tensor],
        *rest: Any,
    ) -> tuple[Any] | None:
        """The call's result, from a trace with Dims. None if there can be no such trace."""
        family = self._families.get(call.ranks) or _Family()
        columns = family.columns
        now = {(k, axis): tensors[k].shape[axis] for k, axis in columns | call.before}
        # With the example in range too, the trace takes the path that the example's did.
        then = now | call.before
        known = [
            general
            for general in family.generals
            if general.forms.keys() >= call.before.keys()
            and general.serves(now)
            and general.serves(then)
        ]
        for general in known[:1] or self._generals(call, family, then, now, jit_for, tensors):
            try:
                return (general.run(tensors, *rest),)
            except (UnfitError, ShapeError, DeviceError, OverflowError) as error:
                family.generals = [each for each in family.generals if each is not general]
                if not isinstance(error.__cause__ or error, ShapeError | IndexError):
                    self._attempts = _MOST_ATTEMPTS
        return None

    def _generals(
        self,
        call: Resized,
        family: _Family,
        then: _Sizes,
        now: _Sizes,
        jit_for: Callable[[Sequence[ArgumentShape]], Callable[..., Any]],
        tensors: Sequence[Tensor],
    ) -> Iterator[_General]:
        """New ones to try, with ever lower upper bounds, since `table[:n]` needs `n` to fit."""
        if self._attempts >= _MOST_ATTEMPTS or min(now.values()) < 2:
            return
        count = max(map(len, family.columns.values()), default=0)
        columns = {
            axis: [*family.columns.get(axis, [then[axis]] * count), then[axis], now[axis]]
            for axis in now
        }
        forms = _forms_of(columns)
        seen = {axis: columns[axis] for axis, form in forms.items() if form.source == axis}
        if len(seen) > _MOST_DIMS:
            return
        family.columns, self._families[call.ranks] = columns, family
        longest = max(map(max, seen.values()))
        reach = _reach(longest)
        fixed = {
            size
            for k, x in enumerate([*tensors, *call.captured])
            for axis, size in enumerate(x.shape)
            if longest <= size < reach and (k, axis) not in forms
        }
        for limit in [reach, *sorted(fixed, reverse=True)]:
            if self._attempts >= _MOST_ATTEMPTS:
                return
            self._attempts += 1
            ranges = {axis: _range_of(sizes, limit) for axis, sizes in seen.items()}
            general = _General(forms, ranges, jit_for(_shapes_of(forms, ranges, tensors)))
            family.generals = [*family.generals, general]
            yield general


def _forms_of(columns: dict[_Axis, list[int]]) -> dict[_Axis, _Form]:
    """Writes each size as a smaller one plus a constant, or times one, where that has held."""
    forms: dict[_Axis, _Form] = {}
    for axis, sizes in sorted(columns.items(), key=lambda item: item[1]):
        guesses = (
            _Form(source, *guess)
            for source, form in forms.items()
            if form.source == source
            for guess in ((1, sizes[0] - columns[source][0]), (sizes[0] // columns[source][0], 0))
        )
        fitting = (
            form
            for form in guesses
            if sizes == [form.factor * size + form.offset for size in columns[form.source]]
        )
        forms[axis] = next(fitting, _Form(axis, 1, 0))
    return forms


def _reach(size: int) -> int:
    return max(_LEAST_UPPER_BOUND, 1 << (_ROOM_TO_GROW * size - 1).bit_length())


def _range_of(sizes: list[int], limit: int) -> range:
    lower = _USUAL_LOWER_BOUND if min(sizes) >= _USUAL_LOWER_BOUND else 2
    return range(lower, min(_reach(max(sizes)), limit) + 1)


def _shapes_of(
    forms: dict[_Axis, _Form], ranges: dict[_Axis, range], tensors: Sequence[Tensor]
) -> list[ArgumentShape]:
    dims = {
        axis: Dim(f"length{k}", span[0], span[-1]) for k, (axis, span) in enumerate(ranges.items())
    }
    shapes: list[list[int | Size]] = [[-1] * x.ndim for x in tensors]
    for (k, axis), (source, factor, offset) in forms.items():
        shapes[k][axis] = factor * dims[source] + offset
    return [*shapes]
