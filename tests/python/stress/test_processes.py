"""Threads and forks."""

import multiprocessing
import operator
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from caps import capped, run_capped
from compilers import Compiler
from counting import numbered

import quorem as qm

#: Enough cells for the pool's workers to share.
WIDE = 2**19


@qm.jit
def weighted(x, weight):
    return (x * weight).sum(axis=0)


def weighted_total(weight):
    x = qm.asarray(numbered(3, WIDE, dtype=np.int64))
    return int(weighted(x, qm.asarray(weight)).sum())


def exact_total(weight):
    return weight * (3 * WIDE) * (3 * WIDE + 1) // 2


def in_child(check):
    """Whether `check` holds in a fork."""
    child = os.fork()
    if child == 0:
        signal.alarm(120)
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@capped(QUOREM_THREADS=2)
def test_threads_trace_differentiate_and_realise_shared_graphs_at_once(device):
    qm._core._set_default_device(device)
    sys.setswitchinterval(1e-5)
    data = numbered(3, 67) % 11
    together = threading.Barrier(4)
    slope = qm.jit(lambda given: qm.grad(lambda x: (x * x).sum())(given["x"]))
    shared = []
    for number in range(20):
        x = qm.asarray(data)
        x[0] += float(number)
        shared.append((x, x * 2.0, data + number * (np.arange(3) == 0)[:, None]))

    def work(thread):
        for x, twice, expected in shared:
            together.wait()
            np.testing.assert_array_equal(twice if thread % 2 else x + x, 2 * expected)
            np.testing.assert_array_equal(slope({"x": x}), 2 * expected)
            found = weighted(twice, qm.asarray(np.float32(thread)))
            np.testing.assert_array_equal(found, 2 * thread * expected.sum(axis=0))

    def work_or_free_the_others(thread):
        try:
            work(thread)
        except AssertionError:
            together.abort()
            raise

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work_or_free_the_others, range(4)))


def test_the_interpreter_ends_well_while_daemon_threads_compute():
    source = """
import threading, numpy as np, quorem as qm
double = qm.jit(lambda x: x * 2)
ready = threading.Barrier(3)
def work(step):
    step()
    ready.wait()
    while True:
        step()
x = qm.ones(2**18).realize()
for step in (lambda: double(x), lambda: (qm.asarray(np.ones(2**18), copy=False) * 2).realize()):
    threading.Thread(target=work, args=(step,), daemon=True).start()
ready.wait()
"""
    run_capped(source, QUOREM_THREADS=2)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@capped(QUOREM_THREADS=2)
def test_a_pool_of_processes_computes_after_first_use(method):
    assert weighted_total(1) == exact_total(1)
    pending = qm.asarray(numbered(5)) + 1
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(weighted_total, range(6)) == [exact_total(k) for k in range(6)]
        assert pool.apply(operator.neg, (pending,)).tolist() == [-2, -3, -4, -5, -6]
    assert weighted_total(2) == exact_total(2)


@capped(QUOREM_THREADS=2)
def test_a_child_is_refused_vulkan_and_keeps_the_cpu():
    on_gpu = qm.asarray(numbered(5), device="vulkan")
    pending = on_gpu * 2

    def check():
        for use in (on_gpu.numpy, pending.realize, lambda: qm.asarray([1], device="vulkan")):
            with pytest.raises(qm.DeviceError, match=r"after a fork.*spawning"):
                use()
        return weighted_total(3) == exact_total(3)

    assert in_child(check)
    assert pending.tolist() == [2, 4, 6, 8, 10]


@capped()
def test_a_child_forked_during_a_compilation_computes_and_leaves_it_alone(tmp_path):
    compiler = Compiler(tmp_path).use()
    x = qm.asarray(numbered(9))
    x[0] += 100
    expected = [101, *range(2, 10)]
    compiler.hold()
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(x.tolist)
        compiler.held()
        parents = compiler.litter()
        compiler.hold_no_more()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: sys.exit(x.tolist() != expected)
        )
        child.start()
        child.join()
        assert child.exitcode == 0
        assert compiler.litter() == parents != []
        compiler.release()
        assert found.result() == expected
    assert compiler.litter() == []


@capped(QUOREM_THREADS=2)
def test_a_child_forked_while_threads_assign_in_place_sees_whole_values():
    counters = [qm.zeros(WIDE, dtype=qm.int32).realize() for _ in range(2)]
    done = threading.Event()

    def count(x):
        x[: WIDE // 4] += 1
        x[-1] += 1
        x.realize()

    def keep_counting(x):
        while not done.is_set():
            count(x)

    def are_whole():
        arrays = [x.numpy() for x in counters]
        return all(np.all(a[: WIDE // 4] == a[0]) and a[0] - a[-1] in (0, 1) for a in arrays)

    count(counters[0])
    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_counting, x) for x in counters]
        try:
            assert all(in_child(are_whole) for _ in range(20))
        finally:
            done.set()
    assert [work.result() for work in busy] == [None, None]
    assert are_whole()
