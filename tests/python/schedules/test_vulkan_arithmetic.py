"""Results on Vulkan do not depend on what its specification leaves to the driver."""

import ml_dtypes
import numpy as np
import pytest
from support import assert_matches, normal, run_python
from vulkan_arithmetic import assert_same_bits, on_vulkan

import quorem as qm


def source_of(tensor):
    return "".join(kernel.source for kernel in qm.plan(tensor).kernels)


def test_division_is_exact_where_the_driver_is_as_inexact_as_it_may_be():
    run = run_python("-m", "vulkan_arithmetic", QUOREM_VULKAN="validate,inexact")
    assert run.stdout == "all match\n", run.stderr


def test_every_float16_widens_and_narrows_by_one_instruction():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    widened = on_vulkan(halves).astype(qm.float32)
    assert "OpFConvert" in source_of(widened)
    assert_same_bits(widened, halves.astype(np.float32))
    finite = np.sort(halves[np.isfinite(halves)].astype(np.float32))
    ties = np.append((finite[1:] + finite[:-1]) / 2, np.float32([65520, np.inf, np.nan]))
    near = np.concatenate([ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
    with np.errstate(over="ignore"):
        assert_same_bits(on_vulkan(near).astype(qm.float16), near.astype(np.float16))
        there_and_back = on_vulkan(near).astype(qm.float16).astype(qm.float32)
        assert_same_bits(there_and_back, near.astype(np.float16).astype(np.float32))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_integers_round_once_to_bfloat16_without_float64(dtype, device):
    limits = np.iinfo(dtype)
    # Each tie, and its neighbours, with what each rounds to.
    cases = [
        (sign * ((odd << shift) + step), sign * ((odd + up) << shift))
        for shift in range(1, limits.bits - 8)
        for odd, even in ((257, -1), (259, 1), (511, 1))
        for step, up in ((-1, -1), (0, even), (1, 1))
        for sign in (1, -1)
    ]
    given, rounded = zip(*(c for c in cases if limits.min <= c[0] <= limits.max), strict=True)
    found = qm.asarray(np.array(given, dtype)).astype(qm.bfloat16)
    assert "Float64" not in qm.plan(found, device="vulkan").kernels[0].source
    assert_matches(found, np.array([float(x) for x in rounded]).astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("count", [65, 2081])
def test_an_embeddings_gradient_has_the_same_bits_on_every_run(count):
    ids = np.minimum(np.random.default_rng(0).geometric(0.3, count), 11)
    cotangents = normal(count, 9) * np.exp(3 * normal(count, 1))

    def gradient():
        _, pull_back = qm.vjp(lambda table: table[on_vulkan(ids)], on_vulkan(normal(13, 9)))
        return pull_back(on_vulkan(cotangents))[0]

    assert "OpAtomic" not in source_of(gradient())
    assert len({gradient().numpy().tobytes() for _ in range(5)}) == 1
    expected = np.zeros((13, 9))
    np.add.at(expected, ids, cotangents)
    assert_matches(gradient(), expected.astype(np.float32), tolerance=3e-7)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_sums_by_any_number_of_indices_into_any_number_of_elements(dtype):
    shapes = [(2, qm.Dim("m", 0, 9)), (2, qm.Dim("n", 0, 1100)), (2, qm.Dim("n", 0, 1100))]
    function = qm.jit(qm.scatter_add, shapes=shapes)
    for elements, count in (0, 0), (7, 0), (7, 33), (2, 1025):
        x, values = halves(2, elements).astype(dtype), halves(2, count, seed=1).astype(dtype)
        indices = np.random.default_rng(0).integers(-elements, max(elements, 1), (2, count))
        found = function(*map(on_vulkan, (x, indices, values)))
        np.add.at(x, (np.arange(2)[:, None], indices), values)
        assert_matches(found, x)


def halves(*shape, seed=0):
    """Products and sums of these are exact."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float16)


def has_matrices():
    return "cooperative matrices" in qm.Device("vulkan").description


@pytest.mark.parametrize(
    ("text", "left", "right"),
    [
        ("a @ b", (67, 45), (45, 131)),
        ("a.T @ b.T + 1", (48, 72), (20, 48)),
        ("a @ b", (128, 129, 9), (9, 130)),
    ],
)
def test_float16_products_take_cooperative_matrices_where_there_are_any(text, left, right):
    a, b = halves(*left), halves(*right, seed=1)
    found = eval(text, {"a": on_vulkan(a), "b": on_vulkan(b)})
    assert ("OpCooperativeMatrixMulAddKHR" in source_of(found)) == has_matrices()
    assert qm.plan(found).temporary_bytes == 0
    expected = eval(text, {"a": a.astype(np.float32), "b": b.astype(np.float32)})
    assert_matches(found, expected.astype(np.float16))


def test_a_padded_float16_convolution_takes_them_too():
    x, w = halves(2, 5, 9, 11), halves(19, 5, 3, 3, seed=1)
    found = qm.nn.conv2d(on_vulkan(x), on_vulkan(w), padding=1)
    assert ("OpCooperativeMatrixMulAddKHR" in source_of(found)) == has_matrices()
    padded = np.pad(x.astype(np.float32), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    assert_matches(found, np.einsum("bcyxij,fcij->bfyx", windows, w).astype(np.float16))


def test_float32_and_sums_of_halves_keep_their_precision():
    a = np.full((40, 300), 1 + 2.0**-10, np.float16)
    assert "Cooperative" not in source_of(on_vulkan(a.astype(np.float32)) @ on_vulkan(a).T)
    widened = on_vulkan(a[:, :8]).astype(qm.float32)
    assert_matches(widened @ widened.T, np.full((40, 40), 8 * (1 + 2.0**-10) ** 2, np.float32))
    assert_matches(on_vulkan(a) @ on_vulkan(a).T, np.full((40, 40), 300.5, np.float16))


def test_only_the_tested_factors_zeros_hide_infinities():
    a, b = np.abs(normal(40, 30)), np.abs(normal(30, 20))
    a[:, 3], b[3], a[7, 5], b[5] = 0, np.inf, np.inf, 0
    x, y = on_vulkan(a)[:, :, None], on_vulkan(b)
    for product in x * y, y * x:
        found = qm.where(x != 0, product, 0).sum(axis=1).numpy()
        assert np.isnan(found[7]).all()
        assert np.isfinite(np.delete(found, 7, axis=0)).all()
