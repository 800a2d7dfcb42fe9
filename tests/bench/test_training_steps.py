import os
import pickle
import sys
from contextlib import closing

import pytest

from bench.training.measure import mismatch
from bench.training.problems import LR, PROBLEMS
from bench.worker import Worker
from bench.workloads import parse_among


@pytest.mark.parametrize("text", ["digits:3,1,2,3", "transformer:1,3,1,2,1"])
def test_quorems_step_is_right_and_a_wrong_one_is_caught(text, tmp_path):
    path, problem = tmp_path / "step", parse_among(PROBLEMS, text)
    with closing(Worker("quorem", sys.executable, os.environ)) as worker:
        worker.ask("start")
        worker.ask("prepare_training", text)
        assert worker.ask("finish_training", str(path))["kernels"] > 1
    before, loss, after = pickle.loads(path.read_bytes())
    assert mismatch(problem, before, loss, after) is None

    name = next(iter(after.params))
    assert "loss" in mismatch(problem, before, loss * 1.001, after)
    steeper = after._replace(averages=after.averages | {name: after.averages[name] * 1.5})
    assert f"gradient by {name}" in mismatch(problem, before, loss, steeper)
    moved = after._replace(params=after.params | {name: after.params[name] + LR / 50})
    assert f"update of {name}" in mismatch(problem, before, loss, moved)
