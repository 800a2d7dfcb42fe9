import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bench import environment, results
from bench.measure import Row, Timing, mismatch
from bench.report import page
from bench.report.table import Table
from bench.results import Section
from bench.sections import SECTIONS
from bench.workloads import WORKLOADS, parse

ROOT = Path(__file__).parents[2]


def row(workload, **seconds):
    counts = {"kernels": 1, "allocated_bytes": 4}
    timings = {name: Timing(1.0, value, counts) for name, value in seconds.items()}
    return Row(workload, 4, 4, 1.0, "memory", timings)


def section(*rows):
    engines = dict.fromkeys(rows[0].timings, "1.0")
    return Section("Title", "Processor, peak 9 GFLOP/s", "abc", engines, list(rows))


def test_every_workload_is_right_in_quorem(tmp_path):
    small = [
        f"{name}:" + ",".join("35724"[: len(workload.sizes)])
        for name, workload in WORKLOADS.items()
    ]
    record = tmp_path / "record.json"
    quick = ["--rounds", "1", "--milliseconds", "1", "--json", record]
    command = [sys.executable, "-m", "bench", "--engines", "quorem", *quick, "--workloads", *small]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    rows = json.loads(record.read_text())["listed"]["rows"]
    assert [row["workload"] for row in rows] == small
    assert all(row["timings"]["quorem"]["counts"]["kernels"] >= 1 for row in rows)


def test_vulkan_has_a_column_and_a_table_of_its_own():
    quick = ["--rounds", "1", "--milliseconds", "1", "--workloads", "column_sum:9,5"]

    def cells(*command):
        process = subprocess.run(
            [sys.executable, "-m", *command, *quick], cwd=ROOT, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        head, _, row = (line.split("|") for line in process.stdout.splitlines() if "|" in line)
        return dict(zip(map(str.strip, head), map(str.strip, row), strict=True))

    assert float(cells("bench", "--engines", "vulkan")["vulkan"]) > 0
    table = cells("bench.gpu")
    assert float(table["vs plain"]) > 0
    assert table["of copy"].endswith("%")


def test_wrong_results_are_caught():
    expected = np.linspace(1, 2, 5)
    right = expected.astype(np.float32)
    assert mismatch(right, expected, exact=True) is None
    assert mismatch(np.nextafter(right, 3), expected, exact=False) is None
    assert "off by" in mismatch(np.nextafter(right, 3), expected, exact=True)
    assert "off by" in mismatch(right + 1e-4, expected, exact=False)
    assert "off by nan" in mismatch(right * np.nan, expected, exact=False)
    assert "(1, 5)" in mismatch(right[None], expected, exact=False)
    assert "float64" in mismatch(expected, expected, exact=False)


def test_means_are_geometric_and_leave_out_tiny_but_no_failure():
    def means(rows):
        line = Table(["quorem", "torch", "jax"], ["a"]).summary(rows).splitlines()[0]
        return [cell.strip() for cell in line.split("|")[2:7]]

    rows = [
        row("a:1", quorem=1, torch=2, jax=32),
        row("b:1", quorem=1, torch=32, jax=8),
        row("tiny:1", quorem=1000, torch=1, jax=1),
    ]
    assert means(rows) == ["0.250", "2.00", "4.00", "4.00", "8.00"]
    assert means([*rows, row("c:1", torch=1, jax=1)])[3:] == ["", ""]


def test_only_one_engine_goes_through_c_and_it_has_a_ratio(monkeypatch):
    def compiler(engine):
        return environment.for_engine(engine, None, avx2=False).get("QUOREM_CC")

    monkeypatch.delenv("QUOREM_CC", raising=False)
    assert compiler("quorem.through_c") == "cc"
    monkeypatch.setenv("QUOREM_CC", "clang")
    assert (compiler("quorem"), compiler("quorem.through_c")) == (None, "clang")

    rows = [row(f"a:{n}", **{"quorem": 1, "quorem.through_c": n}) for n in (2, 8)]
    table = Table(["quorem", "quorem.through_c"], ["a"])
    lines = table.header(), table.row(rows[0]), table.summary(rows)
    assert [line.split("|")[4].strip() for line in lines] == ["vs C", "2.00", "4.00"]


def test_a_warm_cache_starts_no_compiler(tmp_path):
    record = tmp_path / "record.json"
    quick = ["--rounds", "1", "--milliseconds", "1", "--json", record, "--workloads", "blur:5,9"]
    command = [sys.executable, "-m", "bench", "--sections", "calls", *quick]
    command += ["--engines", "quorem", "quorem.unjitted"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    calls = results.load(record)["calls"]
    assert calls.figures["warm compiler runs"] == 0
    assert all(timing.counts["compiler_runs"] <= 1 for timing in calls.rows[0].timings.values())


def test_figures_that_belong_to_no_row_follow_their_table():
    calls = section(row("tiny:1", quorem=1, torch=2))
    calls.figures = {"import": 0.0206, "warm compiler runs": 0}
    filled = page.fill("<!-- calls -->\n<!-- end -->", {"calls": calls})
    assert filled.splitlines()[-3:-1] == [
        "- `import quorem` after NumPy, in ms: 20.6",
        "- Compilers started with a warm disk cache: 0",
    ]


def test_the_page_is_filled_from_merged_runs(tmp_path):
    record = tmp_path / "record.json"
    results.save(record, {"listed": section(row("old:1", quorem=1, torch=2))})
    results.save(record, {"awkward": section(row("kept:1", quorem=1, torch=2))})
    results.save(record, {"listed": section(row("new:1", quorem=1, torch=2))})
    written = (page.DOCS / "performance.md").read_text()
    assert all(f"<!-- {name} -->" in written for name in SECTIONS)
    filled = page.fill(written, results.load(record))
    assert [f"| {name}:1 |" in filled for name in ("old", "kept", "new")] == [False, True, True]
    assert page.fill(filled, results.load(record)) == filled


def test_awkward_sizes_follow_the_seed():
    matmul = WORKLOADS["matmul"]
    assert str(matmul.awkward(1)) == str(matmul.awkward(1)) != str(matmul.awkward(2))
    sizes = [size for seed in range(20) for size in matmul.awkward(seed).sizes.values()]
    assert sum(size % 2 for size in sizes) > len(sizes) / 2


@pytest.mark.parametrize("text", ["matmull", "matmul:", "matmul:1,2", "matmul:1,0,2", "tiny:x"])
def test_a_bad_workload_is_refused(text):
    with pytest.raises(ValueError, match=text.partition(":")[0]):
        parse(text)
