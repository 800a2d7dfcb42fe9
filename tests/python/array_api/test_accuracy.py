"""The float32 math functions on the CPU, through the whole pipeline, against float64."""

import math

import mpmath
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


def largest_error(found, truth):
    """In ULP of the truth.

    NaN, an infinity and the sign of a zero are right, or else infinitely wrong.
    """
    rounded = truth.astype(np.float32)
    place = np.ldexp(1.0, np.maximum(np.frexp(truth)[1] - 24, -149))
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
    names = ("atan2", "hypot", "logaddexp", "pow")
    found = errors({name: getattr(np, name) for name in names}, *pairs())
    assert max(found.values()) <= 4, found


def test_logaddexp_where_its_result_cancels():
    x = every(1009)
    x = x[(x < 0) & (x > -1.5)]
    balance = np.log(-np.expm1(x.astype(np.float64)))  # exp(x) + exp(balance) is 1.
    # Too close for float64 to tell, and then ever further off.
    closest = np.argsort(np.abs(balance.astype(np.float32) - balance))[:300]
    spread = np.arange(0, len(x), 701)
    offsets = np.ldexp((-1.0) ** np.arange(len(spread)), 1 - np.arange(len(spread)) % 23)
    x = np.concat([x[closest], x[spread]])
    y = np.concat([balance[closest], balance[spread] + offsets]).astype(np.float32)
    with mpmath.workprec(300):
        exact = [mpmath.log(mpmath.exp(a) + mpmath.exp(b)) for a, b in np.c_[x, y].tolist()]
    found = qm.logaddexp(qm.asarray(x, device="cpu"), y).numpy()
    assert largest_error(found, np.array(exact, np.float64)) <= 4
