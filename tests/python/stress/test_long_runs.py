"""A process that goes on and on keeps within bounds. bench/stress.py runs for far longer."""

import os

import numpy as np
import pytest
from caps import capped

import quorem as qm
from bench.footprint import Footprint
from quorem import _core


@pytest.mark.parametrize("compiler", ["", "cc"])
@capped()
def test_evaluating_again_and_again_takes_nothing_more(tmp_path, compiler):
    os.environ.update(QUOREM_CACHE_DIR=tmp_path, QUOREM_CC=compiler)
    jitted = qm.jit(lambda x: x * 0.5 + 2)

    def evaluate(count):
        for k in range(count):
            x = qm.asarray(np.full(k % 4 + 1, k, np.float32))
            assert (x * (k + 1.5) + 2).numpy()[0] == np.float32(k) * np.float32(k + 1.5) + 2
            assert jitted(x).numpy()[0] == k / 2 + 2

    evaluate(1000)
    before = Footprint.now()
    evaluate(10_000)
    after = Footprint.now()
    assert (before.cache_bytes > 0) == _core._needs_compiler()
    assert (after.descriptors, after.cache_bytes) == (before.descriptors, before.cache_bytes)
    assert after.mappings <= before.mappings + 4
    assert after.resident_bytes < before.resident_bytes + 2**19


@capped()
def test_programs_that_are_all_different_are_forgotten(tmp_path):
    os.environ.update(QUOREM_CACHE_DIR=tmp_path, QUOREM_CC="cc")
    jitted = qm.jit(lambda x, _: x)
    same_layout = qm.jit(lambda x: x)

    def plan(sizes):
        for size in sizes:
            qm.plan(qm.arange(6 * size).reshape(size, 6)[1:, 2] + size)
            x = qm.asarray(np.zeros(size, np.uint8))
            jitted(x, size), same_layout(x)

    for size in (1, 2, 3):
        (qm.ones(size) * 3).realize()
    assert Footprint.now().libraries == 3
    plan(range(100, 2300))  # Enough to fill the caches of plans and of schedules.
    before = Footprint.now()
    assert before.libraries == 0
    plan(range(2300, 4300))
    assert Footprint.now().resident_bytes < before.resident_bytes + 2**21
