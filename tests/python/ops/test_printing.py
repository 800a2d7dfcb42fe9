"""How tensors print, and the options that change it."""

import numpy as np
import pytest

import quorem as qm


def body(values, dtype=None, **options):
    with qm.printoptions(**options):
        return repr(qm.asarray(values, dtype)).removeprefix("Tensor(").partition(", shape=")[0]


@pytest.mark.parametrize(
    ("values", "options", "text"),
    [
        ([0.0625, 1, 0.25], {}, "[0.0625, 1.0000, 0.2500]"),
        ([0.1, -20.25], {}, "[  0.10, -20.25]"),
        (
            [[1 / 3, -20.5], [np.nan, np.inf]],
            {},
            "[[  0.3333, -20.5000],\n        [     nan,      inf]]",
        ),
        ([1.00001, -0.0], {}, "[ 1.0000, -0.0000]"),
        ([1e-4, 0.5], {}, "[0.0001, 0.5000]"),
        ([1.25e-5, 1], {}, "[1.25e-05, 1.00e+00]"),
        ([1e8, 1 / 3], {}, "[1.0000e+08, 3.3333e-01]"),
        ([1.25e-5, 1], {"suppress": True}, "[0.0000, 1.0000]"),
        ([1e9, 1], {"sci_mode": False}, "[1000000000.0,          1.0]"),
        ([12.5], {"sci_mode": True}, "[1.25e+01]"),
        ([2 / 3, 1], {"precision": 2}, "[0.67, 1.00]"),
        ([2 / 3], {"precision": 2**70}, "[0.6666667]"),
        ([2 / 3], {"profile": "short"}, "[0.67]"),
        ([1 + 2j, -0.5 - 10.25j], {}, "[ 1.0 +2.00j, -0.5-10.25j]"),
        (range(6), {"threshold": 5, "edgeitems": 1}, "[0, ..., 5]"),
        (range(6), {"threshold": 5, "edgeitems": 0}, "[...]"),
        (range(6), {"threshold": 0, "edgeitems": np.inf}, "[0, 1, 2, 3, 4, 5]"),
        (range(6), {"linewidth": 18}, "[0, 1, 2,\n        3, 4, 5]"),
    ],
)
def test_columns_are_rounded_and_aligned(values, options, text):
    assert body(values, **options) == text


def test_elements_that_are_left_out_do_not_choose_the_format():
    values = np.ones(2000)
    values[1000] = 1e-30
    assert body(values) == "[1.0, 1.0, 1.0, ..., 1.0, 1.0, 1.0]"
    assert body(values, threshold=np.inf).count("e+00") == 1999


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_enough_precision_reads_back_exactly(dtype):
    limits = np.finfo(dtype)
    values = np.array([limits.max, limits.smallest_subnormal, 1 / 3, -7.1], dtype)
    for sci_mode in (True, False):
        assert (
            np.array(eval(body(values, precision=400, sci_mode=sci_mode)), dtype).tolist()
            == values.tolist()
        )


def test_options_are_restored_and_bad_ones_change_nothing():
    before = qm.get_printoptions()
    with pytest.raises(KeyError), qm.printoptions(2, sci_mode=True) as inside:
        raise KeyError
    assert inside == before | {"precision": 2, "sci_mode": True}
    with pytest.raises(ValueError, match="must not be negative"):
        qm.set_printoptions(precision=3, edgeitems=-1)
    assert qm.get_printoptions() == before
