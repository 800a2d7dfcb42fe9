"""What a backward pass stores and launches. Planning compiles nothing."""

import numpy as np
import pytest
from support import Counters, assert_matches, normal

import quorem as qm
from quorem import _core, nn


def tensors(*shapes):
    return [
        qm.asarray(normal(*shape, seed=seed), device="cpu") for seed, shape in enumerate(shapes)
    ]


def kinds(*results):
    return [kernel.name.rsplit("_", 1)[0] for kernel in qm.plan(*results).kernels]


def pulled_back(function, *arguments):
    result, pullback = qm.vjp(function, *arguments)
    return pullback(*tensors(result.shape))


@pytest.mark.parametrize("options", [{"padding": 1}, {"dilation": 2}, {"padding": 2, "groups": 2}])
def test_the_gradients_of_a_convolution_are_contractions(options):
    x, w = tensors((2, 14, 9, 11), (18, 14 // options.get("groups", 1), 3, 3))
    by_x, by_w = pulled_back(lambda x, w: nn.conv2d(x, w, **options), x, w)
    assert kinds(by_x) == kinds(by_w) == ["contraction"]
    assert qm.plan(by_x, by_w).temporary_bytes == 0


def test_the_input_gradient_of_a_convolution_is_a_flipped_one():
    x, w, cotangent = tensors((2, 14, 9, 11), (18, 14, 3, 2), (2, 18, 9, 10))
    (found,) = qm.vjp(lambda x: nn.conv2d(x, w, padding=(1, 0)), x)[1](cotangent)
    padded = np.pad(np.asarray(cotangent), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), (2, 3))
    expected = np.einsum("bfhwij,fcij->bchw", windows, np.asarray(w)[..., ::-1, ::-1])
    assert_matches(found, expected, tolerance=1e-5)


def test_the_gradients_of_rows_are_joined_and_not_padded():
    (by_x,) = pulled_back(lambda x: sum(row * row for row in x), *tensors((40, 7)))
    program = _core._program(by_x)
    assert (program.count("concat"), program.count("pad")) == (1, 0)


def test_a_weight_gradient_is_stored_in_the_order_of_its_readers():
    x, w = tensors((40, 24), (56, 24))
    _, by_w = pulled_back(nn.linear, x, w)
    kernels = qm.plan(by_w * by_w, by_w + w).kernels
    assert [kernel.name for kernel in kernels] == ["contraction_0", "map_1", "map_2"]
    assert not any("shuffle" in kernel.source for kernel in kernels[1:])


def test_a_deep_network_keeps_two_activations_a_layer():
    layers, rows, width = 6, 8192, 320

    def loss(weights, x):
        for weight in weights:
            x = nn.gelu(x @ weight, approximate="tanh")
            x = x - x.mean(1, keepdims=True)
        return x.sum()

    x = qm.asarray(np.zeros((rows, width), np.float32), device="cpu")
    gradients = qm.grad(loss)(tensors(*[(width, width)] * layers), x)
    assert qm.plan(*gradients).temporary_bytes // x.nbytes <= 2 * layers + 2


def test_two_values_that_feed_each_other_are_not_stored_at_each_turn():
    position, speed = tensors((1000,), (1000,))
    for _ in range(30):
        position = position + speed * 0.5
        speed = speed - position * 0.25
    assert kinds(position, speed) == ["map", "map"]


def test_a_trace_computes_once_what_equal_numbers_make():
    x, w = tensors((3, 5), (5, 2))
    twice = qm.jit(lambda x, w: ((x * 0.3) @ w, (x * 0.3) @ w, (x * 0.7) @ w))
    counters = Counters()
    found = twice(x, w)
    assert counters.kernel_launches == 2
    for result, scale in zip(found, (0.3, 0.3, 0.7), strict=True):
        assert_matches(result, np.asarray(x) * np.float32(scale) @ np.asarray(w), tolerance=1e-6)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("nn.scaled_dot_product_attention(*x, is_causal=True)", [(2, 37, 17)] * 3),
        ("nn.conv2d(*x, stride=2, padding=1)", [(2, 5, 13, 17), (7, 5, 3, 3)]),
    ],
)
def test_gradients_that_are_large_enough_for_register_tiles(text, shapes):
    found = pulled_back(lambda *x: eval(text, {"nn": nn, "x": x}), *tensors(*shapes))
    expected = [_core._interpret(gradient) for gradient in found]
    assert "contraction" in kinds(*found)
    qm.realize(*found)
    for gradient, truth in zip(found, expected, strict=True):
        assert_matches(gradient, truth, tolerance=1e-5)


def test_a_long_chain_of_few_cells_is_one_kernel():
    split = qm.jit(qm.random.split)
    key = qm.random.key(3, device="cpu")
    counters = Counters()
    assert split(key).tolist() == qm.random.split(key).tolist()
    assert counters.kernel_launches == 1
