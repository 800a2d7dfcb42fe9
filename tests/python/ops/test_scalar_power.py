"""A scalar's `pow` takes a path of its own, which must give the bits of a vector's."""

import numpy as np
import pytest
from support import assert_matches

import quorem as qm


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_scalar_power_has_the_bits_of_a_vectors(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    edges = [0, 1, -1, -3, 0.5, np.inf, np.nan, limits.max, limits.tiny / 8, 1 + limits.eps, 1e20]
    edges += [2, limits.maxexp - 1, limits.minexp - 3]
    x = np.r_[np.repeat(edges, len(edges)), np.exp(rng.normal(0, 5, 1500))].astype(dtype)
    y = np.r_[np.tile(edges, len(edges)), rng.normal(0, 30, 1500)].astype(dtype)
    power = qm.jit(qm.pow)
    scalars = [power(qm.asarray(a), qm.asarray(b)).item() for a, b in zip(x, y, strict=True)]
    assert_matches(np.array(scalars, dtype), power(qm.asarray(x), qm.asarray(y)))
