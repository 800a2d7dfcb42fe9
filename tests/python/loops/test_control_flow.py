"""scan, while_loop, fori_loop and cond compute what Python's loops do."""

import dataclasses
import json

import numpy as np
import optree
import pytest
from loop_cases import CASES, counted_while, recurrent, small_system, unrolled
from support import Batch, Counters, assert_matches, normal, numbered

import quorem as qm

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)


def pairs(found, expected):
    assert optree.tree_structure(found) == optree.tree_structure(expected)
    return zip(optree.tree_leaves(found), optree.tree_leaves(expected), strict=True)


@each_case
def test_values(case, device):
    expected = case(unrolled(np), np, *CASES[case])
    with Batch() as batch:
        for found, wanted in pairs(case(qm, qm, *map(qm.asarray, CASES[case])), expected):
            batch.expect(case.__name__, found, wanted, tolerance=1e-12)


@each_case
def test_each_result_alone_under_jit(case):
    expected = optree.tree_leaves(case(unrolled(np), np, *CASES[case]))
    for k in {0, len(expected) - 1}:
        one = qm.jit(lambda *args, k=k: optree.tree_leaves(case(qm, qm, *args))[k])
        assert_matches(one(*CASES[case]), expected[k], tolerance=1e-12)


def test_a_length_may_be_a_dim(device):
    n, calls = qm.Dim("n", 0, 50), []

    def program(w, h, xs):
        calls.append(None)
        count = qm.fori_loop(2, xs.shape[1], lambda i, total: total + i, 0)
        return recurrent(qm, qm, w, h, xs), qm.scan(lambda s, x: (s + x, s), h[0], xs[0]), count

    jitted = qm.jit(program, shapes=[None, None, (3, n, 5)])
    w, h = normal(5, 5), normal(3, 5)
    for length in (7, 1, 50):
        xs = normal(3, length, 5)
        sums = h[0] + np.cumsum(xs[0], axis=0)
        expected = recurrent(unrolled(np), np, w, h, xs), (sums[-1], sums - xs[0])
        for found, wanted in pairs(jitted(w, h, xs), (*expected, sum(range(2, length)))):
            assert_matches(found, wanted, tolerance=1e-5)
    (last, (rows, _)), (total, _), count = jitted(w, h, normal(3, 0, 5))
    assert (last.tolist(), total.tolist()) == (h.tolist(), h[0].tolist())
    assert (rows.shape, count.item(), len(calls)) == ((0, 3, 5), 0, 1)


def test_no_steps_and_no_elements(device):
    h = qm.asarray(numbered(3))
    last, ys = qm.scan(lambda h, x: (h + x, h), h, qm.zeros((0, 3)))
    assert (last.tolist(), ys.shape) == ([1, 2, 3], (0, 3))
    assert qm.while_loop(lambda h: False, lambda h: h + 1, h).tolist() == [1, 2, 3]
    step = lambda s, _: ((s[0] + 1, qm.concat([s[1], s[0]])[::-1] * 2), s[1][:0])  # noqa: E731
    (empty, last), ys = qm.scan(step, (h[:0], h), length=3)
    assert (empty.shape, last.tolist(), ys.shape) == ((0,), [24, 16, 8], (3, 0))
    assert qm.scan(lambda _, x: (None, x * 2), None, h)[1].tolist() == [2, 4, 6]
    assert qm.cond(h[0] > 0, lambda: None, lambda: None) is None


def test_a_body_is_traced_and_planned_once():
    w, calls = qm.asarray(normal(4, 4)), []

    def run(length, rate):
        def step(h, _):
            calls.append(None)
            return qm.tanh(h @ w * rate), h

        return qm.scan(step, w, length=length)[1]

    assert len(qm.plan(run(3, 0.5)).kernels) == len(qm.plan(run(30000, 0.5)).kernels)
    assert len(calls) == 2
    first = run(3, 0.5).numpy()
    counters = Counters()
    assert not np.array_equal(run(3, 0.25).numpy(), first)
    assert counters.compilations == 0


def test_reading_one_result_keeps_the_others():
    last, ys = qm.scan(lambda h, x: (h[::-1] + x, h), qm.ones(2), qm.asarray(numbered(40, 2)))
    last.realize()
    counters = Counters()
    assert ys[1].tolist() == [2, 3]
    assert counters.kernel_launches <= 1


def test_memory_is_that_of_the_outputs():
    w = qm.asarray(normal(64, 64))

    def extra_bytes(length):
        xs = qm.asarray(normal(8, length, 64))
        counters = Counters()
        ys = recurrent(qm, qm, w, xs[:, 0], xs)[1][0].realize()
        return counters.peak_bytes - 4 * ys.size

    assert extra_bytes(1000) == extra_bytes(100) < 100_000


def test_a_carry_is_assigned_to_in_place():
    def step(i, table):
        table[i] = table[i - 1] + 1
        return table

    start = qm.zeros((3000, 500)).realize()
    counters = Counters()
    table = qm.fori_loop(1, 3000, step, start).realize()
    assert counters.peak_bytes < 1.1 * 4 * start.size
    assert (table[:, 7].tolist(), start.max().item()) == (list(range(3000)), 0)


def test_only_one_branch_runs(device):
    x, far = qm.asarray(numbered(4)), qm.asarray(9)
    endless = lambda: qm.while_loop(lambda v: v > 0, lambda v: v * 1, x[0]) + x[far]  # noqa: E731
    assert qm.cond(far < 4, endless, lambda: -1.0).item() == -1


def test_an_index_out_of_range_is_reported(device):
    x = qm.asarray(numbered(4))
    with pytest.raises(IndexError, match="index 5 is out of range for axis 0 of size 4"):
        qm.fori_loop(0, 6, lambda i, total: total + x[i], 0.0).item()
    with pytest.raises(IndexError, match="index -5 is out of range for axis 0 of size 4"):
        qm.while_loop(lambda i: x[i] > 0, lambda i: i - 1, 2).item()
    step = lambda i, total: qm.cond(i != 1, lambda: total, lambda: x[i + 3])  # noqa: E731
    with pytest.raises(IndexError, match="index 4 is out of range"):
        qm.fori_loop(0, 3, step, 0.0).item()
    assert qm.fori_loop(2, 9, step, 7.0).item() == 7


def test_jit_follows_captured_tensors_and_donates():
    params = {"rate": qm.asarray(2.0)}
    inner = qm.jit(lambda v: v[::-1] * params["rate"])
    run = qm.jit(lambda x: qm.fori_loop(0, 3, lambda _, v: inner(v), x) + x, donate_argnums=0)
    assert run(qm.asarray([1.0, 2.0])).tolist() == [17, 10]
    params["rate"] = qm.asarray(3.0)
    assert run(qm.asarray([1.0, 2.0])).tolist() == [55, 29]


@dataclasses.dataclass
class State:
    position: qm.Tensor
    label: str = "walker"


def test_pytrees_and_numbers():
    def step(carry, x):
        moved = State(carry["state"].position + x)
        return {"total": carry["total"] + x, "state": moved, "n": 5}, (1.5, None)

    init = {"n": 0, "state": State(qm.zeros((), dtype=qm.float64)), "total": 0}
    last, (halves, nothing) = qm.scan(step, init, np.array([0.1, 0.2]))
    assert_matches(last["total"], np.float64(0.1 + 0.2))
    assert (last["n"].item(), last["state"].position.item()) == (5, 0.1 + 0.2)
    assert (last["state"].label, halves.tolist(), nothing) == ("walker", [1.5, 1.5], None)
    assert_matches(qm.cond(1, lambda x: 0.1, lambda x: x, np.float64(2)), np.float64(0.1))


def test_roles_pass_through():
    xs = qm.ones((4, 2, 3)).named("t b d")
    last, ys = qm.scan(lambda h, x: (h + x, x.sum("d")), qm.zeros((2, 3)), xs)
    assert (last.names, ys.names) == (("b", "d"), ("t", "b"))


def test_errors():
    x = qm.ones((2, 2))
    named, leaked = x.named("a b"), []
    qm.scan(lambda h, _: (leaked.append(h) or h, None), x, length=2)

    def stepping(step, init=None):
        return lambda: qm.fori_loop(0, 3, lambda _, v: step(v), {"h": x} if init is None else init)

    for call, error, text in [
        (
            stepping(lambda v: {"h": v["h"][0]}),
            qm.ShapeError,
            r"fori_loop: carry\['h'\] has shape \(2, 2\) before a step, but \(2,\) after it",
        ),
        (stepping(lambda v: {"h": v["h"] > 0}), qm.DTypeError, r"\['h'\] has dtype float32 .*bool"),
        (
            stepping(lambda v: [v[0].T], [named]),
            qm.RoleError,
            r"\[0\] has the roles a:2 b:2 .* b:2 a",
        ),
        (
            stepping(lambda v: (v["h"],)),
            TypeError,
            r"is \{'h': \*\} before a step, but \(\*,\) after",
        ),
        (
            stepping(lambda v: {"h": None}),
            TypeError,
            r"\['h'\] is a tensor before a step, but None",
        ),
        (stepping(lambda v: (x, "b"), (x, "a")), TypeError, r"carry\[1\] is 'a' before a step"),
        (stepping(lambda v: v if v["h"][0, 0] else None), RuntimeError, "body of a loop"),
        (leaked[0].numpy, RuntimeError, "body of a loop"),
        (lambda: qm.scan(lambda h, _: h, x, x), TypeError, "must return a pair"),
        (lambda: qm.scan(max, x), ValueError, "give a length"),
        (lambda: qm.scan(max, x, x, length=3), qm.ShapeError, r"length is 3, but .* \(2, 2\)"),
        (lambda: qm.scan(max, x, length=-1), qm.ShapeError, "cannot be negative"),
        (lambda: qm.scan(max, x, 1.0), qm.ShapeError, "no rows"),
        (lambda: qm.scan(x, x, x), TypeError, "f must be a function, not a Tensor"),
        (lambda: qm.while_loop(lambda v: v > 0, abs, x), qm.ShapeError, r"must have shape \(\)"),
        (lambda: qm.while_loop(qm.sum, abs, x), qm.DTypeError, "must return a bool"),
        (lambda: qm.fori_loop(0, x[0, 0], max, x), qm.DTypeError, "must be integers"),
        (lambda: qm.cond(x, abs, abs, x), qm.ShapeError, "pred must have shape"),
        (
            lambda: qm.cond(True, lambda: [x], lambda: [x[0]]),
            qm.ShapeError,
            r"cond: result\[0\] has shape \(2, 2\) in true_fun, but \(2,\) in false_fun",
        ),
    ]:
        with pytest.raises(error, match=text):
            call()


def test_the_visualizer_shows_each_body(tmp_path):
    w = qm.asarray(normal(3, 3))
    with qm.viz.trace() as trace:
        step = lambda h, x: (qm.cond(x[0] > 0, lambda: h @ w, lambda: h - x), qm.exp(h))  # noqa: E731
        qm.realize(*qm.scan(step, w[0] * 2, w))
    trace.save(tmp_path / "loop.json")
    saved = json.loads((tmp_path / "loop.json").read_text())
    nodes = {
        plan["place"]: [node for stage in plan["stages"] for node in stage["nodes"]]
        for plan in saved["plans"]
    }
    assert list(nodes) == [
        "",
        "each of the 3 steps of a scan",
        "the true branch of a cond",
        "the false branch of a cond",
    ]
    (node,) = (
        each for each in nodes["each of the 3 steps of a scan"] if each["operation"] == "exp"
    )
    assert "qm.exp(h)" in saved["lines"][node["line"]]["code"]
    assert "the false branch of a cond" in trace.text()


@pytest.mark.parametrize("shape", [(), (3,), (5, 13), (2, 3001)], ids=str)
def test_an_elementwise_scan_is_one_kernel(shape, device):
    """The longer ones take several launches."""

    def program(lax, xp, xs, rates):
        def step(carry, x):
            h, before, count = carry
            h = xp.where(x > 0, h * 0.5, before * rates) + x + xp.astype(count % 3, h.dtype)
            return (h, carry[0], count + 1), (h - x, count)

        return lax.scan(step, (xs[0], xp.ones_like(xs[0]), xp.asarray(0)), xs, reverse=True)

    n = qm.Dim("n", 1, 10**6)
    jitted = qm.jit(lambda *args: program(qm, qm, *args), shapes=[(n, *shape), None])
    rates = normal(*shape[-1:]) / 8
    for length in (2, 99 if np.prod(shape) > 100 else 9001):
        xs = normal(length, *shape)
        for found, wanted in pairs(jitted(xs, rates), program(unrolled(np), np, xs, rates)):
            assert_matches(found, wanted, tolerance=1e-6)
    results = optree.tree_leaves(program(qm, qm, qm.asarray(xs), qm.asarray(rates)))
    assert len(qm.plan(*results).kernels) == 1


def test_small_systems_and_elementwise_whiles_loop_in_one_kernel():
    for case in (small_system, counted_while):
        results = optree.tree_leaves(case(qm, qm, *map(qm.asarray, CASES[case])))
        assert [kernel.name[:4] for kernel in qm.plan(*results).kernels].count("loop") == 1
        counters = Counters()
        qm.realize(*results)
        assert counters.kernel_launches < 9


def test_a_last_row_needs_no_stack():
    step = lambda h, _: (qm.cos(h[::-1]),) * 2  # noqa: E731
    assert qm.plan(qm.scan(step, qm.ones(100), length=10**6)[1][-1, :7]).temporary_bytes < 2000


def test_a_body_assigns_only_to_its_own_tensors():
    count, x = qm.zeros(2), qm.asarray([1.0, 2.0])

    def counting(h, _):
        count[0] += 1
        return h, count

    def clearing(v):
        v[0] = 0
        return v

    for call in (
        lambda: qm.scan(counting, x, x),
        lambda: qm.cond(False, lambda: clearing(x), x.copy),
    ):
        with pytest.raises(RuntimeError, match="assigns to a tensor from outside"):
            call()
    assert qm.cond(True, clearing, lambda _: clearing(count.copy()), x).tolist() == [0, 2]
    assert (count.tolist(), x.tolist()) == ([0, 0], [1, 2])


def test_new_lengths_share_a_plan():
    w, h = normal(6, 6), normal(3, 6)
    for length in (20, 31, 24, 57, 9):
        counters, xs = Counters(), normal(3, length, 6)
        found = recurrent(qm, qm, *map(qm.asarray, (w, h, xs)))[1][0]
        assert_matches(found, recurrent(unrolled(np), np, w, h, xs)[1][0], tolerance=1e-5)
    assert counters.compilations == 0


def test_a_dataclass_of_plain_numbers_is_refused_as_a_carry_with_the_remedy():
    @dataclasses.dataclass
    class Tally:
        total: object

    with pytest.raises(TypeError, match=r"carry\[1\] is a Tally that holds no tensor .* asarray"):
        qm.fori_loop(0, 4, lambda i, s: (s[0], Tally(s[1].total + i)), (0, Tally(0)))
    assert qm.fori_loop(0, 4, lambda i, s: Tally(s.total + i), Tally(qm.asarray(0))).total == 6
