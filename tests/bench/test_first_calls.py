from argparse import Namespace
from contextlib import ExitStack

import pytest

from bench.first_calls import measure
from bench.first_calls.expressions import EXPRESSIONS
from bench.first_calls.networks import NETWORKS
from bench.measure import Row, Timing
from bench.report import page
from bench.report.table import IN_ONE_PROCESS
from bench.results import Section
from bench.runner import Runner
from bench.training.problems import PROBLEMS
from bench.workloads import parse_among


@pytest.fixture(scope="module")
def runner():
    with ExitStack() as stack:
        yield Runner(Namespace(peers=None, engines=None, rounds=1), stack, avx2=False)


def assert_timed(row):
    assert row.errors == {}
    assert row.timings["quorem"].seconds > 0


def test_every_expression_is_right_in_quorem(runner):
    assert_timed(measure.expressions_in_turn(runner, list(EXPRESSIONS), ["quorem"]))


@pytest.mark.parametrize("text", ["resnet:2,13,2,2", "bert:2,5,2,3,2,11"])
def test_a_network_is_right_in_quorem(runner, text):
    assert_timed(measure.network(runner, parse_among(NETWORKS, text), ["quorem"]))


def test_a_first_training_step_has_the_right_loss(runner):
    assert_timed(measure.training_step(runner, parse_among(PROBLEMS, "digits:3,1,2,3"), ["quorem"]))


def test_a_wrong_result_has_no_time(runner, monkeypatch):
    x, *others = measure.expressions.inputs()
    monkeypatch.setattr(measure.expressions, "inputs", lambda: [x + 0.01, *others])
    row = measure.expression(runner, "x + y", ["numpy"])
    assert "wrong result" in row.errors["numpy"]
    assert row.timings == {}


def test_the_page_has_the_ratio_of_the_medians():
    def row(name, ours, through_c):
        times = {"quorem": ours / 1e3, "quorem.through_c": through_c / 1e3}
        return Row(name, 0, 0, 0, "", {engine: Timing(t, t) for engine, t in times.items()})

    rows = [row("a", 1, 90), row("b", 2, 10), row("c", 9, 60), row(IN_ONE_PROCESS, 0.5, 50)]
    engines = dict.fromkeys(rows[0].timings, "1.0")
    section = Section("", ", peak 9", "", engines, rows, is_of_first_calls=True)
    filled = page.fill("<!-- first_calls -->\n<!-- end -->", {"first_calls": section})
    assert filled.splitlines()[-3:-1] == [
        "| median, all in one process | 0.500 | 50.0 | 100 |",
        "| median, a process for each | 2.00 | 60.0 | 30.0 |",
    ]
