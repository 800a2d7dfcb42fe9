"""If, Loop, Scan, sequences and functions."""

import numpy as np
import pytest
from onnx_graphs import check, load, model, session
from support import assert_matches, normal

import quorem as qm

BRANCH = """
g (float[n] x) => (float[m] y) <float zero = {0}>
{
  total = ReduceSum<keepdims = 0>(x)
  is_positive = Greater(total, zero)
  y = If(is_positive) <
    then_branch = a () => (float[m] z) { z = Mul(x, total) },
    else_branch = b () => (float[m] z) { z = %s }>
}"""


def test_a_branch_on_values_is_traced():
    function = qm.jit(load(model(BRANCH % "Neg(x)")))
    x = np.array([1, 2, 4], np.float32)
    assert_matches(function(x), 7 * x)
    assert_matches(function(-x), x)


def test_branches_may_differ_in_shape():
    proto = model(BRANCH % "Concat<axis = 0>(x, x)")
    running = session(proto)
    for x in (normal(5), -normal(5)):
        check(proto, running, x=x)


def test_a_branch_on_a_size_leaves_out_the_other_side():
    text = """
    g (float[n, 3] x) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}>
    {
      size = Shape<end = 1>(x)
      is_single = Equal(size, one)
      y = If(is_single) <
        then_branch = a () => (float[3] z) { z = Squeeze(x, zero) },
        else_branch = b () => (float[n, 3] z) { z = Neg(x) }>
    }"""
    proto = model(text)
    running = session(proto)
    for n in (4, 1, 7):
        check(proto, running, x=normal(n, 3))


def test_a_counted_loop_is_planned_once_and_has_a_gradient():
    text = """
    g (float[n, 3] x) => (float[3] last, float[n, 3] all) <bool yes = {1}, int64 first = {0}>
    {
      shape = Shape(x)
      steps = Gather(shape, first)
      start = Gather(x, first)
      last, all = Loop(steps, yes, start) <
        body = b (int64 i, bool go, float[3] h) => (bool on, float[3] next, float[3] seen)
        {
          on = Identity(go)
          row = Gather(x, i)
          mixed = MatMul(h, w)
          next = Add(mixed, row)
          seen = Identity(h)
        }>
    }"""
    w, x = normal(3, 3) / 4, normal(200, 3)
    function = load(model(text, w=w))
    states = [x[0]]
    for row in x:
        states.append(states[-1] @ w + row)
    last, stacked = qm.jit(function, shapes=function.shapes({"n": (1, 999)}))(x)
    assert_matches(last, states[-1], tolerance=1e-5)
    assert_matches(stacked, np.stack(states[:-1]), tolerance=1e-5)
    assert len(qm.plan(*function(x)).kernels) < 10
    gradient = qm.grad(lambda x: function(x)[0].sum())(x)
    assert_matches(gradient[-3], (w @ w).sum(1), tolerance=1e-5)


DOUBLING = """
g (float x) => (float last%s) <float limit = {100}, int64 most = {5}>
{
  starts = Less(x, limit)
  last%s = Loop(most, starts, x) <
    body = b (int64 i, bool go, float h) => (bool on, float next%s)
    {
      next = Add(h, h)
      on = Less(next, limit)
    }>
}"""


def test_a_loop_ends_at_its_condition_or_its_count():
    function = qm.jit(load(model(DOUBLING % ("", "", ""))))
    assert [function(qm.asarray(x)).item() for x in (1.0, 30.0, 200.0)] == [32, 120, 200]


def test_a_loop_that_may_end_early_stacks_only_the_steps_taken():
    running = session(model(DOUBLING % (", float[n] all", ", all", ", float h")))
    for x, expected in [(30, [30, 60]), (200, []), (1, [1, 2, 4, 8, 16])]:
        _, stacked = running.run(None, {"x": np.array(x, np.float32)})
        assert_matches(stacked, np.array(expected, np.float32))


def test_a_carried_value_may_grow_or_be_a_sequence():
    text = """
    g (float[2] x) => (float[n] grown, float[m] joined) <int64 steps = {3}>
    {
      none = SequenceEmpty()
      grown, items = Loop(steps, "", x, none) <
        body = b (int64 i, bool go, float[k] h, seq(float[k]) s)
          => (bool go, float[l] next, seq(float[k]) more)
        {
          next = Concat<axis = 0>(h, x)
          more = SequenceInsert(s, h)
        }>
      joined = ConcatFromSequence<axis = 0>(items)
    }"""
    grown, joined = qm.jit(load(model(text)))(normal(2))
    assert_matches(grown, np.tile(normal(2), 4))
    assert_matches(joined, np.tile(normal(2), 6))


def test_a_scan_has_axes_and_directions():
    text = """
    g (float[3] start, float[3, n] x) => (float[3] total, float[3, n] sums)
    {
      total, sums = Scan(start, x) <
        num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = b (float[3] h, float[3] column) => (float[3] next, float[3] next)
        { next = Add(h, column) }>
    }"""
    total, sums = session(model(text)).run(None, {"start": normal(3), "x": normal(3, 7)})
    expected = normal(3)[:, None] + normal(3, 7)[:, ::-1].cumsum(1)[:, ::-1]
    assert_matches(sums, expected, tolerance=1e-6)
    assert_matches(total, expected[:, 0], tolerance=1e-6)


def test_a_session_takes_and_gives_sequences():
    text = "g (seq(float[n]) s) => (seq(float[n]) t) { t = SequenceErase(s) }"
    [found] = session(model(text)).run(None, {"s": [normal(2), normal(3), normal(4)]})
    assert [each.tolist() for each in found] == [normal(2).tolist(), normal(3).tolist()]


FUNCTIONS = """
g (float[n] x) => (float[n] y) { a = local.Twice<slope = 0.25>(x)  y = local.Twice(a) }
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Twice <slope: float = 0.5> (x) => (y)
{ a = local.Once<k: float = @slope>(x)  y = local.Once<k: float = @slope>(a) }
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Once <k> (x) => (y) { y = %s(x) }
"""


def test_functions_nest_and_pass_attributes_on():
    x = normal(9)
    found = load(model(FUNCTIONS % "LeakyRelu<alpha: float = @k>"))(x)
    assert_matches(found, np.where(x < 0, x / 64, x))


def test_a_function_may_not_call_itself():
    with pytest.raises(qm.FormatError, match="'Twice' calls itself"):
        load(model(FUNCTIONS % "local.Twice"))
