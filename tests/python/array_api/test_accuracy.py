"""The float32 math functions on the CPU, through the whole pipeline, against float64."""

import math

import numpy as np
import pytest

import quorem as qm

UNARY = ["sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin"]
UNARY += ["acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "reciprocal"]
TRUTHS = {name: getattr(np, name) for name in UNARY}
TRUTHS |= {"erf": np.vectorize(math.erf), "rsqrt": lambda x: 1 / np.sqrt(x)}

LIMITS = np.finfo(np.float32)
EDGES = np.float32([0, LIMITS.smallest_subnormal, LIMITS.tiny, 0.5, 1, 2, 3, LIMITS.max, np.inf])
EDGES = np.concat([EDGES, -EDGES, np.float32([np.nan])])

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def every(stride):
    """Floats whose bits lie so far apart."""
    return np.arange(0, 2**32, stride).astype(np.uint32).view(np.float32)


def largest_error(found, truth, least=0):
    """In ULP of the truth, or of `least` if that is larger.

    NaN, an infinity and the sign of a zero are right, or else infinitely wrong.
    """
    rounded = truth.astype(np.float32)
    place = np.ldexp(1.0, np.maximum(np.frexp(np.maximum(np.abs(truth), least))[1] - 24, -149))
    error = np.abs(found - truth) / place
    error[(found == rounded) & np.isinf(rounded) | np.isnan(found) & np.isnan(truth)] = 0
    error[np.isnan(error) | (truth == 0) & (found.view(np.int32) != rounded.view(np.int32))] = (
        np.inf
    )
    return error.max()


def errors(truths, *arrays):
    tensors = [qm.asarray(array, device="cpu") for array in arrays]
    results = {name: getattr(qm, name)(*tensors) for name in truths}
    qm.realize(*results.values())
    wide = [array.astype(np.float64) for array in arrays]
    return {name: largest_error(results[name].numpy(), truths[name](*wide)) for name in truths}


def test_functions_of_one_float():
    found = errors(TRUTHS, np.concat([EDGES, every(16411)]))
    assert max(found.values()) <= 4, found


def pairs():
    x = np.concat([EDGES, every(8388617)])
    return [grid.ravel() for grid in np.meshgrid(x, x)]


def test_functions_of_two_floats():
    found = errors({name: getattr(np, name) for name in ("atan2", "hypot", "pow")}, *pairs())
    assert max(found.values()) <= 4, found


def test_logaddexp_is_as_accurate_as_its_larger_operand():
    # Where exp(x) + exp(y) is near 1, a negative operand cancels against the logarithm.
    x, y = pairs()
    found = qm.logaddexp(qm.asarray(x, device="cpu"), y).numpy()
    truth = np.logaddexp(x, y, dtype=np.float64)
    assert largest_error(found, truth, least=-np.maximum(x, y)) <= 4
