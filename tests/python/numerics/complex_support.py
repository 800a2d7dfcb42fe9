"""What the tests of complex numbers, the FFT and linear algebra share."""

import numpy as np
from support import normal

import quorem as qm

COMPLEX = [np.dtype(np.complex64), np.dtype(np.complex128)]


def drawn(*shape, dtype=np.complex128, seed=0):
    parts = normal(2, *shape, dtype=np.float64, seed=seed)
    return np.asarray(parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0], dtype)


def assert_close(found, expected, label="", ulps=8):
    """Shape, dtype, and values to so many units in the last place of the largest."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, expected, label)
        return
    largest = np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
    np.testing.assert_allclose(
        found, expected, 0, ulps * np.finfo(found.dtype).eps * largest, True, label
    )


def assert_same(texts, ulps=8, **arrays):
    """Evaluates each text over the arrays with `xp` as NumPy, and over tensors in one plan."""
    tensors = {name: qm.asarray(array) for name, array in arrays.items()}
    found = [eval(text, {"xp": qm, "np": np, **tensors}) for text in texts]
    qm.realize(found)
    for text, tensor in zip(texts, found, strict=True):
        with np.errstate(all="ignore"):
            assert_close(tensor, eval(text, {"xp": np, "np": np, **arrays}), text, ulps)
