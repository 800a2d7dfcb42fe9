"""The profile: whose time a kernel's is, and the terminal's tables."""

import json

import numpy as np
import pytest
from chains import VERSION_1, stages_of

import quorem as qm
from quorem import _core
from quorem._cli import main


def ones(*shape):
    return qm.asarray(np.ones(shape, np.float32)).realize()


def profiled(function, *args, runs=1, **options):
    with qm.viz.trace(**options) as trace:
        for _ in range(runs):
            function(*args).realize()
    return trace


def profile_of(trace):
    """The profile, with each row's code if it has a line."""
    profile, lines = json.loads(_core._profile_of(trace.json())), json.loads(trace.json())["lines"]
    for row in profile["lines"] + profile["callers"]:
        row["code"] = None if row["line"] is None else lines[row["line"]]["code"]
    return profile


def kernels_of(trace):
    return [kernel for stage in stages_of(trace) for kernel in stage["kernels"]]


def layer(x, w):
    product = x @ w
    return qm.tanh(product)


def network(x, wide, narrow):
    with qm.named_scope("encoder/wide"):
        x = layer(x, wide)
    with qm.named_scope("encoder"), qm.named_scope("narrow"):
        x = layer(x, narrow)
    return x.sum()


ARGUMENTS = ones(24, 300), ones(300, 200), ones(200, 5)


def test_every_ranking_adds_up_to_the_time_of_the_kernels():
    jitted = qm.jit(qm.grad(network, argnums=1))
    jitted(*ARGUMENTS)
    trace = profiled(jitted, *ARGUMENTS, runs=3)
    profile, kernels = profile_of(trace), kernels_of(trace)
    assert {kernel["launches"] for kernel in kernels} == {3}
    assert all(kernel["total_seconds"] >= 3 * kernel["seconds"] > 0 for kernel in kernels)
    total = pytest.approx(sum(kernel["total_seconds"] for kernel in kernels))
    assert profile["seconds"] == total
    for name in ("kernels", "lines", "callers", "scopes", "operations"):
        times = [row["seconds"] for row in profile[name] if not row.get("depth")]
        assert sum(times) == total
        assert times == sorted(times, reverse=True)

    # The function was traced before the profile began, and a gradient counts for its forward line.
    lines = {row["code"]: row for row in profile["lines"]}
    assert 0 < lines["product = x @ w"]["backward_seconds"] < lines["product = x @ w"]["seconds"]
    assert set(lines) <= {"product = x @ w", "return qm.tanh(product)", "return x.sum()"}
    assert {(row["depth"], row["code"]) for row in profile["callers"]} >= {
        (0, "x = layer(x, wide)"),
        (0, "x = layer(x, narrow)"),
        (1, "product = x @ w"),
    }
    scopes = {(row["depth"], row["name"]): row["seconds"] for row in profile["scopes"]}
    assert scopes[0, "encoder"] == pytest.approx(scopes[1, "wide"] + scopes[1, "narrow"])
    assert {row["name"] for row in profile["operations"]} >= {"matmul", "tanh"}


def test_a_fused_kernel_is_divided_by_arithmetic_and_set_against_its_limit():
    trace = profiled(layer, *ARGUMENTS[:2])
    records, profile = json.loads(trace.json()), profile_of(trace)
    (stage,), (row,), (limits,) = stages_of(trace), profile["kernels"], records["limits"]
    product, tanh = profile["lines"]
    assert (product["code"], row["origin"]["operation"]) == ("product = x @ w", "matmul")
    # For each element, 300 multiplications and additions, and a tanh of 22 instructions.
    assert product["seconds"] / tanh["seconds"] == pytest.approx(600 / 22)
    times = {
        "arithmetic": stage["flops"] / limits["flops_per_second"],
        "bandwidth": stage["bytes"] / limits["bytes_per_second"],
    }
    assert row["limit"] == max(times, key=times.get)
    best = sum(kernel["seconds"] for kernel in stage["kernels"])
    assert row["share_of_limit"] == pytest.approx(times[row["limit"]] / best)


def test_work_on_scratch_counts_for_every_row():
    (stage,) = stages_of(profiled(qm.nn.softmax, ones(30, 70), -1))
    assert "scratch" in {node["storage"] for node in stage["nodes"]}
    # A maximum, a subtraction, an exponential, a sum and a product, and for each row a division.
    assert stage["flops"] == 30 * (5 * 70 + 1)


def test_vulkan_has_limits_of_its_own():
    trace = profiled(qm.exp, qm.asarray(np.ones(99, np.float32), device="vulkan"))
    (limits,) = json.loads(trace.json())["limits"]
    assert limits["device"].startswith("vulkan")
    assert profile_of(trace)["kernels"][0]["limit"] == "bandwidth"


def test_calls_that_share_a_plan_keep_their_own_lines_and_scopes():
    x, jitted = ones(50), qm.jit(qm.nn.relu)
    with qm.viz.trace() as trace:
        qm.sin(x).realize()  # first
        qm.sin(x).realize()  # second
        for name in "ab":
            with qm.named_scope(name):
                jitted(x)
    profile = profile_of(trace)
    assert [row["launches"] for row in profile["kernels"]] == [2, 2]
    assert {row["code"].rpartition(" ")[2] for row in profile["lines"]} >= {"first", "second"}
    assert {row["name"] for row in profile["scopes"]} == {"", "a", "b"}


def test_a_loop_counts_each_step():
    w = ones(40, 40)

    def looped(xs):
        return qm.scan(lambda h, x: (layer(h + x, w), None), xs[0], xs)[0]

    trace = profiled(looped, ones(7, 9, 40), runs=2)
    profile = profile_of(trace)
    assert max(row["launches"] for row in profile["kernels"]) == 14
    assert sum(row["seconds"] for row in profile["kernels"]) == pytest.approx(profile["seconds"])
    assert "product = x @ w" in {row["code"] for row in profile["lines"]}
    assert "each of the 7 steps of a scan" in trace.text()


def test_a_long_program_shows_each_kind_of_part_once():
    def unrolled(x):
        for _ in range(1500):
            x = qm.sin(x)  # early
        for _ in range(1500):
            x = qm.sin(x)  # late
        return x

    x = ones(5)
    trace = profiled(unrolled, x, max_kernels=8)
    profile = profile_of(trace)
    assert json.loads(trace.json())["cuts"] == []
    launches = sum(kernel["launches"] for kernel in kernels_of(trace))
    assert launches == len(qm.plan(unrolled(x)).kernels) > 8
    assert {row["code"].rpartition(" ")[2] for row in profile["lines"]} == {"early", "late"}
    assert sum(row["seconds"] for row in profile["lines"]) == pytest.approx(profile["seconds"])


def test_a_kernel_reads_the_same_wherever_it_stands_in_its_plan():
    x = ones(2, 3, 4)
    with qm.viz.trace() as trace:
        for _ in range(4):
            x = (x.permute(1, 0, 2).reshape(3, 8) * 2).contiguous().reshape(2, 3, 4)
        qm.plan(x)
    steps = [stage["loop_steps"] for stage in stages_of(trace) if stage["kernels"]]
    assert steps[0][0]["substitution"] == [["i1", "4*i2 + i3"]]
    assert steps == [steps[0]] * 4


def test_the_terminal_has_short_tables(tmp_path, capsys):
    trace = profiled(qm.grad(network, argnums=1), *ARGUMENTS)
    tables = [table.splitlines() for table in trace.profile(rows=2).split("\n\n")]
    assert "GFLOP/s" in tables[0][1]
    assert [table[0].split()[-1] for table in tables[1:]] == ["at", "line", "caller", "scope"]
    assert [len(table) for table in tables[1:]] == [3] * 4
    assert "matmul (backward)" in trace.profile()
    trace.save(tmp_path / "trace.json")
    assert main(["viz", "--profile", str(tmp_path / "trace.json")]) == 0
    assert capsys.readouterr().out == trace.profile()
    with pytest.raises(ValueError, match="rows must be at least 1"):
        trace.profile(rows=0)


def test_an_older_trace_and_an_untimed_one_have_what_they_can():
    records = json.loads(VERSION_1.read_text())
    expected = sum(
        plan["runs"] * (kernel["seconds"] or 0)
        for plan in records["plans"]
        for stage in plan["stages"]
        for kernel in stage["kernels"]
    )
    assert profile_of(qm.viz.load(VERSION_1))["seconds"] == pytest.approx(expected)
    with qm.viz.trace() as trace:
        qm.plan(ones(3) + 1)
    assert trace.profile() == "No kernel was timed.\n"
