"""Matrix products of every proportion, and the search over their schedules."""

import json
import platform
import re
from pathlib import Path

import numpy as np
import product_cases
import pytest
from support import assert_matches, run_python

import quorem as qm


@pytest.mark.parametrize(("target", "threads"), [("", "3"), ("avx2", "2"), ("sse2", "1")])
def test_products_match_numpy(target, threads):
    is_there = platform.machine() == "x86_64" and target in Path("/proc/cpuinfo").read_text()
    settings = {"QUOREM_CPU": target if is_there else "", "QUOREM_THREADS": threads}
    run = run_python(product_cases.__file__, **settings)
    assert run.stdout == f"{len(product_cases.CASES)} products match\n", run.stderr


def zeros(*shape):
    return qm.asarray(np.zeros(shape, np.float32))


def test_a_narrow_product_runs_along_its_terms():
    for product in zeros(4099, 251) @ zeros(251, 3), zeros(3, 251) @ zeros(4099, 251).T:
        assert [kernel.name for kernel in qm.plan(product).kernels] == ["dots_0"]


def test_a_deep_product_keeps_its_totals_in_its_result():
    (kernel,) = qm.plan(zeros(300, 5000) @ zeros(5000, 16 * 4)).kernels
    assert re.search(r"load_\w+\(&buffer2\[", kernel.source)


def test_a_deep_product_is_added_to_an_assigned_tensor():
    a, b, c = (product_cases.whole(s, np.float32) for s in [(130, 2050), (2050, 130), (133, 140)])
    x = qm.asarray(c).realize()
    x[3:, 5:135] += qm.asarray(a) @ qm.asarray(b)
    c[3:, 5:135] += a @ b
    assert_matches(x, c)


SEARCHED = """
import json, numpy as np, quorem as qm
from product_cases import whole
from quorem import _core

table, b = whole((50, 300), np.float32), whole((300, 64), np.float32)
rows = np.arange(400) * 7 % 50
x = qm.asarray(np.ones((401, 64), np.float32)).realize()
source = qm.asarray(table).realize()
x[1:] += source[qm.asarray(rows)] @ qm.asarray(b) * 0.5
before = _core._statistics()["kernel_launches"]
found = x.numpy()
after = _core._statistics()
assert (found[0] == 1).all() and (found[1:] == 1 + table[rows] @ b / 2).all()
assert (source.numpy() == table).all()
print(json.dumps([after["kernel_launches"] - before, after["compilations"]]))
"""


def test_a_search_harms_no_data_and_is_made_once(tmp_path):
    def launches_and_compilations(search):
        program = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n{SEARCHED}"
        run = run_python("-c", program, QUOREM_SEARCH=search, QUOREM_CACHE_DIR=str(tmp_path))
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    launches, compilations = launches_and_compilations("0")
    first = launches_and_compilations("1")
    assert first[0] > launches + 20
    assert first[1] > compilations
    assert launches_and_compilations("1") == [launches, compilations]


def test_a_search_passes_over_symbolic_sizes(monkeypatch):
    monkeypatch.setenv("QUOREM_SEARCH", "1")
    a, b = (product_cases.whole(shape, np.float32) for shape in [(5, 37), (37, 3)])
    product = qm.jit(qm.matmul, shapes=[(qm.Dim("n", 1, 2**30), 37), (37, 3)])
    assert_matches(product(qm.asarray(a), qm.asarray(b)), a @ b)
