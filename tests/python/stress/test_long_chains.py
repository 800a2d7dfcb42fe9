"""Graphs that are very deep, very wide, or that double at each step."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from caps import capped
from support import Counters, assert_matches, normal, numbered

import quorem as qm
from bench import chains

TABLE = np.random.default_rng(0).uniform(-1, 1, (50, 19)).astype(np.float32)


def lengthened(xp, x, count=1100):
    """Long enough to be planned in parts. It repeats no period, so each operation is one."""
    for k in range(count):
        x = x + 1 if (k * k // 7 + k // 3) % 5 < 2 else 1 - x if k * k % 11 < 4 else -x
    return x


@capped()
def test_a_hundred_thousand_operations_on_a_small_stack(tmp_path):
    os.environ["QUOREM_CACHE_DIR"] = tmp_path

    def work():
        dropped = chains.repeating(qm, qm.asarray(TABLE), 100_000)
        del dropped
        deepest_kernel = chains.repeating(qm, qm.asarray(TABLE), 500).realize()
        x = chains.floats(qm, qm.asarray(TABLE), 100_000)
        return repr(x), x, deepest_kernel

    threading.stack_size(128 << 10)
    counters = Counters()
    with ThreadPoolExecutor(1) as pool:
        text, x, deepest_kernel = pool.submit(work).result()
    assert text == repr(qm.asarray(x.numpy()))
    assert_matches(x, chains.floats(np, TABLE, 100_000), tolerance=1e-5)
    assert_matches(deepest_kernel, chains.repeating(np, TABLE, 500))
    assert 1 < counters.functions <= 4 * 24


@pytest.mark.parametrize("name", ["counting", "centring"])
def test_a_chain_that_repeats_stays_fused(name):
    counters = Counters()
    found = chains.CHAINS[name](qm, qm.asarray(TABLE), 3000)
    assert_matches(found, chains.CHAINS[name](np, TABLE, 3000), tolerance=1e-6)
    assert counters.kernel_launches < 500


@pytest.mark.parametrize("name", ["rows", "integers"])
def test_a_chain_takes_two_buffers_and_no_kernel_for_each_number(name, device):
    table = qm.asarray(TABLE)
    found = chains.CHAINS[name](qm, table, 1500)
    counters = Counters()
    assert_matches(found, chains.CHAINS[name](np, TABLE, 1500))
    assert counters.peak_bytes - counters._before["live_bytes"] < 100_000
    assert (counters.functions if device == "cpu" else counters.compiler_runs) < 30


def test_a_long_chain_under_jit_serves_a_dim():
    def function(xp, x):
        return lengthened(xp, x), lengthened(xp, x[1:] * 2, 1200)

    jitted = qm.jit(lambda x: function(qm, x), shapes=[(qm.Dim("n", 0, 40),)])
    for length in (0, 1, 17, 40):
        x = numbered(length)
        for found, expected in zip(jitted(x), function(np, x), strict=True):
            assert_matches(found, expected)


def test_the_gradient_of_a_long_chain():
    def function(xp, x):
        total = x
        for k in range(700):
            x = xp.sin(x) + 1e-3 if k * k % 7 < 2 else x * (1 + 1e-3 * (k % 3))
            total = total + x
        return total

    x, step = np.linspace(-1, 1, 9), 1e-6
    expected = (function(np, x + step) - function(np, x - step)) / (2 * step)
    found = qm.grad(lambda x: function(qm, x).sum())(qm.asarray(x))
    assert_matches(found, expected, tolerance=1e-6)


def test_what_comes_before_and_after_a_chain_is_still_fused():
    def function(x, chain):
        before = qm.nn.softmax(x @ x.T, -1)
        return qm.nn.softmax(chain(before), -1) @ x

    x = qm.asarray(normal(128, 8))
    whole = function(x, lambda y: lengthened(qm, y))
    assert qm.plan(whole).temporary_bytes <= 4 * 128 * 128 * 4
    assert_matches(
        whole, function(x, lambda y: qm.asarray(lengthened(np, y.numpy()))), tolerance=1e-4
    )


def test_every_kind_of_step_runs_in_parts():
    def function(xp, x, i):
        x = lengthened(xp, x)
        same = x.reshape(4, 6)
        written = x + 0
        written[1:3, ::2] = x[3:5, 1:3]
        written[i] = x[:2]
        chosen = xp.pad(x, 1)[i]
        return x, same, x.T, written, chosen, x @ x.T, xp.cumsum(x, 0), xp.concat([x, x[::-1]])

    x, i = numbered(6, 4), np.array([4, -1])
    found = function(qm, qm.asarray(x), qm.asarray(i))
    qm.realize(*found)
    for k, pair in enumerate(zip(found, function(np, x, i), strict=True)):
        assert_matches(*pair, label=str(k))
    with pytest.raises(IndexError, match="index 6"):
        lengthened(qm, qm.asarray(x)[qm.asarray([6, 0, 0, 0, 0, 0])]).realize()


def test_a_chain_of_assignments_writes_in_place_but_spares_what_is_seen(device):
    def function(x):
        seen = []
        for k in range(300):
            x[k * 7 % 1009] = x[k * 3 % 1009] + k
            if k % 100 == 50:
                seen.append(x + 0)
        return x, *seen

    x = qm.asarray(numbered(1009)).realize()
    original = qm.asarray(x)
    found = function(x)
    counters = Counters()
    qm.realize(*found)
    assert counters.kernel_launches < 2 * 300 + 20
    for pair in zip(found, function(numbered(1009)), strict=True):
        assert_matches(*pair)
    assert_matches(original, numbered(1009))


def test_a_stack_of_many_pieces_shares_a_kernel():
    def function(xp, x):
        return xp.stack([xp.sum(x * (k + 2), axis=0) for k in range(500)], axis=1)

    counters = Counters()
    assert_matches(function(qm, qm.asarray(numbered(3, 5))), function(np, numbered(3, 5)))
    assert counters.functions <= 24


@pytest.mark.parametrize(
    ("shape", "step"),
    [
        ((19, 19), "x + x.T"),
        ((5, 5, 5), "x + xp.permute_dims(x, (1, 2, 0))"),
        ((6, 6, 6), "x + xp.permute_dims(x, [(1, 0, 2), (0, 2, 1)][k % 2])"),
        ((9, 11), "x + xp.flip(x, k % 2)"),
        ((23,), "x + xp.roll(x, 1)"),
        ((23,), "x[xp.asarray(np.arange(23) * 5 % 23)] + 1"),
    ],
)
def test_kernels_stay_small_though_the_graph_doubles_or_nests(shape, step):
    def repeated(xp, count):
        x = xp.asarray(normal(*shape))
        for k in range(count):
            x = eval(step, {"xp": xp, "np": np, "x": x, "k": k})
        return x

    def longest(count):
        return max(len(kernel.source) for kernel in qm.plan(repeated(qm, count)).kernels)

    # How many steps share a kernel depends on the target, but not on how many there are.
    assert longest(320) <= 1.25 * longest(160)
    assert longest(40) <= 24 * longest(1)
    assert_matches(repeated(qm, 40), repeated(np, 40))
