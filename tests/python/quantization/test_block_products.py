"""Products with quantised weights: their values, their memory and their kernels."""

import platform
import shutil

import numpy as np
import pytest
from block_cases import FORMATS, assert_product, check_products, quantised, rounded
from support import Counters, assert_matches, normal, run_python

import quorem as qm


def kinds(*tensors):
    return [kernel.name.rsplit("_", 1)[0] for kernel in qm.plan(*tensors).kernels]


def test_products_of_each_format_are_exact():
    check_products(FORMATS)


@pytest.mark.parametrize("device", ["vulkan"], indirect=True)
def test_products_on_the_gpu(device):
    check_products(["Q4_K"])


def test_products_on_the_oldest_target_with_another_compiler():
    target = "sse2" if platform.machine() == "x86_64" else ""
    settings = {"QUOREM_CPU": target, "QUOREM_CC": shutil.which("clang"), "QUOREM_VERIFY": "1"}
    run = run_python("-m", "block_cases", "Q5_1", "Q8_0", **settings)
    assert run.stdout == "12 products match\n", run.stderr


def test_views_batches_and_epilogues_keep_the_fast_kernel():
    w, weights = quantised("Q5_0", 96, 64)
    x, values = quantised("Q8_0", 2, 131, 64)
    stack, matrices = quantised("Q4_1", 2, 17, 64)
    floats, bias = normal(64), normal(96)
    cases = {
        "many tokens": (x @ w.T, values, weights),
        "some rows": (x[1] @ w[90:2:-3].T, values[1], weights[90:2:-3]),
        "some blocks": (x[0, :2, 32:] @ w[:, :32].T, values[0, :2, 32:], weights[:, :32]),
        "batches": (x @ stack.mT, values, matrices),
        "weights first": (w @ x[0, :20].T, weights, values[0, :20]),
        "a vector": ((w @ qm.asarray(floats))[None], floats[None], weights),
    }
    heads = qm.maximum(x @ w.T + qm.asarray(bias), 0).reshape(2, 131, 3, 32).transpose(1, 2)
    products = [heads, *(product for product, _, _ in cases.values())]
    assert [kinds(product) for product in products] == [["activations", "block_product"]] * 7
    qm.realize(*products)
    for label, (product, left, right) in cases.items():
        assert_product(product, left, right, label)
    expected = np.maximum(values @ weights.T + bias, 0).reshape(2, 131, 3, 32).swapaxes(1, 2)
    assert_matches(heads, expected, tolerance=1e-6)


def test_other_products_are_right_too():
    w, weights = quantised("Q4_0", 33, 64)
    other, values = quantised("Q4_1", 19, 64)
    floats = normal(4, 33)
    cases = {
        "across blocks": (qm.asarray(floats) @ w, floats, weights.T),
        "part of a block": (qm.asarray(floats) @ w[:, 3:36].T, floats, weights[:, 3:36]),
        "no bytes": (other @ w.T, values, weights),
        "few rows": (w[:1] @ w[1:3].T, weights[:1], weights[1:3]),
    }
    qm.realize(*(product for product, _, _ in cases.values()))
    for label, (product, left, right) in cases.items():
        assert_product(product, left, right, label)


def test_a_symbolic_number_of_tokens_compiles_once():
    w, weights = quantised("Q4_0", 40, 64)
    function = qm.jit(lambda x: qm.quantize(x, "Q8_0") @ w.T, shapes=[(qm.Dim("n", 0, 300), 64)])
    assert function(qm.asarray(normal(0, 64))).shape == (0, 40)
    counters = Counters()
    results = {count: function(qm.asarray(normal(count, 64))) for count in (1, 129, 300)}
    assert counters.compilations == 0
    for count, result in results.items():
        assert_product(result, rounded(normal(count, 64)), weights)


@pytest.mark.parametrize("device", ["cpu", "vulkan"], indirect=True)
def test_weights_are_never_expanded(device):
    w, _ = quantised("Q4_K", 2048, 512)
    x = qm.asarray(normal(16, 512))
    for result in x @ w.T, qm.quantize(x, "Q8_0") @ w.T, (x @ w.T) @ w, w[qm.arange(64) * 3]:
        assert qm.plan(result).temporary_bytes <= w.size


def test_layers_that_are_alike_are_compiled_once(tmp_path):
    layers = [quantised("Q8_0", 32, 32) for _ in range(12)]
    scales = [0.25 if layer != 5 else 0.125 for layer in range(12)]

    def model(x, weights, xp):
        for w, scale in zip(weights, scales, strict=True):
            x = xp.tanh(x @ w.T * scale / 256) + x
        return x

    x = normal(3, 32)
    found = qm.jit(lambda x: model(x, [w for w, _ in layers], qm))(qm.asarray(x))
    assert_matches(found, model(x, [values for _, values in layers], np), tolerance=1e-5)
