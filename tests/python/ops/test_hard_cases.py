import numpy as np
import pytest
from hard_cases import CASES
from support import assert_matches

import quorem as qm


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name, device):
    with np.errstate(all="ignore"):
        expected = CASES[name](np)
    assert_matches(CASES[name](qm), expected)
