"""Products with quantised weights: their values, their memory and their kernels."""

import re
from pathlib import Path

import numpy as np
import pytest
from block_cases import (
    FORMATS,
    assert_product,
    check_products,
    decode,
    quantised,
    random_blocks,
    rounded,
    sizes,
)
from support import Counters, assert_matches, normal, run_python

import quorem as qm


def kinds(*tensors):
    return [kernel.name.rsplit("_", 1)[0] for kernel in qm.plan(*tensors).kernels]


def test_products_of_each_format_are_exact():
    check_products(FORMATS, float_formats=["Q4_1", "Q5_0", "Q8_0", "Q6_K", "IQ4_NL", "NVFP4"])


@pytest.mark.parametrize("device", ["vulkan"], indirect=True)
def test_products_on_the_gpu(device):
    check_products(
        ["Q5_0", "Q8_0", "Q4_K", "Q6_K", "IQ4_NL", "MXFP4", "IQ2_XS"], float_formats=["Q5_0"]
    )


def test_products_on_a_gpu_with_no_dot_instruction():
    settings = {"QUOREM_DEVICE": "vulkan", "MESA_VK_VERSION_OVERRIDE": "1.2"}
    run = run_python("-m", "block_cases", "Q8_0", **settings)
    assert run.stdout == "5 products match\n", run.stderr


def test_grids_and_codebooks_are_looked_up_alike_by_machine_code_and_c():
    run = run_python("-m", "block_cases", "IQ1_S", QUOREM_CROSS_CHECK="1")
    assert run.stdout == "5 products match\n", run.stderr


def test_loads_that_begin_in_the_block_before_are_proven_in_bounds():
    run = run_python("-m", "block_cases", "Q4_0", QUOREM_VERIFY="1")
    assert run.stdout == "5 products match\n", run.stderr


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


@pytest.mark.parametrize("device", ["cpu", "vulkan"], indirect=True)
def test_one_token_with_views_batches_and_epilogues(device):
    # Runs of 64 rows would be a multiple of a page apart, so they are longer and the last is short.
    w, weights = quantised("Q4_1", 1024, 512)
    stack, matrices = quantised("Q8_0", 3, 35, 64)
    x, values = quantised("Q8_0", 1, 512)
    xs, each = quantised("Q8_0", 3, 1, 64)
    cases = {
        "long runs": (x @ w.T, values, weights),
        "some rows": (x @ w[900:2:-7].T, values, weights[900:2:-7]),
        "batches": (xs @ stack.mT, each, matrices),
    }
    turned = qm.maximum(xs @ stack.mT + stack[:, None, :, 5], 0)[:, 0].T
    products = [turned, *(product for product, _, _ in cases.values())]
    assert all("block_product" in kinds(product) for product in products)
    qm.realize(*products)
    for label, (product, left, right) in cases.items():
        assert_product(product, left, right, label)
    expected = np.maximum((each @ matrices.mT)[:, 0] + matrices[:, :, 5], 0).T
    assert_matches(turned, expected, tolerance=1e-6)


@pytest.mark.parametrize(("format", "rows", "tokens"), [("Q4_K", 275, 23), ("Q5_0", 19, 1100)])
def test_vectors_that_pick_matrices_are_grouped_by_matrix(format, rows, tokens):
    depth = 2 * sizes(format)[0]
    stack, matrices = quantised(format, 5, rows, depth)
    x, values = quantised("Q8_0", tokens, 2, 1, depth)
    # One matrix is never picked, and a token may pick one twice.
    ids = np.random.default_rng(0).choice([0, 1, -2, 4], (tokens, 2))
    picked = stack[qm.asarray(ids)].mT
    for label, product, left in (
        ("a vector for each pick", x @ picked, values),
        ("a vector for both", x[:, :1] @ picked, values[:, :1]),
        ("floats", qm.asarray(values) @ picked, values),
        ("an epilogue", -(-(x @ picked).transpose(3, 2, 1, 0)).contiguous().transpose(), values),
    ):
        assert "block_product" in kinds(product)
        assert_product(product, left, matrices[ids], label)
    t = qm.Dim("t", 1, 2000)
    function = qm.jit(lambda x, ids: x @ stack[ids].mT, shapes=[(t, -1, -1, -1), (t, -1)])
    with qm.symbolic.verify():
        for count in 1, tokens:
            found = function(qm.asarray(values[:count]), qm.asarray(ids[:count]))
            assert_product(found, values[:count], matrices[ids[:count]])


def test_matrices_that_a_top_k_picks_are_read_once_beside_an_update_in_place():
    stack, matrices = quantised("Q4_0", 5, 32, 32)

    def layers(state, x):
        for _ in range(2):
            x = (stack[qm.topk(x[:5], 2).indices] @ x).sum(0)
        return x

    def update(state, x):
        state[...] = layers(state, x)
        return state

    def launches(function):
        counters = Counters()
        function(state, qm.asarray(x)).realize()
        return counters.kernel_launches

    state, x = qm.asarray(normal(32), copy=True), normal(32)
    assert launches(qm.jit(update, donate_argnums=0)) == launches(qm.jit(layers))
    for _ in range(2):
        x = (matrices[np.argsort(-x[:5])[:2]].astype(float) @ x).sum(0)
    assert_matches(state, x.astype(np.float32), tolerance=1e-5)
    with pytest.raises(IndexError):
        stack[qm.topk(qm.arange(6), 2).indices].realize()


def test_a_product_of_no_terms_is_zero():
    w = qm.from_blocks(np.zeros((40, 0), np.uint8), "Q4_0")
    for tokens in 1, 3:
        assert_matches(qm.zeros((tokens, 0)) @ w.T, np.zeros((tokens, 40), np.float32))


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


def test_the_manual_runs():
    page = Path(__file__).parents[3] / "docs" / "models.md"
    (example,) = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    exec(example, {})


def check_layers():
    scales = [0.25 if layer != 5 else 0.125 for layer in range(12)]

    def model(x, weights, xp):
        for w, scale in zip(weights, scales, strict=True):
            x = xp.tanh(x @ w.T * scale / 256) + x
        return x

    x = normal(3, 32)
    blocks = random_blocks("Q8_0", 12, 32, 32)
    found = qm.jit(lambda x: model(x, [qm.from_blocks(b, "Q8_0") for b in blocks], qm))
    assert_matches(found(qm.asarray(x)), model(x, decode(blocks, "Q8_0"), np), tolerance=1e-5)


def test_layers_that_are_alike_are_compiled_once(tmp_path):
    compiler, sources = tmp_path / "compiler", tmp_path / "sources"
    compiler.write_text(
        f'#!/bin/sh\nfor a; do case $a in *.c) cat "$a" >> "{sources}";; esac; done\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    code = f"import runpy; runpy.run_path({__file__!r})['check_layers']()"
    run = run_python("-c", code, QUOREM_CC=str(compiler), QUOREM_CACHE_DIR=str(tmp_path))
    assert run.returncode == 0, run.stderr
    # The first layer reads an argument, which is flat, and the sixth has another scale.
    assert sources.read_text().count("void block_product_") == 3
