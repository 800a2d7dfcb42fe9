"""Ctrl-C. Work that is not stopped here would run into the cap on processor time."""

import contextlib
import copy
import os
import signal
import threading

import numpy as np
import pytest
from caps import capped
from compilers import Compiler, is_running, wait_until
from counting import Counters, numbered

import quorem as qm


@contextlib.contextmanager
def interrupted(after):
    """The body gets Ctrl-C once the process has worked for so many seconds."""
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_PROF, after)
    with pytest.raises(KeyboardInterrupt):
        yield


@contextlib.contextmanager
def signalled_while_compiling(compiler, number=signal.SIGINT, compilers=1):
    """Sends the signal to the whole group, as a terminal does. Yields what the compilers began."""
    children = []

    def send():
        children.extend(compiler.held(compilers))
        os.killpg(0, number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    compiler.hold()
    sender = threading.Thread(target=send)
    sender.start()
    yield children
    sender.join()


def endless(x):
    """One kernel of thousands of tasks, which would take many minutes."""
    rows, terms = qm.arange(2**22, dtype=qm.float32), qm.arange(2**16, dtype=qm.float32)
    return qm.sin(rows[:, None] * terms + x[0]).sum(axis=1)


@capped(QUOREM_THREADS=2)
def test_compilers_are_killed_and_tensors_keep_their_values(tmp_path):
    compiler = Compiler(tmp_path).use()
    x, assigned, donated = (qm.asarray(numbered(40)) for _ in range(3))
    assigned[:5] += 100
    step = qm.jit(lambda state: state * 2, donate_argnums=0)
    sums = [x[:length].sum() for length in range(2, 32)]
    cases = [(lambda: qm.realize(sums), 2), (assigned.realize, 1), (lambda: step(donated), 1)]
    for work, compilers in cases:
        with (
            signalled_while_compiling(compiler, compilers=compilers) as children,
            pytest.raises(KeyboardInterrupt),
        ):
            work()
        wait_until(lambda: not any(map(is_running, children)))
        assert compiler.litter() == compiler.entries() == []
    compiler.release()
    assert sums[-1].item() == numbered(31).sum()
    assert assigned.tolist() == (numbered(40) + 100 * (np.arange(40) < 5)).tolist()
    assert step(donated).tolist() == (2 * numbered(40)).tolist()


@capped()
def test_a_handler_that_returns_may_read_what_is_being_compiled(tmp_path):
    compiler = Compiler(tmp_path).use()
    x = qm.asarray(numbered(9))
    x[0] += 100
    seen = []

    def report(*_):
        compiler.release()
        seen.append(x.tolist())

    signal.signal(signal.SIGTERM, report)
    with signalled_while_compiling(compiler, signal.SIGTERM):
        seen.append(x.tolist())
    assert seen == [[101, *range(2, 10)]] * 2


@capped(seconds=20)
def test_planning_stops():
    x = qm.asarray(numbered(200, 200) % 7)
    shapes = [(rows, terms) for rows in range(100, 200) for terms in range(170, 200)]
    products = [x[:rows, :terms] @ x[:terms, :rows] for rows, terms in shapes]
    counters = Counters()
    for work in (qm.realize, qm.jit(lambda _: products)):
        with interrupted(after=0.3):
            work(products if work is qm.realize else x)
    assert counters.compilations == 0
    part = numbered(200, 200) % 7
    np.testing.assert_array_equal(products[0], part[:100, :170] @ part[:170, :100])


@pytest.mark.parametrize("threads", [1, 3])
@capped(seconds=20)
def test_one_long_kernel_stops_and_what_it_would_overwrite_is_whole(threads):
    os.environ["QUOREM_THREADS"] = str(threads)
    x, assigned, donated = (qm.asarray(numbered(8)) for _ in range(3))

    @qm.jit(donate_argnums=0)
    def step(state):
        state[0] *= 2
        return endless(state)

    assigned[0] += 1
    long = endless(assigned)
    counters = Counters()
    for work in (endless(x).realize, lambda: qm.realize(assigned, long), lambda: step(donated)):
        with interrupted(after=0.3):
            work()
    assert counters.compilations == 3
    assert counters.live_bytes == 0
    assert (x + 1).tolist() == (numbered(8) + 1).tolist()
    assert assigned.tolist() == [2, *range(2, 9)]
    assert donated.tolist() == numbered(8).tolist()


@capped(seconds=20)
def test_a_plan_of_many_short_kernels_stops():
    @qm.jit(shapes=[(qm.Dim("n", 1, 2**22),)])
    def chain(x):
        for _ in range(100):
            x = qm.cumsum(x % 7)
        return x

    assert chain(qm.asarray([3])).tolist() == [3]
    x = qm.asarray(np.arange(2**22))
    counters = Counters()
    with interrupted(after=0.01):
        chain(x)
    assert counters.kernel_launches == 0


@capped()
def test_a_call_that_has_begun_to_overwrite_its_arguments_loses_nothing():
    def slow_one(state):
        terms = qm.arange(2**26, dtype=qm.int32).astype(qm.float32)
        return (qm.sin(terms * state[1]).sum() < 1e30).astype(qm.float32)

    def assigning(state):
        state[0] += slow_one(state)

    def returned(state):
        state = copy.copy(state)
        state[0] += slow_one(state)
        return {"state": state}

    options = {"shapes": [(qm.Dim("n", 2, 99),)], "donate_argnums": 0}
    assign, update = qm.jit(assigning, **options), qm.jit(returned, **options)
    x = qm.asarray(numbered(4))
    assign(x)
    results = update(x)
    with interrupted(after=0.01):
        while True:
            results = update(results["state"])
    x = results["state"]
    assert x.tolist() == [4, 2, 3, 4]
    with interrupted(after=0.01):
        list(map(assign, [x] * 1000))
    assert x.tolist() == [5, 2, 3, 4]


@capped(seconds=20)
def test_endless_loops_stop_and_what_they_would_overwrite_is_whole():
    x, donated = (qm.asarray(numbered(8)) for _ in range(2))

    def forever(v):
        return qm.while_loop(lambda v: v[0] == v[0], lambda v: v[::-1], v)

    @qm.jit(donate_argnums=0)
    def step(state):
        state[0] *= 2
        return state, forever(state)

    one_kernel = qm.fori_loop(0, 10**15, lambda _, v: qm.sin(v), x)
    for work in (forever(x).realize, one_kernel.realize, lambda: step(donated)):
        with interrupted(after=0.3):
            work()
    assert donated.tolist() == x.tolist() == numbered(8).tolist()
