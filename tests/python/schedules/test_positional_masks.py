"""Masks that only compare positions become loop bounds, however they are spelled."""

import numpy as np
import pytest
from support import assert_matches, normal

import quorem as qm

ROWS, COLUMNS = 37, 53


def masked_sums(xp, x, mask, keeps=True):
    i, j = xp.arange(ROWS)[:, None], xp.arange(COLUMNS)[None, :]
    branches = (x, 0.0) if keeps else (0.0, x)
    return xp.where(mask(i, j), *branches).sum(axis=1)


@pytest.mark.parametrize("keeps", [True, False])
@pytest.mark.parametrize(
    "mask",
    [
        lambda i, j: (j > i) | (j < i - 5),
        lambda i, j: ~((j > i) | (j < i - 5)),
        lambda i, j: ~((j <= i) & (j >= 3)),
        lambda i, j: i != j,
        lambda i, j: (i != j) & (j < 40),
        lambda i, j: ((j < i) & (j > 9)) | ((j > 2 * i) & (i > 3)),
        lambda i, j: (j < i) | (j >= i),
    ],
)
def test_values(device, mask, keeps):
    x = np.round(1000 * normal(ROWS, COLUMNS))  # Whole numbers add up exactly.
    assert_matches(masked_sums(qm, qm.asarray(x), mask, keeps), masked_sums(np, x, mask, keeps))


def test_a_band_has_one_kernel_whether_its_inside_or_its_outside_is_named():
    x = qm.asarray(normal(ROWS, COLUMNS))
    sums = [
        masked_sums(qm, x, lambda i, j: (j <= i) & (j >= i - 5)),
        masked_sums(qm, x, lambda i, j: ~((j > i) | (j < i - 5))),
        masked_sums(qm, x, lambda i, j: (j > i) | (j < i - 5), keeps=False),
    ]
    first, *others = ([kernel.source for kernel in qm.plan(y).kernels] for y in sums)
    assert others == [first, first]
