"""Attention over so many keys that they are taken in chunks, against NumPy in float64."""

import platform
import shutil

import numpy as np
import pytest
from support import Counters, assert_matches, normal, run_python

import quorem as qm

attend = qm.nn.scaled_dot_product_attention


def expected(q, k, v, visible=True, bias=0.0, empty_rows=np.nan):
    """Values that a row cannot see take no part in it, whatever they are."""
    dtype = q.dtype
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    with np.errstate(invalid="ignore"):
        scores = np.where(visible, q @ k.mT / np.sqrt(q.shape[-1]) + bias, -np.inf)
        peak = scores.max(-1, keepdims=True)
        weights = np.exp(scores - peak)
        result = weights @ np.nan_to_num(v) / weights.sum(-1, keepdims=True)
    spoilt = np.broadcast_to(visible, scores.shape).astype(float) @ np.isnan(v) > 0
    return np.where(peak == -np.inf, empty_rows, np.where(spoilt, np.nan, result)).astype(dtype)


def inputs(heads, queries, keys, features, outputs, dtype=np.float32):
    shapes = (queries, features), (keys, features), (keys, outputs)
    return [normal(*heads, *shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


def past(queries, keys, offset=0, window=np.inf):
    distance = np.arange(queries)[:, None] + offset - np.arange(keys)
    return (distance >= 0) & (distance < window)


def run(function, *arrays):
    return function(*map(qm.asarray, arrays))


def check_causal(length, features, outputs):
    """On one compiled kernel: scores that are mild, that keep rising, and that are not finite."""
    function = qm.jit(lambda q, k, v: attend(q, k, v, is_causal=True))
    q, k, v = inputs([2], length, length, features, outputs)
    visible = past(length, length)
    assert_matches(run(function, q, k, v), expected(q, k, v, visible), tolerance=2e-6)

    q[..., 0], k[..., 0] = np.sqrt(features), np.linspace([-90, 90], [90, -90], length).T
    assert_matches(run(function, q, k, v), expected(q, k, v, visible), tolerance=1e-4)

    k[0, :300, 0], k[0, -3, 0], q[0, 401, 1] = -np.inf, np.inf, np.nan
    k[1, -40, 2], v[1, -70, 3] = np.nan, np.nan
    wanted = expected(q, k, v, visible)
    assert np.isnan(wanted[0, :300]).all()
    assert np.isfinite(wanted[0, 300:401]).all()
    assert_matches(run(function, q, k, v), wanted, tolerance=1e-4)


@pytest.mark.parametrize(("length", "features", "outputs"), [(769, 64, 64), (1009, 17, 83)])
def test_causal(length, features, outputs):
    check_causal(length, features, outputs)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an instruction set")
def test_causal_without_fused_multiply_adds():
    run = run_python(__file__, QUOREM_CPU="sse2", QUOREM_CC=shutil.which("clang") or "")
    assert run.stdout == "matches\n", run.stderr


def test_a_mask_hides_whole_chunks_and_whole_rows():
    q, k, v = inputs([], 131, 1201, 24, 64)
    visible = normal(131, 1201) > -0.5
    visible[3], visible[5, :1200], visible[64:, 100:900] = False, False, False
    visible[5, 1200] = True
    found = attend(*map(qm.asarray, (q, k, v, visible)))
    assert_matches(found, expected(q, k, v, visible, empty_rows=0), tolerance=2e-6)


def test_the_lowest_float_is_a_score_like_any_other():
    q, k, v = inputs([], 70, 900, 8, 64)
    bias = np.zeros((70, 900), np.float32)
    bias[0], bias[1, :500], bias[2, 1:] = (np.finfo(np.float32).min,) * 3
    bias[3], bias[4, :700], bias[4, 700:], bias[5, -1] = -np.inf, -np.inf, -200, 3e38
    found = attend(*map(qm.asarray, (q, k, v, bias)))
    assert_matches(found, expected(q, k, v, bias=bias, empty_rows=0), tolerance=1e-5)


@pytest.mark.parametrize(
    ("dtype", "tolerance", "offset"), [(np.float64, 1e-14, 1100), (np.float16, 1e-3, -9)]
)
def test_a_window_at_an_offset(dtype, tolerance, offset):
    q, k, v = inputs([3], 150, 1153, 32, 64, dtype)
    found = attend(*map(qm.asarray, (q, k, v)), is_causal=True, query_offset=offset, window=101)
    wanted = expected(q, k, v, past(150, 1153, offset, 101), empty_rows=0)
    assert_matches(found, wanted, tolerance=tolerance)


def test_grouped_queries_stay_in_one_kernel():
    q, (_, k, v) = normal(2, 6, 77, 16), inputs([2, 2], 1, 811, 16, 64)
    found = attend(*map(qm.asarray, (q, k, v)), is_causal=True, query_offset=734, enable_gqa=True)
    plan = qm.plan(found)
    assert (len(plan.kernels), plan.temporary_bytes) == (1, 0)
    wanted = expected(q, k.repeat(3, 1), v.repeat(3, 1), past(77, 811, 734))
    assert_matches(found, wanted, tolerance=2e-6)


def test_symbolic_lengths():
    t, n = qm.Dim("t", 1, 512), qm.Dim("n", 1, 4096)
    function = qm.jit(
        lambda q, k, v: attend(q, k, v, is_causal=True, query_offset=k.shape[1] - q.shape[1]),
        shapes=[(2, t, 16), (2, n, 16), (2, n, 64)],
    )
    for queries, keys in [(1, 1), (5, 3), (17, 48), (64, 97), (65, 960), (130, 4096)]:
        q, k, v = inputs([2], queries, keys, 16, 64)
        wanted = expected(q, k, v, past(queries, keys, keys - queries), empty_rows=0)
        assert_matches(run(function, q, k, v), wanted, tolerance=2e-6)


def test_very_many_keys_need_no_memory_and_lose_no_accuracy():
    q, k, v = inputs([], 128, 1_000_003, 2, 5)
    q[:64], v[:, 0] = 0, 0.1
    tensors = [qm.asarray(x).realize() for x in (q, k, v)]
    counters = Counters()
    found = attend(*tensors).numpy()
    assert counters.peak_bytes - counters._before["live_bytes"] < 1 << 23
    assert_matches(found[62:66], expected(q[62:66], k, v), tolerance=2e-6)


@pytest.mark.parametrize("threads", ["1", "2", "3"])
def test_tiles_shrink_so_that_few_queries_store_no_scores(threads):
    code = """
import quorem as qm
for queries in (97, 128, 1031):
    q, k = (qm.ones((length, 3)).contiguous() for length in (queries, 1_100_003))
    assert qm.plan(qm.nn.scaled_dot_product_attention(q, k, k)).temporary_bytes < 2 * k.nbytes
"""
    run = run_python("-c", code, QUOREM_THREADS=threads)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(("features", "outputs"), [(257, 64), (40, 263), (512, 512), (1031, 1031)])
def test_wide_heads_store_no_scores_once_those_are_large(features, outputs):
    for length in (8263, 100_003):
        q, v = (qm.ones((2, length, width)).contiguous() for width in (features, outputs))
        plan = qm.plan(attend(q, q, v, is_causal=True))
        assert plan.temporary_bytes < 1.01 * 4 * (q.size + v.size)


def test_wide_heads():
    check_causal(2111, 263, 259)


def test_wide_heads_whose_scores_are_not_stored():
    q, k, v = inputs([2], 5801, 5801, 263, 259)
    found = attend(*map(qm.asarray, (q, k, v)), is_causal=True)
    assert qm.plan(found).temporary_bytes < 1.01 * (q.nbytes + v.nbytes)
    wanted = expected(q[:, ::29], k, v, past(5801, 5801)[::29])
    assert_matches(found.numpy()[:, ::29], wanted, tolerance=2e-6)


def test_a_wide_product_keeps_its_own_kernel_unless_that_costs_much_memory():
    x, wide, back = (qm.asarray(normal(*s)) for s in [(4099, 509), (509, 4099), (4099, 509)])
    assert qm.plan(qm.nn.relu(x @ wide) @ back).temporary_bytes >= 4 * 4099**2
    x = qm.asarray(normal(20_011, 509))
    assert qm.plan(qm.nn.relu(x @ wide) @ back).temporary_bytes < 4 * 4099**2


@pytest.mark.parametrize(
    "text",
    [
        "xp.exp(s - peak) @ v",
        "xp.exp(s - peak) @ v + peak",
        "xp.exp(2 * s - peak) @ v",
        "xp.maximum(s, 0) @ v / peak",
    ],
)
def test_other_uses_of_a_row_and_its_maximum(text):
    def evaluate(xp, q, k, v):
        s = q @ k.mT
        return eval(text, {"xp": xp, "s": s, "v": v, "peak": xp.max(s, axis=-1, keepdims=True)})

    q, k, v = inputs([4], 67, 803, 8, 64)
    q[1, 7, 0] = np.nan
    found = evaluate(qm, *map(qm.asarray, (q, k, v)))
    assert_matches(found, evaluate(np, q, k, v), tolerance=1e-5)


if __name__ == "__main__":
    check_causal(811, 20, 64)
    print("matches")
