"""The GPU's quantised products, which stage their blocks in shared memory."""

import re

import numpy as np
import pytest
from block_cases import assert_product, decode, quantised, rounded
from support import normal, run_python

import quorem as qm

pytestmark = [
    pytest.mark.usefixtures("device"),
    pytest.mark.parametrize("device", ["vulkan"], indirect=True),
]


def test_many_tokens_steps_views_and_experts():
    w, weights = quantised("Q4_0", 37, 43 * 32)
    x, values = quantised("Q8_0", 19, 43 * 32)
    experts, matrices = quantised("Q5_1", 5, 21, 64)
    xs, each = quantised("Q8_0", 3, 1, 64)
    ids, floats = np.array([4, 0, 4]), normal(17, 43 * 32)
    cases = {
        "many tokens": (x @ w.T, values, weights),
        "one token": (x[3:4] @ w[30:2:-3].T, values[3:4], weights[30:2:-3]),
        "some blocks": (x[:2, 96:] @ w[:, 32:-64].T, values[:2, 96:], weights[:, 32:-64]),
        "floats": (qm.asarray(floats) @ w.T, floats, weights),
        "experts": (xs @ experts[qm.asarray(ids)].mT, each, matrices[ids]),
    }
    for label, (product, left, right) in cases.items():
        assert qm.plan(product).kernels[-1].name.startswith("block_product"), label
        assert_product(product, left, right, label)


def test_any_number_of_tokens():
    w, weights = quantised("Q8_0", 9, 128)
    function = qm.jit(lambda x: qm.quantize(x, "Q8_0") @ w.T, shapes=[(qm.Dim("n", 0, 300), 128)])
    assert function(qm.asarray(normal(0, 128))).shape == (0, 9)
    for count in 1, 17:
        assert_product(
            function(qm.asarray(normal(count, 128))), rounded(normal(count, 128)), weights
        )


@pytest.mark.parametrize("format", ["Q4_0", "Q4_K", "Q6_K", "MXFP4"])
def test_blocks_are_loaded_16_bytes_at_a_time(format):
    (kernel,) = qm.plan(quantised("Q8_0", 1, 512)[0] @ quantised(format, 16, 512)[0].T).kernels
    widths = re.findall(r"OpLoad %(\w+) %\w+ Aligned", kernel.source)
    assert set(widths) == {"v4uint", "v2uint"}
    assert widths.count("v2uint") == 3, "the buffers' addresses"


def test_the_staging_is_proven_in_bounds():
    code = """
from block_cases import qm, quantised
x, w = quantised("Q8_0", 3, 160)[0], quantised("Q4_0", 7, 160)[0]
print(qm.plan(x @ w.T, device="vulkan").kernels)"""
    run = run_python("-c", code, QUOREM_VERIFY="1")
    assert (run.stdout, run.stderr) == ("[Kernel(block_product_0)]\n", "")


def test_a_large_codebook_is_read_from_device_memory():
    blocks = np.random.default_rng(0).integers(0, 256, (37, 3, 74), np.uint8)
    blocks[..., :2] = normal(37, 3, 1, dtype=np.float16).view(np.uint8)
    w, weights = qm.from_blocks(blocks.reshape(37, -1), "IQ2_XS"), decode(blocks, "IQ2_XS")
    x, values = quantised("Q8_0", 2, 768)
    np.testing.assert_array_equal(w.numpy(), weights.reshape(37, -1))
    assert_product(x @ w.T, values, weights.reshape(37, -1))
