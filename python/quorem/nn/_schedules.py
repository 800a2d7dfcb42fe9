"""Learning-rate schedules, with Optax's names and values."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from quorem import _core as qm
from quorem._core import DType, Tensor
from quorem._interchange import asarray

#: From the number of steps taken so far to a rate.
Schedule = Callable[[Tensor | int], Tensor]


@dataclass(frozen=True)
class _Curve:
    """A formula and its constants. Unlike a closure, it can be compared and pickled."""

    formula: Callable[..., Tensor]
    constants: tuple[Any, ...]

    def __call__(self, step: Tensor | int) -> Tensor:
        count = step if isinstance(step, Tensor) else asarray(step)
        return self.formula(count, *self.constants).astype(DType.float32)


def _require(holds: bool, name: str, rule: str) -> None:
    if not holds:
        raise ValueError(f"{name}: {rule}")


def _polynomial(
    step: Tensor, first: float, last: float, power: float, steps: int, begin: int
) -> Tensor:
    if steps == 0:
        return qm.full_like(step, first, DType.float32)
    left = (steps - qm.clip(step - begin, 0, steps)) / steps
    return first * left**power + last * (1 - left**power)


def _cosine(step: Tensor, first: float, last: float, steps: int, exponent: float) -> Tensor:
    # (1 + cos(t)) / 2 would cancel near the end, where the rate is smallest.
    left = (steps - qm.clip(step, 0, steps)) / steps
    return last + (first - last) * qm.sin(left * (math.pi / 2)) ** (2 * exponent)


def _exponential(
    step: Tensor,
    first: float,
    steps: int,
    rate: float,
    begin: int,
    stairs: bool,
    last: float | None,
) -> Tensor:
    taken = qm.maximum(step - begin, 0)
    # Rounding a rate near 1 to float32 would leave few digits of its logarithm.
    value = first * qm.exp((taken // steps if stairs else taken / steps) * math.log(rate))
    return value if last is None else (qm.maximum if rate < 1 else qm.minimum)(value, last)


def _joined(step: Tensor, schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Tensor:
    value = schedules[0](step)
    for boundary, schedule in zip(boundaries, schedules[1:], strict=True):
        value = qm.where(step < boundary, value, schedule(step - boundary))
    return asarray(value)


def constant_schedule(value: float) -> Schedule:
    """Always `value`."""
    return _Curve(_polynomial, (value, value, 1, 0, 0))


def polynomial_schedule(
    init_value: float,
    end_value: float,
    power: float,
    transition_steps: int,
    transition_begin: int = 0,
) -> Schedule:
    """From `init_value` to `end_value`, as the share of the steps that are left, to `power`."""
    _require(transition_steps >= 0, "polynomial_schedule", "transition_steps must not be negative")
    return _Curve(_polynomial, (init_value, end_value, power, transition_steps, transition_begin))


def linear_schedule(
    init_value: float, end_value: float, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    """A straight line over `transition_steps`, which starts at the step `transition_begin`."""
    _require(transition_steps >= 0, "linear_schedule", "transition_steps must not be negative")
    return polynomial_schedule(init_value, end_value, 1, transition_steps, transition_begin)


def cosine_decay_schedule(
    init_value: float, decay_steps: int, alpha: float = 0.0, exponent: float = 1.0
) -> Schedule:
    """Half a cosine from `init_value` down to `alpha` times that, where it stays."""
    _require(decay_steps > 0, "cosine_decay_schedule", "decay_steps must be positive")
    return _Curve(_cosine, (init_value, init_value * alpha, decay_steps, exponent))


def warmup_cosine_decay_schedule(
    init_value: float,
    peak_value: float,
    warmup_steps: int,
    decay_steps: int,
    end_value: float = 0.0,
    exponent: float = 1.0,
) -> Schedule:
    """A line up to `peak_value`, and then half a cosine. `decay_steps` includes the warm-up."""
    _require(
        0 <= warmup_steps < decay_steps,
        "warmup_cosine_decay_schedule",
        "decay_steps includes warmup_steps, so must be more, and neither may be negative",
    )
    decay = _Curve(_cosine, (peak_value, end_value, decay_steps - warmup_steps, exponent))
    return join_schedules(
        [linear_schedule(init_value, peak_value, warmup_steps), decay], [warmup_steps]
    )


def exponential_decay(
    init_value: float,
    transition_steps: int,
    decay_rate: float,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: float | None = None,
) -> Schedule:
    """Multiplies by `decay_rate` every `transition_steps`: smoothly, or with `staircase` at once.

    It stops at `end_value`.
    """
    _require(
        transition_steps > 0 and decay_rate > 0,
        "exponential_decay",
        "transition_steps and decay_rate must be positive",
    )
    constants = init_value, transition_steps, decay_rate, transition_begin, staircase, end_value
    return _Curve(_exponential, constants)


def piecewise_constant_schedule(
    init_value: float, boundaries_and_scales: Mapping[int, float] | None = None
) -> Schedule:
    """From each step that is a key on, the rate is multiplied by that key's value."""
    changes = sorted((boundaries_and_scales or {}).items())
    values = [init_value]
    for _, scale in changes:
        values.append(values[-1] * scale)
    return join_schedules([*map(constant_schedule, values)], [step for step, _ in changes])


def join_schedules(schedules: Sequence[Schedule], boundaries: Sequence[int]) -> Schedule:
    """Each schedule takes over at its boundary, and counts its steps from there."""
    _require(
        len(schedules) == len(boundaries) + 1 and list(boundaries) == sorted(boundaries),
        "join_schedules",
        "needs a boundary between each two schedules, in rising order",
    )
    return _Curve(_joined, (tuple(schedules), tuple(boundaries)))
