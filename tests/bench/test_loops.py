import os
import sys
from contextlib import closing

import numpy as np
import pytest

from bench.loops.measure import checker
from bench.loops.problems import PROBLEMS
from bench.worker import Worker
from bench.workloads import parse_among

SMALL = (
    "lstm:5,2,3,4 lstm_grad:5,2,3,4 ssm:6,2,3,4 ssm_grad:6,2,3,4 pde:9,21 ode:3 ode_jvp:3 "
    "viterbi:12,5 edit_distance:13,7 per_sample:3,4,5,2"
)


@pytest.fixture(scope="module")
def worker():
    with closing(Worker("quorem", sys.executable, os.environ)) as started:
        started.ask("start")
        yield started


@pytest.mark.parametrize("text", SMALL.split())
def test_quorems_results_are_right_and_wrong_ones_are_caught(text, worker, tmp_path):
    worker.ask("prepare_loop", text)
    worker.ask("finish_loop", str(tmp_path / "results.npz"))
    with np.load(tmp_path / "results.npz") as saved:
        *others, last = saved.values()
    mismatch = checker(parse_among(PROBLEMS, text))
    assert mismatch([*others, last]) is None
    assert mismatch([*others, last * 1.1]) is not None
