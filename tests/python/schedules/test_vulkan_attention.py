"""Attention on Vulkan is streamed through registers, forward and backward."""

import numpy as np
import pytest
from support import assert_matches, normal, run_python
from vulkan_arithmetic import on_vulkan

import quorem as qm

attend = qm.nn.scaled_dot_product_attention


def kinds(*tensors):
    return [kernel.name.split("_")[0] for kernel in qm.plan(*tensors, device="vulkan").kernels]


def weights_of(q, k, visible):
    k = np.repeat(k, q.shape[-3] // k.shape[-3], axis=-3).astype(float)
    scores = np.where(visible, q.astype(float) @ k.mT / np.sqrt(q.shape[-1]), -np.inf)
    weights = np.exp(scores - np.maximum(scores.max(axis=-1, keepdims=True), -1e300))
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)


def test_a_window_of_grouped_heads_hides_what_is_outside_it():
    q, k, v = normal(4, 37, 12), normal(2, 150, 12), normal(2, 150, 20)
    distance = np.arange(37)[:, None] + 100 - np.arange(150)
    expected = weights_of(q, k, (distance >= 0) & (distance < 30)) @ np.repeat(v, 2, axis=0)
    k[:, 70], v[:, :71], v[:, 137:] = np.nan, np.inf, np.nan
    v[:, 130, 3] = expected[:, 30:, 3] = np.inf
    options = {"is_causal": True, "enable_gqa": True, "query_offset": 100, "window": 30}
    found = attend(*map(on_vulkan, (q, k, v)), **options)
    assert (kinds(found), qm.plan(found).temporary_bytes) == (["stream"], 0)
    assert_matches(found, expected.astype(np.float32), tolerance=1e-6)


def test_a_mask_that_is_data_may_hide_whole_rows_and_chunks():
    q, k, v = 9 * normal(2, 19, 7), normal(2, 131, 7), normal(2, 131, 5)
    mask = normal(19, 131) > 0
    mask[3], mask[5, :128], mask[:, 9] = False, False, False
    expected = weights_of(q, k, mask) @ v
    v[:, 9] = np.nan
    found = attend(*map(on_vulkan, (q, k, v)), attn_mask=on_vulkan(mask))
    assert kinds(found) == ["stream"]
    assert_matches(found, expected.astype(np.float32), tolerance=3e-6)


def test_heads_that_are_split_and_merged_again():
    x = normal(45, 3, 2, 6)
    q, k, v = (on_vulkan(x)[:, part].transpose(0, 1) for part in range(3))
    found = (qm.nn.softmax(q @ k.mT / 6**0.5, -1) @ v).transpose(0, 1).reshape(45, 12)
    assert kinds(found) == ["stream"]
    q, k, v = x.transpose(1, 2, 0, 3)
    expected = (weights_of(q, k, True) @ v).swapaxes(0, 1).reshape(45, 12)
    assert_matches(found, expected.astype(np.float32), tolerance=1e-6)


def test_a_few_queries_on_many_keys_are_divided_among_workgroups():
    q, k = (qm.asarray(np.ones((2, length, 8), np.float32)) for length in (32, 5000))
    assert "stream" not in kinds(attend(q, k, k))


def test_halves_of_any_length_take_one_kernel():
    n = qm.Dim("n", 0, 300)
    function = qm.jit(lambda *x: attend(*x, is_causal=True), shapes=[(2, n, 24)] * 3)
    for length in 0, 1, 71:
        q, k, v = (normal(2, length, 24, dtype=np.float16, seed=seed) for seed in range(3))
        found = function(*map(on_vulkan, (q, k, v)))
        expected = weights_of(q, k, np.tri(length, dtype=bool)) @ v if length else v
        assert_matches(found, expected.astype(np.float16), ulps=1, tolerance=1e-6)
    (kernel,) = qm.plan(attend(*map(on_vulkan, (q, k, v)), is_causal=True)).kernels
    has_matrices = "cooperative matrices" in qm.Device("vulkan").description
    assert ("OpCooperativeMatrixMulAddKHR" in kernel.source) == has_matrices


def test_weights_that_must_be_final_take_a_second_pass():
    q, k, v = normal(1, 33, 8), normal(1, 70, 8), normal(1, 70, 3)
    found = qm.nn.softmax(on_vulkan(q) @ on_vulkan(k).mT / 8**0.5, -1) ** 2 @ on_vulkan(v)
    assert kinds(found) == ["stream"]
    assert_matches(found, (weights_of(q, k, True) ** 2 @ v).astype(np.float32), tolerance=1e-6)


def test_the_gradients_of_grouped_heads():
    q, k, v, g = normal(4, 259, 9), normal(2, 259, 9), normal(2, 259, 11), normal(4, 259, 11)
    result, pull_back = qm.vjp(
        lambda *x: attend(*x, is_causal=True, enable_gqa=True), *map(on_vulkan, (q, k, v))
    )
    found = [result, *pull_back(on_vulkan(g))]
    assert kinds(*found).count("stream") == 3
    assert "contraction" not in kinds(*found)
    p, keys, values = (
        weights_of(q, k, np.tri(259, dtype=bool)),
        *np.repeat([k], 2, 1),
        v.repeat(2, 0),
    )
    dp = g @ values.mT.astype(float)
    ds = p * (dp - np.sum(p * dp, axis=-1, keepdims=True)) / 3
    shared = [x.reshape(2, 2, 259, -1).sum(axis=1) for x in (ds.mT @ q, p.mT @ g)]
    qm.realize(*found)
    for tensor, expected in zip(found, [p @ values, ds @ keys, *shared], strict=True):
        assert_matches(tensor, expected.astype(np.float32), tolerance=2e-6)


@pytest.mark.parametrize(
    ("function", "shared"),
    [
        (lambda *x: attend(*x, is_causal=True), 1),
        (lambda *x: attend(*x, is_causal=True, enable_gqa=True), 4),
        (lambda q, k, v: qm.nn.softmax(q @ k.mT / 8, -1) @ v, 1),
    ],
)
def test_memory_is_linear_in_the_length(function, shared):
    def temporaries(length):
        heads = [4, 4 // shared, 4 // shared, 4]
        q, k, v, g = (qm.asarray(np.ones((count, length, 64), np.float32)) for count in heads)
        result, pull_back = qm.vjp(function, q, k, v)
        return qm.plan(result, *pull_back(g), device="vulkan").temporary_bytes

    for length in 1024, 4096:
        assert temporaries(length) <= 4 * (4 * length * 64 * 4), "four arrays like the queries"


def test_the_least_limits_suffice():
    code = """
import numpy as np, quorem as qm
q, k, v = np.random.default_rng(0).standard_normal((3, 2, 67, 20), np.float32)
found = qm.nn.scaled_dot_product_attention(*map(qm.asarray, (q, k, v)), scale=1)
print(qm.plan(found).kernels)
weights = np.exp(q.astype(float) @ k.mT)
print(np.allclose(found, weights / weights.sum(axis=-1, keepdims=True) @ v, atol=1e-5))"""
    run = run_python("-c", code, QUOREM_DEVICE="vulkan", QUOREM_VULKAN="validate,minimal")
    assert run.stdout == "[Kernel(stream_0)]\nTrue\n", run.stderr
