"""What the tests share."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from counting import Counters, numbered  # noqa: F401

import quorem as qm
from quorem import _core

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype(dtype) for dtype in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def floor_divide(x, y):
    """NumPy's, but an infinite `x` stays infinite, as the array API standard prefers."""
    quotient = np.floor_divide(x, y)
    return np.where(np.isinf(x), x / y, quotient) if quotient.dtype in FLOATS else quotient


def assert_matches(found, expected, label="", ulps=0, tolerance=0.0):
    """Shape, dtype and values. NaN equals NaN. `tolerance` is a share of the largest value."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
    if expected.dtype not in FLOATS:
        np.testing.assert_array_equal(found, expected, err_msg=label)
        return
    limits = ml_dtypes.finfo(expected.dtype)
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        found, expected = found.astype(np.float64), expected.astype(np.float64)
    largest = np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
    absolute = ulps * float(limits.smallest_subnormal) + tolerance * largest
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(found, expected, ulps * float(limits.eps), absolute, True, label)


@functools.cache
def keeps_subnormals(dtype, device):
    """Whether the device computes with them. A GPU need not, except with float16's."""
    tiny = np.full(2, ml_dtypes.finfo(dtype).smallest_subnormal, dtype)
    doubled = qm.asarray(tiny, device=device) * 2
    return dtype == np.float16 or doubled.numpy().tobytes() == (tiny + tiny).tobytes()


def as_flushed(found, expected):
    """`expected`, with zeros for the subnormals that `found`'s device may flush, and has."""
    expected = np.asarray(expected)
    if expected.dtype not in FLOATS or expected.shape != found.shape:
        return expected
    with np.errstate(invalid="ignore"):
        is_subnormal = (abs(expected) < ml_dtypes.finfo(expected.dtype).tiny) & (expected != 0)
    if not is_subnormal.any() or keeps_subnormals(expected.dtype, found.device):
        return expected
    return np.where(is_subnormal & (found.numpy() == 0), found.numpy(), expected)


class Batch:
    """Checks that are compiled as one plan, and run through the interpreter too, on leaving."""

    def __init__(self):
        self._checks = []

    def expect(self, label, tensor, expected, **closeness):
        self._checks.append((str(label), tensor, expected, closeness))

    def same(self, text, *, xp=np, closeness=None, **arrays):
        """Evaluates `text` over the arrays, and over tensors of them."""
        tensors = {name: qm.asarray(array) for name, array in arrays.items()}
        with np.errstate(all="ignore"):
            expected = eval(text, {"xp": xp, "np": np, **arrays})
        self.expect(text, eval(text, {"xp": qm, "np": np, **tensors}), expected, **closeness or {})

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error is not None:
            return
        assert self._checks
        for label, tensor, expected, closeness in self._checks:
            assert_matches(_core._interpret(tensor), expected, f"interpreted {label}", **closeness)
        qm.realize(*(tensor for _, tensor, _, _ in self._checks))
        for label, tensor, expected, closeness in self._checks:
            assert_matches(tensor, as_flushed(tensor, expected), label, **closeness)


def run_python(*arguments, **settings):
    """A new interpreter that finds these tests' modules, with more environment variables."""
    folders = [folder for folder in sys.path if Path(folder).is_relative_to(Path(__file__).parent)]
    folders += filter(None, [os.environ.get("PYTHONPATH")])
    environment = os.environ | settings | {"PYTHONPATH": os.pathsep.join(folders)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
