"""Products of bytes and of bfloat16s, which processors multiply a word at a time."""

import platform

import ml_dtypes
import numpy as np
import pytest
import reference
from support import assert_matches, normal, run_python

import quorem as qm

SHAPES = [(67, 301, 83), (3, 2, 5, 2500, 70), (70, 2, 65), (53, 36, 24), (5, 4400, 130)]
BYTES = [(np.uint8, np.int8), (np.int8, np.uint8), (np.int8, np.int8)]


def every_value(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def check_both_ways(product, x, weight, expected, **tolerance):
    """With the weight as an argument, and as a constant."""
    x, weight = qm.asarray(x), qm.asarray(weight)
    assert_matches(product(x, weight), expected, **tolerance)
    assert_matches(qm.jit(lambda x: product(x, weight))(x), expected, **tolerance)


def widened_product(a, b):
    return a.astype(qm.int32) @ b.astype(qm.int32)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtypes", BYTES)
def test_products_of_bytes_are_exact(shape, dtypes):
    a, b = every_value(dtypes[0], *shape[:-1]), every_value(dtypes[1], *shape[-2:])
    check_both_ways(widened_product, a, b, a.astype(np.int32) @ b)


@pytest.mark.parametrize("shape", SHAPES[:3])
def test_so_are_those_of_bytes_less_their_zero_points(shape):
    a, b = every_value(np.int8, *shape[:-1]), every_value(np.uint8, *shape[-2:])

    def product(a, b):
        return (a.astype(qm.int32) - 255) @ (b.astype(qm.int32) - b[0].astype(qm.int32))

    check_both_ways(product, a, b, (a.astype(np.int32) - 255) @ (b.astype(np.int32) - b[0]))


def test_integers_past_int16_are_not_paired():
    a, b = np.full((70, 9), 200, np.uint8), np.arange(9 * 70).reshape(9, 70).astype(np.int8)
    found = (qm.asarray(a).astype(qm.int32) + 32600) @ qm.asarray(b).astype(qm.int32)
    assert_matches(found, (a.astype(np.int32) + 32600) @ b.astype(np.int32))


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[:, 4:68],
        lambda a: a[:, 1:65],
        lambda a: a[:, :64][:, ::-1],
        lambda a: a[:64, :].T,
        lambda a: a[:, :64] ^ a[:, 3:4],
        lambda a: a[:, :64] ^ a[0, 8:72],
    ],
)
def test_views_of_bytes(view):
    a, b = every_value(np.uint8, 71, 72), every_value(np.int8, 80, 64)
    expected = view(a).astype(np.int32) @ b.T
    check_both_ways(lambda a, b: widened_product(view(a), b.T), a, b, expected)


def test_a_factor_may_be_read_again_as_bytes():
    a, b = every_value(np.uint8, 61, 68), every_value(np.int8, 68, 68)
    expected = a.astype(np.int32) @ b + a
    check_both_ways(lambda a, b: widened_product(a, b) + a.astype(qm.int32), a, b, expected)


@pytest.mark.parametrize(("channels", "stride", "groups"), [(3, 2, 1), (20, 1, 1), (14, 1, 2)])
def test_two_convolutions_of_bytes_are_exact(channels, stride, groups):
    x = every_value(np.uint8, 2, channels, 13, 17)
    first = every_value(np.int8, 40, channels // groups, 3, 3)
    second = every_value(np.int8, 70, 40, 3, 3)

    def network(conv2d, wide, x, first, second):
        hidden = conv2d(x.astype(wide), first.astype(wide), None, stride, 1, 1, groups)
        hidden = (hidden.astype(np.int32) >> 9).astype(np.uint8)
        return conv2d(hidden.astype(wide), second.astype(wide), padding=1).astype(np.int32)

    expected = network(reference.conv2d, np.float64, x, first, second)
    tensor = qm.asarray(first)
    check_both_ways(lambda x, w: network(qm.nn.conv2d, np.int32, x, tensor, w), x, second, expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_bfloat16_products_are_summed_in_float32(shape):
    a, b = (normal(*sizes).astype(ml_dtypes.bfloat16) for sizes in (shape[:-1], shape[-2:]))
    expected = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32)
    check_both_ways(
        lambda a, b: a.astype(qm.float32) @ b.astype(qm.float32), a, b, expected, tolerance=2e-6
    )


def test_an_infinity_reaches_only_its_own_row_and_column():
    a, b = (normal(*sizes).astype(ml_dtypes.bfloat16) for sizes in [(67, 33), (33, 83)])
    a[5, 32], b[32, 82] = np.inf, np.nan
    found = (qm.asarray(a) @ qm.asarray(b)).astype(qm.float32).numpy()
    rows, columns = np.indices(found.shape)
    np.testing.assert_array_equal(np.isfinite(found), (rows != 5) & (columns != 82))


def test_words_with_a_symbolic_number_of_rows():
    b = every_value(np.int8, 44, 70)
    weight = qm.asarray(b)
    product = qm.jit(lambda a: widened_product(a, weight), shapes=[(qm.Dim("n", 1, 99), 44)])
    for rows in (1, 7, 98):
        a = every_value(np.uint8, rows, 44)
        assert_matches(product(qm.asarray(a)), a.astype(np.int32) @ b)


def test_bytes_are_exact_without_vnni():
    script = (
        "import test_narrow_products as t; t.test_two_convolutions_of_bytes_are_exact(20, 1, 1); "
        "t.test_products_of_bytes_are_exact(t.SHAPES[0], t.BYTES[0])"
    )
    run = run_python("-c", script, QUOREM_CPU="sse2" if platform.machine() == "x86_64" else "")
    assert (run.returncode, run.stderr) == (0, "")
