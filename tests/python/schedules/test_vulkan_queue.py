"""Runs on Vulkan are asynchronous, and errors, lifetimes, threads and Ctrl-C stay right."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_matches, numbered, run_python
from vulkan_arithmetic import on_vulkan

import quorem as qm


@qm.jit
def slowly_unchanged(x):
    """Enough work that the device is still at it when the call returns."""
    return x @ qm.eye(x.shape[1], device="vulkan").contiguous()


def test_a_donated_value_is_updated_in_order_and_its_earlier_values_stay():
    step = qm.jit(lambda x, n: x * 3 % 1009 + n, donate_argnums=0)
    x, expected = on_vulkan(np.arange(101, dtype=np.int32)), np.arange(101, dtype=np.int32)
    kept = []
    for n in range(300):
        x, expected = step(x, on_vulkan(np.int32(n))), expected * 3 % 1009 + n
        if n % 50 == 0:
            kept.append(((x + 0).realize(), expected))
    for found, values in [(x, expected), *kept]:
        assert_matches(found, values)


def test_a_loop_longer_than_the_queue():
    total = qm.fori_loop(0, 1500, lambda i, x: x[::-1] + 1, on_vulkan(numbered(70, 3)))
    assert_matches(total, numbered(70, 3) + 1500)


def test_a_bad_index_is_raised_by_its_own_call_and_checked_first():
    function = qm.jit(lambda table, ids: slowly_unchanged(table[ids]))
    table = on_vulkan(numbered(5, 64))
    with pytest.raises(IndexError, match="7"):
        function(table, on_vulkan(np.array([0, 7] * 8)))
    assert_matches(function(table, on_vulkan(np.array([4, 1] * 8))), numbered(5, 64)[[4, 1] * 8])
    first, *_, last = qm.plan(
        table[on_vulkan(np.arange(16) % 5)].T @ on_vulkan(numbered(16, 64))
    ).kernels
    assert (first.name, last.name.split("_")[0]) == ("row_0", "contraction")


def test_threads_share_the_queue():
    def work(number):
        x = numbered(40, 64) + number
        y = on_vulkan(x)
        for _ in range(20):
            y = slowly_unchanged(y)
            assert y[0, 0].item() == x[0, 0]
        return np.array_equal(y.numpy(), x)

    with ThreadPoolExecutor(12) as pool:
        assert all(pool.map(work, range(12)))


def test_ctrl_c_ends_a_wait_during_which_other_threads_run():
    x = numbered(256, 256)
    slowly_unchanged(on_vulkan(x)).numpy()
    y, start = on_vulkan(x), time.monotonic()

    def run_for_ever():
        nonlocal y
        while time.monotonic() < start + 60:
            y = slowly_unchanged(y)
            y.numpy()

    main = threading.main_thread().ident
    threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        run_for_ever()
    qm.Device("vulkan").synchronize()
    assert_matches(y, x)


def test_a_process_may_end_or_fork_with_work_in_flight():
    code = """
import os, sys, numpy as np, quorem as qm
x = qm.asarray(np.eye(300, dtype=np.float32), device="vulkan")
y = qm.exp(x @ x).realize()
if os.fork() == 0:
    try:
        y.numpy()
    except qm.DeviceError as error:
        print("fork" in str(error), flush=True)
    del x, y
    os._exit(0)
os.wait()
qm.sin(y @ y).realize()"""
    run = run_python("-W", "ignore", "-c", code)
    assert (run.returncode, run.stdout, run.stderr) == (0, "True\n", "")
