"""As a program, checks on Vulkan the arithmetic that a driver may leave inexact."""

import numpy as np
from support import assert_matches

import quorem as qm


def on_vulkan(x):
    return qm.asarray(x, device="vulkan")


def assert_same_bits(found, expected):
    found, bits = np.asarray(found), f"u{expected.itemsize}"
    assert found.dtype == expected.dtype
    is_nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(found), is_nan)
    np.testing.assert_array_equal(found.view(bits)[~is_nan], expected.view(bits)[~is_nan])


def operands(dtype, count):
    """Pairs of any bits, of usual sizes, of edges, and whose quotients are whole or near ties."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    anything = np.frombuffer(random.bytes(2 * count * limits.bits // 8), dtype).reshape(2, -1)
    usual = random.standard_normal((2, count)).astype(dtype)
    edges = [0, limits.smallest_subnormal, limits.tiny, 1, 1 - limits.epsneg, 3, limits.max, np.inf]
    edges = np.array([*edges, *np.negative(edges), np.nan], dtype)
    small, large = random.integers(1, 4000, (2, count)).astype(dtype)
    # An odd divisor times a midpoint, and rounded, gives a quotient as near to a tie as can be.
    divisors = random.uniform(1, 2, count).astype(dtype)
    ties = random.uniform(1, 2, count).astype(dtype).astype(np.longdouble) + limits.eps / 2
    pairs = [anything, usual, np.reshape(np.meshgrid(edges, edges), (2, -1))]
    pairs += [
        np.stack([small * large, large]),
        np.stack([(ties * divisors).astype(dtype), divisors]),
    ]
    return np.concatenate(pairs, axis=1)


def check_division_and_roots(count):
    for dtype in np.float32, np.float64:
        a, b = operands(dtype, count)
        # A device that flushes subnormals takes such a dividend for zero.
        a[abs(a) < np.finfo(dtype).tiny] *= 0
        assert_same_bits(on_vulkan(a) / on_vulkan(b), a / b)
        roots = np.concatenate([b, np.arange(4000, dtype=dtype) ** 2])
        assert_same_bits(qm.sqrt(on_vulkan(roots)), np.sqrt(roots))


def check_what_depends_on_them():
    assert qm.mean(on_vulkan(np.ones(41, np.float32))).item() == 1
    n = on_vulkan(np.arange(1, 1001, dtype=np.float32))
    assert (3 * n / n).astype(qm.int32).tolist() == [3] * 1000
    a, b = operands(np.float32, 500)[:, 500:1000]
    assert_matches(qm.remainder(on_vulkan(a * 1e6), on_vulkan(b)), a * 1e6 % b)
    assert_matches(qm.tanh(on_vulkan(a)), np.tanh(a.astype(float)).astype(np.float32), ulps=2)


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        check_division_and_roots(100_000)
        check_what_depends_on_them()
    print("all match")
