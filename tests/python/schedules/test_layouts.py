"""Channels-last temporaries, packed weights and Winograd's method."""

import platform
from pathlib import Path

import layout_cases
import numpy as np
import pytest
from layout_cases import plain_nn, weights_of
from support import assert_matches, normal, run_python

import quorem as qm
from quorem import symbolic


@pytest.mark.parametrize("name", layout_cases.CASES)
def test_networks_match_float64(name):
    layout_cases.check(name)


@pytest.mark.parametrize("name", ["odd", "dense"])
def test_networks_of_other_dtypes(name):
    layout_cases.check(name, np.float64, tolerance=1e-14)
    layout_cases.check(name, np.float16, tolerance=3e-3)


def test_networks_match_with_other_vectors_and_threads():
    is_there = platform.machine() == "x86_64" and "sse2" in Path("/proc/cpuinfo").read_text()
    script = "import layout_cases as c; [c.check(name) for name in ('odd', 'heads')]"
    run = run_python("-c", script, QUOREM_CPU="sse2" if is_there else "", QUOREM_THREADS="5")
    assert (run.returncode, run.stderr) == (0, "")


def convolve(x, weight):
    tensor = qm.asarray(weight)
    return qm.jit(lambda x: qm.nn.conv2d(x, tensor, padding=1))(qm.asarray(x)).numpy()


def test_winograd_is_as_accurate_as_a_direct_sum():
    x, (weight,) = normal(1, 96, 22, 25), weights_of((80, 96, 3, 3))
    expected = plain_nn.conv2d(x.astype(np.float64), weight.astype(np.float64), padding=1)
    # A fourth row and column of zeros keep the filter from Winograd's method.
    wide = qm.asarray(np.pad(weight, [(0, 0), (0, 0), (0, 1), (0, 1)]))
    direct = qm.nn.conv2d(qm.asarray(np.pad(x, [(0, 0), (0, 0), (1, 2), (1, 2)])), wide).numpy()
    found = convolve(x, weight)
    assert (found != direct).any()
    assert np.std(found - expected) <= 1.5 * np.std(direct - expected)


@pytest.mark.parametrize(("row", "column"), [(0, 0), (7, 10), (8, 11), (20, 3), (13, 23)])
def test_a_nan_reaches_only_the_windows_that_read_it(row, column):
    x, (weight,) = normal(1, 64, 21, 24), weights_of((64, 64, 3, 3))
    x[0, 37, row, column] = np.nan
    expected = plain_nn.conv2d(x, weight, padding=1)
    assert 4 * 64 <= np.isnan(expected).sum() <= 9 * 64
    assert_matches(convolve(x, weight), expected.astype(np.float32), tolerance=2e-6)


def test_whole_numbers_stay_exact():
    rng = np.random.default_rng(0)
    x, weight = (rng.integers(-9, 10, s).astype("f") for s in [(1, 64, 17, 18), (64, 64, 3, 3)])
    assert_matches(convolve(x, weight), plain_nn.conv2d(x, weight, padding=1).astype("f"))


def test_the_stages_of_an_odd_image_are_proven_in_bounds():
    with symbolic.verify() as report:
        convolve(normal(1, 40, 7, 9), *weights_of((43, 40, 3, 3)))
    assert report.proven > 0
    assert report.unchecked == []


def test_an_activation_stays_in_the_kernel_of_its_convolution():
    x, first, depthwise, last = map(
        qm.asarray, weights_of((1, 3, 40, 40), (32, 3, 3, 3), (32, 1, 3, 3), (16, 32, 1, 1))
    )
    x = qm.nn.conv2d(qm.nn.relu6(qm.nn.conv2d(x, first)), depthwise, padding=1, groups=32)
    names = [
        kernel.name.split("_")[0] for kernel in qm.plan(qm.nn.conv2d(qm.nn.relu(x), last)).kernels
    ]
    # Each layer's weights are packed by a map.
    assert names == ["map", "contraction", "map", "row", "map", "contraction"]


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (1, 2)])
def test_gradients_between_convolutions(taps, stride):
    """The loss is linear in each operand, so a gradient predicts any change exactly."""
    shapes = (3, 7, 21, 18), (44, 7, 3, 3), (51, 44, taps, taps), (19, 51, 3, 3)
    operands = weights_of(*shapes)

    def network(nn, x, first, second, third):
        x = nn.conv2d(nn.conv2d(x, first, padding=1), second, stride=stride, padding=taps // 2)
        return nn.conv2d(x, third)

    cotangent = normal(*network(plain_nn, *operands).shape)
    loss = lambda *given: (network(qm.nn, *given) * qm.asarray(cotangent)).sum()  # noqa: E731
    gradients = qm.jit(qm.grad(loss, argnums=(0, 1, 2, 3)))(*map(qm.asarray, operands))
    for k, gradient in enumerate(gradients):
        change = normal(*shapes[k], dtype=np.float64, seed=9)
        changed = [change if j == k else x.astype(np.float64) for j, x in enumerate(operands)]
        expected = (network(plain_nn, *changed) * cotangent).sum()
        error = abs((gradient.numpy() * change).sum() - expected)
        assert error <= 1e-5 * np.linalg.norm(gradient.numpy())


def test_the_gradients_of_a_deep_network_of_dense_layers():
    x, *weights = weights_of((211, 133), *[(157, 133), (133, 157)] * 4)

    def loss(weights, x):
        for weight in weights:
            x = qm.tanh(x @ weight.T)
        return (x * x).sum() / 2

    found = qm.jit(qm.grad(loss))(list(map(qm.asarray, weights)), qm.asarray(x))
    layers = [x.astype(np.float64)]
    for weight in weights:
        layers.append(np.tanh(layers[-1] @ weight.T))
    slope = layers[-1]
    for k in reversed(range(len(weights))):
        slope = slope * (1 - layers[k + 1] ** 2)
        assert_matches(found[k], (slope.T @ layers[k]).astype(np.float32), tolerance=1e-5)
        slope = slope @ weights[k]
