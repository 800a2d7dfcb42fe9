"""NumPy's value for each step, with a bound on how far a correct result may lie from it.

The bound is zero wherever neither the order of a sum nor a fused multiply-add can matter, which the
inputs make common. Each rule takes `compute`, which runs the step on arrays, and the operands.
"""

import itertools
from typing import NamedTuple

import numpy as np
from support import keeps_subnormals

import quorem as qm


class Estimate(NamedTuple):
    value: np.ndarray
    error: np.ndarray


class UnsuitableError(Exception):
    """The step would not make a sharp check."""


def require(condition):
    if not condition:
        raise UnsuitableError


def _is_float(x):
    return x.dtype.kind == "f"


def _widen(x):
    return x.astype(np.float64) if _is_float(x) else x


def _underflow(dtype):
    """The absolute error of a result that is subnormal, which the default device may flush."""
    limits = np.finfo(dtype)
    return float(limits.smallest_subnormal if keeps_subnormals(dtype, qm.Device()) else limits.tiny)


def _rounding(value):
    limits = np.finfo(value.dtype)
    return float(limits.eps) * np.abs(_widen(value)) + _underflow(value.dtype)


def _accumulator_limits(dtype):
    """The relative error of one operation, and its absolute error among subnormal numbers."""
    limits = np.finfo(np.result_type(dtype, np.float32))
    return float(limits.eps), _underflow(limits.dtype)


def exact(compute, *operands):
    """Comparisons, rounding and the like, which would magnify any error."""
    require(not any(operand.error.any() for operand in operands))
    value = compute(*(operand.value for operand in operands))
    return Estimate(value, np.zeros(value.shape))


def moved(compute, *operands):
    """Each cell is a cell of an operand, or a constant."""
    value = compute(*(operand.value for operand in operands))
    if not any(operand.error.any() for operand in operands):
        return Estimate(value, np.zeros(value.shape))
    constants = compute(*(np.zeros(operand.value.shape) for operand in operands))
    return Estimate(value, compute(*(operand.error for operand in operands)) - constants)


def _spread(compute, operands):
    """The precise result, and how far the operands' errors can move it."""
    middle = _widen(compute(*(_widen(operand.value) for operand in operands)))
    corners = [
        [operand.value - operand.error, operand.value + operand.error]
        if operand.error.any()
        else [_widen(operand.value)]
        for operand in operands
    ]
    moves = [np.abs(compute(*corner) - middle) for corner in itertools.product(*corners)]
    return middle, np.max(moves, axis=0)


def rounded(compute, *operands):
    """Correctly rounded, so the same everywhere for the same operands."""
    value = compute(*(operand.value for operand in operands))
    if not any(operand.error.any() for operand in operands):
        return Estimate(value, np.zeros(value.shape))
    require(_is_float(value))
    return Estimate(value, _spread(compute, operands)[1] + 2 * _rounding(value))


def product(compute, *operands):
    """Fused into a sum, it is not rounded."""
    value, error = rounded(compute, *operands)
    if not _is_float(value):
        return Estimate(value, error)
    precise = compute(*(operand.value.astype(np.longdouble) for operand in operands))
    is_short = value.astype(np.float32) == value
    return Estimate(value, error + np.where((precise == value) & is_short, 0, _rounding(value)))


def quotient(compute, *operands):
    require(np.all(np.abs(operands[-1].value) >= 100 * operands[-1].error))
    return rounded(compute, *operands)


def function(compute, operand):
    """Within 4 ULP."""
    middle, moves = _spread(compute, [operand])
    value = middle.astype(operand.value.dtype)
    return Estimate(value, moves + 5 * _rounding(value))


def summed(terms, may_be_exact=True):
    """A sum of about `terms` products of the operands' cells, in any order."""

    def rule(compute, *operands):
        dtype = operands[0].value.dtype
        if dtype.kind != "f":
            return exact(compute, *operands)
        values = [_widen(operand.value) for operand in operands]
        value = compute(*values).astype(dtype)
        magnitude = compute(*map(np.abs, values))
        if (
            may_be_exact
            and not any(operand.error.any() for operand in operands)
            and all(np.all(x * 16 == np.round(x * 16)) for x in values)
            and np.all(magnitude * 16 ** len(values) < 2**24)
        ):
            return Estimate(value, np.zeros(value.shape))
        inherited = compute(*(np.abs(x) + o.error for x, o in zip(values, operands, strict=True)))
        relative, absolute = _accumulator_limits(dtype)
        reordering = (4 + np.sqrt(terms)) * relative * inherited + terms * absolute
        return Estimate(value, np.abs(inherited - magnitude) + reordering + _rounding(value))

    return rule


def attended(compute, query, key, value):
    """An error in a score is a relative error in its weight."""
    require(not (query.error.any() or key.error.any() or value.error.any()))
    q, k, v = (_widen(operand.value) for operand in (query, key, value))
    result = compute(q, k, v).astype(query.value.dtype)
    scores = np.max(np.abs(q) @ np.abs(k).mT, initial=0) / np.sqrt(max(q.shape[-1], 1))
    steps = 16 + 4 * scores + np.sqrt(k.shape[-2])
    relative, absolute = _accumulator_limits(result.dtype)
    underflow = 4 * absolute * k.shape[-2] * np.max(np.abs(v), initial=1)
    error = steps * relative * compute(q, k, np.abs(v)) + underflow
    return Estimate(result, error + _rounding(result))


def check_sharp(estimate):
    """Refuses infinities, which tests of single ops cover, and bounds that would hide a fault."""
    if _is_float(estimate.value) and estimate.value.size:
        largest = float(np.max(np.abs(estimate.value)))
        share = 2e-2 if estimate.value.dtype == np.float16 else 1e-3
        require(largest < 1e30 and np.all(estimate.error <= share * largest + 1e-30))
